"""Expected beside actual, as rows of text."""

import numpy as np

from reducer.bug.wording import numbers_apart
from reducer.bundle.record import ValueRow
from reducer.oracle.comparison import Comparison

ROWS = 12
_MAP_COLUMNS, _MAP_ROWS = 64, 12


def rows(comparison: Comparison) -> list[ValueRow]:
    """Gives all elements of a small result, and the first wrong ones of a larger."""
    wrong = comparison.wrong
    if comparison.has_wrong_type:
        expected, actual = comparison.expected.element, comparison.actual.element
        return [ValueRow(index="element type", expected=expected, actual=actual, is_wrong=True)]
    if comparison.has_wrong_shape:
        expected, actual = (str(list(data.shape)) for data in (comparison.expected, comparison.actual))
        return [ValueRow(index="shape", expected=expected, actual=actual, is_wrong=True)]
    flat = np.arange(wrong.size) if wrong.size <= ROWS else np.flatnonzero(wrong)[:ROWS]
    indices = [tuple(map(int, np.unravel_index(position, wrong.shape))) for position in flat]
    pairs = (numbers_apart(comparison.expected.array[index], comparison.actual.array[index]) for index in indices)
    return [
        ValueRow(index=str(list(index)), expected=expected, actual=actual, is_wrong=bool(wrong[index]))
        for index, (expected, actual) in zip(indices, pairs)
    ]


def wrong_map(comparison: Comparison) -> list[str]:
    """Draws `#` where a larger result is wrong. The last axis runs across; a cell may stand for several."""
    wrong = comparison.wrong
    if wrong.size <= ROWS or comparison.has_wrong_shape or comparison.has_wrong_type:
        return []
    grid = np.atleast_1d(wrong.squeeze())
    grid = grid.reshape(-1, grid.shape[-1])
    for axis, cells in enumerate((_MAP_ROWS, _MAP_COLUMNS)):
        starts = np.arange(0, grid.shape[axis], -(-grid.shape[axis] // cells))
        grid = np.logical_or.reduceat(grid, starts, axis)
    return ["".join("#" if cell else "." for cell in row) for row in grid]
