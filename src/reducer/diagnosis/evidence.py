"""The run behind a claim in a report: what exactly it showed, and what is needed to repeat it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from reducer.bug.bug import Bug
from reducer.bug.observation import Gone, OtherFailure, Shows, observe
from reducer.bundle.record import TrialOutcome
from reducer.errors import ReducerError
from reducer.failure_kind import FailureKind
from reducer.ir import Case, Data
from reducer.ir.data import as_element, wide
from reducer.ir.types import epsilon, is_inexact
from reducer.oracle.comparison import Comparison, any_wrong, distance, usual_allowance
from reducer.oracle.judge import Oracle
from reducer.oracle.references import Answer
from reducer.oracle.signature import Signature, headline
from reducer.oracle.verdict import Failure, Opinion
from reducer.reduction.interestingness import Finding
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Outcome, Ran
from reducer.targets.base import Target

#: A repeat of a passing run may be this many times as far from the reference, since threads reorder sums.
_MARGIN = 2
#: Two targets that make the same mistake still round differently, by less than this share of a value.
_SAME_VALUE = 1e-4


@dataclass(frozen=True)
class Evidence:
    """One case on one target, and what came of it."""

    target: Target
    case: Case
    outcome: TrialOutcome
    #: The failure that it showed. For a pass, the one that it was seen not to have.
    failure: Failure


@dataclass
class Witness:
    """An executor that keeps the last outcome of a target."""

    target: Target
    outcome: Outcome | None = None

    def execute(self, case: Case, attempt: Attempt) -> Outcome:
        """Runs a case on the target."""
        self.outcome = self.target.execute(case, attempt)
        return self.outcome


def trial(bug: Bug, result: Finding[Failure], oracle: Oracle, attempt: Attempt, case: Case) -> Evidence | None:
    """Tries a case that is near a bug's result. Gives None where no outcome says exactly what happened."""
    witness, wanted = Witness(oracle.target), bug.signature if bug.is_at_compile else None
    is_same_computation = replace(case, flags=()) == replace(result.case, flags=())
    try:
        seen = observe(bug, partial(oracle.judge, case, wanted=wanted, executor=witness), attempt)
        if isinstance(seen, Shows | OtherFailure):
            outcome = _likeness(result.failure, seen.failure, is_same_computation, isinstance(seen, Shows))
            return Evidence(oracle.target, case, outcome, seen.failure) if outcome else None
        if not isinstance(seen, Gone):
            return None
        if bug.is_at_compile or oracle.target.gives_verdict:
            return Evidence(oracle.target, case, "passes", result.failure)
        if not isinstance(ran := witness.outcome, Ran):
            return None
        if is_same_computation and result.failure.comparisons:
            # Another target may have another reference, and must give the values that the report expects.
            again = [
                c.allowing(usual_allowance(c.expected)) for c in _compared(result.failure.comparisons, ran.results)
            ]
            return None if any_wrong(again) else right_values(oracle.target, case, [c.expected for c in again], ran)
        if bug.kind is FailureKind.MISMATCH and oracle.references_differ(case, attempt):
            return None
        answer = oracle.answer(case, attempt)
        return right_values(oracle.target, case, answer.results, ran) if isinstance(answer, Answer) else None
    except ReducerError:
        return None


def right_values(target: Target, case: Case, results: Sequence[Data], ran: Ran) -> Evidence:
    """Makes the evidence of a run that the oracle has found to give these right results."""
    comparisons = []
    for expected, actual in zip(results, ran.results):
        actual, allowed = as_element(actual, expected.element), np.zeros(expected.shape)
        if is_inexact(expected.element) and actual.shape == expected.shape:
            magnitude = np.nan_to_num(np.abs(wide(expected.array)), nan=0, posinf=0)
            allowed = np.asarray(_MARGIN * (distance(actual, expected) + epsilon(expected.element) * magnitude))
        comparisons.append(Comparison(expected, actual, allowed))
    absent = Failure(Signature(FailureKind.MISMATCH, "run"), comparisons=tuple(comparisons))
    return Evidence(target, case, "passes", absent)


def _compared(known: Sequence[Comparison], results: Sequence[Data]) -> list[Comparison]:
    """Compares other results with the expected ones of a known mismatch."""
    return [Comparison(c.expected, as_element(data, c.expected.element), c.allowed) for c, data in zip(known, results)]


def _likeness(ours: Failure, theirs: Failure, is_same_computation: bool, is_the_bug: bool) -> TrialOutcome | None:
    """Says whether another failure is the result's or is plainly not. Gives None for one in between."""
    if theirs.opinion not in (Opinion.NONE, Opinion.AGREES, ours.opinion):
        return None
    if ours.kind is theirs.kind is FailureKind.MISMATCH:
        if is_same_computation:
            return _likeness_of_values(ours, theirs)
        if not is_the_bug:
            return "fails differently"
        # A slight error beside a gross one may well be another fault.
        is_as_gross = theirs.is_plain_to_see or not ours.is_plain_to_see
        return "fails too" if ours.signature.covers(theirs.signature) and is_as_gross else None
    if not is_the_bug:
        # It may hold our message further down, or be one stray pointer in other frames.
        is_alike = (ours.kind, ours.signature.signal) == (theirs.kind, theirs.signature.signal)
        has_our_words = all(fragment in theirs.diagnostics for fragment in ours.signature.fragments())
        return None if is_alike and has_our_words else "fails differently"
    # A signature leaves out types and attributes, and so the backend that "failed to translate" names.
    is_error = ours.kind in (FailureKind.COMPILE_ERROR, FailureKind.RUN_ERROR)
    is_reworded = is_same_computation and is_error and headline(ours.diagnostics) != headline(theirs.diagnostics)
    return None if is_reworded else "fails too"


def _likeness_of_values(ours: Failure, theirs: Failure) -> TrialOutcome | None:
    again = _compared(ours.comparisons, theirs.actual)
    if not any_wrong(again):
        return None
    for before, now in zip(ours.comparisons, again):
        if before.actual.shape != now.actual.shape or not np.array_equal(before.wrong, now.wrong):
            return "gives other wrong values"
        if not before.has_wrong_shape:
            first = as_element(before.actual, now.actual.element)
            slack = _SAME_VALUE * np.nan_to_num(np.abs(wide(first.array)), nan=0, posinf=0) * is_inexact(first.element)
            if (now.wrong & (distance(now.actual, first) > np.maximum(before.allowed, slack))).any():
                return "gives other wrong values"
    return "fails too"
