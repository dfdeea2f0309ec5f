"""Implements the ops that make, move and index tensors, in the tensor and flow dialects."""

import json
import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from reducer.interpreter.arithmetic import element_of
from reducer.interpreter.machine import Machine, implementation, number
from reducer.interpreter.values import (
    CannotEvaluate,
    Cause,
    InvalidProgram,
    Tensor,
    dtype_of,
    joined,
    layout_of,
    marked,
    settled,
    width,
)
from reducer.ir import Array, Block, Data, Op, Shape, Type, limits, packing
from reducer.ir.types import DTYPES
from reducer.languages.linalg.operands import SEGMENTS, mixed, segments
from reducer.languages.linalg.slice_layout import slice_of


def _shape(type: Type, sizes: Sequence[Tensor]) -> Shape:
    """Gives a type's sizes, with these for the dynamic ones."""
    dynamic, layout = iter(sizes), layout_of(type)
    shape = tuple(number(next(dynamic)) if size is None else size for size in layout.sizes)
    if min(shape, default=0) < 0 or math.prod(shape) > limits.TENSOR_BYTES // dtype_of(layout.element).itemsize:
        raise CannotEvaluate(f"a tensor would have the sizes {shape}")
    return shape


@implementation("tensor", "empty")
@implementation("flow", "tensor.empty tensor.alloca")
@implementation("bufferization", "alloc_tensor")
def _empty(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    if operands and op.operands[-1].type.is_tensor:
        return operands[-1]
    zeros = np.broadcast_to(np.zeros((), dtype_of(element_of(op.result))), _shape(op.result.type, operands))
    return Tensor(zeros, np.array(Cause.UNWRITTEN, np.uint8))


@implementation("tensor", "splat")
@implementation("flow", "tensor.splat")
def _splat(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    return operands[0].moved(lambda array: np.broadcast_to(array, _shape(op.result.type, operands[1:])))


@implementation("tensor", "dim")
def _dim(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    return Tensor(np.array(operands[0].shape[number(operands[1])], np.int64))


@implementation("tensor", "cast")
@implementation("flow", "tensor.tie_shape tensor.clone tensor.barrier tensor.transfer tensor.encode")
@implementation("iree_tensor_ext", "compute_barrier.start compute_barrier.end dispatch.workload.ordinal")
@implementation("iree_encoding", "set_encoding unset_encoding")
@implementation("bufferization", "materialize_in_destination")
def _handed_on(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    return _checked(op, operands[0])


def _checked(op: Op, result: Tensor) -> Tensor:
    if any(wanted not in (None, size) for wanted, size in zip(layout_of(op.result.type).sizes, result.shape)):
        raise InvalidProgram(f"{op.name} gives the sizes {result.shape} for a result of type {op.result.type}")
    return result


def _reshaped(op: Op, source: Tensor, shape: Sequence[int]) -> Tensor:
    if math.prod(shape) != source.array.size:
        raise InvalidProgram(
            f"{op.name} cannot give the sizes {tuple(shape)} to a tensor with the sizes {source.shape}"
        )
    return _checked(op, source.moved(lambda array: array.reshape(shape)))


@implementation("tensor", "collapse_shape")
def _collapse(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    groups = json.loads(op["reassociation"].text)
    return _reshaped(op, operands[0], [math.prod(operands[0].shape[axis] for axis in group) for group in groups])


@implementation("tensor", "expand_shape")
def _expand(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    return _reshaped(op, operands[0], machine.numbers(mixed(op, "static_output_shape", 1)))


@implementation("tensor", "reshape")
def _reshape(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    return _reshaped(op, operands[0], operands[1].array.tolist())


@implementation("flow", "tensor.reshape tensor.bitcast")
@implementation("iree_tensor_ext", "bitcast")
def _reinterpret(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    source, old, new = operands[0], element_of(op.operands[0]), element_of(op.result)
    shape = _shape(op.result.type, operands[len(operands) - op[SEGMENTS][2] :])
    if old == new:
        return _reshaped(op, source, shape)
    if any(element not in DTYPES or packing.storage_bits(element) != width(element) for element in (old, new)):
        raise CannotEvaluate(f"it has no {op.name} from {old} to {new}")
    if source.array.size * width(old) != math.prod(shape) * width(new):
        raise InvalidProgram(f"{op.name} cannot give the sizes {shape} to {old} with the sizes {source.shape}")
    array = packing.bitcast(Data(source.array), shape, new).array
    if (causes := source.undefined_bits) is None:
        return Tensor(array)
    unit = math.gcd(width(old), width(new))
    causes = np.broadcast_to(causes, source.shape).reshape(-1).repeat(width(old) // unit)
    return settled(array, causes.reshape(*shape, width(new) // unit).max(-1))


@implementation("tensor", "concat")
def _concat(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    causes = np.concatenate([operand.causes for operand in operands], op["dim"])
    return settled(np.concatenate([operand.array for operand in operands], op["dim"]), causes)


@implementation("tensor", "from_elements")
def _from_elements(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    stacked = settled(np.array([o.array for o in operands]), np.array([o.causes for o in operands]))
    return _reshaped(op, stacked, _shape(op.result.type, ()))


def _generated(machine: Machine, region: Block, shape: Shape) -> Tensor:
    (value,) = machine.run(region, [Tensor(index) for index in np.indices(shape, np.int64, sparse=True)])
    return value.moved(lambda array: np.broadcast_to(array, shape))


@implementation("tensor", "generate")
def _generate(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    return _generated(machine, op.regions[0], _shape(op.result.type, operands))


@implementation("tensor", "pad")
def _pad(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    source = operands[0]
    low, high = machine.numbers(mixed(op, "static_low", 1)), machine.numbers(mixed(op, "static_high", 2))
    if min(*low, *high, 0, 0) < 0:
        raise CannotEvaluate("tensor.pad has a negative padding")
    is_padding = np.ones(tuple(map(sum, zip(low, source.shape, high))), bool)
    inside = tuple(slice(start, start + size) for start, size in zip(low, source.shape))
    is_padding[inside] = False
    with machine.only_where(is_padding):
        padded = _generated(machine, op.regions[0], is_padding.shape)
    return _checked(op, padded.written(inside, source))


def _places(machine: Machine, shape: Shape, indices: Sequence[Any]) -> tuple[tuple[Array, ...], Array | None]:
    """Gives the indices, brought into range, and the causes of what is read at them."""
    if not all(shape) and any(np.size(index) == 0 for index in indices):
        return tuple(indices), None
    if not all(shape):
        raise InvalidProgram("an element of an empty tensor is accessed")
    outside = reduce(
        np.logical_or, ((index < 0) | (index >= size) for index, size in zip(indices, shape)), np.array(False)
    )
    return tuple(np.clip(index, 0, size - 1) for index, size in zip(indices, shape)), machine.fault(
        outside, Cause.OUT_OF_RANGE
    )


@implementation("tensor", "extract")
@implementation("flow", "tensor.load")
def _extract(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    source, indices = operands[0], operands[len(operands) - len(operands[0].shape) :]
    places, outside = _places(machine, source.shape, [index.array for index in indices])
    for index in (index for index in indices if index.poison is not None):
        # An undefined index may be out of range.
        machine.fault(index.causes != 0, Cause.OUT_OF_RANGE)
    read = source.moved(lambda array: array[places])
    return settled(read.array, joined([read.poison, outside, *(index.poison for index in indices)]))


@implementation("tensor", "insert")
@implementation("flow", "tensor.store")
def _insert(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    value, whole = operands[:2]
    places, outside = _places(
        machine, whole.shape, [number(index) for index in operands[len(operands) - len(whole.shape) :]]
    )
    written = whole.written(places, value)
    return settled(written.array, joined([written.poison, outside]))


def _window(
    machine: Machine, whole: Shape, offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int]
) -> tuple[Any, Array | None]:
    """Gives what indexes a slice, and the causes of its elements."""
    if min(sizes, default=0) < 0:
        raise InvalidProgram(f"a slice has the sizes {tuple(sizes)}")
    ends = [offset + (size - 1) * stride + 1 for offset, size, stride in zip(offsets, sizes, strides)]
    if all(
        start >= 0 and end <= size and step > 0 for start, end, step, size in zip(offsets, ends, strides, whole)
    ) and all(sizes):
        return (*map(slice, offsets, ends, strides), ...), None
    return _places(
        machine, whole, np.ix_(*(start + step * np.arange(size) for start, size, step in zip(offsets, sizes, strides)))
    )


@implementation("tensor", "extract_slice")
def _extract_slice(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    found = slice_of(op)
    offsets, sizes, strides = map(machine.numbers, (found.offsets, found.sizes, found.strides))
    place, outside = _window(machine, operands[0].shape, offsets, sizes, strides)
    read = operands[0].moved(lambda array: array[place])
    # Axes of size 1 are the only ones that can be missing.
    longer, wanted = (
        iter(size for size, given in zip(sizes, found.sizes) if given != 1),
        layout_of(op.result.type).sizes,
    )
    shape = [1 if size == 1 else next(longer) for size in wanted]
    return _reshaped(op, settled(read.array, joined([read.poison, outside])), shape)


def _inserted(
    machine: Machine, part: Tensor, whole: Tensor, offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int]
) -> Tensor:
    if part.array.size != math.prod(sizes):
        raise InvalidProgram(
            f"a tensor with the sizes {part.shape} is inserted as a slice with the sizes {tuple(sizes)}"
        )
    place, outside = _window(machine, whole.shape, offsets, sizes, strides)
    written = whole.written(place, part.moved(lambda array: array.reshape(sizes)))
    return written if outside is None else settled(written.array, outside.max())


@implementation("tensor", "insert_slice")
def _insert_slice(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    return _inserted(machine, operands[0], operands[1], *map(machine.numbers, slice_of(op)[2:]))


@implementation("tensor", "parallel_insert_slice")
def _parallel_insert_slice(machine: Machine, op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    shared, before = op.operands[1].id, operands[1]
    window = [machine.numbers(entries) for entries in slice_of(op)[2:]]
    after, (place, _) = _inserted(machine, operands[0], before, *window), _window(machine, before.shape, *window)
    # The iterations run in no order, so where two write different values, either may stay.
    is_written = machine.parallel_writes.setdefault(shared, np.zeros(before.shape, bool))
    if is_written[place].any():
        old, new = (tensor.moved(lambda array: array[place]) for tensor in (before, after))
        differs = (old.array != new.array) & ((old.array == old.array) | (new.array == new.array))
        race = marked(is_written[place] & (differs | (old.causes > Cause.EITHER_SIGN)), Cause.ORDER)
        after = after.written(place, settled(new.array, joined([new.poison, race])))
    is_written[place] = True
    machine.values[shared] = after
    return []


@implementation("flow", "tensor.slice")
def _flow_slice(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    offsets, sizes = map(machine.numbers, segments(op)[2:4])
    place, outside = _window(machine, operands[0].shape, offsets, sizes, [1] * len(sizes))
    read = operands[0].moved(lambda array: array[place])
    return settled(read.array, joined([read.poison, outside]))


@implementation("flow", "tensor.update")
def _flow_update(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    part = machine.values[segments(op)[3][0].id]
    return _inserted(machine, part, operands[0], machine.numbers(segments(op)[2]), part.shape, [1] * len(part.shape))
