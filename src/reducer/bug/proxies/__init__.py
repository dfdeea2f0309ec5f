"""Proxy tests: cheaper ways to ask whether a candidate shows the bug. `base` has the contract."""

from collections.abc import Iterator

from reducer.bug.interestingness import InterestingnessTest
from reducer.bug.proxies.base import Proxy
from reducer.bug.proxies.early_stop import EarlyStop
from reducer.bug.proxies.evaluated_lowering import EvaluatedLowering
from reducer.bug.proxies.fewer_repeats import FewerRepeats
from reducer.bug.proxies.short_limit import ShortLimit
from reducer.ir import Case

#: The cheapest first.
PROXIES: list[type[Proxy]] = [EarlyStop, EvaluatedLowering, ShortLimit, FewerRepeats]


def proxies_for(real: InterestingnessTest, case: Case) -> Iterator[Proxy]:
    """Yields the proxies that suit a test's bug. A flaky bug has none, as no single answer means much."""
    if not real.bug.rate.is_flaky:
        for kind in PROXIES:
            yield from kind.for_test(real, case)
