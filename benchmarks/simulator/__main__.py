"""Checks healthy kernels on the simulator, compares it with a device, and times it."""

import json
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from benchmarks import harness
from benchmarks.simulator.kernels import Kernel, drawn, square_matmul
from reducer.errors import ReducerError
from reducer.events import Events
from reducer.ir import Case, Data
from reducer.ir.types import epsilon, is_float
from reducer.jobs.check import check
from reducer.languages.registry import language_of
from reducer.options import Options
from reducer.oracle.comparison import distance
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Ran
from reducer.runtime.workspace import Workspace
from reducer.session.request import Request
from reducer.targets import registry
from reducer.targets.base import Settings, Target

_SECONDS = 60
#: Two runs of the same instructions differ only in the matrix units and in the device library's functions.
_AGREEING_EPSILONS = 8


def _toolchain(release: str) -> Path:
    return harness.toolchain([f"iree-base-compiler=={release}", f"iree-base-runtime=={release}"])


@click.group(help=__doc__)
def main() -> None:
    harness.RESULTS.mkdir(exist_ok=True)


@main.command()
@click.option("--first", default=1000, help="The first seed.")
@click.option("--count", default=300, help="How many kernels that compile.")
def healthy(first: int, count: int) -> None:
    """Runs `check --simulate` on each kernel."""
    outcomes, seed = Counter[str](), first
    with Workspace() as warm, (harness.RESULTS / f"simulator-{first}.jsonl").open("w") as log:
        while outcomes.total() - outcomes["does not compile"] < count:
            kernel = drawn(seed)
            outcome, said = _checked(kernel, warm)
            row = {"seed": seed, "family": kernel.family, "chip": kernel.chip, "release": kernel.release}
            print(json.dumps({**row, "outcome": outcome, "said": said}), file=log, flush=True)
            if outcome != "passes":
                print(*row.values(), said[:300], flush=True)
            outcomes[outcome] += 1
            seed += 1
    print(dict(outcomes))


def _checked(kernel: Kernel, warm: Workspace) -> tuple[str, str]:
    toolchain = _toolchain(kernel.release)
    options = Options(target="rocm", chip=kernel.chip, toolchain=toolchain, simulate=True, timeout=_SECONDS, jobs=1)
    try:
        found = check(Request(kernel.text.encode(), options, list(kernel.inputs)), Events(), warm)
    except ReducerError as error:
        return "cannot be judged", str(error)
    is_at_compile = found.failed and not str(found.kind).startswith(("mismatch", "run-"))
    return "does not compile" if is_at_compile else str(found.kind or "passes"), found.summary


def _case(kernel: Kernel, target: Target) -> Case:
    target.describe()
    case = Case(language_of(kernel.text).read_for(target.opt_tool(), kernel.text), tuple(map(Data, kernel.inputs)), ())
    return case.with_run_time_sizes(case.bound)


@main.command()
@click.option("--first", default=1000, help="The first seed.")
@click.option("--count", default=300, help="How many seeds, of which those of the chip are run.")
@click.option("--chip", default="gfx942")
@click.option("--toolchain", "toolchains", multiple=True, help="RELEASE=DIR, where the device needs its own.")
@click.option("--run-flag", "run_flags", multiple=True)
@click.option("--env", "variables", multiple=True)
def beside(first, count, chip, toolchains, run_flags, variables) -> None:
    """Compares the simulator's results with those of the hip device."""
    own, env = (dict(pair.split("=", 1) for pair in pairs) for pairs in (toolchains, variables))
    outcomes = Counter[str]()
    with Workspace() as warm:
        for seed, kernel in ((seed, drawn(seed)) for seed in range(first, first + count)):
            if kernel.chip != chip:
                continue
            tools = _toolchain(kernel.release)
            simulated = Settings("rocm", chip, toolchain=tools, simulate=True)
            real = Settings("rocm", chip, toolchain=Path(own.get(kernel.release, tools)), run_flags=run_flags, env=env)
            with Workspace(warm) as workspace:
                targets = (registry.create(settings, workspace) for settings in (simulated, real))
                ours, theirs = (target.execute(_case(kernel, target), Attempt(_SECONDS)) for target in targets)
            outcome = _agreement(ours, theirs) if isinstance(ours, Ran) and isinstance(theirs, Ran) else "not both run"
            if outcome not in ("same bits", "within rounding"):
                print(seed, kernel.family, outcome, str(getattr(ours, "hazard", ours))[:200], flush=True)
            outcomes[outcome] += 1
    print(dict(outcomes))


def _agreement(ours: Ran, theirs: Ran) -> str:
    (actual,), (expected,) = ours.results, theirs.results
    if actual == expected:
        return "same bits"
    scale = np.abs(np.nan_to_num(expected.array.astype(float))).max()
    allowed = _AGREEING_EPSILONS * epsilon(expected.element) * scale if is_float(expected.element) else 0
    return "within rounding" if distance(actual, expected).max() <= allowed else "differ"


@main.command()
@click.argument("bundles", nargs=-1, type=click.Path(path_type=Path))
def speed(bundles: tuple[Path, ...]) -> None:
    """Times the compile and the simulation of a 256x256x256 f16 matmul, and of the reproducer of each bundle."""
    kernels = {"256x256x256 f16 matmul": (square_matmul(256), ())}
    for bundle in bundles:
        record, arrays = json.loads((bundle / "result.json").read_text()), np.load(bundle / "inputs.npz")
        release, text = record["versions"]["iree"].partition("rc")[0], (bundle / "repro.mlir").read_text()
        kernels[bundle.name] = Kernel("", record["chip"], release, text, list(arrays.values())), tuple(record["flags"])
    with Workspace() as workspace:
        harness.publish("simulator-speed", [{"module": name, **_timed(*kernels[name], workspace)} for name in kernels])


def _timed(kernel: Kernel, flags: tuple[str, ...], workspace: Workspace) -> dict[str, float]:
    """Times a plain compile, and all that a simulated run adds to it. Each is the least of three."""
    seconds: dict[bool, list[float]] = {False: [], True: []}
    for simulate in [False, True] * 3:
        settings = Settings("rocm", kernel.chip, toolchain=_toolchain(kernel.release), simulate=simulate)
        target = registry.create(settings, workspace)
        case, start = replace(_case(kernel, target), flags=flags), time.monotonic()
        outcome = target.execute(case, Attempt(_SECONDS, compile_only=not simulate, single_threaded=True))
        seconds[simulate].append(time.monotonic() - start)
        assert isinstance(outcome, Ran) == simulate, outcome
    compiling = min(seconds[False])
    return {"compiling": round(compiling, 2), "simulating": round(min(seconds[True]) - compiling, 2)}


if __name__ == "__main__":
    main()
