"""Inlines calls, which hide ops and shapes from the other passes."""

from collections.abc import Iterator
from dataclasses import replace

from reducer.ir import Case, edits
from reducer.reduction.passes.base import Edit, PassContext, all_then_chunks, edit


def inline(context: PassContext) -> Iterator[Edit]:
    """Inline calls and composites."""
    calls = [op for op in context.module.body.walk() if edits.callee(context.module, op)]
    for chunk in all_then_chunks(calls, lambda op: op.id):
        ids = frozenset(op.id for op in chunk)
        yield edit(ids, _inlined, context.case, ids)


def _inlined(case: Case, ids: frozenset[int]) -> Case:
    inlined = case.edited(edits.inline_calls(case.module, lambda op: op.id in ids))
    return replace(inlined, module=edits.in_program_order(inlined.module))
