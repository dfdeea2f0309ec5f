"""Implements structured control flow, and the parallel loops that are mapped to a workgroup's threads."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reducer.interpreter.simt.attributes import text_of
from reducer.interpreter.simt.evaluator_ops import distinct_threads, for_each_distinct
from reducer.interpreter.simt.machine import ThreadMachine, implementation
from reducer.interpreter.simt.values import Tensors, differs_in_bits, merged, of_thread, uniform
from reducer.interpreter.values import CannotEvaluate
from reducer.ir import Array, Op
from reducer.languages.linalg.operands import mixed
from reducer.languages.linalg.slice_layout import INSERT_OP, slice_of

#: A mapping of one loop to threads, waves or lanes, and its dimension.
WORKER_MAPPING = re.compile(r"#gpu\.(thread|warp|lane)<(?:linear_dim_)?(\w+)>|#iree_gpu\.(lane)_id<(\d)>")


def _merged_all(machine: ThreadMachine, condition: Array, new: Sequence[Any], old: Sequence[Any]) -> list[Any]:
    if (condition | ~machine.active).all():
        return list(new)
    return [merged(condition, *pair) for pair in zip(new, old)]


@implementation("scf", "if")
def _if(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    arms = []
    for region, taken in zip(op.regions, (operands[0], ~operands[0])):
        if (taken & machine.active).any():
            with machine.only_where(taken):
                arms.append(machine.run_block(region))
    return arms[0] if len(arms) == 1 else _merged_all(machine, operands[0], *arms)


@implementation("scf", "index_switch")
def _switch(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    return machine.run_block(dict(zip(op["cases"], op.regions[1:])).get(machine.number(operands[0]), op.regions[0]))


@implementation("scf", "execute_region")
def _region(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    return machine.run_block(op.regions[0])


@implementation("scf", "for")
def _for(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    (position, end, step), carried = operands[:3], list(operands[3:])
    if "unsignedCmp" in op.attrs and (((position < 0) | (end < 0)) & machine.active).any():
        raise CannotEvaluate("it has no scf.for over half of the unsigned range")
    while ((going := position < end) & machine.active).any():
        with machine.only_where(going):
            handed = machine.run_block(op.regions[0], [position, *carried])
        carried, position = _merged_all(machine, going, handed, carried), np.where(going, position + step, position)
    return carried


@implementation("scf", "while")
def _while(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    going, *results = machine.run_block(op.regions[0], operands)
    while (going & machine.active).any():
        with machine.only_where(going):
            goes_on, *handed = machine.run_block(op.regions[0], machine.run_block(op.regions[1], results))
        results, going = _merged_all(machine, going, handed, results), going & goes_on
    return results


@implementation("scf", "forall")
def _forall(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    names = ("staticLowerBound", "staticUpperBound", "staticStep")
    starts, ends, steps = (machine.indices(mixed(op, name, segment)) for segment, name in enumerate(names))
    shared, mapping = list(operands[len(operands) - len(op.results) :]), WORKER_MAPPING.findall(text_of(op, "mapping"))
    if not mapping:
        ranges = [range(*map(machine.number, bounds)) for bounds in zip(starts, ends, steps)]
        for indices in itertools.product(*ranges):
            shared = _iterate(machine, op, list(map(uniform, indices)), shared, None)
        return shared
    worker, workers, team = _workers(machine, mapping[0][0] or mapping[0][2])
    counts = [np.maximum(-((start - end) // step), 0) for start, end, step in zip(starts, ends, steps)]
    dimensions = [(by_gpu or by_iree).translate(str.maketrans("xyz", "012")) for _, by_gpu, _, by_iree in mapping]
    total = math.prod(counts, start=uniform(1))
    while ((going := worker < total) & machine.active).any():
        rest, position = worker, list(starts)
        for loop in np.argsort(list(map(int, dimensions))):
            rest, index = np.divmod(rest, np.maximum(counts[loop], 1))
            position[loop] = starts[loop] + index * steps[loop]
        with machine.only_where(going):
            shared = _iterate(machine, op, position, shared, team)
        worker = worker + workers
    return shared


def _workers(machine: ThreadMachine, kind: str) -> tuple[Array, int, Array]:
    """Gives each thread's worker, the number of workers, and the team whose workers share the results."""
    grid = machine.grid
    if kind == "lane":
        return grid.lane, grid.wave_size, grid.threads // grid.wave_size
    if kind == "warp":
        return grid.wave, grid.padded_size // grid.wave_size, grid.workgroup_position
    return grid.flat_thread_id, math.prod(grid.workgroup_size), grid.workgroup_position


def _iterate(machine: ThreadMachine, op: Op, position: list[Array], shared: list[Any], team: Array | None) -> list[Any]:
    """Runs one iteration in each thread, and gives the shared tensors after it."""
    body = op.regions[0]
    machine.run_block(replace(body, ops=body.ops[:-1]), [*position, *shared])
    for insertion in body.ops[-1].regions[0].ops:
        if insertion.name != "tensor.parallel_insert_slice":
            raise CannotEvaluate(f"it has no {insertion.name}")
        whole = insertion.operands[1]
        if team is None:
            for_each = for_each_distinct(machine, replace(insertion, name=INSERT_OP, results=(whole,)))
            machine.values[whole.id] = for_each[0]
        else:
            machine.values[whole.id] = _inserted_by_teams(machine, insertion, team)
    return machine.read(body.arguments[len(position) :])


def _inserted_by_teams(machine: ThreadMachine, insertion: Op, team: Array) -> Tensors:
    found = slice_of(insertion)
    whole, part = machine.read((found.whole, found.part))
    offsets, sizes, strides = map(machine.indices, (found.offsets, found.sizes, found.strides))
    results = [whole.of(int(thread)).copy() for thread in np.unique(team, return_index=True)[1]]
    for thread in distinct_threads(machine, [team, part, *offsets, *sizes, *strides])[0]:
        bounds = [[int(of_thread(entry, thread)) for entry in entries] for entries in zip(offsets, sizes, strides)]
        place = np.ix_(*(start + step * np.arange(size) for start, size, step in bounds))
        new, result = part.of(thread).reshape([size for _, size, _ in bounds]), results[team[thread]]
        # The slices of a tiled scatter overlap, and IREE relies on each thread updating its own in place.
        result[place] = np.where(differs_in_bits(new, whole.of(thread)[place]), new, result[place])
    return Tensors(results, team if len(results) > 1 else team[:1])
