"""A search whose interestingness test is a predicate on the case. It needs no compiler."""

from dataclasses import dataclass, field

from reducer.languages.registry import all_passes, passes_for
from reducer.reduction.interestingness import Finding, Uninteresting
from reducer.reduction.passes import check_names, selected
from reducer.reduction.passes.base import PassContext
from reducer.reduction.search import SearchOptions, search
from reducer.reduction.trail import Trail
from support.modules import names


@dataclass
class FakeTest:
    fails: object
    facts: dict = field(default_factory=dict)
    asked: list = field(default_factory=list)
    rejected: set = field(default_factory=set)

    def context(self, best):
        return PassContext(best.case, **self.facts)

    def __call__(self, case, best, keeps_values, cancellation):
        self.asked.append(case)
        return Finding(case, None) if self.fails(case) else Uninteresting("the predicate is false")


def shrunk(case, fails, passes="", jobs=1, keep_signature=False, **facts):
    """`facts` are those of the `PassContext`."""
    assert fails(case)
    check_names(all_passes(), passes.split())
    chosen = selected(passes_for(case.module), passes.split())
    trail = Trail(Finding(case, None))
    search(trail, FakeTest(fails, facts), chosen, SearchOptions(jobs, keep_signature=keep_signature))
    return trail.best.case


def has(*wanted):
    return lambda case: set(wanted) <= set(names(case))
