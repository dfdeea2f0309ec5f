"""Checks the linalg evaluator against XLA, onnxruntime and PyTorch, on modules as IREE lowers them.

It takes the corpus, and the `.mlir` files of any folders that are named, such as StableHLO's test data.
A difference is the evaluator's or the lowering's, so IREE runs the lowered module too.
"""

import subprocess
import time
from collections import Counter
from pathlib import Path

import click

from benchmarks import harness
from reducer.errors import ReducerError
from reducer.events import Events
from reducer.ir.case import Case
from reducer.ir.data import as_element
from reducer.languages import registry
from reducer.options import Options
from reducer.oracle.judge import Oracle
from reducer.oracle.references import Answer, References
from reducer.oracle.verdict import Failure, Passed
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Ran
from reducer.runtime.workspace import Workspace
from reducer.session.initial_cases import choose_shapes, initial_cases
from reducer.session.request import Request
from reducer.session.session import open_session

ATTEMPT = Attempt(120)


def outcome(path: Path, warm: Workspace) -> tuple[str, float]:
    """What came of one module, and how long it took to record all the values of its lowered form."""
    inputs = path.with_name("inputs.npz")
    with Workspace(warm) as workspace:
        request = Request(path, Options(target="cpu", chip="generic"), inputs if inputs.exists() else None)
        session = open_session(request, workspace, Events())
        if session.source.module.language.name == "linalg":
            return "it is linalg already", 0
        _, case = next(iter(initial_cases(session, choose_shapes(session) or [])))
        session.target.write(case.module, source := workspace.path(".mlir"))
        command = [session.target.toolchain.compiler, source, "--compile-to=input"]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            return "IREE does not lower it", 0
        module = registry.read(done.stdout, case.module.entry.name)
        if module.language.name != "linalg" or len(module.body.arguments) != len(case.inputs):
            return "the lowering leaves no function to compare", 0
        lowered = Case(module, tuple(as_element(d, v.type.element) for d, v in zip(case.inputs, module.body.arguments)))
        oracle = Oracle(session.target, References(session.target))
        if not isinstance(answer := oracle.answer(lowered, ATTEMPT), Answer):
            return f"not evaluated: {answer.why[:100]}", 0
        start = time.monotonic()
        oracle.recorder.values(lowered, ATTEMPT)
        seconds = time.monotonic() - start
        results = tuple(as_element(d, v.type.element) for d, v in zip(answer.results, case.module.body.returns))
        verdict = session.oracle.verdict_on(case, Ran(results), ATTEMPT, 0)
        if not isinstance(verdict, Failure):
            return "it agrees" if isinstance(verdict, Passed) else "the reference cannot run it", seconds
        is_as_iree = isinstance(oracle.judge(lowered, ATTEMPT), Passed)
        return "IREE agrees with it: the lowering or the reference is wrong" if is_as_iree else "IT DIFFERS", seconds


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, type=click.Path(path_type=Path, exists=True))
def main(folders: tuple[Path, ...]) -> None:
    paths = [case.folder / "module.mlir" for case in harness.corpus()]
    counts, slowest = Counter[str](), (0.0, "")
    with Workspace() as warm:
        for path in (*paths, *(path for folder in folders for path in sorted(folder.glob("*.mlir")))):
            name = path.parent.name if path in paths else path.stem
            try:
                found, seconds = outcome(path, warm)
            except ReducerError as error:
                found, seconds = f"not read: {str(error)[:100]}", 0
            counts[found] += 1
            slowest = max(slowest, (seconds, name))
            if found != "it agrees":
                click.echo(f"{name}: {found}", err=True)
    rows = [{"outcome": found, "modules": count} for found, count in counts.most_common()]
    harness.publish("evaluator", rows, f"Slowest to record: {slowest[1]}, {slowest[0]:.2f} s.")


if __name__ == "__main__":
    main()
