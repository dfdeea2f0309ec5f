"""How one compile or run is to be made, and how it is called off."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from reducer.errors import Cancelled


class Cancellation:
    """Lets one thread call off another's work."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stops: list[Callable[[], None]] = []
        self.requested = False

    def request(self) -> None:
        """Calls the work off."""
        with self._lock:
            self.requested = True
            for stop in self._stops:
                stop()

    def check(self) -> None:
        """Raises `Cancelled` if the work has been called off."""
        if self.requested:
            raise Cancelled

    @contextmanager
    def stopping(self, stop: Callable[[], None]) -> Iterator[None]:
        """Has `stop` called if the work is called off during the block."""
        with self._lock:
            self._stops.append(stop)
            if self.requested:
                stop()
        try:
            yield
        finally:
            with self._lock:
                self._stops.remove(stop)
        self.check()


@dataclass(frozen=True)
class Attempt:
    """The terms of one compile and run."""

    #: For the compile, and again for the run.
    timeout: float
    cancellation: Cancellation = field(default_factory=Cancellation)
    #: In the place of the workspace's limit on resident memory.
    max_memory: float | None = None
    compile_only: bool = False
    #: One of the pipeline's `early_stops`, after which the compile ends.
    stop_after: str | None = None
    #: Whether the compiler may do without its threads, which only cost time on a small module.
    single_threaded: bool = False
    #: Repeat the last phase in a new process, whatever is cached.
    fresh: bool = False
    #: The user's own file, to compile in the place of our reprint.
    source: Path | None = None
    #: A control's compiles are not counted as the reduction's.
    is_control: bool = False
