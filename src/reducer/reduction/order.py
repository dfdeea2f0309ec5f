"""The size of a case, and the one total order that guarantees the end of a search."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reducer.ir import Block, Case, Data, Form, Module, Op, edits
from reducer.ir.data import wide
from reducer.ir.file_flag import file_flags
from reducer.ir.types import DTYPES, bit_width, is_complex
from reducer.results import Size

#: Nobody reads more values than this, and measuring them for every candidate would be slow.
READABLE_ELEMENTS = 1 << 16
_FRACTION_COST = 100


class Order(NamedTuple):
    """A candidate is smaller if this tuple is."""

    #: With each call counted as itself and its callee, so that inlining is progress.
    ops: int
    elements: int
    ranks: int
    inner_sizes: int
    dynamic_axes: int
    attributes: int
    types: int
    #: Constants that would read better as arguments, and the reverse.
    misplaced: int
    flags: int
    flag_files: int
    values: int


def constants(module: Module) -> Iterator[Data]:
    """Yields the data of every constant, inline operands included."""
    for op in module.walk():
        if op.data is not None:
            yield op.data
        yield from (op[value.type.element] for value in op.operands if value.type.form is Form.INLINE)


def size(case: Case) -> Size:
    """Counts ops and elements. A dynamic result counts with its static sizes alone."""
    module = case.module
    arrays = sum(data.array.size for data in (*case.inputs, *constants(module)))
    types = (value.type for value in module.body.returns if value.type.is_tensor)
    results = sum(math.prod(n for axis, n in enumerate(type.shape) if axis not in type.dynamic) for type in types)
    moved = [module.model(op).crossing(op) for op in module.walk() if not op.is_constant]
    return Size(moved.count(None), arrays + results + sum(filter(None, moved)))


def order(case: Case) -> Order:
    """Places a case in the total order."""
    module = case.module
    values = list(module.values())
    data = [*case.inputs, *constants(module)]
    computing = [op for op in module.walk() if not op.is_constant]
    static = static_values(module)
    return Order(
        ops=_expanded_ops(module, module.body, ()) + len(module.helpers),
        elements=sum(item.array.size for item in data) + sum(value.type.size for value in module.body.returns),
        ranks=sum(value.rank for value in values),
        inner_sizes=len(module.body.returns) + sum(value.type.size + sum(value.shape) for value in values),
        dynamic_axes=sum(len(value.type.dynamic) + (value.type.form is Form.UNRANKED) for value in values),
        attributes=_metadata(module) + sum(_attribute_cost(module, op) for op in computing),
        types=sum(type_cost(value.type.element) for value in values if value.type.element in DTYPES),
        misplaced=len(static & case.bound.keys()) + sum(_is_loose(op, static) for op in module.walk()),
        flags=len(case.flags),
        flag_files=sum(flag.cost() for flag in file_flags(case.flags)),
        values=sum(map(value_cost, data)),
    )


def static_values(module: Module) -> set[int]:
    """Finds the ids of the values that read best as constants."""
    return {value.id for op in module.walk() for value in module.model(op).static_operands(op)}


def _attribute_cost(module: Module, op: Op) -> int:
    """Sums the ops' costs. A cheap op costs one less, so that putting it in another's place is progress."""
    cost = module.model(op).cost(op)
    return cost if op.name in module.language.build.cheap_ops else cost + 1


def _is_loose(op: Op, static: set[int]) -> bool:
    return op.data is not None and op.result.id not in static


def _expanded_ops(module: Module, block: Block, within: tuple[str, ...]) -> int:
    count = 0
    for op in block.walk():
        if not op.is_constant:
            count += 1
        if (function := edits.callee(module, op)) and function.name not in within:
            count += _expanded_ops(module, function.body, (*within, function.name))
    return count


def _metadata(module: Module) -> int:
    count = len(module.attrs) + len(module.declarations) + module.language.metadata_cost(module)
    count += 0 if module.entry.name == "main" else 1
    count += sum(len(op.attrs) for op in module.declarations)
    for function in module.functions:
        count += len(function.attrs)
        count += sum(len(function.argument_attrs.get(value.id, ())) for value in function.body.arguments)
        count += sum(len(function.result_attrs.get(value.id, ())) for value in function.body.returns)
    return count


def type_cost(element: str) -> int:
    """Says how far an element type is from the plainest."""
    if is_complex(element):
        return bit_width(element)
    return 0 if element in ("f32", "i32", "i1") else 1


def value_cost(data: Data) -> int:
    """Ranks values: 0 is plainest, then 1, then whole numbers by their length, then anything else."""
    if data.is_splat:
        return int(element_costs(Data(data.array.flat[:1]))[0]) * data.array.size
    if data.array.size > READABLE_ELEMENTS:
        return 2 * _FRACTION_COST * data.array.size
    return int(element_costs(data).sum())


def element_costs(data: Data) -> np.ndarray[tuple[int, ...], np.dtype[np.int64]]:
    """Gives the cost of each element, as `value_cost` describes it."""
    values = wide(data.array).astype(np.complex128)
    with np.errstate(all="ignore"):
        whole = np.isfinite(values) & (values == np.round(values))
        length = np.minimum(np.abs(values), 6 + np.log2(np.abs(values) + 1))
        length = np.minimum(np.ceil(length), _FRACTION_COST / 2 - 2)
        costs = np.where(whole, 2 * length + (values.real < 0) + (values.imag != 0), _FRACTION_COST)
    return costs.astype(np.int64)
