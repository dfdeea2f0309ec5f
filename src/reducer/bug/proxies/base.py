"""The contract of a proxy test: it wraps the real test, and has it judge on cheaper terms.

What it accepts is provisional, and what it rejects goes into its own cache.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Self

from reducer.bug.interestingness import Answer, InterestingnessTest, Terms
from reducer.bug.rejections import Cache
from reducer.ir import Case
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.reduction.passes.base import PassContext
from reducer.runtime.attempt import Cancellation


class Proxy:
    """A subclass needs `for_test` and `cheaper`. `name` tells its cache from every other."""

    has_no_false_negatives = False
    #: Whether it sees every bug that it is made for, so that this need not be tried.
    always_shows = False
    slow_passes: Collection[str] = ()

    def __init__(self, real: InterestingnessTest, name: str) -> None:
        self.real = real
        self.rejected = Cache(real.rejected.log, real.rejected.key._replace(test=name), inherited=real.rejected)

    @classmethod
    def for_test(cls, real: InterestingnessTest, case: Case) -> Iterable[Self]:
        """Makes the proxies of this kind that suit the test's bug, the cheapest first."""
        raise NotImplementedError

    def cheaper(self, terms: Terms, candidate: Case, best: Case) -> Terms:
        """Changes the real test's terms for one candidate. They come marked as not conclusive."""
        raise NotImplementedError

    def shows(self, best: Finding[Failure]) -> bool:
        """Says whether it can see the bug in this case."""
        return self.always_shows or isinstance(self(best.case, best, True, Cancellation()), Finding)

    def __call__(
        self, candidate: Case, best: Finding[Failure], keeps_values: bool, cancellation: Cancellation
    ) -> Answer:
        """Judges a candidate."""
        terms = replace(self.real.terms(candidate, best, cancellation), is_conclusive=False)
        return self.real.on_terms(self.cheaper(terms, candidate, best.case), candidate, best, keeps_values)

    def context(self, best: Finding[Failure]) -> PassContext:
        """Tells the passes what is known of the best case."""
        return self.real.context(best)
