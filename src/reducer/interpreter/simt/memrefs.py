"""Implements the memref dialect, and the ops that move whole tensors into and out of buffers."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from reducer.interpreter.simt import atomics, elements
from reducer.interpreter.simt.attributes import literal, symbols, text_of
from reducer.interpreter.simt.machine import ThreadMachine, implementation
from reducer.interpreter.simt.memory import Buffer, Space
from reducer.interpreter.simt.values import ONE, ZERO, MemRef, Pointer, uniform
from reducer.interpreter.values import CannotEvaluate, layout_of
from reducer.ir import Array, Data, Op, Value, packing
from reducer.languages.linalg.operands import Mixed, mixed
from reducer.languages.linalg.slice_layout import slice_of


def view_of_type(value: Value, base: Pointer, dynamic_sizes: Sequence[Array]) -> MemRef:
    """Lays a value's type over memory."""
    (static, element), given = layout_of(value.type), iter(dynamic_sizes)
    view = MemRef.contiguous(base, [next(given) if size is None else uniform(size) for size in static], element)
    if (layout := re.search(r"strided<\[(.*?)\]", value.type.element)) is None:
        return view
    strides = zip(layout[1].split(", "), view.strides)
    return view._replace(strides=tuple(own if stride == "?" else uniform(int(stride)) for stride, own in strides))


def extent_in_bytes(view: MemRef) -> Array:
    """Counts the bytes from a view's first element to the end of its longest axis."""
    spans = np.broadcast_arrays(*(size * stride for size, stride in zip(view.sizes, view.strides)), ZERO)
    return np.asarray(-(-(np.max(spans, axis=0) if view.sizes else ONE) * elements.storage_bits(view.element) // 8))


@implementation("memref", "alloc alloca")
def _allocate(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> MemRef:
    view = view_of_type(op.result, Pointer(None), operands)
    space = Space.SHARED if re.search(r"<[wW]orkgroup>|, 3>$", op.result.type.element) else Space.PRIVATE
    size = int(np.where(machine.active, extent_in_bytes(view), 0).max())
    return view._replace(base=machine.allocation(op.id, f"{space.value} memory", size, space))


@implementation("memref", "get_global")
def _global(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> MemRef:
    declaration = machine.symbols[name := symbols(op, "name")[0]]
    view = view_of_type(op.result, Pointer(None), ())
    if not text_of(declaration, "initial_value").startswith("dense"):
        return view._replace(base=machine.allocation(name, name, int(extent_in_bytes(view)[0]), Space.SHARED))
    content = packing.to_bytes(Data(literal(declaration["initial_value"], layout_of(op.result.type))))
    return view._replace(base=Pointer(Buffer.holding(name, content)))


@implementation("memref", "dealloc prefetch")
def _no_effect(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    return []


@implementation("memref", "dim")
def _dim(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    return elements.sizes_of(operands[0])[machine.number(operands[1])]


@implementation("memref", "load")
def _load(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    return elements.read(machine, operands[0], operands[1:])


@implementation("memref", "store")
def _store(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    return elements.write(machine, operands[1], operands[2:], operands[0])


@implementation("memref", "copy")
def _copy(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    elements.fill(machine, operands[1], elements.contents(machine, operands[0]))
    return []


def _sliced(machine: ThreadMachine, view: MemRef, lists: Sequence[Mixed], part: Value) -> MemRef:
    """Gives a part of a view, less the axes of size 1 that the part's type lacks."""
    offsets, sizes, steps = map(machine.indices, lists)
    wanted, kept = layout_of(part.type).sizes, list[int]()
    for axis, size in enumerate(lists[1]):
        is_next = len(kept) < len(wanted) and (size != 1 or wanted[len(kept)] == 1)
        if is_next or len(sizes) - axis == len(wanted) - len(kept):
            kept.append(axis)
    offset = sum((start * stride for start, stride in zip(offsets, view.strides)), view.offset)
    strides = tuple(view.strides[axis] * steps[axis] for axis in kept)
    return MemRef(view.base, offset, tuple(sizes[axis] for axis in kept), strides, view.element)


def _lists(op: Op) -> list[Mixed]:
    return [mixed(op, f"static_{name}", segment) for segment, name in enumerate(("offsets", "sizes", "strides"), 1)]


@implementation("memref", "subview")
def _subview(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> MemRef:
    return _sliced(machine, operands[0], _lists(op), op.result)


@implementation("memref", "reinterpret_cast")
def _reinterpret(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> MemRef:
    (offset,), sizes, strides = map(machine.indices, _lists(op))
    return MemRef(operands[0].base, offset, tuple(sizes), tuple(strides), operands[0].element)


@implementation("memref", "view")
def _view(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> MemRef:
    return view_of_type(op.result, elements.pointer_to(operands[0], operands[1:2]), operands[2:])


@implementation("memref", "extract_strided_metadata")
@implementation("iree_codegen", "extract_strided_metadata")
def _metadata(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    view = operands[0]
    return [MemRef(view.base, ZERO, (), (), view.element), view.offset, *view.sizes, *view.strides]


@implementation("memref", "expand_shape")
def _expand(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> MemRef:
    view, sizes = operands[0], machine.indices(mixed(op, "static_output_shape", 1))
    strides = [ONE] * len(sizes)
    for group, stride in zip(json.loads(op["reassociation"].text), view.strides):
        for axis in group:
            strides[axis] = math.prod(sizes[axis + 1 : group[-1] + 1], start=stride)
    return MemRef(view.base, view.offset, tuple(sizes), tuple(strides), view.element)


@implementation("memref", "collapse_shape")
def _collapse(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> MemRef:
    view, groups = operands[0], json.loads(op["reassociation"].text)
    static = layout_of(op.operands[0].type).sizes
    sizes = tuple(math.prod((view.sizes[axis] for axis in group), start=ONE) for group in groups)
    # An axis of size 1 may have any stride.
    innermost = (next((axis for axis in reversed(group) if static[axis] != 1), group[-1]) for group in groups)
    return MemRef(view.base, view.offset, sizes, tuple(view.strides[axis] for axis in innermost), view.element)


@implementation("memref", "generic_atomic_rmw")
def _generic_atomic(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    pointer = elements.pointer_to(operands[0], operands[1:])
    return atomics.update(machine, pointer, operands[0].element, lambda old: machine.run_block(op.regions[0], [old])[0])


@implementation("iree_codegen", "load_from_buffer")
@implementation("bufferization", "to_tensor")
def _load_tensor(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    if "writable" in op.attrs:
        raise CannotEvaluate("it has no bufferization.to_tensor that is writable")
    return elements.contents(machine, operands[0])


@implementation("iree_codegen", "store_to_buffer")
def _store_tensor(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    elements.fill(machine, operands[1], operands[0])
    return []


@implementation("iree_tensor_ext", "dispatch.tensor.load")
def _load_slice(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    return elements.contents(machine, _sliced(machine, operands[0], slice_of(op)[2:], op.result))


@implementation("iree_tensor_ext", "dispatch.tensor.store")
def _store_slice(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    elements.fill(machine, _sliced(machine, operands[1], slice_of(op)[2:], op.operands[0]), operands[0])
    return []
