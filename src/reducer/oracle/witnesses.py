"""Weighs a mismatch by further witnesses: a second reference, and NumPy on single ops."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reducer.ir import Array, Case, Data, Op
from reducer.ir.data import as_element
from reducer.oracle import exactness
from reducer.oracle.comparison import Comparison, Tolerance, allowance, any_wrong, distance, usual_allowance
from reducer.oracle.exactness import Exactness
from reducer.oracle.isolation import taken_apart
from reducer.oracle.mismatch import mismatch_signature
from reducer.oracle.recording import Recorder, Values
from reducer.oracle.references import Answer
from reducer.oracle.verdict import Failure, NoAnswer, Opinion
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Inconclusive
from reducer.targets.base import Target


class Witnesses:
    """Gives second opinions on the mismatches of one target."""

    def __init__(self, recorder: Recorder, tolerance: Tolerance | None) -> None:
        self.recorder, self.references, self.tolerance = recorder, recorder.references, tolerance

    def weighed(self, case: Case, failure: Failure, attempt: Attempt, patience: float) -> Failure:
        """Asks a second reference about a mismatch, if one should answer within `patience`."""
        if "type" in failure.signature.symptoms:
            return failure
        second = self.references.second_answer(failure.reference, self.references.as_computed(case), attempt, patience)
        if second is None:
            return failure
        failure = replace(failure, second_reference=second.by.name)
        plain = _with_opinion(failure, second)
        if plain.opinion is Opinion.AGREES:
            return plain
        disputed = self._disputed_ops(case, failure, second.by, attempt)
        if disputed == {}:
            # It is right on each op alone. Two compilers can share a bug in fusing or folding them.
            return replace(failure, second_reference=f"{second.by.name} (op by op)", opinion=Opinion.AGREES)
        by_numpy = self._opinion_of_numpy(case, disputed or {}, attempt)
        if by_numpy is Opinion.AGREES:
            names = ", ".join(dict.fromkeys(op.name for op in disputed or ()))
            return replace(failure, second_reference=f"NumPy (on {names})", opinion=Opinion.AGREES)
        is_one_witness = second.by.is_built_on_llvm and self.references.target.is_built_on_llvm
        if is_one_witness and by_numpy is Opinion.NONE and plain.opinion is Opinion.SIDES_WITH_TARGET:
            return replace(failure, opinion=Opinion.SHARES_CODE_WITH_TARGET)
        return plain

    def differ(self, expected: Sequence[Data], actual: Sequence[Data]) -> bool:
        """Says whether two references are further apart than rounding usually takes them."""
        return any_wrong(Comparison(e, a, self._usual(e)) for e, a in zip(expected, actual))

    def _usual(self, expected: Data) -> Array:
        if self.tolerance:
            return allowance(expected, Exactness.ROUNDED, self.tolerance)
        return usual_allowance(expected)

    def _disputed_ops(self, case: Case, failure: Failure, second: Target, attempt: Attempt) -> dict[Op, Data] | None:
        """Gives the second reference's results of the ops on which, each alone, it differs from the first.

        Gives None if the ops cannot be taken apart.
        """
        flat = case.inlined
        values = self.recorder.values(flat, attempt)
        if (apart := taken_apart(flat, values)) is None:
            return None
        ends = zip(failure.comparisons, flat.module.body.returns)
        if any_wrong(Comparison(c.expected, values[value.id], _between_references(c)) for c, value in ends):
            return None
        answer = self.references.run_on(second, self.references.as_computed(apart), attempt)
        if isinstance(answer, Inconclusive):
            if answer.is_transient:
                raise NoAnswer(answer.why)
            return None
        returns, disputed = apart.module.body.returns, {}
        for value, result, exact in zip(returns, answer.results, exactness.of_results(apart.module)):
            if self._is_off(values[value.id], result, exact):
                disputed[flat.module.producers[value.id]] = result
        return disputed

    def _is_off(self, expected: Data, actual: Data, exact: Exactness) -> bool:
        is_rounded = exact > Exactness.CORRECTLY_ROUNDED
        allowed = self._usual(expected) if is_rounded else allowance(expected, exact, self.tolerance)
        return Comparison(expected, as_element(actual, expected.element), allowed).is_wrong

    def _opinion_of_numpy(self, case: Case, disputed: dict[Op, Data], attempt: Attempt) -> Opinion:
        """Says which reference NumPy agrees with on all the disputed ops, if on all with the same."""
        flat = case.inlined
        opinions = set()
        for op, second in disputed.items():
            values = self.recorder.values(flat, attempt)
            if (truth := _evaluated(flat, op, values)) is None:
                return Opinion.NONE
            exact = exactness.of_op(flat.module, op)
            if not self._is_off(truth, values[op.result.id], exact):
                opinions.add(Opinion.AGREES if self._is_off(truth, second, exact) else Opinion.NONE)
            else:
                opinions.add(Opinion.NONE if self._is_off(truth, second, exact) else Opinion.SIDES_WITH_TARGET)
        return opinions.pop() if len(opinions) == 1 else Opinion.NONE


def _evaluated(case: Case, op: Op, values: Values) -> Data | None:
    if len(op.results) != 1 or any(value.id not in values for value in op.operands):
        return None
    array = case.module.language.evaluate_with_numpy(op, [values[value.id].array for value in op.operands])
    return None if array is None else Data(array)


def _between_references(comparison: Comparison) -> Array:
    """Says how far another witness may be off. The bounds were only evaluated until the target was out of reach."""
    usual = np.where(comparison.wrong, 0, usual_allowance(comparison.expected))
    return np.asarray(np.maximum(comparison.allowed, usual))


def _with_opinion(failure: Failure, second: Answer) -> Failure:
    """Weighs a second reference. Where it agrees with the target, the element is no evidence against that."""
    first = failure.comparisons
    if not any_wrong(Comparison(c.expected, other, _between_references(c)) for c, other in zip(first, second.results)):
        return replace(failure, opinion=Opinion.AGREES)
    left = []
    for c, other in zip(first, second.results):
        if other.shape == c.actual.shape:
            c = c.tolerating(np.array(True) if c.has_wrong_shape else distance(c.actual, other) <= c.allowed)
        left.append(c)
    if not any_wrong(left):
        return replace(failure, opinion=Opinion.SIDES_WITH_TARGET)
    signature = replace(failure.signature, symptoms=mismatch_signature(left).symptoms)
    return replace(failure, signature=signature, comparisons=tuple(left), opinion=Opinion.DIFFERS)
