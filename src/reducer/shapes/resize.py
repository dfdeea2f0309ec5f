"""Writes new sizes and ranks into a case: its types, its attributes and its data."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from reducer.ir import Array, Case, Data, Op, Shape, Value, edits
from reducer.ir.attributes import numbers, with_numbers
from reducer.ir.axes import renumbered, without
from reducer.ir.data import cast, wide
from reducer.ir.shape_relations import Dim, dims
from reducer.shapes.constraints import ShapeConstraints
from reducer.shapes.solver import Solution

#: Where along a dim, from 0 to 1, the data that is kept should lie.
Focus = Callable[[Dim], float]


def resized(case: Case, constraints: ShapeConstraints, solution: Solution, focus: Focus = lambda dim: 0) -> Case:
    """Gives the case with the sizes of the solution. The module is that of `constraints`, which may be an edit."""

    def size(dim: Dim) -> int:
        root = constraints.size_class[dim]
        return solution.get(root, constraints.sizes[root])

    changed = {
        value: shape for value in constraints.module.values() if (shape := tuple(map(size, dims(value)))) != value.shape
    }

    def refit(op: Op) -> list[Op]:
        for name, index, dim in constraints.of_op[op.id].attribute_dims:
            entries = numbers(op, name)
            op = with_numbers(op, name, (*entries[:index], size(dim), *entries[index + 1 :]))
        return [case.module.model(op).refit(op)]

    module = edits.retype(
        constraints.module, {value.id: value.type._replace(shape=shape) for value, shape in changed.items()}
    )
    result = replace(case, module=edits.rewrite_ops(module, refit))
    data = {
        value.id: _window(case.known[value.id], shape, [focus(dim) for dim in dims(value)])
        for value, shape in changed.items()
        if value.id in case.known
    }
    for s in constraints.of_op.values():
        for operand, group in s.shape_operands:
            if any(size(dim) != dim.size for dim in group):
                data[operand.id] = Data(cast([size(dim) for dim in group], operand.type.element))
    result = result.with_data(data)
    return result.with_data(_indices_in_range(case, result, changed))


def _window(data: Data, shape: Shape, focus: list[float]) -> Data:
    array = data.array
    if array.size == 0:
        return Data(np.zeros(shape, array.dtype))
    for axis, (old, new, place) in enumerate(zip(array.shape, shape, focus)):
        if new <= old:
            start = min(max(round(place * (old - 1)) - (new - 1) // 2, 0), old - new)
            array = array[(slice(None),) * axis + (slice(start, start + new),)]
        else:
            array = array.take(range(new), axis, mode="wrap")
    return Data(array)


def _indices_in_range(before: Case, after: Case, changed: Iterable[Value]) -> dict[int, Data]:
    """Keeps each index in range for each op that uses it, if it was; and out of range, if it was that."""
    fitted: dict[int, Data] = {}
    ids = {value.id for value in changed}
    old_ops = {op.id: op for op in before.module.walk()}
    for op in after.module.walk():
        if not any(value.id in ids for value in op.operands + op.results):
            continue
        old_high = {r.operand.id: r.high for r in after.module.model(op).index_ranges(old_ops[op.id])}
        for operand, low, high in after.module.model(op).index_ranges(op):
            source = operand if np.ndim(high) else _before_moves(after, operand)
            if source.id in after.known and operand.id in old_high:
                old = wide(before.known[source.id].array).astype(np.int64)
                were_valid = bool(np.all(old <= old_high[operand.id]))
                indices = wide(fitted.get(source.id, after.known[source.id]).array).astype(np.int64)
                limit = np.iinfo(np.int64).max if were_valid else np.max(old_high[operand.id], initial=0)
                fitted[source.id] = Data(cast(_wrapped(indices, low, high, limit), source.type.element))
    return fitted


def _before_moves(case: Case, value: Value) -> Value:
    """Gives the value whose elements this one only arranges in another shape."""
    while (op := case.module.producers.get(value.id)) and len(
        tensors := [v for v in op.operands if v.type.is_tensor]
    ) == 1:
        if tensors[0].rank == value.rank or (tensors[0].type.size, tensors[0].type.element) != (
            value.type.size,
            value.type.element,
        ):
            break
        value = tensors[0]
    return value


def _wrapped(indices: Array, low: Array, high: Array, old_high: int) -> Array:
    # An index that was not 0 stays so where there is room: bugs in offsets hide at 0.
    lowered = np.minimum((indices - 1) % np.maximum(high, 1) + 1, high)
    indices = np.where((indices > high) & (indices <= old_high), lowered, indices)
    return np.where((indices < low) & (np.asarray(low) < 0) & (indices >= -old_high - 1), low, indices)


def dropped(case: Case, dropping: Iterable[Dim]) -> Case | None:
    """Gives the case without these axes, which have size 1. None where an op cannot do without them."""
    axes: dict[int, frozenset[int]] = defaultdict(frozenset)
    for dim in dropping:
        axes[dim.owner] |= {dim.axis}

    def gone(value: Value) -> frozenset[int]:
        return axes.get(value.id, frozenset())

    touched: dict[int, bool] = {}

    def drop(op: Op) -> list[Op]:
        if not any(map(gone, op.operands + op.results)):
            return [op]
        new = case.module.model(op).drop(op, gone)
        touched[op.id] = new is not None
        return [new or op]

    module = edits.rewrite_ops(case.module, drop)
    if not all(touched.values()):
        return None
    types = {
        value.id: value.type._replace(
            shape=without(value.shape, gone(value)), dynamic=frozenset(renumbered(value.type.dynamic, gone(value)))
        )
        for value in module.values()
        if gone(value)
    }
    module = edits.retype(module.language.without_axes(module, gone), types)
    module = edits.rewrite_ops(module, lambda op: [case.module.model(op).refit(op) if op.id in touched else op])
    data = {id: Data(case.known[id].array.reshape(type.shape)) for id, type in types.items() if id in case.known}
    result = replace(case, module=module).with_data(data)
    return result.edited(result.module)
