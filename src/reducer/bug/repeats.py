"""Repeats a failure, to learn how often it shows and whether its values vary."""

import math
import time
from dataclasses import replace
from pathlib import Path

from reducer.bug.bug import Bug
from reducer.bug.observation import Shows, observe_again
from reducer.bug.rate import Rate
from reducer.errors import CannotJudge
from reducer.failure_kind import FailureKind
from reducer.oracle.judge import Oracle
from reducer.oracle.verdict import Failure, NoAnswer
from reducer.reduction.interestingness import Finding, Unknown
from reducer.runtime.attempt import Attempt

#: A failure that shows in one run of three passes this many in a row once in 250 times.
_DETERMINISTIC_RUNS = 6
#: Enough to measure a rate to about a tenth.
_MEASURED_RUNS = 30
#: For measuring a failure that has shown every time so far, and one that has not.
_MEASURING_SECONDS, _MEASURING_SECONDS_IF_FLAKY = 10, 120
#: For the repeats of one candidate, and for those of one whose values change from run to run.
_CANDIDATE_SECONDS, _CANDIDATE_SECONDS_IF_VARYING = 0.1, 1.5


def rerun(bug: Bug, known: Finding[Failure], oracle: Oracle, attempt: Attempt) -> Failure | None:
    """Runs the target once more, and gives the failure if the bug shows. Raises `NoAnswer`."""
    observation = observe_again(bug, known, oracle, attempt, most_runs=1)
    if isinstance(observation, Unknown) and observation.is_transient:
        raise NoAnswer(observation.why)
    return observation.failure if isinstance(observation, Shows) else None


def needs_repeats(bug: Bug, oracle: Oracle) -> bool:
    """Says whether a bug may be flaky. A runaway takes too long to repeat, and a compiler's own error is not."""
    is_compilers_own = bug.kind is FailureKind.COMPILE_ERROR and not oracle.target.is_command
    return not (is_compilers_own or bug.kind.is_runaway)


def measured(bug: Bug, first: Finding[Failure], oracle: Oracle, timeout: float, source: Path | None) -> Bug:
    """Gives the bug with the rate and the symptoms of its repeats. Raises `CannotJudge` if it never shows again."""
    if not needs_repeats(bug, oracle):
        return bug
    attempt, rate, start = Attempt(timeout, source=source, fresh=bug.is_at_compile), bug.rate, time.monotonic()
    while rate.runs < (_MEASURED_RUNS if rate.is_flaky else _DETERMINISTIC_RUNS):
        if time.monotonic() - start >= (_MEASURING_SECONDS_IF_FLAKY if rate.is_flaky else _MEASURING_SECONDS):
            break
        if failure := rerun(bug, first, oracle, attempt):
            bug = bug.widened(failure.signature.symptoms)
        rate = Rate(rate.failures + 1 if failure else rate.failures, rate.runs + 1)
    if rate.failures == 1 and rate.is_flaky:
        raise CannotJudge(f"it failed once, and not again in {rate.runs - 1} runs")
    return replace(bug, rate=rate)


def repeated(
    bug: Bug, found: Finding[Failure], oracle: Oracle, attempt: Attempt, is_brief: bool = False
) -> Finding[Failure] | None:
    """Gives a finding with the symptoms of its repeats, or None if one of them passes.

    That keeps the search from slipping from a deterministic bug to a race beside it. Values that change may come from
    a race, which can fail many times in a row, so they get more repeats; with `is_brief` they make it provisional.
    """
    attempt, start = replace(attempt, fresh=True), time.monotonic()
    seen, symptoms = {found.failure.actual}, found.failure.signature.symptoms
    is_provisional = False
    for runs in range(2, _MEASURED_RUNS + 1):
        again = rerun(bug, found, oracle, attempt)
        if again is None or (found.failure.is_plain_to_see and not again.is_plain_to_see):
            return None
        seen.add(again.actual)
        symptoms |= again.signature.symptoms
        seconds = time.monotonic() - start if bug.kind is FailureKind.MISMATCH else math.inf
        is_enough = runs >= _DETERMINISTIC_RUNS or seconds >= _CANDIDATE_SECONDS
        if seconds >= _CANDIDATE_SECONDS_IF_VARYING or (is_enough and len(seen) == 1):
            break
        if is_provisional := is_enough and is_brief:
            break
    signature = replace(found.failure.signature, symptoms=symptoms)
    failure = replace(found.failure, signature=signature, values_vary=len(seen) > 1)
    return Finding(found.case, failure, is_provisional)
