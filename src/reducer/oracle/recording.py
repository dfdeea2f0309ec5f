"""Records every value that the reference computes: at the top level, and inside loops and branches."""

import itertools
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from reducer.ir import Block, Case, Data, Op, Value
from reducer.ir.data import as_element
from reducer.ir.weights import derived_from_weights
from reducer.oracle import pieces
from reducer.oracle.references import Answer, References
from reducer.runtime.attempt import Attempt

Values = Mapping[int, Data]

#: A compile's time grows faster than its number of results.
_PIECE_OPS = 1000
#: So many iterations of a loop are kept.
ITERATIONS = 32


@dataclass
class _Recording:
    """What has been recorded of one case."""

    lock: threading.RLock = field(default_factory=threading.RLock)
    values: Values | None = None
    iterations: dict[int, list[Values]] = field(default_factory=dict)


class Recorder:
    """Records the values of cases.

    Those after an op that no reference can run are missing, and so are those `derived_from_weights`.
    """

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
        """Records these values for a case that is known to have them."""
        kept = {value.id: values[value.id] for value in case.module.body.defined() if value.id in values}
        self._recording(case).values = {**kept, **case.known}

    def _record(self, case: Case, ops: Sequence[Op], given: Values, attempt: Attempt) -> Values:
        values, recomputed = dict(given), derived_from_weights(case)

        def recorded(op: Op) -> list[Value]:
            return [value for value in op.results if value.type.is_tensor and value.id not in recomputed]

        computing = [op for op in ops if op.data is None]
        for run in pieces.split(computing, lambda op: sum(value.type.nbytes for value in recorded(op)), _PIECE_OPS):
            wanted = tuple(value for op in run for value in recorded(op))
            if not wanted or (piece := pieces.piece_of(case, run, wanted, values, recomputed)) is None:
                continue
            if isinstance(answer := self.references.answer(self.references.as_computed(piece), attempt), Answer):
                values.update({v.id: as_element(data, v.type.element) for v, data in zip(wanted, answer.results)})
        return values

    def iterations(self, case: Case, op: Op, attempt: Attempt) -> Sequence[Values]:
        """Gives the values in a top-level loop's first iterations, or in the arm that a branch takes."""
        recording = self._recording(case)
        with recording.lock:
            if op.id not in recording.iterations:
                steps = self.step(case, op, self.values(case, attempt), attempt)
                recording.iterations[op.id] = list(itertools.islice(steps, ITERATIONS))
            return recording.iterations[op.id]

    def step(self, case: Case, op: Op, outside: Values, attempt: Attempt) -> Iterator[Values]:
        """Runs a loop or a branch on the values `outside`, and yields those of each iteration."""
        read = [value for value in op.operands_and_captures if value.type.is_tensor]
        if not case.module.model(op).is_control_flow or any(value.id not in outside for value in read):
            return
        has_only_tensors = len(read) == len(op.operands_and_captures)
        operands = [outside.get(value.id) for value in op.operands]

        def run(block: Block, arguments: Sequence[Data | None]) -> Values:
            # A scalar that it reads is computed again, from any of the tensors outside.
            given = {**case.known, **({value.id: outside[value.id] for value in read} if has_only_tensors else outside)}
            given |= {value.id: data for value, data in zip(block.arguments, arguments) if data}
            return self._record(case, block.ops, given, attempt)

        yield from case.module.model(op).iterations(op, operands, run)
