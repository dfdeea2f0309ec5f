import itertools
import time

from reducer.oracle.flakiness import Steadiness, steadiness


def runs_of(values, seconds=0):
    seen = []

    def again():
        time.sleep(seconds)
        seen.append(next(values))
        return seen[-1]

    return again, seen


def test_a_race_that_fails_many_times_in_a_row_does_not_hold():
    again, _ = runs_of(iter([*"aabaabaaaaabaaaaa", None]))
    assert steadiness("a", again) is Steadiness.FLAKY


def test_a_failure_that_shows_twice_by_luck_does_not_hold():
    again, _ = runs_of(iter(["a", "a", None]))
    assert steadiness("a", again) is Steadiness.FLAKY


def test_stray_memory_that_is_wrong_every_time_holds():
    again, seen = runs_of(itertools.count(1))
    assert steadiness(0, again) is Steadiness.STEADY
    assert len(seen) == 29


def test_a_slow_run_with_the_same_values_is_repeated_once():
    again, seen = runs_of(itertools.repeat("a"), seconds=0.15)
    assert steadiness("a", again) is Steadiness.STEADY
    assert seen == ["a"]


def test_only_changing_values_have_their_repeats_deferred():
    again, seen = runs_of(itertools.count(1), seconds=0.15)
    assert (steadiness(0, again, defers=True), seen) == (Steadiness.UNPROVED, [1])
    assert steadiness("a", runs_of(itertools.repeat("a"))[0], defers=True) is Steadiness.STEADY
