"""Runs functions, whose threads branch apart and meet again, and wait for each other at barriers.

The threads that are furthest behind in the text run first. In code that was lowered from structured control flow, the
lanes of a wave then meet again where the hardware has them meet.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from reducer.interpreter.simt.attributes import integers, symbols, text_of
from reducer.interpreter.simt.hazards import Wave
from reducer.interpreter.simt.machine import Implementation, ThreadMachine, implementation, implementation_named
from reducer.interpreter.simt.reader import SUCCESSORS
from reducer.interpreter.simt.values import merged
from reducer.interpreter.values import CannotEvaluate
from reducer.ir import Array, Op
from reducer.languages.linalg.operands import segments
from reducer.runtime.outcome import Hazard

#: The ops at which a wave waits for its workgroup. Each chip's file adds its own.
BARRIER_OPS: set[str] = set()
_CONSTANT_OPS = ("arith.constant", "llvm.mlir.constant", "llvm.mlir.poison", "llvm.mlir.undef", "llvm.mlir.zero")


class _Step(NamedTuple):
    function: Implementation
    op: Op
    operands: tuple[int, ...]
    results: tuple[int, ...]
    #: Whether another segment reads a result, so that the threads which are elsewhere must keep theirs.
    escapes: bool
    last_uses: tuple[int, ...]


class _Segment(NamedTuple):
    """The ops of a block up to a barrier or its terminator."""

    steps: Sequence[_Step]
    end: Op


@dataclass(frozen=True)
class _Plan:
    segments: Sequence[_Segment]
    #: The number of each block's first segment.
    starts: Sequence[int]
    constants: dict[int, Any]


_PLANS: WeakKeyDictionary[Op, _Plan] = WeakKeyDictionary()


def _plan(machine: ThreadMachine, function: Op) -> _Plan:
    pieces: list[list[Op]] = [[]]
    starts, constants = [], {}
    for block in function.regions:
        starts.append(len(pieces) - 1)
        for op in block.ops:
            if op.name in _CONSTANT_OPS:
                constants[op.result.id] = implementation_named(op.name)(machine, op, ())
                continue
            pieces[-1].append(op)
            if op.name in BARRIER_OPS or op is block.ops[-1]:
                pieces.append([])
    used = [{value.id for op in piece for value in op.operands_and_captures} for piece in pieces]
    readers = Counter(id for ids in used for id in ids)
    return _Plan([_segment(*pair, readers) for pair in zip(pieces[:-1], used)], starts, constants)


def _segment(ops: Sequence[Op], used: set[int], readers: Counter[int]) -> _Segment:
    local = {value.id for op in ops for value in op.results if readers[value.id] == (value.id in used)}
    last_user = {value.id: op for op in ops for value in op.operands_and_captures if value.id in local}
    steps = []
    for op in ops[:-1]:
        operands, results = (tuple(value.id for value in values) for values in (op.operands, op.results))
        last_uses = tuple({value.id for value in op.operands_and_captures if last_user.get(value.id) is op})
        steps.append(
            _Step(implementation_named(op.name), op, operands, results, not local.issuperset(results), last_uses)
        )
    return _Segment(steps, ops[-1])


class Call:
    """One call of a function by the machine's running threads."""

    def __init__(self, machine: ThreadMachine, function: Op, is_kernel: bool = False) -> None:
        if not function.regions:
            raise CannotEvaluate(f"it has no function {function['sym_name']}")
        if function not in _PLANS:
            _PLANS[function] = _plan(machine, function)
        self.machine, self.function, self.plan, self.is_kernel = machine, function, _PLANS[function], is_kernel
        #: The threads at the start of each segment.
        self.waiting: dict[int, Array] = {0: machine.active}
        #: The threads of the waves that wait at a barrier.
        self.blocked = np.zeros_like(machine.active)
        self.results: list[Any] = []
        self._barrier = ""

    def run(
        self, arguments: Sequence[Any], early: Array | None = None, captured: Mapping[int, Any] | None = None
    ) -> list[Any]:
        """Gives the results. Between barriers the `early` threads run before the others."""
        machine, outer = self.machine, (self.machine.values, self.machine.mask)
        machine.values = {**(captured or {}), **self.plan.constants} | dict(
            zip((v.id for v in self.function.regions[0].arguments), arguments)
        )
        while self.waiting:
            machine.run.check_time()
            if (found := self._next(early)) is None:
                self._release_barrier()
            else:
                self._run_segment(*found)
        machine.values, machine.mask = outer
        return self.results

    def _next(self, early: Array | None) -> tuple[int, Array] | None:
        for may_run in [~self.blocked] if early is None else [early & ~self.blocked, ~self.blocked]:
            for number in sorted(self.waiting):
                if (threads := self.waiting[number] & may_run).any():
                    if (rest := self.waiting.pop(number) & ~threads).any():
                        self.waiting[number] = rest
                    return number, threads
        return None

    def _release_barrier(self) -> None:
        machine, grid = self.machine, self.machine.grid
        is_blocked = self.blocked.reshape(len(grid.workgroups), -1)
        is_stranded = is_blocked.any(1) & ~is_blocked.all(1)
        if machine.watch and not machine.watch.fault and is_stranded.any():
            position = int(np.argmax(is_stranded))
            absent = Wave(int(grid.workgroups[position]), int(np.argmin(is_blocked[position])) // grid.wave_size)
            where = f"{self._barrier} waits for {absent}, which has ended"
            machine.watch.fault = Hazard("barrier that not all reach", where, is_fault=True)
        self.blocked = np.zeros_like(self.blocked)
        machine.pass_barrier()

    def _run_segment(self, number: int, threads: Array) -> None:
        machine, values, (steps, end) = self.machine, self.machine.values, self.plan.segments[number]
        machine.mask = None if threads.all() else threads
        has_bystanders = bool(self.waiting)
        for function, machine.op, operands, ids, escapes, last_uses in steps:
            results = function(machine, machine.op, [values[id] for id in operands])
            for id, result in zip(ids, results if type(results) is list else [results]):
                values[id] = merged(threads, result, values.get(id)) if escapes and has_bystanders else result
            for id in last_uses:
                del values[id]
        machine.op = end
        if end.name in BARRIER_OPS:
            self._arrive_at_barrier(number, threads)
        elif end[SUCCESSORS]:
            self._branch(end, threads)
        elif end.name.lower().endswith((".return", ".merge")):
            returned = machine.read(end.operands)
            self.results = [merged(threads, *pair) for pair in zip(returned, self.results or returned)]
        else:
            raise CannotEvaluate(f"it has no {end.name}")

    def _arrive_at_barrier(self, number: int, threads: Array) -> None:
        if not self.is_kernel:
            raise CannotEvaluate(f"it has no {self.machine.op.name} outside a kernel's own function")
        self.blocked = self.blocked | self.machine.grid.in_any_lane(threads)
        self._barrier = self.machine.place()
        self._send(threads, number + 1)

    def _branch(self, branch: Op, threads: Array) -> None:
        values = self.machine.values
        ways = [(threads & taken, block, self.machine.read(handed)) for taken, block, handed in self._ways(branch)]
        ways = [way for way in ways if way[0].any()]
        has_bystanders = bool(self.waiting) or len(ways) > 1
        for taking, block, handed in ways:
            for argument, value in zip(self.function.regions[block].arguments, handed):
                values[argument.id] = merged(taking, value, values.get(argument.id)) if has_bystanders else value
            self._send(taking, self.plan.starts[block])

    def _ways(self, branch: Op) -> Iterator[tuple[Any, int, Sequence[Any]]]:
        """Yields, for each successor, the threads that go there and the values that they hand it."""
        blocks = branch[SUCCESSORS]
        if branch.name.endswith((".br", ".Branch")):
            yield True, blocks[0], branch.operands
            return
        selector, groups = self.machine.values[branch.operands[0].id], segments(branch)
        if branch.name.endswith((".cond_br", ".BranchConditional")):
            yield from zip((selector, ~selector), blocks, groups[1:])
        elif branch.name.endswith(".switch"):
            cases = integers(
                branch.with_attrs(case_values=text_of(branch, "case_values").partition(">")[0]), "case_values"
            )
            counts = integers(branch, "case_operand_segments")
            yield ~np.isin(selector, cases), blocks[0], groups[1]
            for case, block, count, end in zip(cases, blocks[1:], counts, accumulate(counts)):
                yield selector == case, block, groups[2][end - count : end]
        else:
            raise CannotEvaluate(f"it has no {branch.name}")

    def _send(self, threads: Array, number: int) -> None:
        self.waiting[number] = self.waiting[number] | threads if number in self.waiting else threads


@implementation("func", "call")
@implementation("util", "call")
def call(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    """Calls a function of the module."""
    return Call(machine, machine.symbols[symbols(op, "callee")[0]]).run(operands)
