"""All that is known of a reduction, and its form as result.json."""

import platform
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any, Literal

from reducer.backends import machine
from reducer.backends.base import Backend
from reducer.dialects.order import size
from reducer.ir.case import Case
from reducer.options import Options
from reducer.oracle.flakiness import Rate
from reducer.oracle.signature import Signature
from reducer.oracle.verdict import Failure
from reducer.results import Size

FORMAT = 1
TOOL = "reduce-repro"


@dataclass(frozen=True)
class Trial:
    """One neighbour of the reduced case, and what became of it."""

    group: Literal["change", "sibling", "target"]
    #: What is different, and what it says of the failure if the neighbour passes.
    change: str
    need: str
    outcome: Literal["passes", "fails too", "fails differently"]


@dataclass(frozen=True)
class Explanation:
    trials: tuple[Trial, ...]
    #: What the original had and the reduction removed.
    removed: tuple[str, ...]
    passing: Case | None
    compiles: int
    seconds: float

    @property
    def needs(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.group == "change" and trial.outcome != "fails too"]

    @property
    def does_not_need(self) -> list[str]:
        idle = (trial for trial in self.trials if trial.group == "change" and trial.outcome == "fails too")
        return [*self.removed, *(f"{trial.need} ({trial.change} it fails too)" for trial in idle)]


@dataclass(frozen=True)
class Report:
    case: Case
    failure: Failure
    #: The original's signature, of which `failure` may show fewer symptoms.
    held: Signature
    status: str
    original: Case
    before: Size
    target: Backend
    references: Sequence[Backend]
    options: Options
    timeout: float
    inputs_are_the_users: bool
    rate: Rate
    compiles: int
    seconds: float
    started: float
    notices: tuple[str, ...] = ()
    other_failures: tuple[tuple[Case, Failure], ...] = ()
    explanation: Explanation | None = None

    @property
    def after(self) -> Size:
        return size(self.case)

    def versions(self) -> dict[str, str]:
        used = (self.failure.reference, self.failure.second_reference)
        found = {
            TOOL: version(TOOL),
            "python": platform.python_version(),
            "platform": f"{sys.platform} {platform.machine()}",
        }
        for backend in (backend for backend in self.references if backend.name in used):
            found |= {f"{backend.name} reference: {name}": text for name, text in _releases(backend).items()}
        return {**_releases(self.target), **found}

    def machine(self) -> dict[str, str]:
        return {"os": platform.platform(), "cpu": machine.cpu_model(), **self.target.hardware()}

    def waiting_seconds(self) -> float:
        """For how long at least one compiler or reference was at work."""
        total, reached = 0.0, 0.0
        for start, end in sorted(span for backend in (self.target, *self.references) for span in backend.busy):
            if start < self.started + self.seconds:
                total += max(end - max(start, reached), 0)
                reached = max(reached, end)
        return total

    def as_json(self) -> dict[str, Any]:
        facts, explanation = self.target.describe(), self.explanation
        return {
            "format": FORMAT,
            "tool": TOOL,
            "status": self.status,
            "kind": self.failure.kind,
            "signature": str(self.failure.signature),
            "before": self.before._asdict(),
            "after": self.after._asdict(),
            "target_compiles": self.compiles,
            "seconds": round(self.seconds, 2),
            "own_seconds": round(max(self.seconds - self.waiting_seconds(), 0), 2),
            "target": self.target.name,
            "chip": facts.get("chip"),
            "device": facts.get("device"),
            "function": self.case.module.entry.name,
            "flags": list(self.case.flags),
            "run_flags": list(self.target.settings.run_flags),
            "env": dict(self.target.settings.env),
            "machine": self.machine(),
            "versions": self.versions(),
            "reference": self.failure.reference or None,
            "second_reference": {"name": self.failure.second_reference, "opinion": self.failure.opinion.value}
            if self.failure.second_reference
            else None,
            "rate": asdict(self.rate),
            "held": {**asdict(self.held), "symptoms": sorted(self.held.symptoms)},
            "notices": list(self.notices),
            "explanation": explanation
            and {
                "needs": [trial.need for trial in explanation.needs],
                "does_not_need": explanation.does_not_need,
                "trials": [asdict(trial) for trial in explanation.trials],
                "compiles": explanation.compiles,
                "seconds": round(explanation.seconds, 2),
            },
        }


def _releases(backend: Backend) -> dict[str, str]:
    return {name: text for name, text in backend.describe().items() if name not in ("chip", "device", "stablehlo")}
