"""Runs blocks of ops for all threads of a grid. Each op's implementation is a function that is registered here."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reducer.interpreter.machine import OutOfTime
from reducer.interpreter.simt import hazards
from reducer.interpreter.simt.grid import Grid
from reducer.interpreter.simt.memory import Buffer, Space
from reducer.interpreter.simt.values import Pointer, of_thread
from reducer.interpreter.values import CannotEvaluate
from reducer.ir import Array, Block, Op, Value
from reducer.runtime.attempt import Attempt

#: It gives a list for any other number of results than one.
Implementation = Callable[["ThreadMachine", Op, Sequence[Any]], Any]
_IMPLEMENTATIONS: dict[str, Implementation] = {}
#: For families of ops, such as the matrix instructions. The first that matches counts.
_BY_PATTERN: list[tuple[re.Pattern[str], Implementation]] = []


def implementation(dialect: str, names: str) -> Callable[[Implementation], Implementation]:
    """Registers a function as the implementation of the ops named in one string."""

    def decorate(function: Implementation) -> Implementation:
        _IMPLEMENTATIONS.update({f"{dialect}.{name}": function for name in names.split()})
        return function

    return decorate


def implementation_of_all(pattern: str) -> Callable[[Implementation], Implementation]:
    """Registers a function for the ops whose names match, and that have no implementation of their own."""

    def decorate(function: Implementation) -> Implementation:
        _BY_PATTERN.append((re.compile(pattern), function))
        return function

    return decorate


def implementation_named(name: str) -> Implementation:
    """Looks an op up. For one that is unknown, the function raises `CannotEvaluate`."""
    if name not in _IMPLEMENTATIONS:
        _IMPLEMENTATIONS[name] = next((found for pattern, found in _BY_PATTERN if pattern.fullmatch(name)), _unknown)
    return _IMPLEMENTATIONS[name]


def _unknown(machine: "ThreadMachine", op: Op, operands: Sequence[Any]) -> None:
    raise CannotEvaluate(f"it has no {op.name}")


@dataclass
class Run:
    """The state of one call of a program, which its host code and its launches share."""

    module: Op
    attempt: Attempt
    #: None looks for no hazards.
    watch: hazards.Watch | None = None
    #: Whether a stream op updates its tied operand, as it does once copy-on-write has been materialised.
    updates_in_place: bool = True
    globals: dict[str, Any] = field(default_factory=dict)
    #: The buffers whose addresses have been made integers.
    addressed: list[Buffer] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)

    def check_time(self) -> None:
        """Raises `Cancelled` or `OutOfTime`."""
        self.attempt.cancellation.check()
        if time.monotonic() > self.started + self.attempt.timeout:
            raise OutOfTime


@dataclass(frozen=True)
class Interface:
    """What a launch gives its kernel."""

    kernel: str = "the host program"
    chip: str = ""
    bindings: Sequence[Pointer] = ()
    constants: Sequence[Array] = ()
    dynamic_shared_bytes: int = 0


class ThreadMachine:
    """The state of the threads of one grid. The host program is a grid of one thread."""

    #: The op that is running.
    op: Op

    def __init__(self, run: Run, symbols: Mapping[str, Op], grid: Grid, interface: Interface) -> None:
        self.run, self.symbols, self.grid, self.interface, self.watch = run, symbols, grid, interface, run.watch
        self.values: dict[int, Any] = {}
        #: The threads that take the branch that is running, or None for all.
        self.mask: Array | None = None if grid.launched.all() else grid.launched
        self.stamps, self._epoch = hazards.stamps(grid, 0), 0
        self._allocations: dict[object, Buffer] = {}

    @property
    def active(self) -> Array:
        """The mask, also where it holds all threads."""
        return np.ones(len(self.grid.threads), bool) if self.mask is None else self.mask

    def run_block(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        """Runs a block's ops, and gives what it returns."""
        self.run.check_time()
        self.values.update(zip((value.id for value in block.arguments), arguments))
        for op in block.ops:
            self.op = op
            results = implementation_named(op.name)(self, op, self.read(op.operands))
            self.values.update(zip((value.id for value in op.results), results if type(results) is list else [results]))
        return self.read(block.returns)

    def read(self, values: Sequence[Value]) -> list[Any]:
        """Gives what values hold."""
        return [self.values[value.id] for value in values]

    def indices(self, entries: Sequence[int | Value]) -> list[Array]:
        """Gives the entries of a list that mixes numbers with values."""
        return [self.values[entry.id] if isinstance(entry, Value) else np.array([entry]) for entry in entries]

    def number(self, scalar: Array) -> int:
        """Reads an integer on which all running threads must agree."""
        first = of_thread(scalar, int(np.argmax(self.active)))
        if len(scalar) > 1 and (scalar[self.active] != first).any():
            raise CannotEvaluate(f"an operand of {self.op.name} differs between threads")
        return int(first)

    @contextmanager
    def only_where(self, condition: Array) -> Iterator[None]:
        """Narrows the running threads."""
        before, narrowed = self.mask, self.active & condition
        self.mask = None if narrowed.all() else narrowed
        try:
            yield
        finally:
            self.mask = before

    def as_one_thread(self) -> "ThreadMachine":
        """Gives a machine for an access that all threads make alike."""
        alone = ThreadMachine(self.run, self.symbols, Grid(), self.interface)
        alone.op = self.op
        return alone

    def allocation(self, key: object, name: str, size: int, space: Space) -> Pointer:
        """Gives shared or private memory. The same key gives the same, as long as it is large enough."""
        if key not in self._allocations or self._allocations[key].size < size:
            copies = len(self.grid.threads if space is Space.PRIVATE else self.grid.workgroups)
            self._allocations[key] = Buffer(name, size, space, 1 if space is Space.GLOBAL else copies)
        return Pointer(self._allocations[key])

    def pass_barrier(self) -> None:
        """Orders all later accesses of each workgroup after its earlier ones."""
        self._epoch += 1
        self.stamps = hazards.stamps(self.grid, self._epoch)

    def place(self) -> str:
        """Names the running op for a message."""
        return f"{self.op.name} in {self.interface.kernel}"
