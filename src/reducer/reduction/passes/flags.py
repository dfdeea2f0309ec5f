"""Drops the target's flags."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from reducer.ir.axes import without
from reducer.reduction.passes.base import Edit, PassContext, all_then_chunks


def flags(context: PassContext) -> Iterator[Edit]:
    """Drop the flags that the failure does not need."""
    for positions in all_then_chunks(range(len(context.case.flags)), lambda position: position):
        kept = without(context.case.flags, positions)
        yield Edit(kept, partial(replace, context.case, flags=kept), keeps_values=True)
