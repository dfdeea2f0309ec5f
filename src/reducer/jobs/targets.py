"""What compiles and what runs here, found by trying."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from reducer.errors import BadInput, ReducerError
from reducer.failure_kind import FailureKind
from reducer.languages import registry as languages
from reducer.options import available_cores
from reducer.oracle.control import Control
from reducer.oracle.signature import Signature
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Compiled
from reducer.runtime.workspace import Workspace
from reducer.targets import registry
from reducer.targets.base import Settings

_SECONDS = 120


@dataclass(frozen=True)
class Availability:
    """What one target can do here."""

    name: str
    compiles: bool
    runs: bool
    version: str | None
    note: str


def survey(toolchain: Path | None) -> list[Availability]:
    """Tries a trivial module on every target."""
    if toolchain and not toolchain.is_dir():
        raise BadInput(f"the toolchain {toolchain} is not a folder")
    with Workspace() as workspace, ThreadPoolExecutor(available_cores()) as executor:
        return list(executor.map(partial(_tried, toolchain, workspace), registry.target_names()))


def _tried(toolchain: Path | None, workspace: Workspace, name: str) -> Availability:
    case = languages.DEFAULT.control_case()
    try:
        target = registry.create(Settings(name, toolchain=toolchain), workspace)
        found = target.describe()
        problem = Control(target, case, Signature(FailureKind.MISMATCH, "run"), _SECONDS).problem()
        compiles = not problem or isinstance(target.execute(case, Attempt(_SECONDS, compile_only=True)), Compiled)
    except ReducerError as error:
        needs = registry.implementation(name).needs(name)
        return Availability(name, False, False, None, f"needs {needs}" if needs else str(error))
    project = target.releases.project if target.releases else ""
    version = f"{project} {found.versions.get(project.lower(), '')}".strip()
    facts = ", ".join(f"{kind} {text}" for kind, text in (("device", found.device), ("chip", found.chip)) if text)
    return Availability(name, compiles, not problem, version, problem or facts)
