"""Drops results: of the function, and of ops that have several."""

from collections.abc import Iterator
from functools import partial

from reducer.dialects import rule_for
from reducer.dialects.rule import without
from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.graph import Op
from reducer.passes.base import Edit, Situation, chunks, edit


def results(s: Situation) -> Iterator[Edit]:
    """Drop results, and the ops and arguments that only they need."""
    returns = s.module.body.returns
    everything = range(len(returns))
    first_wrong = [[position for position in everything if position != min(s.wrong)]] if s.wrong else []
    for positions in [*first_wrong, *chunks(everything, lambda position: position), []]:
        kept = without(returns, positions)
        build = partial(s.case.edited, edits.returning(s.module, kept))
        yield Edit(tuple(value.id for value in kept), build, keeps_values=True)


def lanes(s: Situation) -> Iterator[Edit]:
    """Drop the unused results of loops, branches, sorts and other ops that have several."""
    yield edit("all", without_unused_lanes, s.case)
    used = _used(s.case)
    for op in s.module.walk():
        for index, result in enumerate(op.results) if len(op.results) > 1 else ():
            if result.id not in used and (narrower := rule_for(op).without_result(op, index)):
                yield edit(result.id, s.case.edited, edits.replace_op(s.module, op, narrower))


def without_unused_lanes(case: Case) -> Case:
    used = _used(case)
    gained = False

    def narrow(op: Op) -> list[Op]:
        nonlocal gained
        for index in reversed(range(len(op.results))) if len(op.results) > 1 else ():
            if op.results[index].id not in used and (narrower := rule_for(op).without_result(op, index)):
                op, gained = narrower, True
        return [op]

    case = case.edited(edits.rewrite_ops(case.module, narrow))
    return without_unused_lanes(case) if gained else case


def _used(case: Case) -> set[int]:
    blocks = [block for function in case.module.functions for block in function.body.blocks()]
    operands = {value.id for op in case.module.walk() for value in op.operands}
    return operands | {value.id for block in blocks for value in block.returns}
