"""Looks for a real fault behind a difference that has been tolerated."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from reducer.failure_kind import FailureKind
from reducer.ir import Case, Op, edits
from reducer.ir.verifier import stays_valid
from reducer.oracle import isolation, probes
from reducer.oracle.isolation import Isolator, Values
from reducer.oracle.judge import spelled_out
from reducer.oracle.op_errors import OpErrors
from reducer.oracle.per_op_check import Culprit, is_deep, per_op_check
from reducer.oracle.references import PATIENT_SECONDS
from reducer.oracle.verdict import Failure, Opinion, Passed, Verdict
from reducer.reduction.interestingness import Finding
from reducer.reduction.passes.base import PassContext
from reducer.reduction.passes.cut import extract_subgraph
from reducer.runtime.attempt import Attempt
from reducer.session.session import Session

#: Further draws of exact inputs are only started within this time.
_EXACT_SECONDS = 20
_WRONG_ALONE, _RIGHT_ALONE = "one of its ops is wrong by itself", "each op is right by itself"
_EACH_KIND_RIGHT_ALONE = "each kind of op is right by itself"


class _Variant(NamedTuple):
    """A case that can show what the whole hides, and what to say if it fails and if it passes."""

    case: Case | None
    if_it_fails: str
    if_it_passes: str = ""


def find_masked_fault(session: Session, case: Case, passed: Passed) -> Culprit | Finding[Failure] | Passed:
    """Tries the module without its undefined ops, with its intermediate values, op by op, and on exact inputs."""
    differs = passed.closeness is not None and passed.closeness.error > 0 and not session.oracle.tolerance
    if not (passed.may_mask_faults or passed.open_ops or differs):
        return passed
    inlined, attempt = case.inlined, Attempt(session.timeout)
    per_op = per_op_check(session.oracle)
    errors = per_op.errors(case, attempt) if passed.closeness and is_deep(case) else None
    if errors and not passed.is_checked_by_op and (culprit := per_op.culprit(case, attempt, PATIENT_SECONDS)):
        if _is_undisputed(culprit.finding.failure):
            return _announced(session, culprit, passed)
        errors = None
    # Without values, what has been tolerated is a crash.
    at_run_time = (FailureKind.RUN_ERROR, FailureKind.RUN_CRASH, FailureKind.HANG)
    kinds = (FailureKind.MISMATCH,) if passed.closeness else at_run_time
    tested = ["each op is right on the target's own operands"] if passed.is_checked_by_op else []
    for variant in _variants(session, inlined, passed, errors, attempt):
        module = variant.case.module if variant.case else None
        if not (variant.case and module and module.body.returns and stays_valid(module, inlined.module)):
            continue
        session.events.doing(f"seeing whether {variant.if_it_fails}")
        tried, verdict = _judged(session, variant.case, attempt)
        if isinstance(verdict, Passed) and variant.if_it_passes:
            tested.append(variant.if_it_passes)
        if isinstance(verdict, Failure) and verdict.kind in kinds and _is_undisputed(verdict):
            session.notices.add(f"as a whole {passed.tolerated_difference}; but {variant.if_it_fails}")
            return Finding(tried, verdict)
    # A fault may need the very operands that the target has, as one in rounding a tie does.
    if (
        passed.may_mask_faults
        and passed.closeness
        and not is_deep(case)
        and len(isolation.tensor_ops(inlined.module)) > 1
    ):
        culprit = per_op.culprit(case, attempt, PATIENT_SECONDS)
        if culprit and _is_undisputed(culprit.finding.failure):
            return _announced(session, culprit, passed)
    is_checked = passed.is_checked_by_op or _RIGHT_ALONE in tested or _EACH_KIND_RIGHT_ALONE in tested
    return replace(passed, also_tested=", and ".join(dict.fromkeys(tested)), is_checked_by_op=is_checked)


def _announced(session: Session, culprit: Culprit, passed: Passed) -> Culprit:
    session.notices.add(f"as a whole {passed.tolerated_difference}; but {_WRONG_ALONE}")
    return culprit


def _judged(session: Session, case: Case, attempt: Attempt) -> tuple[Case, Verdict]:
    """Judges a variant. Where the references differ, that may be on its other results, so those are left out."""
    verdict = session.oracle.judge(case, attempt, patience=PATIENT_SECONDS)
    returns = case.module.body.returns
    if isinstance(verdict, Failure) and verdict.opinion is Opinion.DIFFERS and len(verdict.wrong) < len(returns):
        narrowed = case.edited(edits.returning(case.module, [returns[position] for position in verdict.wrong]))
        if stays_valid(narrowed.module, case.module):
            return narrowed, session.oracle.judge(narrowed, attempt, patience=PATIENT_SECONDS)
    return case, verdict


def _is_undisputed(failure: Failure) -> bool:
    return failure.opinion in (Opinion.NONE, Opinion.AGREES)


def _variants(
    session: Session, inlined: Case, passed: Passed, errors: OpErrors | None, attempt: Attempt
) -> Iterator[_Variant]:
    """Yields the variants of a case. `errors` are those of a deep model whose top-level ops have been checked."""
    recorder = session.oracle.recorder
    if passed.open_ops:
        values = recorder.values(inlined, attempt)
        others = {op.id for op in inlined.module.body.ops if not op.is_constant} - passed.open_ops
        without = extract_subgraph(PassContext(inlined, runs=True, recorded=lambda: values), others)
        yield _Variant(without, "it fails without those ops too")
    if not passed.closeness:
        return
    if errors and not errors.unevaluated and spelled_out(inlined) is inlined:
        yield from _variants_of_a_deep_model(session, errors, attempt)
        return
    flat = spelled_out(inlined)
    flat = flat.with_run_time_sizes(recorder.values(flat, attempt))
    values = recorder.values_with_iterations(flat, attempt)
    ops = isolation.isolable_ops(flat, values)
    if len(ops) > 1:
        alone = Isolator(flat, values).side_by_side(ops)
        every = isolation.tensor_ops(flat.module)
        yield _Variant(alone, _WRONG_ALONE, _what_is_right_alone(ops, every))
    yield from _exact_sums(flat, ops, values)
    if passed.may_mask_faults and len(ops) > 1 and not errors:
        yield _Variant(probes.of_computing_ops(inlined), "one of its intermediate values is wrong")


def _what_is_right_alone(tried: Sequence[Op], every: Sequence[Op]) -> str:
    if len(tried) == len(every):
        return _RIGHT_ALONE
    if len(isolation.one_of_each_form(tried)) == len(isolation.one_of_each_form(every)):
        return _EACH_KIND_RIGHT_ALONE
    return f"{len(tried):,} of its {len(every):,} ops could be tried alone, and are right"


def _variants_of_a_deep_model(session: Session, errors: OpErrors, attempt: Attempt) -> Iterator[_Variant]:
    """Isolates the ops in loops on the values of the first iteration, since a probe shows a loop only as a whole."""
    model, values = errors.isolator.case, dict(errors.isolator.values)
    for op in (op for op in model.module.body.ops if model.module.model(op).is_control_flow):
        values = {**next(session.oracle.recorder.step(model, op, values, attempt), {}), **values}
    ops, top_level = isolation.isolable_ops(model, values), set(model.module.body.ops)
    if inner := isolation.one_of_each_form([op for op in ops if op not in top_level]):
        alone = Isolator(model, values).side_by_side(inner)
        yield _Variant(alone, _WRONG_ALONE, f"{len(inner):,} kinds of op in its loops are right by themselves")
    yield from _exact_sums(model, ops, values)


def _exact_sums(case: Case, ops: Sequence[Op], values: Values) -> Iterator[_Variant]:
    deadline = time.monotonic() + _EXACT_SECONDS
    for exact in isolation.with_exact_sums(case, ops, values):
        yield _Variant(
            exact,
            "a sum in it is wrong on inputs whose arithmetic is exact",
            "its plain sums are right on exact inputs",
        )
        if time.monotonic() > deadline:
            break
