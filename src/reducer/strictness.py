"""What an exception in a pass or an op model costs: a little for a user, the whole run in tests."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from reducer.errors import Cancelled, ReducerError

VARIABLE = "REDUCE_REPRO_STRICT"
_log = logging.getLogger(__name__)
_counters: list[Counter[str]] = []


@contextmanager
def survivable(what: str) -> Iterator[None]:
    """Counts an exception and goes on after the block. The caller must not rest a verdict on the block's work."""
    try:
        yield
    except (ReducerError, Cancelled, OSError, MemoryError):
        raise
    except Exception:
        if os.environ.get(VARIABLE):
            raise
        _log.debug("skipped %s", what, exc_info=True)
        for counter in _counters:
            counter[what] += 1


@contextmanager
def counting_exceptions() -> Iterator[Counter[str]]:
    """Counts, by what was skipped, the exceptions that this process survives meanwhile."""
    counter: Counter[str] = Counter()
    _counters.append(counter)
    try:
        yield counter
    finally:
        _counters[:] = [other for other in _counters if other is not counter]


def summary(exceptions: Counter[str]) -> str:
    """Tells the user of the exceptions that were survived."""
    counts = ", ".join(f"{what} ({count})" for what, count in exceptions.most_common(5))
    return f"bugs in reduce-repro made it skip {counts}; --verbose shows the tracebacks"
