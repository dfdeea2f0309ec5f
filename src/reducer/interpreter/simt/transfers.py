"""Implements the vector dialect's reads and writes of memrefs and tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from reducer.interpreter.simt import elements
from reducer.interpreter.simt.attributes import text_of
from reducer.interpreter.simt.machine import ThreadMachine, implementation
from reducer.interpreter.simt.reductions import MASK
from reducer.interpreter.simt.values import Tensors, aligned, static_shape, with_rank
from reducer.interpreter.values import CannotEvaluate
from reducer.ir import Array, Op, Shape, affine
from reducer.languages.linalg import structure
from reducer.languages.linalg.operands import segments


def _places(starts: Sequence[Array], axes: Sequence[int | None], shape: Shape) -> list[Array]:
    """Gives the indices of a vector's elements. `axes` says along which of the source's each of its own runs."""
    places = [with_rank(start, len(shape) + 1) for start in starts]
    for axis, steps in zip(axes, np.indices(shape, np.int64, sparse=True)):
        if axis is not None:
            places[axis] = places[axis] + steps
    return places


def _transfer(
    machine: ThreadMachine, op: Op, source: elements.Shaped, shape: Shape, index_group: int
) -> tuple[list[Array], Array]:
    """Gives the indices of a transfer, and the elements that it moves."""
    axes, groups = structure.map_loops(affine.maps_in(op["permutation_map"].text)[0]), segments(op)
    places, sizes = _places(machine.read(groups[index_group]), axes, shape), elements.sizes_of(source)
    enabled = np.ones((1, *shape), bool)
    promises = text_of(op, "in_bounds").strip("[]").split(", ")
    for axis, promise in zip(axes, promises):
        if axis is not None and promise != "true":
            enabled = enabled & (places[axis] >= 0) & (places[axis] < with_rank(sizes[axis], enabled.ndim))
    if (mask := machine.values[groups[-1][0].id] if groups[-1] else op.get(MASK)) is None:
        return places, enabled
    # A mask has the axes of the source, in the source's order.
    moving = [axis for axis in axes if axis is not None]
    mask = mask.transpose(0, *(sorted(moving).index(axis) + 1 for axis in moving)) if moving else mask
    return places, enabled & mask.reshape(len(mask), *(1 if axis is None else size for axis, size in zip(axes, shape)))


@implementation("vector", "transfer_read")
def _transfer_read(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    places, enabled = _transfer(machine, op, operands[0], static_shape(op.result), 1)
    padding = machine.values[segments(op)[2][0].id]
    return np.where(*aligned(enabled, elements.read(machine, operands[0], places, enabled), padding))


@implementation("vector", "transfer_write")
def _transfer_write(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Tensors]:
    places, enabled = _transfer(machine, op, operands[1], operands[0].shape[1:], 2)
    return elements.write(machine, operands[1], places, operands[0], enabled)


def _innermost(starts: Sequence[Array], shape: Shape) -> list[Array]:
    if len(shape) > len(starts) and math.prod(shape) > 1:
        raise CannotEvaluate("it has no vector that has more axes than its memref")
    return _places(
        starts, [axis if axis >= 0 else None for axis in range(len(starts) - len(shape), len(starts))], shape
    )


@implementation("vector", "load")
def _load(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    shape = static_shape(op.result)
    return elements.read(machine, operands[0], _innermost(operands[1:], shape), np.ones((1, *shape), bool))


@implementation("vector", "store")
def _store(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Tensors]:
    return elements.write(machine, operands[1], _innermost(operands[2:], operands[0].shape[1:]), operands[0])


@implementation("vector", "maskedload")
def _masked_load(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    source, *starts, mask, otherwise = operands
    return np.where(mask, elements.read(machine, source, _innermost(starts, mask.shape[1:]), mask), otherwise)


@implementation("vector", "maskedstore")
def _masked_store(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Tensors]:
    target, *starts, mask, values = operands
    return elements.write(machine, target, _innermost(starts, mask.shape[1:]), values, mask)


def _offset_places(source: elements.Shaped, starts: Sequence[Array], offsets: Array) -> list[Array]:
    """Adds offsets to the last index. Beyond its size they go on in the next row."""
    places, carry = list[Array](), offsets.astype(np.int64)
    for start, size in zip(reversed(starts[1:]), reversed(elements.sizes_of(source)[1:])):
        carry, index = np.divmod(carry + with_rank(start, offsets.ndim), with_rank(np.maximum(size, 1), offsets.ndim))
        places.insert(0, index)
    return [carry + with_rank(starts[0], offsets.ndim), *places] if starts else []


@implementation("vector", "gather")
def _gather(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    source, *starts, offsets, mask, otherwise = operands
    mask = mask & op.get(MASK, True)
    return np.where(mask, elements.read(machine, source, _offset_places(source, starts, offsets), mask), otherwise)


@implementation("vector", "scatter")
def _scatter(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Tensors]:
    target, *starts, offsets, mask, values = operands
    return elements.write(machine, target, _offset_places(target, starts, offsets), values, mask)
