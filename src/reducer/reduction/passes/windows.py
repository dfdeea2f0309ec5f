"""Which part of the data to keep when a tensor shrinks."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from reducer.ir import Case, Value
from reducer.ir.data import wide
from reducer.ir.shape_relations import Dim, dims
from reducer.reduction.order import READABLE_ELEMENTS
from reducer.reduction.passes.base import PassContext
from reducer.reduction.passes.values import counting_inputs
from reducer.shapes.constraints import ShapeConstraints
from reducer.shapes.resize import resized
from reducer.shapes.solver import Solution

Spot = tuple[Value, tuple[int, ...]]


def with_data_variants(context: PassContext, constraints: ShapeConstraints, solution: Solution) -> Iterator[Case]:
    """Yields the resized case: first around the wrong element, then with other windows, last with fresh numbers."""
    telling = _places(constraints, _telling_spots(context)) if context.runs else {}
    yield (first := resized(context.case, constraints, solution, partial(_place, constraints, telling, 0)))
    if context.runs and context.data_is_cheap:
        extreme = _places(constraints, _extreme_spots(context.case)) | telling
        for places, default in ((extreme, 0), ({}, 0), ({}, 1)):
            yield resized(context.case, constraints, solution, partial(_place, constraints, places, default))
        if context.compares:
            yield counting_inputs(first)


def _telling_spots(context: PassContext) -> Iterator[Spot]:
    for position, index in context.wrong.items():
        yield context.module.body.returns[position], index
    for op in context.module.body.ops:
        for operand, low, high in context.module.model(op).index_ranges(op):
            if data := context.case.known.get(operand.id):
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


def _places(constraints: ShapeConstraints, spots: Iterator[Spot]) -> dict[Dim, float]:
    places: dict[Dim, float] = {}
    for value, index in spots:
        for dim, position in zip(dims(value), index):
            for root in (constraints.size_class[dim], constraints.axis_class[dim]):
                places.setdefault(root, position / max(dim.size - 1, 1))
    return places


def _place(constraints: ShapeConstraints, places: dict[Dim, float], default: float, dim: Dim) -> float:
    return places.get(constraints.size_class[dim], places.get(constraints.axis_class[dim], default))
