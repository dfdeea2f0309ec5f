"""Implements IREE's im2col, which gathers the windows of a convolution into a matrix."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from reducer.interpreter.machine import Machine, implementation
from reducer.interpreter.values import Cause, Tensor, chosen, marked, settled
from reducer.ir import Array, Op, Shape
from reducer.languages.linalg.operands import DYNAMIC, mixed, segments


@implementation("iree_linalg_ext", "im2col")
def _im2col(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    source, output = operands[:2]
    order = np.argsort(op.get("output_perm") or range(len(output.shape)))
    # In the order of the batch, M and K dimensions.
    positions = [np.indices(output.shape, np.int64, sparse=True)[axis] for axis in order]
    is_current = "static_offsets" in op.attrs
    batch, starts, window = (_coordinates if is_current else _older_coordinates)(machine, op, positions, source.shape)
    others = [axis for axis in range(len(source.shape)) if axis not in op["batch_pos"]]
    by_axis = dict(zip(others, (window[index] for index in np.argsort(op.get("input_k_perm") or range(len(window))))))
    places = by_axis | dict(zip(op["batch_pos"], batch))
    offsets = [by_axis[axis] for axis in sorted(op["m_pos"])]
    for axis, start, offset, stride, dilation in zip(op["m_pos"], starts, offsets, op["strides"], op["dilations"]):
        places[axis] = start * stride + offset * dilation
    places |= zip(op["k_pos"], (by_axis[axis] for axis in sorted(op["k_pos"])))
    low = _padding(machine, op, "static_input_pad_low", 5, len(source.shape))
    indices = [np.broadcast_to(places[axis] - low[axis], output.shape) for axis in range(len(source.shape))]
    inside = np.all([(index >= 0) & (index < size) for index, size in zip(indices, source.shape)], axis=0)
    pads = (
        _padding(machine, op, f"static_output_pad_{side}", group, inside.ndim)
        for side, group in (("low", 7), ("high", 8))
    )
    for index, size, before, after in zip(np.indices(output.shape, sparse=True), output.shape, *pads):
        inside = inside & (index >= before) & (index < size - after)
    read = source.moved(lambda array: array[tuple(np.where(inside, index, 0) for index in indices)])
    if is_current and segments(op)[-1]:
        return chosen(inside, read, operands[-1])
    return settled(read.array, marked(~inside, Cause.UNWRITTEN))


def _padding(machine: Machine, op: Op, name: str, group: int, rank: int) -> list[int]:
    return machine.numbers(mixed(op, name, group)) if op.get(name) else [0] * rank


def _split(flat: Any, basis: Sequence[int]) -> list[Array]:
    """Delinearises an index. The first coordinate takes what is beyond the basis."""
    inner = [flat // math.prod(basis[axis + 1 :]) % size for axis, size in enumerate(basis)][1:]
    return [flat // math.prod(basis[1:]), *inner]


def _coordinates(machine: Machine, op: Op, positions: Sequence[Array], shape: Shape) -> list[Sequence[Array]]:
    """Gives each element its coordinates in the batch, in the output image, and in the window and the channels."""
    given, flat = iter(machine.numbers(segments(op)[4])), []
    bases = re.findall(r"i64: ([-\d, ]+)>", op["static_output_sizes"].text)
    for position, offset, basis in zip(positions, machine.numbers(mixed(op, "static_offsets", 3)), bases):
        flat += _split(position + offset, [next(given) if int(n) == DYNAMIC else int(n) for n in basis.split(", ")])
    batch, image = len(op["batch_pos"]), len(op["batch_pos"]) + len(op["m_pos"])
    return [flat[:batch], flat[batch:image], flat[image:]]


def _older_coordinates(machine: Machine, op: Op, positions: Sequence[Array], shape: Shape) -> list[Sequence[Array]]:
    """Does the same for the releases whose op has strides for M and K, and takes their bases from the input."""
    names = ("kernel_size", "m_offset", "m_strides", "k_offset", "k_strides")
    kernel, *lists = (machine.numbers(mixed(op, f"static_{name}", group)) for group, name in enumerate(names, 2))
    batch, image = len(op["batch_pos"]), len(op["batch_pos"]) + len(lists[0])
    m, k = (
        sum((position + offset) * stride for position, offset, stride in zip(own, lists[first], lists[first + 1]))
        for own, first in ((positions[batch:image], 0), (positions[image:], 2))
    )
    windows = list(zip(op["m_pos"], kernel, op["strides"], op["dilations"]))
    image_sizes = [(shape[axis] - 1 - (size - 1) * dilation) // stride + 1 for axis, size, stride, dilation in windows]
    sizes = dict(enumerate(shape)) | dict(zip(op["m_pos"], kernel))
    basis = [size for axis, size in sizes.items() if axis not in op["batch_pos"]]
    basis = [basis[index] for index in op.get("input_k_perm") or range(len(basis))]
    return [positions[:batch], _split(m, image_sizes), _split(k, basis)]
