"""reduce-repro beside Polygraphy on the ONNX cases, and beside Shrink Ray, C-Vise and mlir-reduce on StableHLO ones."""

import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median

import click
import numpy as np
import onnx

from benchmarks import harness, peer_test
from benchmarks.harness import CorpusCase
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.languages.bindings import bindings
from reducer.languages.registry import read
from reducer.reduction.order import size

POLYGRAPHY = ["polygraphy==0.53.6", "onnx-graphsurgeon==0.6.1", "onnx==1.24.0", "onnxruntime==1.32.0", "colored"]
SHRINK_RAY = "shrinkray==26.9.13.0"
#: All that it declares but llama-cpp-python, which has no wheel and which --no-llm does not use.
SHRINK_RAY_NEEDS = """click chardet trio textual textual-plotext humanize libcst exceptiongroup binaryornot black
tree-sitter tree-sitter-language-pack huggingface-hub"""
#: A text reducer cannot keep a module and its inputs in step, so these are the compile failures.
STABLEHLO_CASES = ("iree-rocm-strided-conv", "iree-batched-window-scatter")
CORES = 2


def timed(command: list[object], folder: Path, cap: float) -> float:
    start = time.monotonic()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            stdout=log,
            stderr=log,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
    with suppress(subprocess.TimeoutExpired):
        process.wait(cap)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    return round(time.monotonic() - start, 1)


def test_command(case: CorpusCase) -> list[object]:
    return [sys.executable, peer_test.__file__, case.folder / "case.json", harness.toolchain(case.facts["pins"])]


def shell_script(path: Path, text: str) -> Path:
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def text_test(case: CorpusCase, folder: Path, candidate: str, inverted: bool = False) -> Path:
    """`peer_test` for a compile failure, as a shell script, so that no peer waits for Python to start."""
    compiler = peer_test.native(harness.toolchain(case.facts["pins"]), "iree-compile")
    compile = shlex.join([str(compiler), *peer_test.FLAGS[case.facts["target"]], "-o", os.devnull])
    return shell_script(
        folder / "test.sh",
        f"{'! ' * inverted}{compile} {candidate} 2>&1 | grep -qP {shlex.quote(case.facts['signature'])}",
    )


def polygraphy(case: CorpusCase, folder: Path, cap: float) -> tuple[Path, float]:
    check = shell_script(folder / "test.sh", f"! {shlex.join(map(str, test_command(case)))} polygraphy_debug.onnx")
    model, inputs = case.folder / "model.onnx", case.folder / "inputs.npz"
    given = zip(onnx.load(model).graph.input, np.load(inputs).values()) if inputs.exists() else ()
    shapes = [f"{argument.name}:{list(array.shape)}".replace(" ", "") for argument, array in given]
    command = [harness.bare_environment(POLYGRAPHY) / "bin/polygraphy", "debug", "reduce", model, "-o", "out.onnx"]
    command += ["--model-input-shapes", *shapes] if shapes else []
    return folder / "out.onnx", timed([*command, "--check", check], folder, cap)


def shrink_ray(case: CorpusCase, folder: Path, cap: float) -> tuple[Path, float]:
    home = harness.RESULTS / "shrinkray"
    if not (home / "bin/shrinkray").exists():
        subprocess.run([os.environ.get("PYTHON312", "python3.12"), "-m", "venv", home], check=True)
        install = [home / "bin/pip", "install", "-q", "--only-binary=:all:"]
        subprocess.run([*install, *SHRINK_RAY_NEEDS.split()], check=True)
        subprocess.run([*install, "--no-deps", SHRINK_RAY], check=True)
    module = shutil.copyfile(case.folder / "module.mlir", folder / "module.mlir")
    options = [
        "--no-llm",
        "--no-history",
        "--ui=basic",
        "--formatter=none",
        "--input-type=arg",
        f"--parallelism={CORES}",
    ]
    return module, timed([home / "bin/shrinkray", *options, text_test(case, folder, '"$1"'), module], folder, cap)


def c_vise(case: CorpusCase, folder: Path, cap: float) -> tuple[Path, float]:
    module = shutil.copyfile(case.folder / "module.mlir", folder / "module.mlir")
    command = ["cvise", "--not-c", "--n", CORES, text_test(case, folder, module.name), module.name]
    return module, timed(command, folder, cap)


def mlir_reduce(case: CorpusCase, folder: Path, cap: float) -> tuple[Path, float]:
    """It knows no StableHLO, so it gets the generic form."""
    parsed = bindings(iree=False).parse((case.folder / "module.mlir").read_text())
    (folder / "module.mlir").write_text(parsed.operation.get_asm(print_generic_op_form=True))
    test = text_test(case, folder, '"$1"', inverted=True)
    tool = shutil.which("mlir-reduce") or "mlir-reduce-22"
    command = [tool, "module.mlir", "--allow-unregistered-dialect", f"-reduction-tree=traversal-mode=0 test={test}"]
    return folder / "out.mlir", timed([*command, "-o", "out.mlir"], folder, cap)


def size_of(path: Path) -> tuple[int, int]:
    """Counted as for our own results. A dynamic size counts as 1, which favours the peer."""
    if path.suffix == ".onnx":
        peer_test.import_onnx(path, path := path.with_suffix(".mlir"))
    module = read(path.read_text(), resources=lambda key, type: Data.filled(type.shape, type.element, 0))
    inputs = (Data.filled((math.prod(value.shape),), "f32", 0) for value in module.body.arguments)
    return size(Case(module, tuple(inputs)))


Peer = Callable[[CorpusCase, Path, float], tuple[Path, float]]
ONNX_PEERS: dict[str, Peer] = {"Polygraphy": polygraphy}
STABLEHLO_PEERS: dict[str, Peer] = {"Shrink Ray": shrink_ray, "C-Vise": c_vise, "mlir-reduce": mlir_reduce}


def peer_row(name: str, peer: Peer, case: CorpusCase, cap: float) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        result, seconds = peer(case, Path(folder), cap)
        kept = shutil.copytree(folder, harness.RESULTS / "peers" / case.name / name, dirs_exist_ok=True)
    result, ops, elements, fails = kept / result.name, "none", "none", False
    if result.exists():
        fails = subprocess.run([*test_command(case), result], capture_output=True).returncode == 0
        try:
            ops, elements = size_of(result)
        except Exception:
            ops = elements = "unreadable"
    return {"case": case.name, "tool": name, "ops": ops, "elements": elements, "seconds": seconds, "still fails": fails}


@click.command(help=__doc__)
@click.argument("patterns", nargs=-1)
@click.option("--cap", default=600, help="Seconds for each peer on each case.")
def main(patterns: tuple[str, ...], cap: int) -> None:
    rows, ratios = [], []
    for case in harness.corpus(patterns or ("onnx-*", *STABLEHLO_CASES)):
        arguments = [*case.arguments(), "-j", CORES, "--no-explain"]
        ours = harness.reduced(arguments, harness.RESULTS / "peers" / case.name / "reduce-repro")
        fails = ours["kind"] == case.facts["kind"]
        rows.append(
            {
                "case": case.name,
                "tool": "reduce-repro",
                **ours["after"],
                "seconds": ours["wall_seconds"],
                "still fails": fails,
            }
        )
        is_onnx = case.facts["dialect"] == "torch-onnx"
        for name, peer in (ONNX_PEERS if is_onnx else STABLEHLO_PEERS).items():
            rows.append(peer_row(name, peer, case, cap))
            click.echo(rows[-2:], err=True)
        ratios += [ours["wall_seconds"] / rows[-1]["seconds"]] * is_onnx
    remarks = [f"Median of our time over Polygraphy's: {median(ratios):.2f}."] if ratios else []
    harness.publish("peers", rows, f"Cap: {cap} s.", *remarks)


if __name__ == "__main__":
    main()
