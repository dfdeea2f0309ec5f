"""Moves values toward those that a person can compute with in their head."""

import math
from collections.abc import Iterator

import numpy as np

from reducer.ir import Array, Case, Data
from reducer.ir.data import cast, wide
from reducer.ir.types import is_inexact
from reducer.reduction.loop_control import loop_control_values
from reducer.reduction.order import READABLE_ELEMENTS, element_costs, static_values, value_cost
from reducer.reduction.passes.base import Edit, PassContext, edit

#: Beyond this many elements nobody checks by hand, so single elements are left alone.
_HAND_CHECKED = 32
_DIGITS = 9
#: The tensors that are made without a look at the one that they replace.
_INDEPENDENT = ("zeros", "ones", "from zero", "counting")


class MadeUp(Data):
    """Values that owe nothing to the user's, and so may be published."""


def values(context: PassContext) -> Iterator[Edit]:
    """Set inputs to 0, 1 and small distinct whole numbers."""
    if not context.runs:
        return
    loop_control = loop_control_values(context.module)
    delicate = loop_control | static_values(context.module)
    if context.compares:
        yield edit("counting", counting_inputs, context.case)
    chosen = {id: data for id, data in context.case.known.items() if id not in delicate and data.array.size}
    for id, data in chosen.items():
        # A crash may be at the edge of showing, so a value either does not matter at all or stays.
        for name, array in _whole_tensors(data) if context.compares else [("zeros", np.zeros(data.shape))]:
            plainer = (MadeUp if name in _INDEPENDENT else type(data))(cast(array, data.element))
            if value_cost(plainer) < value_cost(data) and (
                not context.non_finite or array.all() or not wide(data.array).all()
            ):
                yield edit((id, name), context.case.with_data, {id: plainer})
    for id, data in chosen.items() if context.compares and context.data_is_cheap else ():
        if id in context.case.bound and data.array.size <= _HAND_CHECKED:
            for index, number in _single_elements(data):
                if context.non_finite and number == 0:
                    continue
                array = wide(data.array)
                array[index] = number
                yield edit((id, index, number), context.case.with_data, {id: type(data)(cast(array, data.element))})


def counting_inputs(case: Case) -> Case:
    """Makes every float argument count up, each from where the last left off."""
    delicate = loop_control_values(case.module) | static_values(case.module)
    changes, start = dict[int, Data](), 0
    for id, data in case.bound.items():
        if is_inexact(data.element) and id not in delicate and data.array.size <= 16 * READABLE_ELEMENTS:
            changes[id] = MadeUp(cast(_counting(data, start), data.element))
            start += data.array.size
    return case.with_data(changes)


def _counting(data: Data, start: int = 0) -> Array:
    count = math.prod(data.shape)
    period = count if _DIGITS < count <= _HAND_CHECKED else _DIGITS
    return ((np.arange(count) + start) % period + 1).reshape(data.shape)


def _whole_tensors(data: Data) -> Iterator[tuple[str, Array]]:
    yield "zeros", np.zeros(data.shape)
    yield "ones", np.ones(data.shape)
    if data.array.size <= READABLE_ELEMENTS:
        now = np.nan_to_num(wide(data.array).real.astype(np.float64))
        yield "signs", np.sign(now)
        yield "from zero", _counting(data) - 1
        yield "counting", _counting(data)
        yield "signed counting", np.sign(now) * _counting(data)
        yield "rounded", np.round(now)
        yield "scaled", np.round(now / (np.abs(now).max() or 1) * _DIGITS)


def _single_elements(data: Data) -> Iterator[tuple[tuple[int, ...], int]]:
    costs, now = element_costs(data), wide(data.array)
    plain_enough = value_cost(Data(np.float32(-max(_DIGITS, data.array.size))))
    for index in np.ndindex(data.shape):
        if costs[index] > plain_enough:
            value = float(now[index].real)
            near = (
                [round(value), int(math.copysign(2 ** int(math.log2(abs(value) or 1)), value))]
                if np.isfinite(value)
                else []
            )
            signed = [] if data.element.startswith("u") else [-1]
            yield from ((index, number) for number in dict.fromkeys([0, 1, *signed, 2, *near]) if abs(number) < 2**62)
