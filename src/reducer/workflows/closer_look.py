"""Looks for a real fault behind a difference that has been excused."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from reducer.failure_kind import FailureKind
from reducer.ir.case import Case
from reducer.ir.verifier import stays_valid
from reducer.oracle import isolation
from reducer.oracle.judge import spelled_out
from reducer.oracle.references import PATIENT_SECONDS
from reducer.oracle.suspects import probe
from reducer.oracle.verdict import Failure, Opinion, Passed
from reducer.reduction.interestingness import Finding
from reducer.reduction.passes.base import PassContext
from reducer.reduction.passes.cut import extract_subgraph
from reducer.runtime.attempt import Attempt
from reducer.workflows.session import Session

#: Where the whole is within the plain tolerance, only an op that errs by this share of its result is reported.
_GROSS = 0.02
#: Further draws of exact inputs are only started within this time.
_EXACT_SECONDS = 20


class _Look(NamedTuple):
    """A case that can show what the whole hides, and what to say if it fails and if it passes."""

    case: Case | None
    if_it_fails: str
    if_it_passes: str = ""
    needs_gross_error: bool = False


def closer_look(session: Session, case: Case, passed: Passed) -> Finding[Failure] | Passed:
    """Tries the module without its undefined ops, with its intermediate values, op by op, and on exact inputs."""
    is_noticeable = passed.closeness is not None and passed.closeness.is_noticeable and not session.oracle.tolerance
    if not (passed.hides_much or passed.open_ops or is_noticeable):
        return passed
    inlined, attempt = case.inlined, Attempt(session.timeout)
    # Without values, the excuse is for a crash.
    kinds = (
        (FailureKind.MISMATCH,)
        if passed.closeness
        else (FailureKind.RUN_ERROR, FailureKind.RUN_CRASH, FailureKind.HANG)
    )
    tested = []
    for look in _looks(session, inlined, passed, attempt):
        if not look.case or not look.case.module.body.returns or not stays_valid(look.case.module, inlined.module):
            continue
        verdict = session.oracle.judge(look.case, attempt, patience=PATIENT_SECONDS)
        if isinstance(verdict, Passed) and look.if_it_passes:
            tested.append(look.if_it_passes)
        if (
            not isinstance(verdict, Failure)
            or verdict.kind not in kinds
            or verdict.opinion not in (Opinion.NONE, Opinion.AGREES)
        ):
            continue
        if not look.needs_gross_error or any(c.is_wrong and c.errs_by(_GROSS) for c in verdict.comparisons):
            session.notices.add(f"as a whole {passed.excuse}; but {look.if_it_fails}")
            return Finding(look.case, verdict)
    return replace(passed, also_tested=", and ".join(dict.fromkeys(tested)))


def _looks(session: Session, inlined: Case, passed: Passed, attempt: Attempt) -> Iterator[_Look]:
    recorder = session.oracle.recorder
    if passed.open_ops:
        values = recorder.values(inlined, attempt)
        others = {op.id for op in inlined.module.body.ops if not op.is_constant} - passed.open_ops
        without = extract_subgraph(PassContext(inlined, runs=True, recorded=lambda: values), others)
        yield _Look(without, "it fails without those ops too")
    if not passed.closeness:
        return
    flat = spelled_out(inlined)
    flat = flat.with_run_time_sizes(recorder.values(flat, attempt))
    values = recorder.values_with_iterations(flat, attempt)
    ops = isolation.isolable_ops(flat.module, values)
    if len(ops) > 1:
        alone = isolation.side_by_side(flat, ops, values)
        yield _Look(alone, "one of its ops is wrong by itself", "each op is right by itself", not passed.hides_much)
    deadline = time.monotonic() + _EXACT_SECONDS
    for exact in isolation.with_exact_sums(flat, ops, values):
        yield _Look(
            exact, "a sum in it is wrong on inputs whose arithmetic is exact", "each sum is right on exact inputs"
        )
        if time.monotonic() > deadline:
            break
    if passed.hides_much and len(ops) > 1:
        yield _Look(probe(inlined), "one of its intermediate values is wrong")
