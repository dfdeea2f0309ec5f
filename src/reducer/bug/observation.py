"""`observe`, the one function that says whether a bug shows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from reducer.bug.bug import Bug
from reducer.failure_kind import FailureKind
from reducer.ir import Case
from reducer.oracle.judge import Oracle
from reducer.oracle.verdict import Failure, Opinion, Passed, Verdict
from reducer.reduction.interestingness import Finding, Unknown
from reducer.runtime.attempt import Attempt

#: Gives the verdict on one compile and run of some case.
Trial = Callable[[Attempt], Verdict]


@dataclass(frozen=True)
class Shows:
    """The bug is there."""

    failure: Failure


@dataclass(frozen=True)
class Gone:
    """The bug is absent, and nothing else has failed."""


@dataclass(frozen=True)
class OtherFailure:
    """Something else fails. That is neither the bug nor its cure."""

    failure: Failure


@dataclass(frozen=True, kw_only=True)
class Disputed(Unknown):
    """It looks like the bug, but a second reference sides with the target."""

    failure: Failure


Observation = Shows | Gone | OtherFailure | Unknown


def observe(bug: Bug, trial: Trial, attempt: Attempt, most_runs: int | None = None) -> Observation:
    """Runs a trial until it does not pass, as often as the bug's rate asks.

    With `most_runs`, a flaky bug that has not shown by then is `Unknown`.
    """
    needed = bug.rate.runs_to_rule_out
    runs = min(needed, most_runs or needed)
    for _ in range(runs):
        observation = _read(bug, trial(replace(attempt, fresh=attempt.fresh or bug.rate.is_flaky)))
        if not isinstance(observation, Gone):
            return observation
    return Gone() if runs == needed else Unknown("too few runs have passed to rule out a flaky bug")


def observe_case(bug: Bug, case: Case, oracle: Oracle, attempt: Attempt) -> Observation:
    """Observes a bug in a case on an oracle's target. For a compile failure, nothing is run."""
    return observe(bug, partial(oracle.judge, case, wanted=bug.signature if bug.is_at_compile else None), attempt)


def observe_again(
    bug: Bug, known: Finding[Failure], oracle: Oracle, attempt: Attempt, most_runs: int | None = None
) -> Observation:
    """Observes a bug in a case whose right results are known, so that only the target runs."""
    return observe(bug.widened(), partial(oracle.judge_again, known.case, known.failure), attempt, most_runs)


def _read(bug: Bug, verdict: Verdict) -> Observation:
    if isinstance(verdict, Passed):
        return Unknown(verdict.tolerated_difference) if verdict.is_inconclusive else Gone()
    if not isinstance(verdict, Failure):
        return Unknown(verdict.why, verdict.is_transient)
    is_the_bug = bug.signature.covers(verdict.signature)
    if verdict.opinion is Opinion.SIDES_WITH_TARGET:
        why = f"{verdict.second_reference} sides with the target"
        return Disputed(why, failure=verdict) if is_the_bug else Unknown(why)
    if is_the_bug:
        return Shows(verdict)
    # A limit has stopped the tool before it could show the bug, or its absence.
    if verdict.kind is FailureKind.HANG:
        return Unknown("it ran past the time-out", timed_out=True)
    if verdict.kind is FailureKind.OUT_OF_MEMORY:
        return Unknown("it needs more memory than --max-memory allows", is_transient=True)
    return OtherFailure(verdict)
