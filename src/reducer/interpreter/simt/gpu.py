"""Implements the gpu dialect, and IREE's barriers on tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reducer.interpreter.arithmetic import element_of
from reducer.interpreter.simt.attributes import integer, keyword
from reducer.interpreter.simt.machine import ThreadMachine, implementation
from reducer.interpreter.simt.reductions import folded
from reducer.interpreter.simt.values import Tensors, differs_in_bits, merged, uniform, with_rank
from reducer.interpreter.values import CannotEvaluate
from reducer.ir import Array, Op

#: The ops by which a function tells its threads apart.
THREAD_ID_OPS = ("gpu.thread_id", "gpu.lane_id", "gpu.subgroup_id", "gpu.subgroup_reduce", "gpu.shuffle")


@implementation("gpu", "thread_id block_dim block_id grid_dim")
def _position(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    return launch_register(machine, op.name.removeprefix("gpu."), "xyz".index(keyword(op, "dimension")))


def launch_register(machine: ThreadMachine, name: str, axis: int) -> Array:
    """Gives a thread's position or a size of the launch, by the name of the gpu dialect's op."""
    grid = machine.grid
    if name.endswith("_id"):
        return grid.thread_id(axis) if name == "thread_id" else grid.workgroup_id(axis)
    return uniform((grid.workgroup_size if name == "block_dim" else grid.workgroup_count)[axis])


@implementation("gpu", "lane_id subgroup_id subgroup_size num_subgroups")
def _wave_position(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    grid = machine.grid
    sizes = {"gpu.subgroup_size": grid.wave_size, "gpu.num_subgroups": grid.padded_size // grid.wave_size}
    return uniform(sizes[op.name]) if op.name in sizes else grid.lane if op.name == "gpu.lane_id" else grid.wave


@implementation("gpu", "barrier")
def in_lockstep(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    """Stands for a barrier or a fence before the last stage, where all threads run each op together."""
    return []


def shuffled(machine: ThreadMachine, mode: str, value: Array, offset: Array, width: Array) -> list[Array]:
    """Gives the value of another lane, and says whether that lies within the width."""
    lane = machine.grid.lane
    source = {"xor": lane ^ offset, "idx": offset + 0 * lane, "up": lane - offset, "down": lane + offset}[mode]
    is_valid = (source >= 0) & (source < width)
    return [merged(is_valid, machine.grid.from_lane(value, source), value), is_valid]


@implementation("gpu", "shuffle")
def _shuffle(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> list[Array]:
    return shuffled(machine, keyword(op, "mode"), *operands)


def first_running_lane(machine: ThreadMachine) -> Array:
    """Gives each thread the first lane of its wave that is running."""
    return np.repeat(machine.grid.by_wave(machine.active).argmax(1), machine.grid.wave_size)


@implementation("gpu", "subgroup_broadcast")
def _broadcast(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return machine.grid.from_lane(operands[0], operands[1] if len(operands) > 1 else first_running_lane(machine))


@implementation("gpu", "subgroup_reduce")
def _subgroup_reduce(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    grid, value = machine.grid, operands[0]
    size, stride = integer(op, "cluster_size", grid.wave_size), integer(op, "cluster_stride", 1)
    terms = grid.by_wave(value).reshape(-1, size, stride, *value.shape[1:])
    mask = with_rank(machine.active.reshape(-1, size, stride), terms.ndim)
    totals = folded(keyword(op, "op"), terms, [1], element_of(op.result), mask=mask)
    return np.broadcast_to(totals[:, None], terms.shape).reshape(-1, *value.shape[1:])


@implementation("iree_gpu", "value_barrier")
def _value_barrier(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    if any(isinstance(value, Tensors) and len(value.distinct) > 1 for value in operands):
        raise CannotEvaluate("it has no iree_gpu.value_barrier on tensors that differ between threads")
    return list(operands)


@implementation("iree_gpu", "barrier_region")
def _barrier_region(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    """Each thread has updated its own copy of a shared tensor, and afterwards sees the updates of all."""
    results = machine.run_block(op.regions[0], operands)
    if [value.type for value in op.operands] != [value.type for value in op.results]:
        raise CannotEvaluate("it has no iree_gpu.barrier_region whose results are not its operands")
    return [_with_all_updates(machine, *pair) for pair in zip(operands, results)]


def _with_all_updates(machine: ThreadMachine, before: Tensors, after: Tensors) -> Tensors:
    if len(before.distinct) > 1 or len(machine.grid.workgroups) > 1:
        raise CannotEvaluate("it has no iree_gpu.barrier_region on tensors that differ between threads")
    result = before.distinct[0].copy()
    for array in after.distinct:
        np.copyto(result, array, where=differs_in_bits(array, before.distinct[0]))
    return Tensors([result])
