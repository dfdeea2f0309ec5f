"""The one rule for proxy tests: search with the cheaper test, and keep what the real one confirms."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from reducer.errors import Interrupted
from reducer.reduction.interestingness import F, Finding, ProxyTest, RealTest
from reducer.reduction.passes.base import Pass
from reducer.reduction.race import OutOfTime
from reducer.reduction.search import SearchOptions, search
from reducer.reduction.trail import Check, Trail

#: How long Ctrl-C may wait for the last provisional steps to be confirmed.
_INTERRUPT_SECONDS = 10


def reduce_with(
    trail: Trail[F], proxies: Iterable[ProxyTest[F]], real: RealTest[F], passes: Sequence[Pass], options: SearchOptions
) -> None:
    """Searches with each proxy that shows the bug, and last with the real test. The trail ends on a confirmed step.

    The search is over early if a proxy that has no false negatives has its result confirmed.
    """
    with confirming_if_cut_short(trail, real):
        for proxy in proxies:
            if proxy.shows(trail.best):
                search(trail, proxy, [step for step in passes if step.name not in proxy.slow_passes], options)
                if proxy.slow_passes:
                    search(trail, proxy, passes, options)
                if _confirm(trail, real) and proxy.has_no_false_negatives:
                    return
        _confirm(trail, real)
        search(trail, real, passes, options)


@contextmanager
def confirming_if_cut_short(trail: Trail[F], real: RealTest[F]) -> Iterator[None]:
    """Confirms the last provisional steps if time runs out, or the user interrupts."""
    try:
        yield
    except OutOfTime:
        _confirm(trail, real)
        raise
    except (KeyboardInterrupt, Interrupted):
        trail.rewind_to_last(_confirming(real, _INTERRUPT_SECONDS))
        raise


def _confirm(trail: Trail[F], real: RealTest[F]) -> bool:
    """Rewinds to the last step that the real test accepts. Says whether that is the last step."""
    best, check = trail.best, _confirming(real, math.inf)
    trail.rewind_to_last(check)
    trail.confirm_extracted_subgraph(check)
    return trail.best.case == best.case


def _confirming(real: RealTest[F], seconds: float) -> Check[F]:
    """Makes a check that puts provisional findings to the real test, for as long as `seconds` last."""
    deadline = time.monotonic() + seconds

    def confirmed(found: Finding[F]) -> Finding[F] | None:
        if not found.is_provisional:
            return found
        left = deadline - time.monotonic()
        return real.confirm(found, left) if left > 0 else None

    return confirmed
