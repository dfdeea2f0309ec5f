"""The whole default command on large decoders, beside one plain compile and run; and `check` on a training step."""

import json
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import psutil

from benchmarks import harness
from benchmarks.large import decoder
from reducer.runtime.workspace import Workspace
from reducer.targets.iree.toolchain import Toolchain

#: Layers and width.
DECODERS = {"16x256": (16, 256), "16x2048": (16, 2048), "32x2048": (32, 2048)}
TRAINING_STEP = "training-step"


class Measured(NamedTuple):
    seconds: float
    #: Of the whole machine, since a worker that is killed is nobody's child.
    cpu_seconds: float
    #: Of all processes, IREE's tools too: what is not a mapped file. A shared page counts once.
    peak_bytes: int
    stdout: str
    stderr: str


def _busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def _anonymous_bytes() -> int:
    held = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(OSError):
            rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            held += 1024 * sum(map(int, re.findall(r"^Pss_(?:Anon|Shmem): +(\d+)", rollup, re.MULTILINE)))
    return held


def measured(command: list[object]) -> Measured:
    start, busy, own, peak = time.monotonic(), _busy_seconds(), time.process_time(), 0
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        process = subprocess.Popen(list(map(str, command)), stdout=stdout, stderr=stderr)
        while process.poll() is None:
            peak = max(peak, _anonymous_bytes())
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.3)
        seconds, cpu_seconds = time.monotonic() - start, _busy_seconds() - busy - (time.process_time() - own)
        stdout.seek(0)
        stderr.seek(0)
        return Measured(seconds, cpu_seconds, peak, stdout.read(), stderr.read())


def plain_compile_and_run(folder: Path) -> float:
    with Workspace() as workspace:
        tools = Toolchain(None, workspace, {})
    inputs = []
    for name, array in np.load(folder / "inputs.npz").items():
        np.save(folder / name, array)
        inputs.append(f"--input=@{folder / name}.npy")
    compiling = [tools.compiler, folder / "module.mlir", "--iree-hal-target-backends=llvm-cpu"]
    compiling += ["--iree-llvmcpu-target-cpu=host", "-o", folder / "module.vmfb"]
    running = [tools.runner, f"--module={folder}/module.vmfb", "--device=local-task", "--function=main", *inputs]
    running += [f"--parameters=model={folder}/weights.safetensors", f"--output=@{folder}/result.npy"]
    start = time.monotonic()
    for command in (compiling, running):
        subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - start


def reduced_decoder(name: str) -> dict[str, object]:
    shutil.rmtree(bundle := harness.RESULTS / "large" / name, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        arguments = decoder.write(*DECODERS[name], 16, Path(folder))
        # The first run reads the weights from the disk.
        plain = min(plain_compile_and_run(Path(folder)) for _ in range(2))
        run = measured([*harness.COMMAND, *arguments, "--target", "cpu", "-o", bundle])
    click.echo(run.stderr, err=True)
    result = json.loads((bundle / "result.json").read_text())
    return {
        "decoder": name,
        "ops before": result["before"]["ops"],
        **result["after"],
        "compiles": result["target_compiles"],
        "seconds": round(run.seconds, 1),
        "one compile and run": round(plain, 1),
        "times that": round(run.seconds / plain, 1),
        "peak GB": round(run.peak_bytes / 1e9, 2),
        "bundle kB": sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file()) // 1000,
    }


def checked_training_step() -> dict[str, object]:
    module = Path(__file__).with_name("training-step.mlir")
    run = measured([*harness.COMMAND, "check", module, "--target", "cpu", "--chip", "generic"])
    click.echo(run.stderr, err=True)
    return {"seconds": round(run.seconds, 1), "CPU seconds": round(run.cpu_seconds, 1), "verdict": run.stdout.strip()}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*DECODERS, TRAINING_STEP]))
def main(names: tuple[str, ...]) -> None:
    names = names or (*DECODERS, TRAINING_STEP)
    harness.publish("large", [reduced_decoder(name) for name in names if name in DECODERS])
    if TRAINING_STEP in names:
        harness.publish(TRAINING_STEP, [checked_training_step()])


if __name__ == "__main__":
    main()
