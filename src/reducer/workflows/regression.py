"""Runs the regression tests that a target proposes, and keeps those that fail. Gets a crash's backtrace too."""

import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from reducer.analysis.blame import Blame, Blamer
from reducer.bundle import script
from reducer.bundle.storage import Bundle
from reducer.failure_kind import FailureKind
from reducer.ir.data import Data
from reducer.oracle.comparison import allowance, distance
from reducer.oracle.interestingness import InterestingnessTest
from reducer.oracle.references import Answer
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.runtime import process
from reducer.runtime.attempt import Attempt
from reducer.runtime.process import Finished
from reducer.targets.base import Target
from reducer.targets.inspector import RegressionTest, Symptom
from reducer.targets.reproducer import Expected, write_file

_DEBUGGER = "gdb -nx -q -batch -ex 'set print frame-arguments none' -ex run -ex 'bt 16' --args"
_FRAMES = 16
#: What a test prints when it is itself broken.
_BROKEN = re.compile(
    r"^(Type|Name|Import|ModuleNotFound|Syntax|Attribute|Value)Error|not recognized|parsing .* (in|out)puts",
    re.MULTILINE,
)


def expected_of(failure: Failure) -> list[Expected]:
    """Gives a mismatch's right results, unless some of their elements are open."""
    limits = [float(np.max(c.allowed, initial=0)) for c in failure.comparisons]
    if not np.isfinite(limits).all():
        return []
    # One limit serves a whole result, and must still catch the error.
    errors = [
        0 if c.has_wrong_shape else distance(c.actual, c.expected)[c.wrong].max(initial=0) for c in failure.comparisons
    ]
    return [
        Expected(c.expected, min(limit, error / 2 or limit))
        for c, limit, error in zip(failure.comparisons, limits, errors)
    ]


def failing_tests(
    found: Finding[Failure], blame: Blame, blamer: Blamer, test: InterestingnessTest
) -> list[RegressionTest]:
    """Gives the tests that have been seen to fail."""
    failure, attempt, expected = found.failure, blamer.attempt, expected_of(found.failure)
    if (
        failure.signature.phase == "run"
        and not failure.comparisons
        and isinstance(answer := test.oracle.answer(found.case, attempt), Answer)
    ):
        expected = [Expected(data, float(np.nanmax(allowance(data), initial=0))) for data in answer.results]
    kept: dict[str, RegressionTest] = {}
    symptom = Symptom(failure.kind, failure.signature.phase, expected, blame.alone)
    for proposed in blamer.inspector.regression_tests(found.case, symptom, attempt):
        if proposed.name not in kept and _fails(proposed, found, test, attempt):
            kept[proposed.name] = proposed
    return list(kept.values())


def _fails(proposed: RegressionTest, found: Finding[Failure], test: InterestingnessTest, attempt: Attempt) -> bool:
    if proposed.case:
        return test.recurs(Finding(proposed.case, found.failure), replace(attempt, is_control=True))
    done = _run(
        test.oracle.target,
        proposed.command,
        {proposed.name: proposed.text, **proposed.helpers, **proposed.data},
        attempt,
    )
    if found.failure.kind is FailureKind.HANG:
        return done.status is None
    if found.failure.kind is FailureKind.OUT_OF_MEMORY or done.exceeded_memory:
        return found.failure.kind is FailureKind.OUT_OF_MEMORY and bool(done.exceeded_memory)
    if found.failure.kind is FailureKind.MISMATCH:
        return done.status == 1 and re.search(r"\[FAILED\]|AssertionError", done.output) is not None
    is_alike = (
        done.status not in (0, 1, 127, None) if found.failure.signature.signal else done.status not in (0, 127, None)
    )
    return is_alike and not _BROKEN.search(done.output)


def _run(target: Target, command: str, files: Mapping[str, str | Data], attempt: Attempt) -> Finished:
    env = {"REPRO_PYTHON": sys.executable, **target.settings.env, **target.script_environment()}
    target.reset()
    with target.workspace.subfolder() as folder, target.working():
        for name, content in files.items():
            write_file(folder / name, content)
        return process.run(target.workspace, ["sh", "-c", command], attempt, env, folder)


def backtrace(found: Finding[Failure], target: Target, bundle: Bundle, attempt: Attempt) -> str:
    """Gives the stack of a crash whose diagnostics have none, if gdb is installed. `bundle` holds the case."""
    failure = found.failure
    if (
        not failure.signature.signal
        or target.is_command
        or re.search(r"^ *#?\d+ .*0x", failure.diagnostics, re.MULTILINE)
        or not shutil.which("gdb")
    ):
        return ""
    reproducer = target.reproducer(found.case, failure.kind, failure.signature.phase)
    expectation = script.Expectation("", FailureKind.TEST, 0, (), None, attempt.timeout)
    text = script.render(replace(reproducer, command=f"{_DEBUGGER} {reproducer.command}", after=()), expectation)
    env = {**target.settings.env, **target.script_environment()}
    with bundle.clean_copy() as folder, target.working():
        done = process.run(target.workspace, ["sh", "-c", text, folder / "repro.sh"], attempt, env)
    frames = re.findall(r"^(#\d+) +(?:0x\w+ in )?([^(<\n]+)(?:.* (?:from|at) (\S+))?", done.output, re.MULTILINE)
    return "\n".join(f"{number} {name.strip()[:120]} {PurePath(file).name}" for number, name, file in frames[:_FRAMES])
