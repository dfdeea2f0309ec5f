import itertools
import time

from reducer.oracle import flakiness


def runs_of(values, seconds=0):
    seen = []

    def again():
        time.sleep(seconds)
        seen.append(next(values))
        return seen[-1]

    return again, seen


def test_a_race_that_fails_many_times_in_a_row_does_not_hold():
    again, _ = runs_of(iter([*"aabaabaaaaabaaaaa", None]))
    assert not flakiness.holds("a", again)


def test_a_failure_that_shows_twice_by_luck_does_not_hold():
    again, _ = runs_of(iter(["a", "a", None]))
    assert not flakiness.holds("a", again)


def test_stray_memory_that_is_wrong_every_time_holds():
    again, seen = runs_of(itertools.count(1))
    assert flakiness.holds(0, again)
    assert len(seen) == 29


def test_a_slow_run_with_the_same_values_is_repeated_once():
    again, seen = runs_of(itertools.repeat("a"), seconds=0.15)
    assert flakiness.holds("a", again)
    assert seen == ["a"]
