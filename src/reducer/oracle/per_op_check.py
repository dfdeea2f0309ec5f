"""Judges a model op by op, on the target's own operands, where its results as a whole drift or are slow to bound."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from reducer.failure_kind import FailureKind
from reducer.ir import Case, Data, Op
from reducer.ir.data import as_element, wide
from reducer.ir.types import bit_width, is_float
from reducer.ir.verifier import stays_valid
from reducer.ir.weights import has_large_weights
from reducer.oracle import op_errors, probes
from reducer.oracle.comparison import Comparison, any_wrong, distance
from reducer.oracle.isolation import Isolator
from reducer.oracle.judge import FEW_OPS, Oracle
from reducer.oracle.mismatch import mismatch_signature
from reducer.oracle.op_errors import OpError, OpErrors
from reducer.oracle.references import Answer
from reducer.oracle.signature import SMALL
from reducer.oracle.verdict import Closeness, Failure, Opinion, Passed, Verdict
from reducer.reduction.interestingness import Finding
from reducer.reduction.order import size
from reducer.reduction.passes import cut
from reducer.reduction.passes.base import PassContext
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Inconclusive, Outcome, Ran

#: Beyond this many ops, the bounds of a whole model take minutes in any type.
_MANY_OPS = 1000
#: An op that errs by this many times the estimate of honest rounding is tried alone before any bound is computed.
_CLEAR_EXCESS = 2
_FIRST_TRIES = 3
#: A compiler may hand an op its operand unrounded. That explains no error beyond this share of the result.
_GROSS = 0.05
#: Two honest runs of one model drift about equally far from the reference. This is the margin between them.
_DRIFT_MARGIN = 4

Probe = Callable[[Case], Case]


@dataclass(frozen=True)
class Culprit:
    """An op of a model, and a subgraph around it that fails on the target by itself."""

    op: Op
    #: The model as its ops were numbered: with its calls inlined and its weights as arguments.
    model: Case
    finding: Finding[Failure]


def is_deep(case: Case) -> bool:
    """Says whether bounds on a case's results as a whole would be too wide or too slow."""
    module = case.inlined.module
    ops = sum(not op.is_constant for op in module.walk())
    is_narrow = any(is_float(v.type.element) and bit_width(v.type.element) < 32 for v in module.values() if v.type.size)
    is_large = has_large_weights(case) and probes.is_worth_a_probe(module.body.ops)
    return is_large or ops > _MANY_OPS or (is_narrow and ops > FEW_OPS)


class PerOpCheck:
    """Probes cases on one oracle's target. The errors of a case are kept for as long as the case is."""

    def __init__(self, oracle: Oracle) -> None:
        self.oracle = oracle
        #: Only those of the last case, since they hold all its values. By identity: equal cases may differ in ids.
        self._last: tuple[Callable[[], Case | None], dict[Probe, OpErrors | None]] = (lambda: None, {})

    def errors(self, case: Case, attempt: Attempt, probe: Probe = probes.of_computing_ops) -> OpErrors | None:
        """Measures each op's own error. Gives None if the probe does not run."""
        model = case.with_weights_promoted
        if self._last[0]() is not model:
            self._last = weakref.ref(model), {}
        measured = self._last[1]
        if probe not in measured:
            measured[probe] = self._measured(model, probe(model), attempt)
        return measured[probe]

    def _measured(self, model: Case, probed: Case, attempt: Attempt) -> OpErrors | None:
        oracle, returns = self.oracle, probed.module.body.returns
        if not stays_valid(probed.module, model.module):
            return None
        oracle.on_progress(f"reading {len(returns):,} intermediate values from {oracle.target.label}")
        if not isinstance(outcome := oracle.target.execute(probed, attempt), Ran):
            return None
        oracle.target.reset()
        shown = {value.id: as_element(data, value.type.element) for value, data in zip(returns, outcome.results)}
        values = {**shown, **model.known}

        def run(batch: Case) -> tuple[Data, ...] | None:
            answer = oracle.references.answer(oracle.references.as_computed(batch), attempt, like=model)
            return answer.results if isinstance(answer, Answer) else None

        return op_errors.measure(
            Isolator(model.with_run_time_sizes(values), values),
            run,
            oracle.tolerance,
            oracle.target.matmul_epsilon,
            lambda done, total: oracle.on_progress(f"checking op {done:,} of {total:,}"),
        )

    def verdict(
        self,
        case: Case,
        outcome: Outcome,
        attempt: Attempt,
        patience: float,
        answer: Answer | Inconclusive | None = None,
        wants_culprit: bool = False,
        checks_each_op: bool = False,
    ) -> Culprit | Verdict:
        """Judges an outcome as the oracle does, but op by op if the case `is_deep` or with `checks_each_op`.

        With `wants_culprit`, an op that is clearly wrong spares any model the bounds of the whole.
        """
        oracle = self.oracle
        checks_each_op = checks_each_op or is_deep(case)
        is_wanted = checks_each_op or (wants_culprit and probes.is_worth_a_probe(case.inlined.module.body.ops))
        if is_wanted and isinstance(outcome, Ran) and oracle.tolerance is None:
            answer = answer or oracle.answer(case, attempt)
            if isinstance(answer, Answer) and not answer.by.is_lookup:
                whole = oracle.compare(case, answer, outcome)
                is_due = any_wrong(whole) if checks_each_op else not all(c.is_small for c in whole)
                if is_due and not any(c.has_wrong_type for c in whole):
                    found = self._by_op(case, whole, answer.by.name, attempt, patience, checks_each_op)
                    if isinstance(found, Culprit) or (found and not outcome.hazard):
                        return found
        return oracle.verdict_on(case, outcome, attempt, patience, answer)

    def _by_op(
        self,
        case: Case,
        whole: Sequence[Comparison],
        reference: str,
        attempt: Attempt,
        patience: float,
        checks_each_op: bool,
    ) -> Culprit | Passed | None:
        """Judges op by op. Gives None where only the bounds of the whole can decide."""
        self.oracle.target.reset()
        if (errors := self.errors(case, attempt)) is None:
            return None
        symptoms = mismatch_signature(whole).symptoms
        search = _Search(self.oracle, errors, attempt, patience)
        if not checks_each_op:
            is_hidden = not any_wrong(_with_results_of(errors, whole))
            culprit = None if is_hidden else search.among_the_worst(symptoms)
            return culprit if culprit and culprit.finding.failure.signature.symptoms <= symptoms else None
        culprit = search.among_the_worst(symptoms) or search.among_all()
        bounded = _within_drift(whole, _with_results_of(errors, whole))
        # An op's small inaccuracy does not explain a result that is further off than the probe's.
        if culprit and (bounded or SMALL not in culprit.finding.failure.signature.symptoms):
            return culprit
        if search.is_settled and bounded:
            why = "it differs only by rounding, which adds up over its ops"
            return Passed(why, may_mask_faults=True, closeness=Closeness.of(bounded, reference), is_checked_by_op=True)
        # Returning every value has changed the fusions, and may have hidden the fault.
        if errors := self.errors(case, attempt, probes.of_fusion_roots):
            search = _Search(self.oracle, errors, attempt, patience)
            return search.among_the_worst(symptoms) or search.among_all()
        return None

    def culprit(self, case: Case, attempt: Attempt, patience: float) -> Culprit | None:
        """Looks for an op that is wrong, in a model whose results as a whole have passed."""
        if (errors := self.errors(case, attempt)) is None:
            return None
        search = _Search(self.oracle, errors, attempt, patience)
        return search.among_the_worst(frozenset()) or search.among_all()


def per_op_check(oracle: Oracle) -> PerOpCheck:
    """Gives the one check of an oracle, so that no case is probed twice."""
    return oracle.target.workspace.shared((PerOpCheck, id(oracle)), lambda: PerOpCheck(oracle))


class _Search:
    """Looks among one probe's errors for a subgraph that fails by itself. Only that is evidence against an op."""

    def __init__(self, oracle: Oracle, errors: OpErrors, attempt: Attempt, patience: float) -> None:
        self.oracle, self.errors, self.attempt, self.patience = oracle, errors, attempt, patience
        self.model = errors.isolator.case
        self._context = PassContext(self.model, runs=True, compares=True, recorded=lambda: errors.isolator.values)
        self._tried: set[str] = set()
        #: Whether `among_all` has put the error of every op down to rounding.
        self.is_settled = False

    def among_the_worst(self, symptoms: frozenset[str]) -> Culprit | None:
        """Tries alone the few ops that are clearly wrong, first those with the model's own symptoms."""
        clear = [error for error in self.errors.worst_of_each_form() if error.excess > _CLEAR_EXCESS]
        # Rounding drifts inside a loop, so there only a NaN or a wrong shape is clear.
        clear = [e for e in clear if not self.model.module.model(e.op).is_loop or e.symptoms - {"value"}]
        clear.sort(key=lambda error: (error.reads_nan, not error.symptoms <= symptoms))
        return self._first_failing(self._alone(clear[:_FIRST_TRIES]))

    def among_all(self) -> Culprit | None:
        """Bounds the worst op of each form that is beyond the tolerance, and tries those that are beyond that too."""
        doubtful = [error for error in self.errors.worst_of_each_form() if error.symptoms]
        self.oracle.on_progress(f"bounding the rounding of {len(doubtful):,} ops")
        suspects, is_rounding = self._wrong_among(doubtful, on_target=False)
        wrong_alone, passes_alone = self._wrong_among(suspects, on_target=True)
        gross = [error for error in suspects if error.relative > _GROSS]
        self.is_settled = is_rounding and passes_alone and not (wrong_alone or gross or self.errors.unevaluated)
        return self._first_failing(self._alone(wrong_alone[:_FIRST_TRIES])) or self._first_failing(self._grown(gross))

    def _wrong_among(self, errors: Sequence[OpError], on_target: bool) -> tuple[list[OpError], bool]:
        """Judges ops side by side: the probe's values of them, or what the target gives for them there.

        Gives those that are wrong, and whether all the others are right but for rounding.
        """
        isolator, is_rounding = self.errors.isolator, True
        wrong: list[int] = []
        for group in isolator.in_groups([error.op for error in errors]):
            case = isolator.side_by_side(group)
            probed = Ran(tuple(isolator.values[value.id] for value in case.module.body.returns))
            outcome = self.oracle.target.execute(case, self.attempt) if on_target else probed
            verdict = self.oracle.verdict_on(case, outcome, self.attempt, patience=0)
            if isinstance(verdict, Failure) and verdict.kind is FailureKind.MISMATCH:
                producers = self.model.module.producers
                wrong += (producers[case.module.body.returns[position].id].id for position in verdict.wrong)
                is_rounding = is_rounding and not verdict.has_open_elements
            else:
                is_rounding = is_rounding and isinstance(verdict, Passed) and not verdict.open_ops
        return [error for error in errors if error.op.id in wrong], is_rounding

    def _alone(self, errors: Sequence[OpError]) -> Iterator[tuple[Op, Case | None]]:
        return ((error.op, cut.extract_subgraph(self._context, [error.op.id])) for error in errors)

    def _grown(self, errors: Sequence[OpError]) -> Iterator[tuple[Op, Case | None]]:
        """Yields ever larger subgraphs around the two worst ops, for a fault that needs several."""
        for error in errors[:2]:
            for edit in cut.suspects(replace(self._context, suspects=[error.op.id].copy)):
                yield from ((error.op, case) for case in edit.candidates() if size(case).ops <= FEW_OPS)

    def _first_failing(self, subgraphs: Iterator[tuple[Op, Case | None]]) -> Culprit | None:
        for op, case in subgraphs:
            if case is None:
                continue
            case = replace(case, module=case.module.language.normalised(case.module))
            if case.digest in self._tried or not stays_valid(case.module, self.model.module):
                continue
            self._tried.add(case.digest)
            self.oracle.on_progress(f"trying {op.name} by itself")
            verdict = self.oracle.judge(case, self.attempt, patience=self.patience)
            is_mismatch = isinstance(verdict, Failure) and verdict.kind is FailureKind.MISMATCH
            if isinstance(verdict, Failure) and is_mismatch and verdict.opinion is not Opinion.SIDES_WITH_TARGET:
                return Culprit(op, self.model, Finding(case, verdict))
        return None


def _with_results_of(errors: OpErrors, whole: Sequence[Comparison]) -> list[Comparison]:
    """Compares the model's results as the probe gave them."""
    returns, values = errors.isolator.case.module.body.returns, errors.isolator.values
    return [
        Comparison(comparison.expected, as_element(values[value.id], comparison.actual.element), comparison.allowed)
        for comparison, value in zip(whole, returns)
    ]


def _within_drift(whole: Sequence[Comparison], probed: Sequence[Comparison]) -> list[Comparison] | None:
    """Widens the comparisons by the drift of a probe whose every op is right. Gives None if one is still wrong."""
    bounded = []
    for real, honest in zip(whole, probed):
        if real.has_wrong_shape or honest.has_wrong_shape:
            return None
        drift = distance(honest.actual, honest.expected)
        comparison = real.allowing(drift + real.allowed)
        if comparison.is_wrong:
            # Other fusions round at other places, so the elements differ and only their spread can be compared.
            error, is_finite = distance(real.actual, real.expected), np.isfinite(drift)
            if not is_float(real.expected.element) or not is_finite.any():
                return None
            if error[is_finite].mean() > _DRIFT_MARGIN * drift[is_finite].mean() + real.allowed.mean():
                return None
            # Where every element has drifted by a small share of itself, as a softmax's do, none may drift by more.
            size = np.abs(wide(real.expected.array))
            with np.errstate(all="ignore"):
                share = np.nan_to_num(drift[is_finite] / size[is_finite], posinf=np.inf).max()
            spread = np.minimum(drift[is_finite].max(), share * size) if share < _GROSS else drift[is_finite].max()
            comparison = comparison.allowing(_DRIFT_MARGIN * np.nan_to_num(spread) + real.allowed)
        bounded.append(comparison)
    return None if any_wrong(bounded) else bounded
