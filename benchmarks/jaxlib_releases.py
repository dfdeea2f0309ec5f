"""Reduces failures on the last jaxlib releases, through --toolchain. Exits 1 if anything is amiss.

The newest releases need a later Python than ours may be: put one on PATH as python3.N.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks import harness
from benchmarks.reduce_corpus import script_status
from reducer.runtime.workspace import Workspace
from reducer.targets import releases
from reducer.targets.releases import Release
from reducer.targets.xla.releases import published

#: Each release lowers this itself, and so writes its own new ops: exp2, log2, and the fma of a normal draw.
LOWER = """import jax, jax.numpy as jnp
def model(x, picks):
    noisy = jnp.exp2(x) + jax.random.normal(jax.random.key(0), x.shape)
    return jnp.log2(jnp.abs(jax.vmap(lambda row, i: row[i])(noisy, picks)) + 1).sum(1)
print(jax.jit(model).lower(jnp.ones((6, 9)), jnp.zeros((6, 4), 'i4')).as_text())"""
#: INDUCES a failure: the passes after this one do not expect a gather with batching axes.
FLAG = "--flag=--xla_disable_hlo_passes=batched_gather_scatter_normalizer"
REAL_BUG = harness.HERE / "corpus/xla-crop-into-window"


def outcome(arguments: list[object], tools: Path, bundle: Path) -> tuple[str, bool]:
    """Says what a reduction has come to, and whether its repro.sh shows the failure on that release alone."""
    result = harness.reduced([*arguments, "--target", "xla-cpu", "--toolchain", tools, "--no-explain", "-j", 1], bundle)
    status = script_status(bundle, tools)
    return (
        f"{result['kind']}, {result['before']['ops']} to {result['after']['ops']} ops, repro.sh {status}",
        status == 1,
    )


def row_of(release: Release, tools: Path) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        (module := Path(folder, "model.mlir")).write_bytes(subprocess.check_output([tools / "bin/python", "-c", LOWER]))
        induced, is_shown = outcome([module, FLAG], tools, Path(folder, "induced"))
        inputs = REAL_BUG / "inputs.npz"
        arguments = [REAL_BUG / "module.mlir", *(("--inputs", inputs) if inputs.exists() else ())]
        command = [*harness.COMMAND, "check", *arguments, "--target", "xla-cpu", "--toolchain", tools]
        status = subprocess.run(list(map(str, command)), capture_output=True).returncode
        real, is_right = outcome(arguments, tools, Path(folder, "real")) if status else ("passes", True)
    return {
        "jaxlib": release.version,
        "Python": release.python.version,
        "induced": induced,
        REAL_BUG.name: real,
        "right": is_shown and is_right,
    }


@click.command(help=__doc__)
@click.option("--count", default=5, help="How many releases.")
def main(count: int) -> None:
    with Workspace() as workspace:
        last = sorted(published("xla-cpu", workspace))[-count:]
        rows = [row_of(release, releases.environment(release, workspace)) for release in last]
    harness.publish("jaxlib-releases", rows)
    sys.exit(not all(row["right"] for row in rows))


if __name__ == "__main__":
    main()
