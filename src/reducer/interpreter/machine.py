"""Runs blocks of ops. Each op's implementation is a function that is registered here."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from reducer.interpreter.values import CannotEvaluate, Cause, Tensor, marked
from reducer.ir import Array, Block, Module, Op, Value
from reducer.languages.linalg.structure import is_structured
from reducer.runtime.attempt import Attempt

Implementation = Callable[["Machine", Op, Sequence[Tensor]], Tensor | Sequence[Tensor]]
IMPLEMENTATIONS: dict[str, Implementation] = {}


class OutOfTime(Exception):
    """The program has not ended within the attempt's time limit."""


def implementation(dialect: str, names: str) -> Callable[[Implementation], Implementation]:
    """Registers a function as the implementation of the ops named in one string."""

    def decorate(function: Implementation) -> Implementation:
        IMPLEMENTATIONS.update({f"{dialect}.{name}": function for name in names.split()})
        return function

    return decorate


class Machine:
    """The state of one evaluation."""

    def __init__(self, module: Module, attempt: Attempt) -> None:
        self.module, self._attempt = module, attempt
        self._deadline = time.monotonic() + attempt.timeout
        self.values: dict[int, Tensor] = {}
        self.globals: dict[str, Tensor] = {}
        #: The value of each loop of the structured op whose payload is running.
        self.loops: Sequence[Array] = ()
        #: The iterations of that op which take the branch that is running.
        self.active: Array = np.array(True)
        #: By the id of a running parallel loop's shared tensor, the elements that an iteration has written.
        self.parallel_writes: dict[int, Array] = {}
        #: What has happened that allows a crash, with the id of the top-level op in which it first did.
        self.faults: dict[Cause, int] = {}
        self.top_level = -1

    def run(self, block: Block, arguments: Sequence[Tensor], skipped: Sequence[Op | None] = ()) -> list[Tensor]:
        """Runs a block's ops but the skipped ones, and gives what it returns, if nothing is skipped."""
        self.values.update(zip((value.id for value in block.arguments), arguments))
        for op in block.ops:
            if block is self.module.body:
                self.top_level = op.id
            if op not in skipped:
                self._step(op)
        self._attempt.cancellation.check()
        if time.monotonic() > self._deadline:
            raise OutOfTime
        return [] if skipped else [self.values[value.id] for value in block.returns]

    def _step(self, op: Op) -> None:
        if (function := IMPLEMENTATIONS.get("linalg.generic" if is_structured(op) else op.name)) is None:
            raise CannotEvaluate(f"it has no {op.name}")
        results = function(self, op, [self.values[value.id] for value in op.operands])
        self.values.update(
            zip((value.id for value in op.results), [results] if isinstance(results, Tensor) else results)
        )

    def fault(self, mask: Array, cause: Cause) -> Array | None:
        """Notes behaviour that allows a crash, where it happens in an active iteration, and marks the results."""
        if mask.any() and np.any(mask & self.active):
            self.faults.setdefault(cause, self.top_level)
        return marked(mask, cause)

    @contextmanager
    def only_where(self, condition: Array) -> Iterator[None]:
        """Narrows the active iterations."""
        before, self.active = self.active, self.active & condition
        try:
            yield
        finally:
            self.active = before

    def numbers(self, entries: Sequence[int | Value]) -> list[int]:
        """Gives the numbers of a list that mixes them with scalar values."""
        return [number(self.values[entry.id]) if isinstance(entry, Value) else int(entry) for entry in entries]


def number(scalar: Tensor) -> int:
    """Reads an integer that must be defined, and the same in all iterations."""
    if scalar.poison is not None or (scalar.array != scalar.array.flat[0]).any():
        raise CannotEvaluate("a size, an offset or a bound is undefined, or varies inside a payload")
    return int(scalar.array.flat[0])
