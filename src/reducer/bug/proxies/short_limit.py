"""For a compiler's hang or runaway memory: takes a compile for the bug once it far exceeds a healthy one."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

from reducer.bug.interestingness import InterestingnessTest, Terms
from reducer.bug.proxies.base import Proxy
from reducer.failure_kind import FailureKind
from reducer.ir import Case

#: About twice what a healthy compile takes.
_SECONDS, _SECONDS_FOR_AN_OP = 1.5, 0.04
#: A healthy compile of a small module takes a few hundred megabytes.
_BYTES = 2 << 30
#: Multiples of those. The next is tried where a step has turned out to be merely slow or large.
_FACTORS = (1, 4, 16)


class ShortLimit(Proxy):
    """A compile that ends within a short limit ends within the full one."""

    has_no_false_negatives = always_shows = True
    #: Sizes shrink last. Those tries use the full limit, which also confirms the earlier steps.
    slow_passes = ("sizes",)

    def __init__(self, real: InterestingnessTest, factor: int) -> None:
        super().__init__(real, f"short limit {factor}")
        self.factor = factor

    @classmethod
    def for_test(cls, real: InterestingnessTest, case: Case) -> Iterable[Self]:
        suits = real.bug.kind.is_runaway and real.bug.is_at_compile and not real.oracle.target.is_command
        return [cls(real, factor) for factor in _FACTORS] if suits else []

    def cheaper(self, terms: Terms, candidate: Case, best: Case) -> Terms:
        full = short = terms.attempt
        if self.real.bug.kind is FailureKind.HANG:
            ops = sum(not op.is_constant for op in candidate.module.walk())
            short = replace(full, timeout=min(self.factor * (_SECONDS + _SECONDS_FOR_AN_OP * ops), full.timeout))
        elif self.factor * _BYTES < self.real.oracle.target.workspace.max_memory:
            short = replace(full, max_memory=self.factor * _BYTES)
        # A cost that blows up with a size falls gradually, so a shorter longest axis gets the full limit.
        if short == full or _longest_axis(candidate) < _longest_axis(best):
            return replace(terms, is_conclusive=True)
        return replace(terms, attempt=short)


def _longest_axis(case: Case) -> int:
    return max((size for value in case.module.values() for size in value.shape), default=0)
