"""What needs published releases other than our own: old toolchains, and `bisect`. Exits 1 if anything is amiss."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks import harness
from benchmarks.reduce_corpus import script_status
from reducer.bundle.inventory import read_record

OLD_IREE = ["iree-compiler==20240828.999", "iree-runtime==20240828.999", "numpy<2"]
OLD_JAX = ["jax==0.4.23", "jaxlib==0.4.23", "numpy<2", "scipy<1.13"]
LOWER = """import sys, jax, jax.numpy as jnp
f = lambda table, picks: (table * 2).astype(sys.argv[1])[picks].astype('f4').sum(0)
print(jax.jit(f).lower(jnp.ones((9, 4)), jnp.zeros((5, 3), 'i4')).as_text())"""
PARSE = """import sys; from jax._src.interpreters.mlir import ir, make_ir_context
ir.Module.parse(open(sys.argv[1]).read(), make_ir_context())"""


def status(*command: object) -> int:
    return subprocess.run(list(map(str, command)), capture_output=True).returncode


def depthwise_convolution() -> dict[str, tuple[object, object]]:
    module, bundle = harness.HERE.parent / "examples/onnx-depthwise-conv/module.mlir", harness.RESULTS / "depthwise"
    result = harness.reduced([module, "--target", "cpu", "--toolchain", harness.toolchain(OLD_IREE)], bundle)
    text, needs = (bundle / "repro.mlir").read_text(), result["explanation"]["needs"]
    bisected = json.loads(subprocess.check_output([*harness.COMMAND, "bisect", bundle, "--module", module, "--json"]))
    click.echo(bisected, err=True)
    with tempfile.TemporaryDirectory() as folder:
        today = status(*harness.COMMAND, module, "--target", "cpu", "-o", Path(folder, "out"))
    return {
        "depthwise: elements": (result["after"]["elements"], 8),
        "depthwise: strides or pads left": ("strides" in text or "pads" in text, False),
        "depthwise: needs": (
            [need for need in needs if "bias" in need or "2 channels" in need],
            ["the bias", "2 channels"],
        ),
        "depthwise: exit status on our IREE": (today, 3),
        "depthwise: repro.sh on our IREE": (script_status(bundle, Path(sys.prefix)), 0),
        "depthwise: first fixed release": (bisected["first_fixed"], "3.1.0"),
        "depthwise: workaround": (read_record(bundle)["workaround"]["advice"], "use IREE 3.1.0"),
    }


def old_jaxlib() -> dict[str, tuple[object, object]]:
    """That release cannot compile a gather of int4."""
    tools, bundle = harness.toolchain(OLD_JAX), harness.RESULTS / "old-jaxlib"
    with tempfile.TemporaryDirectory() as folder:

        def arguments(dtype: str) -> list[object]:
            (module := Path(folder, dtype)).write_bytes(
                subprocess.check_output([tools / "bin/python", "-c", LOWER, dtype])
            )
            return [module, "--target", "xla-cpu", "--toolchain", tools]

        healthy = status(*harness.COMMAND, "check", *arguments("float32"))
        result = harness.reduced(arguments("int4"), bundle)
    return {
        "jaxlib 0.4.23: check": (healthy, 0),
        "jaxlib 0.4.23: ops": ((result["after"]["ops"], "gather" in (bundle / "repro.mlir").read_text()), (1, True)),
        "jaxlib 0.4.23: parsing repro.mlir": (status(tools / "bin/python", "-c", PARSE, bundle / "repro.mlir"), 0),
        "jaxlib 0.4.23: repro.sh": (script_status(bundle, tools), 1),
    }


@click.command(help=__doc__)
def main() -> None:
    found = old_jaxlib() | depthwise_convolution()
    rows = [{"what": what, "seen": seen, "wanted": wanted} for what, (seen, wanted) in found.items()]
    harness.publish("old-releases", rows)
    sys.exit(any(row["seen"] != row["wanted"] for row in rows))


if __name__ == "__main__":
    main()
