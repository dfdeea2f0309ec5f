"""Arithmetic on lists of axes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from reducer.ir.graph import Value

#: Gives the axes that a value loses.
Gone = Callable[[Value], frozenset[int]]


def renumbered(axes: Iterable[int], gone: frozenset[int]) -> tuple[int, ...]:
    """Gives the axes that are left their numbers at the lower rank."""
    return tuple(axis - sum(g < axis for g in gone) for axis in axes if axis not in gone)


def without(entries: Iterable[Any], gone: Iterable[int]) -> tuple[Any, ...]:
    """Leaves out the entries at these positions."""
    positions = set(gone)
    return tuple(entry for position, entry in enumerate(entries) if position not in positions)


def disorder(axes: Sequence[int]) -> int:
    """Gives 0 for axes in rising order, and 1 otherwise."""
    return int(list(axes) != sorted(axes))
