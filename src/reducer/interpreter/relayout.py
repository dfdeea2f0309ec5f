"""Implements IREE's ops that move each element to a place which their region computes."""

from collections.abc import Sequence

import numpy as np

from reducer.interpreter.machine import Machine, implementation
from reducer.interpreter.values import Tensor, chosen
from reducer.ir import Array, Op, Shape


def _mapped(machine: Machine, op: Op, shape: Shape, other: Shape) -> tuple[list[Array], Array, Tensor]:
    """Gives the places of a tensor's elements in another, which of them lie inside it, and the region's last result."""
    *indices, last = machine.run(op.regions[0], [Tensor(index) for index in np.indices(shape, np.int64, sparse=True)])
    places = [np.broadcast_to(index.array, shape) for index in indices]
    inside = np.all([(place >= 0) & (place < size) for place, size in zip(places, other)], axis=0)
    return places, np.broadcast_to(inside, shape), last


@implementation("iree_linalg_ext", "map_store map_scatter")
def _map_store(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    source, output = operands
    places, inside, is_enabled = _mapped(machine, op, source.shape, output.shape)
    stored = inside & is_enabled.array
    return output.written(tuple(place[stored] for place in places), source.moved(lambda array: array[stored]))


@implementation("iree_linalg_ext", "map_load map_gather")
def _map_load(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    source, output = operands
    places, inside, padding = _mapped(machine, op, output.shape, source.shape)
    return chosen(inside, source.moved(lambda array: array[tuple(np.where(inside, p, 0) for p in places)]), padding)
