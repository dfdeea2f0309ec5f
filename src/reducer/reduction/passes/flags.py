"""Drops the target's flags, and shrinks the files that they name."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from reducer.ir import Case
from reducer.ir.axes import without
from reducer.ir.file_flag import FileFlag, file_flags, with_flag
from reducer.reduction.passes.base import Edit, PassContext, all_then_chunks


def flags(context: PassContext) -> Iterator[Edit]:
    """Drop the flags that the failure does not need."""
    for positions in all_then_chunks(range(len(context.case.flags)), lambda position: position):
        kept = without(context.case.flags, positions)
        yield Edit(kept, partial(replace, context.case, flags=kept), keeps_values=True)


def specs(context: PassContext) -> Iterator[Edit]:
    """Drop the matchers of a tuning spec or a transform library that the failure does not need."""
    for flag in file_flags(context.case.flags):
        for key, text in flag.reductions():
            yield Edit((flag.file, key), partial(_with_text, context.case, flag, text), keeps_values=True)


def _with_text(case: Case, flag: FileFlag, text: Callable[[], str]) -> Case:
    return replace(case, flags=with_flag(case.flags, flag.with_text(text())))
