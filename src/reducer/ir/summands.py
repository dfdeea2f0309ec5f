"""The terms of sums, contractions and convolutions, for chosen elements of their results."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reducer.ir.types import Array


class Summands(NamedTuple):
    """One row for each chosen element. The terms are the products of the `factors`, and are added to `start`."""

    factors: Sequence[Array]
    start: Array | None = None


def of_reduction(operand: Array, axes: Sequence[int], outputs: Array) -> Summands:
    """Gives the terms of a sum along some axes."""
    return Summands([_rows(operand, [], axes)[0][outputs]])


def of_contraction(
    left: Array,
    right: Array,
    batching: tuple[Sequence[int], Sequence[int]],
    contracting: tuple[Sequence[int], Sequence[int]],
    outputs: Array,
) -> Summands:
    """Gives the terms of a product whose result has the batch axes, the left's other axes, and then the right's."""
    rows, columns = _rows(left, batching[0], contracting[0]), _rows(right, batching[1], contracting[1])
    batch, row, column = np.unravel_index(outputs, (*rows.shape[:2], columns.shape[1]))
    return Summands([rows[batch, row], columns[batch, column]])


def of_matmul(left: Array, right: Array, outputs: Array) -> Summands:
    """Gives the terms of NumPy's `matmul`."""
    left, right = np.atleast_2d(left), right[:, None] if right.ndim == 1 else right
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    *position, row, column = np.unravel_index(outputs, (*batch, left.shape[-2], right.shape[-1]))
    rows, columns = (np.broadcast_to(side, batch + side.shape[-2:]) for side in (left, right.swapaxes(-1, -2)))
    return Summands([rows[(*position, row)], columns[(*position, column)]])


def _rows(array: Array, batching: Sequence[int], contracting: Sequence[int]) -> Array:
    """Gives the array as [batch, free, contracted]."""
    free = [axis for axis in range(array.ndim) if axis not in (*batching, *contracting)]
    sizes = (int(np.prod([array.shape[axis] for axis in axes])) for axes in (batching, free, contracting))
    return array.transpose(*batching, *free, *contracting).reshape(*sizes)


class Window(NamedTuple):
    """How a window moves along one axis. `dilation` spreads the window, and `spread` the input."""

    stride: int = 1
    low_padding: int = 0
    dilation: int = 1
    spread: int = 1


def of_convolution(image: Array, kernel: Array, windows: Sequence[Window], index: Sequence[Array]) -> Summands:
    """Gives the terms of a convolution of [batch, channel, ...] by [output, channel in its group, ...].

    `index` holds the chosen elements' positions along each axis of the result, which is laid out like the image.
    """
    batch, output, *places = (along[:, None] for along in index)
    channel, *taps = np.indices(kernel.shape[1:]).reshape(kernel.ndim - 1, -1)
    group = output // (kernel.shape[0] * kernel.shape[1] // image.shape[1])
    inside, positions = np.array(True), []
    for window, place, tap, size in zip(windows, places, taps, image.shape[2:]):
        position, between = np.divmod(place * window.stride + tap * window.dilation - window.low_padding, window.spread)
        inside = inside & (between == 0) & (position >= 0) & (position < size)
        positions.append(np.clip(position, 0, size - 1))
    read = image[(batch, group * kernel.shape[1] + channel, *positions)]
    return Summands([np.where(inside, read, np.zeros((), image.dtype)), kernel[index[1]].reshape(len(index[1]), -1)])
