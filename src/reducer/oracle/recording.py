"""Records every value that the reference computes: at the top level, and inside loops and branches."""

import itertools
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.data import Data, as_element
from reducer.ir.graph import Block, Op, Value
from reducer.oracle.references import Answer, References
from reducer.runtime.attempt import Attempt

Values = Mapping[int, Data]

#: A large model is recorded in pieces, so that the reference never holds more than this.
_PIECE_BYTES = 256 << 20
_PIECE_OPS = 1000
ITERATIONS = 32


@dataclass
class _Recording:
    """What has been recorded of one case."""

    lock: threading.RLock = field(default_factory=threading.RLock)
    values: Values | None = None
    iterations: dict[int, list[Values]] = field(default_factory=dict)


class Recorder:
    """Where no reference can run an op, the values from there on are missing."""

    def __init__(self, references: References) -> None:
        self.references = references
        #: By the object, because equal cases may number their values differently.
        self._recordings: dict[int, _Recording] = {}
        self._lock = threading.Lock()

    def _recording(self, case: Case) -> _Recording:
        with self._lock:
            if id(case) not in self._recordings:
                self._recordings[id(case)] = _Recording()
                weakref.finalize(case, self._recordings.pop, id(case))
            return self._recordings[id(case)]

    def forget(self, case: Case) -> None:
        """Frees the values of a case."""
        self._recording(case).values = None

    def values(self, case: Case, attempt: Attempt) -> Values:
        """Gives the top-level values of a case, by id."""
        recording = self._recording(case)
        with recording.lock:
            if recording.values is None:
                recording.values = self._record(case, case.module.body.ops, case.known, attempt)
            return recording.values

    def values_with_iterations(self, case: Case, attempt: Attempt) -> Values:
        """Gives the top-level values, and those of the last recorded iteration of each top-level loop and branch."""
        values = dict(self.values(case, attempt))
        for op in case.module.body.ops:
            if case.module.model(op).is_control_flow:
                for inner in self.iterations(case, op, attempt)[-1:]:
                    values = {**inner, **values}
        return values

    def inherit(self, case: Case, values: Values) -> None:
        """For a case whose values are known to be these."""
        kept = {value.id: values[value.id] for value in case.module.body.defined() if value.id in values}
        self._recording(case).values = {**kept, **case.known}

    def _record(self, case: Case, ops: Sequence[Op], given: Values, attempt: Attempt) -> Values:
        values = dict(given)
        for piece in _pieces([op for op in ops if op.data is None]):
            wanted = tuple(value for op in piece for value in op.results if value.type.is_tensor)
            if wanted and (found := self._run(case, piece, wanted, values, attempt)) is not None:
                values.update(found)
        return values

    def _run(
        self, case: Case, ops: list[Op], wanted: tuple[Value, ...], values: Values, attempt: Attempt
    ) -> Values | None:
        block = _with_scaffolding(case, Block((), tuple(ops), wanted))
        if any(value.id not in values for value in block.captured):
            return None
        block = replace(block, arguments=block.captured)
        module = edits.without_dead_symbols(case.module.with_body(block))
        module = replace(module, entry=replace(module.entry, argument_attrs={}, result_attrs={}))
        piece = Case(module, tuple(values[value.id] for value in block.arguments), case.flags)
        piece = self.references.as_computed(piece.with_run_time_sizes(piece.bound))
        answer = self.references.answer(piece, attempt)
        if not isinstance(answer, Answer):
            return None
        return {value.id: as_element(data, value.type.element) for value, data in zip(wanted, answer.results)}

    def iterations(self, case: Case, op: Op, attempt: Attempt) -> Sequence[Values]:
        """The values in a top-level loop's first iterations, or in the arm that a branch takes."""
        recording = self._recording(case)
        with recording.lock:
            if op.id not in recording.iterations:
                recording.iterations[op.id] = list(self.step(case, op, self.values(case, attempt), attempt))
            return recording.iterations[op.id]

    def step(self, case: Case, op: Op, outside: Values, attempt: Attempt) -> Iterator[Values]:
        """Runs a loop or a branch on the values `outside`, and yields those of each iteration."""
        if not case.module.model(op).is_control_flow or any(
            value.id not in outside for value in op.operands_and_captures
        ):
            return
        operands = [outside.get(value.id) for value in op.operands]

        def run(block: Block, arguments: Sequence[Data | None]) -> Values:
            given = {**case.known, **{value.id: outside[value.id] for value in op.operands_and_captures}}
            given |= {value.id: data for value, data in zip(block.arguments, arguments) if data}
            return self._record(case, block.ops, given, attempt)

        yield from itertools.islice(case.module.model(op).iterations(op, operands, run), ITERATIONS)


def _pieces(ops: list[Op]) -> Iterator[list[Op]]:
    piece: list[Op] = []
    held = 0
    for op in ops:
        piece.append(op)
        held += sum(value.type.size * value.type.dtype.itemsize for value in op.results if value.type.is_tensor)
        if held > _PIECE_BYTES or len(piece) >= _PIECE_OPS:
            yield piece
            piece, held = [], 0
    yield piece


def _with_scaffolding(case: Case, block: Block) -> Block:
    """Brings in the producers of what is better not fed as an argument: small constants, and what is no tensor."""
    producers = case.module.producers
    while missing := {
        producers[value.id].id: producers[value.id]
        for value in block.captured
        if value.id in producers and (not value.type.is_tensor or _is_cheap_constant(producers[value.id]))
    }:
        order = {op.id: position for position, op in enumerate(case.module.walk())}
        ops = sorted({**missing, **{op.id: op for op in block.ops}}.values(), key=lambda op: order[op.id])
        block = replace(block, ops=tuple(ops))
    return block


def _is_cheap_constant(op: Op) -> bool:
    return op.is_constant and (op.data is None or op.data.array.size <= 64)
