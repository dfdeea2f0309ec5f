"""For values that are wrong after input conversion: interprets that stage, at a tenth of the cost of a compile."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

from reducer.bug.interestingness import InterestingnessTest, Terms
from reducer.bug.proxies.base import Proxy
from reducer.failure_kind import FailureKind
from reducer.ir import Case
from reducer.ir.data import as_element
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.reduction.order import size
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Outcome, Ran, ToolFailure
from reducer.strictness import survivable

#: A bug of an early phase leaves a suspect, so a module that is still larger than this has another kind.
_MOST_OPS = 32
#: An evaluation that takes longer saves nothing.
_EVALUATION_SECONDS = 2


class EvaluatedLowering(Proxy):
    """A candidate that is right after input conversion, and wrong on the target, would have another bug."""

    has_no_false_negatives = True

    @classmethod
    def for_test(cls, real: InterestingnessTest, case: Case) -> Iterable[Self]:
        return [cls(real, "evaluated lowering")] if real.bug.kind is FailureKind.MISMATCH else []

    def shows(self, best: Finding[Failure]) -> bool:
        with survivable("the evaluation of an early phase"):
            is_small = size(best.case).ops <= _MOST_OPS
            if is_small and isinstance(self._evaluated(best.case, Attempt(_EVALUATION_SECONDS)), Ran):
                return super().shows(best)
        return False

    def cheaper(self, terms: Terms, candidate: Case, best: Case) -> Terms:
        return replace(terms, executor=self, repeats="none")

    def execute(self, case: Case, attempt: Attempt) -> Outcome:
        """Evaluates the lowered case. Only the target can say what comes of undefined elements."""
        outcome = self._evaluated(case, attempt)
        if outcome is None or (isinstance(outcome, Ran) and outcome.is_undefined):
            return self.real.oracle.target.execute(case, attempt)
        return outcome

    def _evaluated(self, case: Case, attempt: Attempt) -> Ran | ToolFailure | None:
        target = self.real.oracle.target
        if not isinstance(lowered := target.pipeline.lowered(case, attempt), Case):
            return lowered
        interpreter = self.real.oracle.references.interpreter_of(lowered)
        if not isinstance(outcome := interpreter.execute(lowered, attempt), Ran):
            return None
        narrowed = target.narrowing(case.flags)
        elements = (narrowed.get(value.type.element, value.type.element) for value in case.module.body.returns)
        return replace(outcome, results=tuple(map(as_element, outcome.results, elements)))
