"""Gives each of the jobs on one machine a GPU of its own."""

import fcntl
import hashlib
import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from reducer.runtime import machine

_POLL_SECONDS = 0.2


@contextmanager
def leased(devices: Sequence[str], env: Mapping[str, str]) -> Iterator[str | None]:
    """Waits for one of the devices to be free, and holds it. With no devices to choose from, gives None.

    The leases are file locks, so they hold between a cluster's workers too, and end with a job that is killed.
    """
    if not devices:
        yield None
        return
    # Processes that see different GPUs each call their first one 0.
    view = sorted(machine.unpublished({**os.environ, **env}).items())
    prefix = hashlib.sha256(repr((os.getuid(), view)).encode()).hexdigest()[:12]
    while True:
        for device in devices:
            with Path(tempfile.gettempdir(), f"reduce-repro-gpu-{prefix}-{device}.lock").open("w") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield device
                return
        time.sleep(_POLL_SECONDS)
