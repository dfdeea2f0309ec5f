"""Failures that show only in some runs."""

import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeVar

#: A failure that shows in one run of three passes this many in a row once in 250 times.
_STEADY_RUNS = 6
_MEASURED_RUNS = 30
#: A flaky candidate gets as many runs as should show this many failures, and must show half of them.
_EXPECTED_FAILURES = 8
_MOST_RUNS = 200
_MEASURING_SECONDS = 120
#: For the repeats of one candidate of a steady failure, and for those of one whose values change from run to run.
_HOLDING_SECONDS = 0.1
_HOLDING_SECONDS_IF_VARYING = 1.5
_T = TypeVar("_T")


@dataclass(frozen=True)
class Rate:
    """How often a failure has shown."""

    failures: int = 1
    runs: int = 1

    @property
    def is_flaky(self) -> bool:
        """Whether it has ever failed to show."""
        return self.failures < self.runs

    def __str__(self) -> str:
        return f"{self.failures} of {self.runs} runs"

    def runs_to_show(self, failures: float) -> int:
        """Counts the runs that should show it this often."""
        return min(math.ceil(failures * self.runs / max(self.failures, 1)), _MOST_RUNS)

    def first_showing(self, trial: Callable[[], _T | None]) -> _T | None:
        """Gives the first failure that a trial finds. A flaky one gets as many runs as should show it several times."""
        runs = self.runs_to_show(_EXPECTED_FAILURES) if self.is_flaky else 1
        return next(filter(None, (trial() for _ in range(runs))), None)

    def is_kept_by(self, fails: Callable[[], bool]) -> bool:
        """Whether a candidate fails about this often. Half is the least, or the rate would decay step by step."""
        runs, needed = self.runs_to_show(_EXPECTED_FAILURES), _EXPECTED_FAILURES // 2
        seen = 0
        for run in range(1, runs + 1):
            if fails():
                seen += 1
            if seen >= needed or seen + runs - run < needed or (not seen and 2 * run >= runs):
                break
        return seen >= needed


def measure(fails: Callable[[], bool], seen: Rate, seconds: float) -> Rate:
    """Adds to what has been `seen`. A failure that looks steady gets `seconds` of repeats at the most."""
    start = time.monotonic()
    while seen.runs < (_MEASURED_RUNS if seen.is_flaky else _STEADY_RUNS):
        if time.monotonic() - start >= (_MEASURING_SECONDS if seen.is_flaky else seconds):
            break
        seen = Rate(seen.failures + 1 if fails() else seen.failures, seen.runs + 1)
    return seen


class Steadiness(Enum):
    """What the repeats of a failure have shown."""

    FLAKY = auto()
    STEADY = auto()
    #: It has failed every time, but its values change and its further repeats were deferred.
    UNPROVED = auto()


def steadiness(first: Hashable, again: Callable[[], Hashable | None], defers: bool = False) -> Steadiness:
    """Says whether a failure shows in every repeat: one at least, and more where they are cheap.

    `again` gives a run's wrong values, or None if it passes. Values that change may come from a race, which can fail
    many times in a row, so they get more repeats, unless the caller `defers` those.
    """
    start, seen = time.monotonic(), {first}
    for runs in range(2, _MEASURED_RUNS + 1):
        if (values := again()) is None:
            return Steadiness.FLAKY
        seen.add(values)
        seconds = time.monotonic() - start
        is_enough = runs >= _STEADY_RUNS or seconds >= _HOLDING_SECONDS
        if seconds >= _HOLDING_SECONDS_IF_VARYING or (is_enough and len(seen) == 1):
            break
        if is_enough and defers:
            return Steadiness.UNPROVED
    return Steadiness.STEADY
