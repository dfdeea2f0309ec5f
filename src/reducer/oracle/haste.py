"""Short time limits for the candidates of a compiler's hang, whose gains are then provisional."""

from dataclasses import dataclass

from reducer.ir.case import Case

#: About twice what a healthy compile takes.
_SECONDS = 1.5
_SECONDS_FOR_AN_OP = 0.04
_MORE_PATIENCE = 4


@dataclass
class Haste:
    """Takes a compile for the same hang once it has run much longer than a healthy one would."""

    full_limit: float
    patience: float = 1

    def limit(self, candidate: Case, best: Case) -> float:
        """Gives a candidate's time limit.

        A compile time that blows up with a size falls gradually, so a shorter longest axis gets the full limit.
        """
        if _longest_axis(candidate) < _longest_axis(best):
            return self.full_limit
        ops = sum(not op.is_constant for op in candidate.module.walk())
        return min(self.patience * (_SECONDS + _SECONDS_FOR_AN_OP * ops), self.full_limit)

    def relax(self) -> None:
        """Waits longer from now on, after a provisional gain has turned out merely slow."""
        self.patience *= _MORE_PATIENCE


def _longest_axis(case: Case) -> int:
    return max((size for value in case.module.values() for size in value.shape), default=0)
