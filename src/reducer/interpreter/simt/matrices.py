"""Multiplies matrices that lie spread over the lanes of a wave, and implements IREE's ops on tiles of them."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from reducer.interpreter.arithmetic import element_of
from reducer.interpreter.simt.attributes import integers, text_of
from reducer.interpreter.simt.grid import Grid
from reducer.interpreter.simt.machine import ThreadMachine, implementation
from reducer.interpreter.simt.reductions import widened
from reducer.interpreter.simt.values import Tensors, for_as_many_threads
from reducer.interpreter.values import CannotEvaluate, stored
from reducer.ir import Array, Op, affine
from reducer.ir.types import is_float
from reducer.languages.linalg import structure


class Fragment(NamedTuple):
    """Where a matrix lies in a wave: for each of its elements, the lane and the position in that lane's vector."""

    lanes: Array
    items: Array

    def gathered(self, grid: Grid, vectors: Array) -> Array:
        """Gives each wave's matrix, from vectors whose last axis is the item's. Other axes come before the matrix's."""
        by_wave = np.moveaxis(grid.by_wave(vectors), 1, -2)
        return by_wave[..., self.lanes, self.items]

    def scattered(self, grid: Grid, matrices: Array, vectors: Array) -> Array:
        """Undoes `gathered`. The items that hold no element stay as they are."""
        by_wave = np.moveaxis(grid.by_wave(vectors), 1, -2).copy()
        by_wave[..., self.lanes, self.items] = matrices
        return np.moveaxis(by_wave, -2, 1).reshape(-1, *vectors.shape[1:])


class Instruction(NamedTuple):
    """The fragments of `A[m, k] * B[n, k] + C[m, n]`, each with a first axis for independent blocks."""

    left: Fragment
    right: Fragment
    accumulator: Fragment


#: By the family in the names of IREE's intrinsics: from m, n, k, the wave's size and the accumulator's type and number
#: of items to the instruction. Each chip's file adds its own.
FAMILIES: dict[str, Callable[[int, int, int, int, str, int], Instruction]] = {}


def multiply_add(grid: Grid, instruction: Instruction, left: Array, right: Array, start: Array, element: str) -> Array:
    """Runs an instruction on each thread's vectors. It is exact, but for one rounding at the end."""
    a, b = (f.gathered(grid, v).astype(np.float64) for f, v in zip(instruction, (left, right)))
    products = a @ b.swapaxes(-1, -2)
    total = widened(instruction.accumulator.gathered(grid, start), element) + (
        products if is_float(element) else products.astype(np.int64)
    )
    return instruction.accumulator.scattered(grid, stored(total, element), start)


@implementation("iree_codegen", "inner_tiled")
@implementation("iree_gpu", "multi_mma")
def _inner_tiled(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    kind = re.fullmatch(
        r"#iree_gpu\.(?:virtual_)?mma_layout<([A-Z]\w*?)_B?[FI]\d+_(\d+)x(\d+)x(\d+)_\w+(, col_major = true)?>",
        op["kind"].text,
    )
    if kind is None or kind[1] not in FAMILIES or len(operands) != 3:
        raise CannotEvaluate(f"it has no {op.name} of the kind {op['kind'].text[:80]}")
    (m, n, k), element, grid = map(int, kind.groups()[1:4]), element_of(op.result), machine.grid
    loops = [
        [loop + 1 for loop in structure.map_loops(map) if loop is not None]
        for map in affine.maps_in(op["indexing_maps"].text)
    ]
    arrays = [value.stacked() if isinstance(value, Tensors) else value for value in operands]
    tiles = [_with_flat_tile(array, len(own), order) for array, own, order in zip(arrays, loops, _permutations(op))]
    is_distributed = tiles[2].shape[-1] != m * n
    if not (is_distributed or isinstance(operands[2], Tensors)):
        # IREE's vectoriser drops the permutations, and leaves it to the layouts to say which axis is which.
        raise CannotEvaluate(f"it has no {op.name} on vectors that are not yet distributed")
    if is_distributed:
        instruction = FAMILIES[kind[1]](m, n, k, grid.wave_size, element, tiles[2].shape[-1])
        if kind[5]:
            # The factors change places in the instruction, so the result lies transposed.
            instruction = instruction._replace(
                accumulator=Fragment(*(a.swapaxes(1, 2) for a in instruction.accumulator))
            )
        left, right, start = (fragment.gathered(grid, tile)[..., 0, :, :] for fragment, tile in zip(instruction, tiles))
    else:
        shapes = ((m, k), (k, n), (m, n))
        left, right, start = (t.reshape(*t.shape[:-1], *shape) for t, shape in zip(for_as_many_threads(*tiles), shapes))
        right = right.swapaxes(-1, -2)
    row, column, depth = (max(map(max, [[0], *filter(None, loops)])) + offset for offset in (1, 2, 3))
    axes = ([0, *own, *inner] for own, inner in zip(loops, ((row, depth), (column, depth), (row, column))))
    products = np.einsum(
        widened(left, element), next(axes), widened(right, element), next(axes), next(axes), optimize=True
    )
    total = stored(products + widened(start, element), element)
    flat = instruction.accumulator.scattered(grid, total[..., None, :, :], tiles[2]) if is_distributed else total
    result = _with_shaped_tile(flat, arrays[2].shape, len(loops[2]), _permutations(op)[2])
    return Tensors.unstacked(result) if isinstance(operands[2], Tensors) else result


def _permutations(op: Op) -> list[Sequence[int]]:
    if "permutations" not in op.attrs:
        return [integers(op, f"{name}_permutation") for name in ("lhs", "rhs", "acc")]
    return [
        [int(axis) for axis in found.split(", ")]
        for found in re.findall(r"i64: ([\d, ]+)>", text_of(op, "permutations"))
    ]


def _with_flat_tile(array: Array, outer: int, permutation: Sequence[int]) -> Array:
    """Brings the axes of the inner tile into the intrinsic's order, and makes one of them."""
    if permutation:
        array = array.transpose(*range(outer + 1), *(outer + 1 + np.argsort(permutation)))
    return array.reshape(*array.shape[: outer + 1], math.prod(array.shape[outer + 1 :]))


def _with_shaped_tile(flat: Array, shape: Sequence[int], outer: int, permutation: Sequence[int]) -> Array:
    """Undoes `_with_flat_tile`."""
    order = permutation or range(len(shape) - outer - 1)
    inner = [shape[outer + 1 + axis] for axis in np.argsort(order)]
    return flat.reshape(len(flat), *shape[1 : outer + 1], *inner).transpose(
        *range(outer + 1), *(outer + 1 + a for a in order)
    )
