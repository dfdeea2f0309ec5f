"""Which part of the data to keep when a tensor shrinks."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from reducer.dialects import rule_for
from reducer.dialects.order import READABLE_ELEMENTS
from reducer.dialects.relations import Dim, dims
from reducer.dialects.resize import resized
from reducer.dialects.solver import Solution
from reducer.dialects.ties import Ties
from reducer.ir.case import Case
from reducer.ir.data import wide
from reducer.ir.graph import Value
from reducer.passes.base import Situation
from reducer.passes.values import counting_inputs

Spot = tuple[Value, tuple[int, ...]]


def with_data_variants(s: Situation, ties: Ties, solution: Solution) -> Iterator[Case]:
    """The resized case: first around the wrong element, then with other windows, last with fresh numbers."""
    telling = _places(ties, _telling_spots(s)) if s.runs else {}
    yield (first := resized(s.case, ties, solution, partial(_place, ties, telling, 0)))
    if s.runs and s.data_is_cheap:
        extreme = _places(ties, _extreme_spots(s.case)) | telling
        for places, default in ((extreme, 0), ({}, 0), ({}, 1)):
            yield resized(s.case, ties, solution, partial(_place, ties, places, default))
        if s.compares:
            yield counting_inputs(first)


def _telling_spots(s: Situation) -> Iterator[Spot]:
    for position, index in s.wrong.items():
        yield s.module.body.returns[position], index
    for op in s.module.body.ops:
        for operand, low, high in rule_for(op).index_ranges(op):
            if data := s.case.known.get(operand.id):
                indices = wide(data.array).astype(np.float64)
                excess = np.maximum(indices - high, low - indices)
                if excess.max(initial=0) > 0:
                    yield operand, _position_of_maximum(excess)


def _extreme_spots(case: Case) -> Iterator[Spot]:
    for argument, data in zip(case.module.body.arguments, case.inputs):
        if 0 < data.array.size <= 16 * READABLE_ELEMENTS:
            yield argument, _position_of_maximum(np.abs(wide(data.array)))


def _position_of_maximum(array: np.ndarray) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(array), array.shape)))


def _places(ties: Ties, spots: Iterator[Spot]) -> dict[Dim, float]:
    places: dict[Dim, float] = {}
    for value, index in spots:
        for dim, position in zip(dims(value), index):
            for root in (ties.size_class[dim], ties.axis_class[dim]):
                places.setdefault(root, position / max(dim.size - 1, 1))
    return places


def _place(ties: Ties, places: dict[Dim, float], default: float, dim: Dim) -> float:
    return places.get(ties.size_class[dim], places.get(ties.axis_class[dim], default))
