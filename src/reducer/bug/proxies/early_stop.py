"""For a compile failure: compiles only up to the end of the phase in which it shows."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

from reducer.bug.interestingness import InterestingnessTest, Terms
from reducer.bug.proxies.base import Proxy
from reducer.ir import Case


class EarlyStop(Proxy):
    """The same message from a later phase would be another bug, and a compile that fails early fails as a whole."""

    has_no_false_negatives = True

    def __init__(self, real: InterestingnessTest, stop: str) -> None:
        super().__init__(real, f"stop after {stop}")
        self.stop = stop

    @classmethod
    def for_test(cls, real: InterestingnessTest, case: Case) -> Iterable[Self]:
        if not real.bug.is_at_compile or real.bug.kind.is_runaway:
            return []
        return [cls(real, stop) for stop in real.oracle.target.pipeline.early_stops(case)]

    def cheaper(self, terms: Terms, candidate: Case, best: Case) -> Terms:
        return replace(terms, attempt=replace(terms.attempt, stop_after=self.stop), is_conclusive=True)
