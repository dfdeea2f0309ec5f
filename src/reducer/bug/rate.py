"""Failures that show only in some runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

#: A flaky bug is ruled out by as many clean runs as should have shown it this often, which errs once in 3,000 times.
_EXPECTED_FAILURES = 8
_MOST_RUNS = 200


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

    @property
    def runs_to_rule_out(self) -> int:
        """How many runs must pass before the failure counts as gone."""
        return self.runs_to_show(_EXPECTED_FAILURES) if self.is_flaky else 1

    def is_kept_by(self, fails: Callable[[], bool]) -> bool:
        """Says whether a candidate fails about this often. Half is the least, or the rate would decay."""
        runs, needed = self.runs_to_show(_EXPECTED_FAILURES), _EXPECTED_FAILURES // 2
        seen = 0
        for run in range(1, runs + 1):
            if fails():
                seen += 1
            if seen >= needed or seen + runs - run < needed or (not seen and 2 * run >= runs):
                break
        return seen >= needed
