"""Implements loops, branches, calls, globals and assertions. Inside a payload, each iteration takes its own way."""

import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np

from reducer.interpreter.arithmetic import element_of
from reducer.interpreter.machine import Machine, implementation, number
from reducer.interpreter.values import (
    CannotEvaluate,
    Cause,
    InvalidProgram,
    Tensor,
    chosen,
    joined,
    settled,
    signed,
    stored,
    unsigned,
    width,
)
from reducer.ir import Array, Data, Op, edits
from reducer.languages.linalg.operands import mixed

_ASSUMPTION = re.compile(r"assumption<([^>]*)>")


def _merged(condition: Tensor, first: Sequence[Tensor], second: Sequence[Tensor]) -> list[Tensor]:
    if condition.poison is not None and not condition.shape:
        raise CannotEvaluate("a branch or a loop depends on an undefined value")
    picked = first if condition.array.all() else [chosen(condition.array, *pair) for pair in zip(first, second)]
    return [
        value if condition.poison is None else settled(value.array, joined([value.poison, condition.poison]))
        for value in picked
    ]


@implementation("scf", "if")
def _if(machine: Machine, op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    (condition,) = operands
    if condition.poison is None and (condition.array.all() or not condition.array.any()):
        return machine.run(op.regions[0 if condition.array.all() else 1], ())
    arms = []
    for region, taken in zip(op.regions, (condition.array, ~condition.array)):
        with machine.only_where(taken):
            arms.append(machine.run(region, ()))
    return _merged(condition, *arms)


@implementation("scf", "index_switch")
def _switch(machine: Machine, op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    return machine.run(dict(zip(op["cases"], op.regions[1:])).get(number(operands[0]), op.regions[0]), ())


@implementation("scf", "execute_region forall.in_parallel")
def _region(machine: Machine, op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    return machine.run(op.regions[0], ())


@implementation("scf", "for")
def _for(machine: Machine, op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    bounds, carried, element = operands[:3], list(operands[3:]), element_of(op.operands[0])
    if any(bound.poison is not None and not bound.shape for bound in bounds):
        raise CannotEvaluate("a branch or a loop depends on an undefined value")
    trips, is_invalid = _trip_counts([bound.array for bound in bounds], element, "unsignedCmp" in op.attrs)
    undefined = joined([machine.fault(is_invalid, Cause.LOOP), *(bound.poison for bound in bounds)])
    position, trips = bounds[0].array, trips if undefined is None else np.where(undefined, 0, trips)
    for trip in range(int(np.where(machine.active, trips, 0).max(initial=0))):
        with machine.only_where(going := np.asarray(trip < trips)):
            carried = _merged(Tensor(going), machine.run(op.regions[0], [Tensor(position), *carried]), carried)
        position = stored(signed(position) + signed(bounds[2].array), element)
    return [settled(value.array, joined([value.poison, undefined])) for value in carried]


def _trip_counts(bounds: Sequence[Array], element: str, is_unsigned: bool) -> tuple[Array, Array]:
    """Counts a loop's iterations, and says where its step is not positive or its counter overflows."""
    start, end, step = (unsigned(bound, element) if is_unsigned else signed(bound) for bound in bounds)
    largest = (1 << (width(element) - (not is_unsigned))) - 1
    # The differences fit in 64 bits without a sign.
    span, room = (np.asarray(limit - start).astype(np.uint64) for limit in (end, largest))
    stride = np.maximum(step, 1).astype(np.uint64)
    trips = np.where(end > start, (span - 1) // stride + 1, 0)
    return trips, np.asarray((step <= 0) | (trips > room // stride))


@implementation("scf", "while")
def _while(machine: Machine, op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    while True:
        going, *handed = machine.run(op.regions[0], operands)
        if not (going.array & machine.active).any():
            return _merged(Tensor(np.array(True), going.poison), handed, handed)
        with machine.only_where(going.array):
            operands = _merged(going, machine.run(op.regions[1], handed), operands)


@implementation("scf", "forall")
def _forall(machine: Machine, op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    names = ("staticLowerBound", "staticUpperBound", "staticStep")
    bounds = [machine.numbers(mixed(op, name, segment)) for segment, name in enumerate(names)]
    body, shared = op.regions[0], list(operands[len(operands) - len(op.results) :])
    if (invalid := machine.fault(np.array(min(bounds[2], default=1) <= 0), Cause.LOOP)) is not None:
        return [settled(value.array, invalid) for value in shared]
    for value in body.arguments:
        machine.parallel_writes.pop(value.id, None)
    for position in itertools.product(*map(range, *bounds)):
        machine.run(body, [*(Tensor(np.array(index, np.int64)) for index in position), *shared])
        shared = [machine.values[value.id] for value in body.arguments[len(position) :]]
    return shared


@implementation("func", "call")
def _call(machine: Machine, op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    if (function := edits.callee(machine.module, op)) is None:
        raise CannotEvaluate(f"the module does not hold the code of {op['callee'].text}")
    # A call from inside the function itself must not change the caller's values.
    outer, machine.values = machine.values, {}
    results = machine.run(function.body, operands)
    machine.values = outer
    return results


@implementation("util", "optimization_barrier")
def _barrier(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    return operands


@implementation("util", "assume.int")
def _assume(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    for operand, rows in zip(operands, re.findall(r"\[([^][]*)\]", op["assumptions"].text)):
        limits = [dict(re.findall(r"(\w+) = (\d+)", row)) for row in _ASSUMPTION.findall(rows)]
        if not any(_satisfies(number(operand), {name: int(limit) for name, limit in row.items()}) for row in limits):
            raise CannotEvaluate(f"{number(operand)} is not among the values that util.assume.int allows")
    return operands


def _satisfies(value: int, limits: Mapping[str, int]) -> bool:
    return limits.get("umin", value) <= value <= limits.get("umax", value) and value % (limits.get("udiv") or 1) == 0


@implementation("cf", "assert")
def _assert(machine: Machine, op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    if (~operands[0].array & machine.active).any():
        raise InvalidProgram(f"an assertion fails: {op['msg']}")
    return []


@implementation("util", "global.load")
def _load(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    name = next(edits.symbols_in(op.attrs))
    initial = next(found.get("initial_value") for found in machine.module.declarations if found.get("sym_name") == name)
    if name not in machine.globals and not isinstance(initial, Data):
        raise CannotEvaluate(f"the module does not hold the value of @{name}")
    return machine.globals[name] if name in machine.globals else Tensor(initial.array)


@implementation("util", "global.store")
def _store(machine: Machine, op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    machine.globals[next(edits.symbols_in(op.attrs))] = operands[0]
    return []
