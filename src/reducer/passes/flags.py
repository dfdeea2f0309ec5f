"""Drops the target's flags."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from reducer.dialects.rule import without
from reducer.passes.base import Edit, Situation, all_then_chunks


def flags(s: Situation) -> Iterator[Edit]:
    """Drop the flags that the failure does not need."""
    for positions in all_then_chunks(range(len(s.case.flags)), lambda position: position):
        kept = without(s.case.flags, positions)
        yield Edit(kept, partial(replace, s.case, flags=kept), keeps_values=True)
