"""Drops results: of the function, and of ops that have several."""

from collections.abc import Iterator
from functools import partial

from reducer.ir import Case, Op, edits
from reducer.ir.axes import without
from reducer.reduction.passes.base import Edit, PassContext, chunks, edit


def results(context: PassContext) -> Iterator[Edit]:
    """Drop results, and the ops and arguments that only they need."""
    returns = context.module.body.returns
    everything = range(len(returns))
    first_wrong = [[position for position in everything if position != min(context.wrong)]] if context.wrong else []
    for positions in [*first_wrong, *chunks(everything, lambda position: position), []]:
        kept = without(returns, positions)
        build = partial(context.case.edited, edits.returning(context.module, kept))
        yield Edit(tuple(value.id for value in kept), build, keeps_values=True)


def unused_results(context: PassContext) -> Iterator[Edit]:
    """Drop the unused results of loops, branches, sorts and other ops that have several."""
    yield edit("all", without_unused_results, context.case)
    used = _used(context.case)
    for op in context.module.walk():
        for index, result in enumerate(op.results) if len(op.results) > 1 else ():
            if result.id not in used and (narrower := context.module.model(op).without_result(op, index)):
                yield edit(result.id, context.case.edited, edits.replace_op(context.module, op, narrower))


def without_unused_results(case: Case) -> Case:
    """Drops every unused result that its op can do without."""
    used = _used(case)
    has_narrowed = False

    def narrow(op: Op) -> list[Op]:
        nonlocal has_narrowed
        model = case.module.model(op)
        for index in reversed(range(len(op.results))) if len(op.results) > 1 else ():
            if op.results[index].id not in used and (narrower := model.without_result(op, index)):
                op, has_narrowed = narrower, True
        return [op]

    case = case.edited(edits.rewrite_ops(case.module, narrow))
    return without_unused_results(case) if has_narrowed else case


def _used(case: Case) -> set[int]:
    blocks = [block for function in case.module.functions for block in function.body.blocks()]
    operands = {value.id for op in case.module.walk() for value in op.operands}
    return operands | {value.id for block in blocks for value in block.returns}
