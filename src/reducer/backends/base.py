"""What every backend takes and gives."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.graph import Module
from reducer.ir.printer import printed

Phase = Literal["compile", "run"]


class Cancelled(Exception):
    """Nobody wants the answer any more."""


class Cancellation:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stops: list[Callable[[], None]] = []
        self.requested = False

    def request(self) -> None:
        with self._lock:
            self.requested = True
            for stop in self._stops:
                stop()

    def check(self) -> None:
        if self.requested:
            raise Cancelled

    @contextmanager
    def stopping(self, stop: Callable[[], None]) -> Iterator[None]:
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
    #: For the compile, and again for the run.
    timeout: float
    cancellation: Cancellation = field(default_factory=Cancellation)
    compile_only: bool = False
    #: Repeat the last phase in a new process, whatever is cached.
    fresh: bool = False
    #: The user's own file, to compile in the place of our reprint.
    source: Path | None = None
    #: A control's compiles are not counted as the reduction's.
    is_control: bool = False


@dataclass(frozen=True)
class Ran:
    results: tuple[Data, ...]


@dataclass(frozen=True)
class Compiled:
    """It compiled, and was not run."""


@dataclass(frozen=True)
class Broke:
    phase: Phase
    how: Literal["error", "crash", "hang", "test"]
    diagnostics: str = ""
    signal: int = 0


@dataclass(frozen=True)
class Unjudged:
    """Something other than the target got in the way. Never evidence."""

    why: str
    #: Whether the cause may pass, as a lack of memory does. Such an answer is retried, and never remembered.
    is_transient: bool = False


Outcome = Ran | Compiled | Broke | Unjudged


@dataclass(frozen=True)
class Settings:
    """How the user has set up one target or reference."""

    name: str
    chip: str | None = None
    device: str | None = None
    toolchain: Path | None = None
    run_flags: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)


class Backend:
    #: Whether other data for the same module costs no new compile.
    caches_compiles = True
    #: How many candidates it can take at once, if that is limited.
    max_jobs: int | None = None
    #: The relative error of an f32 matmul at default precision, where the platform lowers it.
    matmul_epsilon = 0.0
    #: The kind of device that it runs on, unless that is the CPU. Two backends of one kind number devices alike.
    accelerator: str | None = None
    #: The pauses before each new try, after a transient problem.
    retry_waits: tuple[float, ...] = (0.1, 0.5, 2.0)

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.name = settings.name
        self.compiles = 0
        #: When it was at work, as pairs of start and end.
        self.busy: list[tuple[float, float]] = []
        self.notices: list[str] = []

    def execute(self, case: Case, attempt: Attempt) -> Outcome:
        """Compiles and runs the case, and tries again after a transient problem."""
        outcome = self.execute_once(case, attempt)
        for wait in self.retry_waits:
            if not (isinstance(outcome, Unjudged) and outcome.is_transient):
                break
            time.sleep(wait)
            outcome = self.execute_once(case, attempt)
        return outcome

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
        raise NotImplementedError

    def uses_device(self, phase: Phase) -> bool:
        """Whether the phase depends on an accelerator's health."""
        return self.accelerator is not None and phase == "run"

    def reset(self) -> None:
        """Gives up a process that a failure may have left in a bad state."""

    def reconfigured(self, settings: Settings) -> "Backend | None":
        """The same kind of backend with other settings. None for a command of the user's, which we cannot vary."""
        return None

    def wrong_chip(self, flags: tuple[str, ...]) -> str | None:
        """Says so if the chip that the user named is known not to be the device's."""
        return None

    def interchangeable_devices(self) -> list[str]:
        """The numbers of the accelerators here that separate jobs can have one each of."""
        return []

    def hardware(self) -> dict[str, str]:
        """The accelerator and its driver, or what `host` stands for."""
        return {}

    def describe(self) -> dict[str, str]:
        """Versions, and the chip and device."""
        return {}

    def location(self) -> str:
        """Where the compiler is."""
        return ""

    def why_it_cannot_run(self) -> str | None:
        return None

    def narrowing(self, flags: tuple[str, ...]) -> Mapping[str, str]:
        """The element types that the compiler replaces by design."""
        return {}

    def runnable(self, case: Case) -> Case:
        """For a case that compiles but cannot be called as it stands: the same computation, in a form that can."""
        return case

    def rule_out_usage_error(self, case: Case, attempt: Attempt, first: Broke) -> None:
        """Called after a compile error. Raises `BadInput` if the module's meaning is not what caused it."""

    def write(self, module: Module, path: Path) -> None:
        """The module in text that this toolchain parses."""
        printed(module).write(path)

    def translate(self, text: str) -> str | None:
        """Text that only this toolchain parses, in our spelling."""
        return None

    @contextmanager
    def working(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self.busy.append((start, time.monotonic()))
