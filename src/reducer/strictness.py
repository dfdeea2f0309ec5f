"""What a slip in a rule or a pass costs: one candidate for a user, the whole run in tests."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from reducer.errors import ReducerError

VARIABLE = "REDUCE_REPRO_STRICT"


@contextmanager
def survivable(what: str) -> Iterator[None]:
    try:
        yield
    except (ReducerError, OSError):
        raise
    except Exception:
        if os.environ.get(VARIABLE):
            raise
        logging.getLogger("reducer").debug("skipped %s", what, exc_info=True)
