"""What `observe` makes of verdicts, and how often a failure is repeated."""

import itertools
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from reducer.bug import repeats
from reducer.bug.bug import Bug, Cause
from reducer.bug.observation import Disputed, Gone, OtherFailure, Shows, observe
from reducer.bug.rate import Rate
from reducer.bug.rejections import bug_key
from reducer.failure_kind import FailureKind
from reducer.ir.data import Data
from reducer.oracle.comparison import Comparison
from reducer.oracle.signature import Signature
from reducer.oracle.verdict import Failure, Opinion, Passed
from reducer.reduction.interestingness import Finding, Unknown
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Inconclusive

WRONG = Signature(FailureKind.MISMATCH, "run", symptoms=frozenset({"value"}))
HANG = Signature(FailureKind.HANG, "compile")


@pytest.mark.parametrize(
    ("verdict", "reading"),
    [
        (Failure(WRONG), Shows),
        (Passed("it differs only by rounding"), Gone),
        (Passed(may_mask_faults=True, is_checked_by_op=True), Gone),
        (Passed(may_mask_faults=True), Unknown),
        (Passed(open_ops=frozenset({1})), Unknown),
        (Inconclusive("no device"), Unknown),
        (Failure(HANG), Unknown),
        (Failure(Signature(FailureKind.OUT_OF_MEMORY, "run")), Unknown),
        (Failure(WRONG, opinion=Opinion.SIDES_WITH_TARGET), Disputed),
        (Failure(replace(WRONG, symptoms=frozenset({"non-finite"}))), OtherFailure),
        (Failure(Signature(FailureKind.RUN_CRASH, "run", 11)), OtherFailure),
    ],
)
def test_only_a_clear_pass_is_gone_and_only_the_same_failure_shows(verdict, reading):
    assert type(observe(Bug(WRONG), lambda attempt: verdict, Attempt(1))) is reading


@pytest.mark.parametrize(
    ("clean_runs", "most_runs", "reading"), [(23, None, Shows), (24, None, Gone), (24, 1, Unknown)]
)
def test_a_flaky_bug_is_gone_only_after_all_its_runs(clean_runs, most_runs, reading):
    verdicts, attempts = iter([*[Passed()] * clean_runs, Failure(WRONG)]), []

    def trial(attempt):
        attempts.append(attempt)
        return next(verdicts)

    assert type(observe(Bug(WRONG, Rate(10, 30)), trial, Attempt(1), most_runs)) is reading
    assert all(attempt.fresh for attempt in attempts)


def test_a_cache_belongs_to_one_signature_and_for_a_hang_to_one_time_out():
    assert bug_key(Bug(WRONG), 10, 1) != bug_key(Bug(WRONG).widened(), 10, 1)
    assert bug_key(Bug(HANG), 10, 1) != bug_key(Bug(HANG), 20, 1)
    assert bug_key(Bug(WRONG), 10, 1) == bug_key(Bug(WRONG), 20, 1)


def test_only_what_is_known_tells_two_causes_apart():
    def cause(*suspects):
        return Cause(frozenset(suspects))

    assert cause("a", "b").rules_out(cause("c"))
    assert not cause("a", "b").rules_out(cause("b"))
    assert not cause("a").rules_out(Cause())


def repeated(values, seconds=0, is_brief=False):
    """Repeats a failure whose wrong values come from a list, in which None is a pass. Counts the runs."""
    runs = []

    def failure(value):
        return Failure(WRONG, comparisons=(Comparison(*(Data(np.float32([n])) for n in (-50, value)), np.zeros(1)),))

    def judge_again(case, known, attempt):
        time.sleep(seconds)
        runs.append(next(values))
        return Passed() if runs[-1] is None else failure(runs[-1])

    oracle = SimpleNamespace(judge_again=judge_again)
    return repeats.repeated(Bug(WRONG), Finding(None, failure(0)), oracle, Attempt(1), is_brief), len(runs)


@pytest.mark.parametrize("values", [[0, 0, None], [0, 0, 1, *[0] * 14, None]])
def test_a_race_that_fails_many_times_in_a_row_does_not_hold(values):
    assert repeated(iter(values))[0] is None


def test_stray_memory_that_is_wrong_every_time_holds():
    found, runs = repeated(itertools.count(1))
    assert (found.is_provisional, runs) == (False, 29)


def test_a_slow_run_with_the_same_values_is_repeated_once():
    found, runs = repeated(itertools.repeat(0), seconds=0.15, is_brief=True)
    assert (found.is_provisional, runs) == (False, 1)


def test_changing_values_are_provisional_after_brief_repeats():
    found, runs = repeated(itertools.count(1), seconds=0.15, is_brief=True)
    assert (found.is_provisional, runs) == (True, 1)
