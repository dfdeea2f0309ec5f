"""Tight limits for the candidates of a compiler's hang or its runaway memory. Their gains are provisional."""

from dataclasses import dataclass

from reducer.ir.case import Case

#: About twice what a healthy compile takes.
_SECONDS = 1.5
_SECONDS_FOR_AN_OP = 0.04
#: A healthy compile of a small module takes a few hundred megabytes.
_BYTES = 2 << 30
_MORE_PATIENCE = 4


@dataclass
class Haste:
    """Takes a compile for the same runaway once it has taken much more than a healthy one would."""

    #: In seconds; or in bytes, if it is the memory that runs away.
    full_limit: float
    limits_memory: bool = False
    patience: float = 1

    def limit(self, candidate: Case, best: Case) -> float:
        """Gives a candidate's limit.

        A cost that blows up with a size falls gradually, so a shorter longest axis gets the full limit.
        """
        if _longest_axis(candidate) < _longest_axis(best):
            return self.full_limit
        ops = sum(not op.is_constant for op in candidate.module.walk())
        healthy = _BYTES if self.limits_memory else _SECONDS + _SECONDS_FOR_AN_OP * ops
        return min(self.patience * healthy, self.full_limit)

    def relax(self) -> None:
        """Allows more from now on, after a provisional gain has turned out merely slow or large."""
        self.patience *= _MORE_PATIENCE


def _longest_axis(case: Case) -> int:
    return max((size for value in case.module.values() for size in value.shape), default=0)
