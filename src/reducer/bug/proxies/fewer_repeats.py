"""For wrong values that change from run to run: leaves their many repeats to the last step."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

from reducer.bug.interestingness import InterestingnessTest, Terms
from reducer.bug.proxies.base import Proxy
from reducer.failure_kind import FailureKind
from reducer.ir import Case
from reducer.reduction.order import size


class FewerRepeats(Proxy):
    """Values that are the same in each repeat need no more of them, so only the others are provisional."""

    has_no_false_negatives = always_shows = True

    @classmethod
    def for_test(cls, real: InterestingnessTest, case: Case) -> Iterable[Self]:
        return [cls(real, "fewer repeats")] if real.bug.kind is FailureKind.MISMATCH else []

    def cheaper(self, terms: Terms, candidate: Case, best: Case) -> Terms:
        # Steps that remove ops are few and worth most, so each is confirmed and saved at once.
        removes_ops = size(candidate).ops < size(best).ops
        return replace(terms, repeats="all" if removes_ops else "brief", is_conclusive=True)
