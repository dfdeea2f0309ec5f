"""A search whose oracle is a predicate on the case. It needs no compiler."""

from dataclasses import dataclass, field

from reducer.passes import PASSES
from reducer.passes.base import Situation
from reducer.search.driver import Search, Step
from support.modules import names


@dataclass
class FakeJudge:
    fails: object
    facts: dict = field(default_factory=dict)
    asked: list = field(default_factory=list)

    def situation(self, best):
        return Situation(best.case, **self.facts)

    def still_fails(self, case, best, keeps_values, cancellation):
        self.asked.append(case)
        return Step(case, None) if self.fails(case) else None


def shrunk(case, fails, passes="", jobs=1, keep_signature=False, **facts):
    """`facts` are those of the `Situation`."""
    assert fails(case)
    chosen = {name: PASSES[name] for name in passes.split() or PASSES}
    return Search(Step(case, None), FakeJudge(fails, facts), chosen, jobs, keep_signature=keep_signature).run().case


def has(*wanted):
    return lambda case: set(wanted) <= set(names(case))
