"""Progress on stderr: one live line on a terminal, plain lines anywhere else."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from reducer.events import Events
from reducer.safe_text import printable

_LOG = logging.getLogger("reducer")
#: Where there is no terminal, a line is printed after this much silence; after six times that if it would be the same.
_SILENT_SECONDS = 5


class _ToConsole(logging.Handler):
    """Shows log records as facts."""

    def __init__(self, events: Events) -> None:
        super().__init__()
        self.events = events

    def emit(self, record: logging.LogRecord) -> None:
        self.events.fact(self.format(record))


class Progress(Events):
    """Shows a job's events on stderr. With `verbose`, the debug log too."""

    def __init__(self, verbose: bool = False) -> None:
        self._handler = _ToConsole(self) if verbose else None
        self.console = Console(stderr=True, highlight=False, soft_wrap=True)
        self.started = time.monotonic()
        self.activity, self.size = "starting", ""
        self.compiles: Callable[[], int] | None = None
        self.spinner = Spinner("dots")
        self.live = Live(console=self.console, get_renderable=self._line, transient=True, refresh_per_second=8)
        self._last_line = self.started
        self._has_ended = threading.Event()
        self._ticker = threading.Thread(target=self._break_silences, daemon=True)

    def __enter__(self) -> Self:
        if self.console.is_terminal:
            self.live.start()
        else:
            self._ticker.start()
        if self._handler:
            _LOG.addHandler(self._handler)
            _LOG.setLevel(logging.DEBUG)
        return self

    def __exit__(self, *error: object) -> None:
        self.live.stop()
        self._has_ended.set()
        if self._ticker.is_alive():
            self._ticker.join()
        if self._handler:
            _LOG.removeHandler(self._handler)
            _LOG.setLevel(logging.NOTSET)

    def _break_silences(self) -> None:
        shown = ""
        while not self._has_ended.wait(_SILENT_SECONDS / 10):
            if time.monotonic() - self._last_line > _SILENT_SECONDS * (6 if self.activity == shown else 1):
                self.fact(self._status(shown := self.activity))

    def _status(self, activity: str) -> str:
        compiles = self.compiles and f"{self.compiles()} compiles"
        return "  ".join(
            filter(None, (f"{activity:17}", self.size, compiles, f"{time.monotonic() - self.started:.0f} s"))
        )

    def _line(self) -> Spinner:
        self.spinner.update(text=Text(printable(self._status(self.activity))))
        return self.spinner

    def notice(self, text: str) -> None:
        self.console.print(Text.assemble(("note: ", "yellow"), printable(text)))

    def fact(self, text: str) -> None:
        self._last_line = time.monotonic()
        self.console.print(Text(printable(text), "dim"))

    def doing(self, activity: str) -> None:
        self.activity = activity

    def reached(self, size: str, by_pass: str = "") -> None:
        changed, self.size = size != self.size, size
        if changed and not self.console.is_terminal:
            self.fact(self._status(by_pass or "start"))

    def counts_compiles_with(self, count: Callable[[], int]) -> None:
        self.compiles = count
