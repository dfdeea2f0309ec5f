"""What a target tells the rest of the program. A reference is a target in another role."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reducer.errors import BadInput
from reducer.events import Notice
from reducer.failure_kind import FailureKind
from reducer.ir.case import Case
from reducer.ir.graph import Module
from reducer.ir.printer import printed
from reducer.languages.base import Language
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Inconclusive, Outcome, Phase, ToolFailure
from reducer.runtime.workspace import Workspace
from reducer.targets.inspector import Inspector
from reducer.targets.releases import Release
from reducer.targets.reproducer import Expected, Reproducer
from reducer.targets.transcript import Pasted, Transcript


@dataclass(frozen=True)
class Settings:
    """How the user has set up one target or reference."""

    name: str
    chip: str | None = None
    device: str | None = None
    toolchain: Path | None = None
    run_flags: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Description:
    """What a target has found out about itself on this machine."""

    #: By the name of each package.
    versions: Mapping[str, str] = field(default_factory=dict)
    chip: str | None = None
    device: str | None = None
    #: Where the compiler is.
    location: str = ""
    #: Why it can only compile here, if so.
    why_it_cannot_run: str | None = None
    notices: Sequence[Notice] = ()


@dataclass(frozen=True)
class RunFlags:
    """The user's run flags, and the inputs and expected results that were among them."""

    others: tuple[str, ...]
    inputs: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()


@dataclass(frozen=True)
class Snippet:
    """A case as Python source, which has been run and gives the expected values."""

    framework: str
    source: str


class Target:
    """A compiler with its runtime. A subclass needs `execute_once` and, unless it is a reference, `reproducer`."""

    #: The project whose releases it has. In lower case, that is its key in `Description.versions`.
    project = ""
    #: The names of the languages that it takes. None stands for all.
    languages: Sequence[str] | None = None
    #: Whether it is a command of the user's, whose set-up we cannot vary; and whether that gives the verdict itself.
    is_command = False
    gives_verdict = False
    #: Whether it never runs anything, so that a module passes once it compiles.
    only_compiles = False
    #: Whether other data for the same module costs no new compile.
    caches_compiles = True
    #: How many candidates it can take at once, if that is limited.
    max_jobs: int | None = None
    #: The relative error of an f32 matmul at default precision, where the platform lowers it.
    matmul_epsilon = 0.0
    #: Whether it may flush the denormals of f16 and f8. Any target may flush those of the wider types.
    flushes_narrow_denormals = False
    #: As a reference: the widest float type that it has every op for.
    widest_float = "f64"
    #: Whether it runs a module on several devices, and whether it has the libraries that custom calls name.
    can_partition = False
    has_external_code = False
    #: As a reference: whether it is an extra, which the user may have in another environment.
    is_optional = False
    #: As a reference: whether it only looks up results that the user has given.
    is_lookup = False
    #: The pauses before each new try, after a transient problem.
    retry_waits: tuple[float, ...] = (0.1, 0.5, 2.0)
    #: Whether it is so slow that its running out of time says nothing of the program.
    is_slow = False
    #: Whether its releases reject each other's text, so that a module must be written anew for each.
    text_varies_by_release = False

    def __init__(self, settings: Settings, workspace: Workspace, is_reference: bool = False) -> None:
        self.settings, self.workspace, self.is_reference = settings, workspace, is_reference
        self.name = settings.name
        self.accelerator = self.accelerator_of(self.name)
        self.compiles = 0
        #: When it was at work, as pairs of start and end.
        self.busy: list[tuple[float, float]] = []
        self._description: Description | None = None
        self._probing = threading.Lock()

    # What is known of a target by its name.

    @classmethod
    def accelerator_of(cls, name: str) -> str | None:
        """Names the kind of device that it runs on, unless that is the CPU. Targets of a kind number devices alike."""
        return None

    @classmethod
    def needs(cls, name: str) -> str | None:
        """Says what must be installed for it."""
        return None

    @classmethod
    def is_installed(cls) -> bool:
        """Says whether it can be an automatic reference here."""
        return True

    @classmethod
    def estimated_seconds(cls, module: Module) -> float:
        """Estimates how long it takes as a reference, where that is long enough to matter."""
        return 0

    @classmethod
    def device_run_flags(cls, run_flags: Sequence[str]) -> tuple[str, ...]:
        """Picks those of another target's run flags that it needs to find a device."""
        return ()

    @classmethod
    def jax_platform(cls, name: str) -> str | None:
        """Names the platform for which JAX should lower a function, unless that is the caller's own."""
        return None

    @classmethod
    def split_run_flags(cls, run_flags: Sequence[str]) -> RunFlags:
        """Takes out of the user's run flags those that hold for the original module only."""
        return RunFlags(tuple(run_flags))

    @classmethod
    def own_flags(cls, flags: Sequence[str]) -> tuple[str, ...]:
        """Brings the user's flags into the form in which they are dropped one by one."""
        return tuple(flags)

    @classmethod
    def read_commands(cls, transcript: Transcript) -> Pasted | None:
        """Reads a job from pasted commands, if they are its tools'."""
        return None

    @classmethod
    def options_implied_by(cls, text: str, target: str | None) -> Mapping[str, Any]:
        """Reads the options that a module states itself, as a dump does its target. Raises `BadInput`."""
        return {}

    @classmethod
    def releases(cls, name: str, workspace: Workspace) -> list[Release]:
        """Lists the published releases."""
        raise BadInput(f"{name} has no releases to try; run repro.sh in each environment instead")

    # Finding out about this machine.

    def probe(self) -> Description:
        """Asks the tools for their versions and devices, the first time. Raises `BadInput` or `CannotJudge`."""
        with self._probing:
            self._description = self._description or self.probe_once()
            return self._description

    def probe_once(self) -> Description:
        """Does the work of `probe`."""
        return Description()

    def probe_hardware(self) -> dict[str, str]:
        """Asks the tools for the accelerator and its driver, or for what the chip `host` stands for."""
        return {}

    def probe_interchangeable_devices(self) -> list[str]:
        """Asks for the numbers of the accelerators that separate jobs can have one each of."""
        return []

    def wrong_chip(self, flags: tuple[str, ...]) -> str | None:
        """Says so if the chip that the user has named is known not to be the device's."""
        return None

    def reconfigured(self, settings: Settings) -> "Target":
        """Makes the same kind of target with other settings."""
        return type(self)(settings, self.workspace)

    # Compiling and running.

    def accepts(self, language: Language) -> bool:
        """Says whether it takes modules of this language."""
        return self.languages is None or language.name in self.languages

    def execute(self, case: Case, attempt: Attempt) -> Outcome:
        """Compiles and runs a case, and tries again after a transient problem."""
        if not self.accepts(case.module.language):
            raise BadInput(
                f"{self.name} takes {' or '.join(self.languages or ())}, and this module is {case.module.language.name}"
            )
        outcome = self.execute_once(case, attempt)
        for wait in self.retry_waits:
            if not (isinstance(outcome, Inconclusive) and outcome.is_transient):
                break
            time.sleep(wait)
            outcome = self.execute_once(case, attempt)
        return outcome

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
        """Compiles a case and, unless the attempt says not to, runs it."""
        raise NotImplementedError

    def early_stops(self, case: Case) -> Sequence[str]:
        """Names the phases, in order, after which a compile can end and save much of its time."""
        return ()

    def evaluable_stop(self, case: Case, attempt: Attempt) -> str | None:
        """Names one of the early stops, if the case as it is there can be evaluated in the place of a run."""
        return None

    def uses_device(self, phase: Phase) -> bool:
        """Says whether the phase depends on an accelerator's health."""
        return self.accelerator is not None and phase == "run"

    def reset(self) -> None:
        """Gives up any process that holds the device, which a failure may have left in a bad state."""

    def reference_flags(self, case: Case) -> tuple[str, ...]:
        """Chooses its flags as an automatic reference."""
        return ()

    def unoptimised(self, flags: tuple[str, ...]) -> str | None:
        """Gives a flag that turns optimisation off, unless it is off or `flags` choose a level."""
        return None

    def narrowing(self, flags: tuple[str, ...]) -> Mapping[str, str]:
        """Maps the element types that the compiler replaces by design."""
        return {}

    def runnable(self, case: Case) -> Case:
        """Gives the same computation in a form that can be called, for a case that compiles but cannot."""
        return case

    def check_that_it_parses(self, case: Case, attempt: Attempt, failure: ToolFailure) -> None:
        """Raises `BadInput` if a compile error only says that the tool cannot read the text."""

    def transcript(self) -> str | None:
        """Gives the last command and its output, where the user should see them at the start."""
        return None

    @contextmanager
    def working(self) -> Iterator[None]:
        """Counts the time inside as the target's, and not as ours."""
        start = time.monotonic()
        try:
            yield
        finally:
            self.busy.append((start, time.monotonic()))

    # Its spelling, and its reproducer.

    def write(self, module: Module, path: Path) -> None:
        """Writes a module in text that this toolchain parses."""
        printed(module).write(path)

    def translate(self, text: str) -> str | None:
        """Converts text that only this toolchain parses to our spelling."""
        return None

    def reproducer(self, case: Case, kind: FailureKind, phase: Phase) -> Reproducer:
        """Says how to show a failure without reduce-repro."""
        raise NotImplementedError

    def checking(self, reproducer: Reproducer, case: Case, expected: Sequence[Expected]) -> Reproducer:
        """Makes the issue's commands compare the results with the right ones, if they can."""
        return reproducer

    def inspector(self) -> Inspector:
        """Gives what looks into the compiler for the guilty pass."""
        return Inspector()

    def snippet(self, case: Case, attempt: Attempt) -> Snippet | None:
        """As a reference: spells a case in its framework, if it can."""
        return None

    def script_environment(self) -> dict[str, str]:
        """Gives the variables with which repro.sh finds this target's tools and device here."""
        return {}
