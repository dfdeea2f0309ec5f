"""Keeps the processes that we start within a limit of resident memory, and the machine alive.

Address space is not limited, since runtimes and drivers reserve far more of it than they use.
"""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

#: The default limit, as a share of the machine's memory. The rest is for the references, for us and for the user.
_DEFAULT_SHARE = 0.75
#: Once less than this share is left, our largest process is stopped, before the system picks one.
_RESERVED_SHARE = 0.05
#: A process is looked at again before it could have reached its limit at this rate.
_BYTES_PER_SECOND = 8 << 30
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
#: Stopping a smaller process would not help a machine that something else has filled.
_WORTH_STOPPING = 256 << 20


def spelled(size: float) -> str:
    """Spells a size for a person."""
    return f"{size / 2**30:.3g} GiB" if size >= 1 << 30 else f"{size / 2**20:.0f} MiB"


@cache
def _control_groups() -> list[tuple[Path, int]]:
    """Lists the Linux control groups that limit this process's memory, as a container's does, with their limits."""
    found = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            root, file = Path("/sys/fs/cgroup", controllers), "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(name.lstrip("/"))
            for folder in (root / path for path in (own, *own.parents) if controllers in ("", "memory")):
                if (folder / file).exists() and (limit := (folder / file).read_text().strip()).isdigit():
                    found.append((folder, int(limit)))
    return found


@cache
def total() -> int:
    """Gives the memory of the machine, or of the container that we run in."""
    return min([int(psutil.virtual_memory().total), *(limit for _, limit in _control_groups())])


def default_limit() -> int:
    """Gives the limit for one compile or run, where the user has set none."""
    return int(_DEFAULT_SHARE * total())


def _available() -> int:
    left = [int(psutil.virtual_memory().available)]
    for folder, limit in _control_groups():
        # The rest of a group's usage is the cache of files, which the system can drop.
        held = re.findall(r"^(?:anon|shmem|total_rss|total_shmem) (\d+)", (folder / "memory.stat").read_text(), re.M)
        left.append(limit - sum(map(int, held)))
    return min(left)


def _resident(pid: int) -> int:
    """Sums the resident memory of a process and its descendants, without mapped files where the system tells those."""
    held = 0
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                memory = process.memory_info()
                held += memory.rss - getattr(memory, "shared", 0)
    return held


@dataclass(eq=False)
class Watch:
    """One process under watch."""

    held: int = 0
    #: Whether it was stopped for its own limit, and not because the machine ran short.
    has_exceeded: bool = False


_watches: set[Watch] = set()
_lock = threading.Lock()


@contextmanager
def watching(pid: int, limit: float, stop: Callable[[], None]) -> Iterator[Watch]:
    """Has `stop` called if a process, with its descendants, holds more than its limit during the block."""
    watch, has_ended = Watch(), threading.Event()

    def look_now_and_then() -> None:
        room = min(limit, _RESERVED_SHARE * total())
        while not has_ended.wait(min(max(room / _BYTES_PER_SECOND, _SHORTEST_PAUSE), _LONGEST_PAUSE)):
            watch.held = _resident(pid)
            spare = _available() - _RESERVED_SHARE * total()
            with _lock:
                if watch not in _watches:
                    return
                watch.has_exceeded = watch.held > limit
                is_largest = watch.held >= max(_WORTH_STOPPING, *(other.held for other in _watches))
                if watch.has_exceeded or (spare < 0 and is_largest):
                    stop()
                    return
            room = min(limit - watch.held, spare)

    with _lock:
        _watches.add(watch)
    threading.Thread(target=look_now_and_then, daemon=True).start()
    try:
        yield watch
    finally:
        has_ended.set()
        with _lock:
            _watches.remove(watch)
