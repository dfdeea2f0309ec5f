"""Implements structured ops. The payload runs once on arrays that span as many iterations as it can."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from reducer.interpreter import folds
from reducer.interpreter.arithmetic import as_f64, element_of
from reducer.interpreter.machine import Machine, implementation
from reducer.interpreter.values import CannotEvaluate, Cause, InvalidProgram, Tensor, chosen, settled, stored
from reducer.ir import Array, Op, Shape, affine
from reducer.ir.affine import AffineMap
from reducer.languages.linalg import structure
from reducer.languages.linalg.operands import segments

#: The most elements that one value of a payload holds at a time.
_TILE_ELEMENTS = 1 << 22


@implementation("linalg", "index")
def _index(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    return Tensor(machine.loops[op["dim"]])


@implementation("linalg", "generic")
def _structured(machine: Machine, op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    if not op.results:
        raise CannotEvaluate("it has no ops on buffers")
    maps, first = structure.maps(op), structure.input_count(op)
    sizes = structure.loop_sizes(maps, [operand.shape for operand in operands])
    outputs = [Tensor(operand.array.copy(), operand.causes.copy()) for operand in operands[first:]]
    if all(sizes):
        if any(affine.linear(result, len(sizes)) is None for map in maps[first:] for result in map.results):
            raise CannotEvaluate("it has no output maps that divide")
        views = [
            operand.moved(partial(in_loop_space, map, sizes))
            for operand, map in zip((*operands[:first], *outputs), maps)
        ]
        loops, active = machine.loops, machine.active
        machine.active = np.array(True)
        _Nest(machine, op, sizes, views).run()
        machine.loops, machine.active = loops, active
    return [settled(*output) for output in outputs]


def in_loop_space(map: AffineMap, sizes: Sequence[int], array: Array) -> Array:
    """Gives a view, if it can, with one axis for each loop, of size 1 where the map does not use that."""
    forms = [affine.linear(result, len(sizes)) for result in map.results]
    used = {loop for result in map.results for loop in affine.used_in(result)}
    shape = [size if loop in used else 1 for loop, size in enumerate(sizes)]
    for loop, size in zip(structure.map_loops(map), array.shape):
        if loop is not None and sizes[loop] != size:
            raise InvalidProgram(f"a structured op's operands disagree on a size: {sizes[loop]} and {size}")
    linear = [form for form in forms if form is not None]
    if len(linear) < len(forms):
        indices = map(np.indices(shape, sparse=True))
        _check_bounds([(np.min(index), np.max(index)) for index in indices], array.shape)
        return np.broadcast_to(array[tuple(indices)], shape)
    reaches = [([factor * (size - 1) for factor, size in zip(factors, sizes)], start) for factors, start in linear]
    _check_bounds(
        [(start + sum(min(r, 0) for r in reach), start + sum(max(r, 0) for r in reach)) for reach, start in reaches],
        array.shape,
    )
    strides = [sum(form[0][loop] * stride for form, stride in zip(linear, array.strides)) for loop in range(len(sizes))]
    from_corner: Any = (*(slice(start, None) for _, start in linear), ...)
    corner = array[from_corner]
    # NumPy's helper knows only its own element types.
    bits = corner.view(f"V{array.itemsize}")
    return np.lib.stride_tricks.as_strided(bits, shape, strides).view(array.dtype)


def _check_bounds(ranges: Sequence[tuple[int, int]], shape: Shape) -> None:
    if any(low < 0 or high >= size for (low, high), size in zip(ranges, shape)):
        raise InvalidProgram("a structured op's loops run past an operand")


class _Nest:
    """The loops of one structured op, cut into tiles."""

    def __init__(self, machine: Machine, op: Op, sizes: list[int], views: list[Tensor]) -> None:
        self.machine, self.op, self.sizes, self.views = machine, op, sizes, views
        self.first = structure.input_count(op)
        maps = structure.maps(op)[self.first :]
        self.reduced = [tuple(loop for loop in structure.reduced_loops(map) if sizes[loop] > 1) for map in maps]
        self.combiners = [folds.combiner(op, output) if loops else None for output, loops in enumerate(self.reduced)]
        # Where an element is written again in no known way, the iterations go one by one, in order.
        self.serial = {
            loop
            for loops, combiner, view in zip(self.reduced, self.combiners, views[self.first :])
            for loop in loops
            if combiner is None or view.shape[loop] > 1
        }

    def _steps(self) -> list[int]:
        steps = [1 if loop in self.serial else size for loop, size in enumerate(self.sizes)]
        is_contraction = all(found and found.product for found in self.combiners) and not any(
            op.name == structure.INDEX_OP for op in self.op.regions[0].walk()
        )
        extents = [view.shape for view in self.views] if is_contraction else [tuple(self.sizes)]
        reduced = {loop for loops in self.reduced for loop in loops}
        for extent in extents:
            while math.prod(map(min, steps, extent)) > _TILE_ELEMENTS:
                # Each tile of a reduced loop rounds the accumulator again, so those are cut last.
                loops = (loop for loop, step in enumerate(steps) if min(step, extent[loop]) > 1)
                loop = max(loops, key=lambda loop: (loop not in reduced, steps[loop]))
                steps[loop] = (steps[loop] + 1) // 2
        return steps

    def run(self) -> None:
        steps, payload = self._steps(), self.op.regions[0]
        skipped = [op for found in self.combiners if found for op in (found.op, found.product)]
        for starts in itertools.product(*map(range, [0] * len(steps), self.sizes, steps)):
            tile = [slice(start, min(start + step, size)) for start, step, size in zip(starts, steps, self.sizes)]
            self.machine.loops = np.ix_(*(np.arange(part.start, part.stop) for part in tile))
            parts = [view.moved(partial(_within, tile)) for view in self.views]
            self.machine.run(payload, [settled(*part) for part in parts], skipped)
            shape = tuple(part.stop - part.start for part in tile)
            results = [
                self._combined(found, loops, shape, part) if found else self.machine.values[value.id]
                for value, found, loops, part in zip(payload.returns, self.combiners, self.reduced, parts[self.first :])
            ]
            # A result may be a view of another output, which must not be overwritten first.
            copies = [result.moved(np.copy) for result in results] if len(results) > 1 else results
            for part, result in zip(parts[self.first :], copies):
                assert part.poison is not None
                part.array[...], part.poison[...] = result.array, result.causes

    def _combined(self, combiner: structure.Combiner, loops: tuple[int, ...], shape: Shape, start: Tensor) -> Tensor:
        values = combiner.product.operands if combiner.product else [combiner.term]
        return folds.folded(combiner, start, [self.machine.values[value.id] for value in values], loops, shape)


def _within(tile: Sequence[slice], view: Array) -> Array:
    place: Any = (*(part if size > 1 else slice(None) for part, size in zip(tile, view.shape)), ...)
    part: Array = view[place]
    return part


@implementation("linalg", "softmax")
def _softmax(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    source, axis = operands[0], op["dimension"]
    values = special.softmax(as_f64(source.array), axis=axis)
    return settled(stored(values, element_of(op.result)), source.causes.max(axis=axis, keepdims=True, initial=0))


def _packed_places(op: Op, packed: Shape, rank: int) -> list[Array]:
    """Gives each element of the packed tensor its index along each axis of the plain one."""
    grid = np.indices(packed, sparse=True)
    outer = dict(zip(op.get("outer_dims_perm") or range(rank), grid))
    for axis, inner, tile in zip(op["inner_dims_pos"], grid[rank:], packed[rank:]):
        outer[axis] = outer[axis] * tile + inner
    return list(np.broadcast_arrays(*(outer[axis] for axis in range(rank))))


@implementation("linalg", "pack")
def _pack(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    source = operands[0]
    places = _packed_places(op, operands[1].shape, len(source.shape))
    inside = np.all([place < size for place, size in zip(places, source.shape)], axis=0)
    read = source.moved(
        lambda array: array[tuple(np.minimum(place, size - 1) for place, size in zip(places, source.shape))]
    )
    unwritten = Tensor(np.zeros((), source.array.dtype), np.array(Cause.UNWRITTEN, np.uint8))
    padding = operands[2] if segments(op)[2] else unwritten
    return chosen(inside, read, padding)


@implementation("linalg", "unpack")
def _unpack(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    source, plain = operands[:2]
    places = _packed_places(op, source.shape, len(plain.shape))
    inside = np.all([place < size for place, size in zip(places, plain.shape)], axis=0)
    return plain.written(tuple(place[inside] for place in places), source.moved(lambda array: array[inside]))
