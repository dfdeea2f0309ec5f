"""Reads and writes the elements of a memref or of tensors, at indices that each thread has for itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reducer.interpreter.simt import memory
from reducer.interpreter.simt.machine import ThreadMachine
from reducer.interpreter.simt.values import MemRef, Pointer, Tensors, aligned, garbage, of_thread, with_rank
from reducer.interpreter.values import dtype_of, width
from reducer.ir import Array
from reducer.ir.types import ELEMENTS, is_packed

EVERYWHERE = np.ones(1, bool)
Shaped = MemRef | Tensors


def storage_bits(element: str) -> int:
    """Counts the bits that an element takes in a buffer."""
    return width(element) if is_packed(element) else 8 * dtype_of(element).itemsize


def sizes_of(source: Shaped) -> Sequence[Array]:
    """Gives each thread's sizes."""
    if isinstance(source, MemRef):
        return source.sizes
    shapes = np.array([array.shape for array in source.distinct], np.int64)
    return list(shapes[source.which].T)


def _bit_offsets(view: MemRef, indices: Sequence[Array], rank: int) -> Array:
    rank = max([rank, *(index.ndim for index in indices)])
    terms = (with_rank(index, rank) * with_rank(stride, rank) for index, stride in zip(indices, view.strides))
    return np.asarray(sum(terms, with_rank(view.offset, rank)) * storage_bits(view.element))


def pointer_to(view: MemRef, indices: Sequence[Array], rank: int = 1) -> Pointer:
    """Points at the bytes in which elements start."""
    return view.base.plus(_bit_offsets(view, indices, rank) // 8)


def read(machine: ThreadMachine, source: Shaped, indices: Sequence[Array], enabled: Array = EVERYWHERE) -> Array:
    """Reads the enabled elements. The others may hold anything."""
    if isinstance(source, Tensors):
        return _read_tensors(source, indices, enabled)
    pointer, dtype = pointer_to(source, indices, enabled.ndim), dtype_of(source.element)
    if not is_packed(source.element) and source.element != "i1":
        return memory.load(machine, pointer, dtype, enabled)
    held = memory.load(machine, pointer, np.dtype(np.uint8), enabled) >> _bit_offsets(source, indices, enabled.ndim) % 8
    return np.asarray(held % (1 << width(source.element))).astype(np.uint8).view(dtype)


def _read_tensors(source: Tensors, indices: Sequence[Array], enabled: Array) -> Array:
    which, _, *places = np.broadcast_arrays(*aligned(source.which, enabled, *indices))
    result = garbage(which.shape, ELEMENTS[source.distinct[0].dtype]).copy()
    for position, array in enumerate(source.distinct):
        chosen = (which == position) & _inside(places, array)
        result[chosen] = array[tuple(place[chosen] for place in places)]
    return result


def _inside(places: Sequence[Array], array: Array) -> Array:
    return np.asarray(np.all([(place >= 0) & (place < size) for place, size in zip(places, array.shape)], axis=0))


def write(
    machine: ThreadMachine, target: Shaped, indices: Sequence[Array], values: Array, enabled: Array = EVERYWHERE
) -> list[Tensors]:
    """Writes the enabled elements. Gives the op's results: the new tensors, or none for a memref."""
    if isinstance(target, Tensors):
        return [_written_tensors(target, indices, values, enabled)]
    rank = max(values.ndim, enabled.ndim)
    pointer = pointer_to(target, indices, rank).plus(np.zeros((1, *values.shape[1:]), np.int64))
    if not is_packed(target.element):
        memory.store(machine, pointer, values, enabled)
        return []
    ones, shifts = (1 << width(target.element)) - 1, _bit_offsets(target, indices, rank) % 8
    for shift in range(0, 8, width(target.element)):
        chosen = np.logical_and(*aligned(enabled, shifts == shift))
        kept = memory.load(machine, pointer, np.dtype(np.uint8), chosen) & (0xFF ^ (ones << shift))
        memory.store(machine, pointer, kept | with_rank((values.view(np.uint8) & ones) << shift, rank), chosen)
    return []


def _written_tensors(target: Tensors, indices: Sequence[Array], values: Array, enabled: Array) -> Tensors:
    _, values, enabled, *places = np.broadcast_arrays(*aligned(target.which, values, enabled, *indices))
    results = []
    for thread in range(len(values)):
        array, own = target.of(thread).copy(), [of_thread(place, thread) for place in places]
        chosen = enabled[thread] & _inside(own, array)
        if own:
            array[tuple(place[chosen] for place in own)] = values[thread, ...][chosen]
        elif chosen.all():
            array[...] = values[thread].reshape(())
        results.append(array)
    return Tensors(results, np.arange(len(results)))


def _all_indices(machine: ThreadMachine, view: MemRef) -> tuple[list[Array], Array]:
    """Gives indices that span the largest thread's view, and says which lie in each thread's own."""
    shape = [max(int(np.where(machine.active, size, 0).max()), 0) for size in view.sizes]
    indices = [index[None] for index in np.indices(shape, np.int64, sparse=True)]
    inside = np.ones((1, *shape), bool)
    for index, size in zip(indices, view.sizes):
        inside = inside & (index < with_rank(size, index.ndim))
    return indices, inside


def is_same_for_all(machine: ThreadMachine, view: MemRef) -> bool:
    """Says whether every thread sees the same elements in a view."""
    parts = (view.base.offset, view.offset, *view.sizes, *view.strides)
    return all(len(part) == 1 for part in parts) and not memory.copy_of(machine, view.base).any()


def contents(machine: ThreadMachine, view: MemRef) -> Tensors:
    """Reads each thread's whole view."""
    if is_same_for_all(machine, view):
        machine = machine.as_one_thread()
        return Tensors([read(machine, view, *_all_indices(machine, view))[0, ...]])
    padded, positions = read(machine, view, *_all_indices(machine, view)), dict[bytes, int]()
    distinct, which = list[Array](), np.zeros(len(padded), np.int64)
    for thread in np.flatnonzero(machine.active).tolist():
        own: Any = (*(slice(max(int(of_thread(size, thread)), 0)) for size in view.sizes), ...)
        array = padded[thread, ...][own]
        # Threads with the same elements share a tensor, so that later ops run once for them all.
        if (key := repr(array.shape).encode() + array.tobytes()) not in positions:
            positions[key] = len(distinct)
            distinct.append(array)
        which[thread] = positions[key]
    return Tensors(distinct, which)


def fill(machine: ThreadMachine, view: MemRef, tensors: Tensors, only: Tensors | None = None) -> None:
    """Writes each thread's tensor to its view: all of it, or where `only` is true."""
    if len(tensors.distinct) == 1 and is_same_for_all(machine, view):
        machine, tensors, only = machine.as_one_thread(), Tensors(tensors.distinct), only and Tensors(only.distinct)
    indices, inside = _all_indices(machine, view)
    enabled = inside if only is None else inside & _read_tensors(only, indices, inside)
    write(machine, view, indices, _read_tensors(tensors, indices, inside), enabled)
