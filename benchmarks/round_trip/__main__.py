"""Prints the table of releases in docs/targets.md. Exits 1 if a kernel fails."""

import re
import shlex
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import click

import reducer
from benchmarks import harness
from benchmarks.round_trip.kernels import CONFIGURED, KERNELS, LINALG, SOURCE, Kernel
from reducer.ir import printed
from reducer.languages import registry
from reducer.runtime.workspace import Workspace
from reducer.targets.iree.toolchain import Toolchain

RELEASES = ("3.3.0", "3.7.0", "3.9.0", "3.11.0", "3.14.0")
_WITHOUT_THE_OP = [("scaled matmul", "3.3.0")]
#: What shows that a candidate still has its form.
_MARKS = {LINALG: "func.func", SOURCE: "hal.executable", CONFIGURED: "hal.executable.*translation_info"}
#: It asks for the op in that form, and keeps any candidate that the release's own verifier rejects.
_TEST = """#!/bin/sh
{opt} "$1" -o /dev/null || {{ cp "$1" {folder}/invalid.mlir; exit 1; }}
grep -v 'func\\|hal.executable' "$1" | grep -q {op} && tr -d '\\n' <"$1" | grep -q {mark}
"""


def written(kernel: Kernel, tools: Toolchain, folder: Path) -> Path | None:
    """Writes the kernel as this release has it, in its form. Gives None if the release has no such op."""
    module, dumps = folder / "module.mlir", folder / "dumps"
    for text in kernel.texts:
        module.write_text(text)
        if subprocess.run([tools.optimiser, module], capture_output=True).returncode == 0:
            break
    else:
        return None
    if kernel.form == LINALG:
        return module
    chip_flag = "iree-rocm-target" if "iree-rocm-target" in tools.flag_names() else "iree-hip-target"
    flags = ["--iree-hal-target-backends=rocm", f"--{chip_flag}={kernel.target}"]
    if kernel.target == "cpu":
        flags = ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic"]
    stage = "configurations" if kernel.form == CONFIGURED else "sources"
    flags += [f"--iree-hal-dump-executable-{stage}-to={dumps}", f"--compile-to=executable-{stage}"]
    subprocess.run([tools.compiler, module, *flags], capture_output=True, check=True)
    ops = re.compile(kernel.op.replace(r"\|", "|"))
    return next(path for path in sorted(dumps.iterdir()) if ops.search(path.read_text()))


def computation(text: str) -> list[str]:
    """Lists the lines of a printed module, less the names of values and the maps that a verifier has cached."""
    text = re.sub(r"linalg.memoized_indexing_maps = \[[^\]]*\](, )?", "", text).replace(" attrs =  {}", "")
    return [re.sub(r"%[\w#]+", "%", line.strip()) for line in text.splitlines() if line.strip()]


def survives_the_round_trip(module: Path, tools: Toolchain) -> bool:
    """Says whether our reprint of the module is the release's own print of it."""
    text = module.read_text()
    ours = printed(registry.language_of(text).read_for(tools.opt_tool, text)).text
    theirs = subprocess.run([tools.optimiser, module], capture_output=True, text=True, check=True).stdout
    return computation(ours) == computation(theirs)


def trial(kernel: Kernel, release: str, workspace: Workspace, folder: Path) -> str:
    """Gives a cell of the table: the size of the result, or what went wrong in capitals."""
    home = harness.toolchain([f"iree-base-compiler=={release}", f"iree-base-runtime=={release}"])
    tools = Toolchain(home, workspace, {})
    if (module := written(kernel, tools, folder)) is None:
        return "-" if (kernel.name, release) in _WITHOUT_THE_OP else "UNWRITTEN"
    if not survives_the_round_trip(module, tools):
        return "CHANGED"
    words = {"opt": tools.optimiser, "folder": folder, "op": kernel.op, "mark": _MARKS[kernel.form]}
    (test := folder / "test.sh").write_text(_TEST.format(**{k: shlex.quote(str(v)) for k, v in words.items()}))
    test.chmod(0o755)
    after = reducer.reduce(module, test=str(test), toolchain=home, explain=False, jobs=1, output=folder / "out").after
    return "INVALID" if (folder / "invalid.mlir").exists() else f"{after.ops} / {after.elements}"


@click.command(help=__doc__)
@click.option("--release", "releases", multiple=True, default=RELEASES)
@click.option("--keep", type=Path, help="A folder for the modules and the bundles.")
@click.argument("pattern", default="*")
def main(releases: tuple[str, ...], keep: Path | None, pattern: str) -> None:
    rows = []
    with Workspace() as workspace, tempfile.TemporaryDirectory() as scratch:
        for kernel in (kernel for kernel in KERNELS if fnmatch(f"{kernel.name}, {kernel.form}", pattern)):
            row = {"kernel": kernel.name, "form": kernel.form + ("" if kernel.form == LINALG else f", {kernel.target}")}
            for release in releases:
                name = f"{kernel.name} {kernel.form} {release}".replace(" ", "-")
                (folder := Path(keep or scratch, name).absolute()).mkdir(parents=True)
                row[release.removesuffix(".0")] = trial(kernel, release, workspace, folder)
            click.echo(row, err=True)
            rows.append(row)
    harness.publish("round-trip", rows)
    sys.exit(any(cell in ("UNWRITTEN", "CHANGED", "INVALID") for row in rows for cell in row.values()))


if __name__ == "__main__":
    main()
