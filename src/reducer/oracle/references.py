"""Which references judge a case, and in what order. The target is never one of them."""

import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from reducer.backends import interpreter, registry
from reducer.backends.base import Attempt, Backend, Broke, Ran, Settings, Unjudged
from reducer.backends.pool import EngineFailed
from reducer.backends.workspace import Workspace
from reducer.backends.xla import Xla
from reducer.dialects.retyping import with_elements_mapped
from reducer.dialects.validity import complaints, is_onnx
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.oracle.signature import headline

#: The interpreter is asked about a candidate if it should answer within this time.
QUICK_SECONDS = 0.5
#: And about the original and the result, within this.
PATIENT_SECONDS = 10.0
#: `onnx.reference` loops in Python over the windows of a convolution or a pool.
_ONNX_SECONDS_PER_ELEMENT = 2e-5
_IREE_SECONDS = 1.0
#: Below this, XLA's compile takes longer than its unoptimised code takes to run.
_QUICK_XLA_ELEMENTS = 1 << 25


@dataclass(frozen=True)
class Answer:
    by: Backend
    results: tuple[Data, ...]


class References:
    def __init__(
        self,
        target: Backend,
        workspace: Workspace,
        chosen: Settings | None = None,
        chosen_flags: tuple[str, ...] = (),
    ) -> None:
        self.target, self.workspace = target, workspace
        self.chosen = registry.backend(chosen, workspace, is_reference=True) if chosen else None
        self.chosen_flags = chosen_flags
        self._automatic: dict[str, Backend] = {}
        self._lock = threading.Lock()

    @property
    def used(self) -> list[Backend]:
        return [*filter(None, [self.chosen]), *self._automatic.values()]

    def _named(self, name: str) -> Backend:
        with self._lock:
            if name not in self._automatic:
                self._automatic[name] = registry.backend(Settings(name), self.workspace, is_reference=True)
            return self._automatic[name]

    def _names(self, case: Case) -> list[str]:
        if case.module.is_torch:
            return ["onnxruntime", "onnx-reference"] if is_onnx(case.module) or not case.module.body.ops else []
        if self.target.name != "xla-cpu":
            return ["xla-cpu", "interpreter"]
        return ["interpreter", "cpu"][:: 1 if _seconds("interpreter", case) <= QUICK_SECONDS else -1]

    def exist_for(self, case: Case) -> bool:
        return bool(self.chosen or self._names(case))

    def warm_up(self, case: Case) -> None:
        for name in self._names(case)[: self.chosen is None]:
            self._named(name)

    def as_computed(self, case: Case) -> Case:
        """The case at the precision that the target works in."""
        narrowed = with_elements_mapped(case, self._narrowing(case))
        return (
            case
            if narrowed is not case and complaints(narrowed.module).keys() - complaints(case.module).keys()
            else narrowed
        )

    def _narrowing(self, case: Case) -> Mapping[str, str]:
        return {
            **(self.chosen.narrowing(self.chosen_flags) if self.chosen else {}),
            **self.target.narrowing(case.flags),
        }

    def run_on(self, backend: Backend, case: Case, attempt: Attempt) -> Answer | Unjudged:
        flags = self.chosen_flags if backend is self.chosen else _flags(backend, case)
        attempt = Attempt(attempt.timeout, attempt.cancellation)
        case = case.light if case.flat.heavy_constants else case
        try:
            outcome = backend.execute(replace(case, flags=flags), attempt)
        except EngineFailed as error:
            return Unjudged(f"{backend.name} did not start: {error}")
        if isinstance(outcome, Ran):
            return Answer(backend, outcome.results)
        if isinstance(outcome, Broke):
            cause = "took too long" if outcome.how == "hang" else headline(outcome.diagnostics)[:300] or "crashed"
            return Unjudged(f"{backend.name}: {cause}")
        return outcome if isinstance(outcome, Unjudged) else Unjudged(f"{backend.name}: {backend.why_it_cannot_run()}")

    def answer(self, case: Case, attempt: Attempt) -> Answer | Unjudged:
        """From the first reference that can run the case."""
        causes, is_transient = [], False
        for backend in [self.chosen] if self.chosen else self._within(case, attempt.timeout):
            if isinstance(found := self.run_on(backend, case, attempt), Answer):
                return found
            causes.append(found.why)
            is_transient |= found.is_transient
            if found.why.endswith("took too long") and backend.name != "interpreter":
                break
        return Unjudged(
            "; ".join(causes) or "there is no reference for torch ops; name another target with --reference",
            is_transient,
        )

    def _within(self, case: Case, seconds: float) -> Iterator[Backend]:
        return (self._named(name) for name in self._names(case) if _seconds(name, case) <= seconds)

    def second_answer(self, first: str, case: Case, attempt: Attempt, seconds: float) -> Answer | None:
        """From another reference, if one should answer within `seconds`."""
        attempt = replace(attempt, timeout=min(attempt.timeout, 10 + 4 * seconds))
        for backend in self._within(case, seconds):
            if backend.name != first and isinstance(found := self.run_on(backend, case, attempt), Answer):
                return found
        return None


def _flags(reference: Backend, case: Case) -> tuple[str, ...]:
    if isinstance(reference, Xla) and sum(value.type.size for value in case.module.values()) < _QUICK_XLA_ELEMENTS:
        return reference.flags_for_quick_compiles
    return ("--iree-input-demote-f64-to-f32=false",) * (reference.name == "cpu")


def _seconds(name: str, case: Case) -> float:
    if name == "interpreter":
        return interpreter.estimated_seconds(case.module)
    if name == "onnx-reference":
        return _ONNX_SECONDS_PER_ELEMENT * sum(op.results[0].type.size for op in case.module.walk() if op.operands)
    return _IREE_SECONDS if name == "cpu" else 0
