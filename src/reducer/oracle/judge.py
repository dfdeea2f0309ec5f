"""The verdict on one case."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from reducer.failure_kind import FailureKind
from reducer.ir import Case, Data
from reducer.oracle import error_bounds, undefined
from reducer.oracle.comparison import Comparison, Tolerance, allowance, any_wrong, distance
from reducer.oracle.isolation import taken_apart
from reducer.oracle.perturbation import Arithmetic
from reducer.oracle.recording import Recorder
from reducer.oracle.references import QUICK_SECONDS, Answer, References
from reducer.oracle.signature import Signature, signature_of
from reducer.oracle.verdict import Closeness, Failure, NoAnswer, Opinion, Passed, Verdict
from reducer.reduction.order import size
from reducer.runtime import memory
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Compiled, Inconclusive, Outcome, Ran, ToolFailure
from reducer.strictness import survivable
from reducer.targets.base import Executor, Target

#: Given results cannot be perturbed, so they get the tolerance that is usual for a model.
_WITHOUT_BOUNDS = Tolerance(rtol=1e-3, atol=1e-4)
#: Up to this many ops, the bounds of a whole case are quick to evaluate and tight in any type.
FEW_OPS = 64
#: What a healthy compiler may hold: this much by itself, and this many copies of the module's tensors.
_LEAST_MEMORY, _COPIES = 512 << 20, 4
_FLIPPED = "a step taken on a rounded number"


class Oracle:
    """Gives verdicts on cases, for one target and its references."""

    def __init__(
        self,
        target: Target,
        references: References,
        tolerance: Tolerance | None = None,
        match: str | None = None,
        on_progress: Callable[[str], None] = lambda activity: None,
    ) -> None:
        self.on_progress = on_progress
        self.target, self.references, self.tolerance, self.match = target, references, tolerance, match
        self.recorder = Recorder(references)

    def judge(
        self,
        case: Case,
        attempt: Attempt,
        wanted: Signature | None = None,
        patience: float = QUICK_SECONDS,
        executor: Executor | None = None,
    ) -> Verdict:
        """Runs a case on the target, or on `executor` in its place, and judges the outcome.

        `wanted` lets it skip what cannot lead to that failure. `patience` is for a second reference.
        """
        answer = None
        if wanted and wanted.kind is FailureKind.MISMATCH:
            # A candidate that the reference cannot run never costs a compile.
            if isinstance(found := self.answer(case, attempt), Inconclusive):
                return found
            answer = found
        compile_only = wanted is not None and wanted.phase == "compile"
        outcome = (executor or self.target).execute(case, replace(attempt, compile_only=compile_only))
        if wanted and wanted.kind is not FailureKind.MISMATCH and isinstance(outcome, Ran | Compiled):
            return Passed()
        return self.verdict_on(case, outcome, attempt, patience, answer, wanted)

    def judge_again(self, case: Case, known: Failure, attempt: Attempt) -> Verdict:
        """Runs only the target, and judges it by the right results and the bounds of an earlier failure."""
        outcome = self.target.execute(case, replace(attempt, compile_only=known.signature.phase == "compile"))
        if isinstance(outcome, ToolFailure):
            return replace(known, signature=signature_of(outcome, self.match), diagnostics=outcome.diagnostics)
        if not isinstance(outcome, Ran):
            return outcome if isinstance(outcome, Inconclusive) else Passed()
        self.target.reset()
        again = [Comparison(c.expected, actual, c.allowed) for c, actual in zip(known.comparisons, outcome.results)]
        if not any_wrong(again):
            return Passed()
        # A gross error has needed no bounds, and a small one does.
        if known.is_plain_to_see and not any(comparison.is_plain_to_see for comparison in again):
            return self.verdict_on(case, outcome, attempt, QUICK_SECONDS)
        return replace(known, signature=_signature(again), comparisons=tuple(again))

    def verdict_on(
        self,
        case: Case,
        outcome: Outcome,
        attempt: Attempt,
        patience: float,
        answer: Answer | Inconclusive | None = None,
        wanted: Signature | None = None,
    ) -> Verdict:
        """Judges what the target has made of a case."""
        if isinstance(outcome, Compiled):
            why = self.target.describe().why_it_cannot_run
            if why:
                return Inconclusive(f"it compiles for {self.target.name}, but numerics need the device: {why}")
            return Passed()
        if isinstance(outcome, Inconclusive):
            return outcome
        # A check that did not finish must neither blame nor pass a case.
        with survivable("the checks of a verdict"):
            if isinstance(outcome, ToolFailure):
                return self._broken(case, outcome, attempt)
            found = answer or self.answer(case, attempt)
            if isinstance(found, Inconclusive):
                return replace(found, why=f"it runs on {self.target.name}, but no reference can run it ({found.why})")
            return self._compared(case, outcome.results, found, attempt, patience, wanted)
        return Inconclusive(
            "a check that the verdict rests on failed, which is a bug in reduce-repro; --verbose shows it"
        )

    def answer(self, case: Case, attempt: Attempt) -> Answer | Inconclusive:
        """Asks the reference for the results at the precision that the target works in."""
        answer = self.references.answer(self.references.as_computed(case), attempt)
        if isinstance(answer, Answer):
            for value, data in zip(case.module.body.returns, answer.results):
                # The ONNX importer calls a tensor of unknown rank a scalar.
                if not value.type.admits(data.shape) and (value.rank or not case.module.language.hides_ranks):
                    return Inconclusive(
                        f"{answer.by.name} gives the shape {data.shape} for a result of type {value.type}"
                    )
        return answer

    def _broken(self, case: Case, outcome: ToolFailure, attempt: Attempt) -> Verdict:
        failure = Failure(signature_of(outcome, self.match), outcome.diagnostics)
        if outcome.how == "out-of-memory" and (why := _why_it_needs_the_memory(case, self.target)):
            return Inconclusive(why, is_transient=True)
        if outcome.phase == "compile" or outcome.how == "test":
            return failure
        inlined = spelled_out(case)
        found = undefined.find(inlined, self.recorder, attempt)
        if fatal := [item for item in found if item.behaviour.may_crash]:
            return Passed(f"it depends on {fatal[0].behaviour.what}, which is undefined", _ops_of(fatal))
        delicate = {item.behaviour.what for item in found}
        values = self.recorder.values(inlined, attempt)
        if any(value.id not in values for value in inlined.module.body.returns):
            # Perhaps the inputs are at fault, or the program never ends.
            answer = self.answer(case, attempt)
            if isinstance(answer, Inconclusive) and self.references.exist_for(case):
                if outcome.how != "crash" or answer.is_transient:
                    return replace(
                        answer, why=f"it fails on {self.target.name}, but also on the reference ({answer.why})"
                    )
                delicate.add("no reference can run it")
        return replace(failure, undefined_behaviour=frozenset(delicate), out_of_range_ops=_out_of_range_ops(found))

    def _compared(
        self,
        case: Case,
        actual: tuple[Data, ...],
        answer: Answer,
        attempt: Attempt,
        patience: float,
        wanted: Signature | None,
    ) -> Verdict:
        tolerance, reference = self.tolerance or (_WITHOUT_BOUNDS if answer.by.is_lookup else None), answer.by.name
        comparisons = [Comparison(e, a, allowance(e, tolerance)) for e, a in zip(answer.results, actual)]
        if not any_wrong(comparisons):
            closeness = Closeness.of(comparisons, reference)
            return Passed(
                "it differs only by rounding, within the tolerance" if closeness.error else "", closeness=closeness
            )
        # Wrong values may come with stray writes.
        self.target.reset()
        inlined = spelled_out(case)
        is_large = size(inlined).ops > FEW_OPS
        if is_large:
            self.on_progress(f"recording the values of {reference}")
        found = undefined.find(inlined, self.recorder, attempt)
        causes = []
        for position, (mask, cause) in undefined.open_elements(inlined, found).items():
            if comparisons[position].is_wrong:
                causes.append(cause)
            comparisons[position] = comparisons[position].tolerating(mask)
        if not any_wrong(comparisons):
            why = f"it differs only through {causes[0]}, which the spec leaves open"
            open_ops = _ops_of([item for item in found if item.behaviour.open_results])
            return Passed(why, open_ops, may_mask_faults=True, closeness=Closeness.of(comparisons, reference))
        if is_large and wanted and _shows_more_than_drift(comparisons, wanted):
            comparisons = [c.tolerating(c.wrong_by_a_finite_amount) for c in comparisons]
        elif tolerance is None and not error_bounds.are_needless(inlined, comparisons, self._arithmetic):
            comparisons = self.within_bounds(inlined, comparisons, answer.by, attempt)
            if not any_wrong(comparisons):
                why = "it differs only by rounding, as far as honest ways to compute it do"
                return Passed(why, may_mask_faults=True, closeness=Closeness.of(comparisons, reference))
        delicate = {item.behaviour.what for item in found}
        if error_bounds.flips_only(inlined, [position for position, c in enumerate(comparisons) if c.is_wrong]):
            delicate.add(_FLIPPED)
        failure = Failure(
            _signature(comparisons),
            comparisons=tuple(comparisons),
            reference=reference,
            undefined_behaviour=frozenset(delicate),
            has_open_elements=bool(causes),
        )
        return self.with_second_opinion(case, failure, attempt, patience)

    def with_second_opinion(self, case: Case, failure: Failure, attempt: Attempt, patience: float) -> Failure:
        """Asks a second reference about a mismatch, if one should answer within `patience`."""
        second = self.references.second_answer(failure.reference, self.references.as_computed(case), attempt, patience)
        if second is None:
            return failure
        weighed = _with_opinion(failure, second)
        if weighed.opinion is not Opinion.AGREES and self._agrees_op_by_op(case, failure, second.by, attempt):
            return replace(failure, second_reference=second.by.name, opinion=Opinion.AGREES)
        return weighed

    def references_differ(self, case: Case, attempt: Attempt) -> bool:
        """Says whether the references disagree. A target that agrees with the first may only share its bug."""
        if isinstance(first := self.answer(case, attempt), Inconclusive):
            return False
        second = self.references.second_answer(first.by.name, self.references.as_computed(case), attempt, QUICK_SECONDS)
        return second is not None and self._differ(first.results, second.results)

    def _differ(self, expected: Sequence[Data], actual: Sequence[Data]) -> bool:
        return any_wrong(Comparison(e, a, allowance(e, self.tolerance)) for e, a in zip(expected, actual))

    def _agrees_op_by_op(self, case: Case, failure: Failure, second: Target, attempt: Attempt) -> bool:
        """Says whether the second reference agrees on each op alone. Two compilers can share a bug in fusion."""
        flat = case.inlined
        values = self.recorder.values(flat, attempt)
        if (apart := taken_apart(flat, values)) is None:
            return False
        ends = zip(failure.comparisons, flat.module.body.returns)
        if any_wrong(Comparison(c.expected, values[value.id], c.allowed) for c, value in ends):
            return False
        results = self._results_on(second, attempt, self.references.as_computed(apart))
        expected = [values[value.id] for value in apart.module.body.returns]
        return results is not None and not self._differ(expected, results)

    def within_bounds(
        self, case: Case, comparisons: list[Comparison], by: Target, attempt: Attempt
    ) -> list[Comparison]:
        """Widens comparisons to the error bounds of an inlined case, as the reference `by` evaluates them."""
        values = self.recorder.values_with_iterations(case, attempt)
        computed = self.references.as_computed(case.with_run_time_sizes(self.recorder.values(case, attempt)))
        numbers, is_slow = itertools.count(1), size(case).ops > FEW_OPS

        def run(variant: Case) -> tuple[Data, ...] | None:
            if is_slow:
                self.on_progress(f"bounding the rounding, in run {next(numbers)} of {by.name}")
            return self._results_on(by, attempt, variant)

        return error_bounds.within_bounds(comparisons, computed, values, run, self._arithmetic, by.widest_float)

    @property
    def _arithmetic(self) -> Arithmetic:
        return Arithmetic(self.target.matmul_epsilon, self.target.flushes_narrow_denormals)

    def _results_on(self, reference: Target, attempt: Attempt, case: Case) -> tuple[Data, ...] | None:
        answer = self.references.run_on(reference, case, attempt)
        if isinstance(answer, Inconclusive) and answer.is_transient:
            raise NoAnswer(answer.why)
        return answer.results if isinstance(answer, Answer) else None


def spelled_out(case: Case) -> Case:
    """Gives the case with every op's values in sight: its calls inlined, and its devices' work side by side."""
    inlined = case.inlined
    module = inlined.module.language.spelled_out(inlined.module)
    return inlined if module is inlined.module else replace(inlined, module=module)


def _why_it_needs_the_memory(case: Case, target: Target) -> str | None:
    """Says why the limit is too low to blame a compiler, unless the module's tensors come nowhere near it."""
    held, limit = sum(value.type.nbytes for value in case.module.values()), target.workspace.max_memory
    if _COPIES * held + _LEAST_MEMORY <= limit:
        return None
    return (
        f"{target.name} needs more than {memory.spelled(limit)} of memory, as it well may for a module whose tensors "
        f"take {memory.spelled(held)}; raise --max-memory"
    )


def _shows_more_than_drift(comparisons: list[Comparison], wanted: Signature) -> bool:
    """Says whether a candidate keeps a bug's NaN or infinity. The drift of its other elements then decides nothing."""
    return "value" not in wanted.symptoms and bool(_signature(comparisons).symptoms & wanted.symptoms)


def _out_of_range_ops(found: list[undefined.Found]) -> frozenset[str]:
    return frozenset(item.out_of_range_op for item in found if item.out_of_range_op)


def _ops_of(found: list[undefined.Found]) -> frozenset[int]:
    return frozenset(item.op.id for item in found)


def _signature(comparisons: list[Comparison]) -> Signature:
    symptoms = frozenset().union(*(comparison.symptoms for comparison in comparisons))
    return Signature(FailureKind.MISMATCH, "run", symptoms=frozenset({"shape"}) if "shape" in symptoms else symptoms)


def _with_opinion(failure: Failure, second: Answer) -> Failure:
    """Weighs a second reference. Where it agrees with the target, the element is no evidence against that."""
    first = failure.comparisons
    failure = replace(failure, second_reference=second.by.name)
    if not any_wrong(Comparison(c.expected, other, c.allowed) for c, other in zip(first, second.results)):
        return replace(failure, opinion=Opinion.AGREES)
    left = []
    for c, other in zip(first, second.results):
        if other.shape == c.actual.shape:
            c = c.tolerating(np.array(True) if c.has_wrong_shape else distance(c.actual, other) <= c.allowed)
        left.append(c)
    if not any_wrong(left):
        return replace(failure, opinion=Opinion.SIDES_WITH_TARGET)
    return replace(failure, signature=_signature(left), comparisons=tuple(left), opinion=Opinion.DIFFERS)
