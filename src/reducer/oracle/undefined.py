"""Finds, in the recorded values, behaviour that the spec leaves open and other things not to reduce into."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from reducer.ir import Array, Case, Module, Op, Value
from reducer.ir.data import wide
from reducer.ir.op_model import UndefinedBehaviour
from reducer.ir.types import ELEMENTS, is_inexact
from reducer.oracle.recording import ITERATIONS, Recorder, Values
from reducer.runtime.attempt import Attempt


@dataclass(frozen=True)
class Found:
    """Undefined behaviour in a top-level op. What happens inside a loop or a branch is charged to the whole op."""

    op: Op
    behaviour: UndefinedBehaviour
    #: The name of the op that got an index out of range, if that is what happened.
    out_of_range_op: str | None = None


def traced_undefined_behaviour(case: Case, attempt: Attempt) -> list[Found]:
    """Finds undefined behaviour that no op's recorded values show, and charges it to top-level ops."""
    if not case.module.language.is_interpreted:
        return []
    # The interpreter takes a quarter of a second to import.
    from reducer.interpreter.program import undefined_behaviour

    return [Found(*pair) for pair in undefined_behaviour(case, attempt)]


class Search:
    """Asks each op's model about the reference's recorded values.

    Of a loop it takes the iterations that the recorder keeps, or with `seconds` all that it reaches in that time.
    """

    def __init__(self, case: Case, recorder: Recorder, attempt: Attempt, seconds: float = 0) -> None:
        self.case, self.recorder, self.attempt = case, recorder, attempt
        self._deadline = time.monotonic() + seconds
        #: Whether it has left out some iterations of a loop.
        self.is_partial = False
        self.found = traced_undefined_behaviour(case, attempt)
        values = recorder.values(case, attempt)
        for op in case.module.body.ops:
            self.found += _of_op(case.module, op, values)
            if case.module.model(op).is_control_flow:
                self.found += self._charged_to(op, values)

    def _charged_to(self, op: Op, values: Values) -> Iterator[Found]:
        inner: dict[str, Found] = {}
        for step in self._iterations(op, values):
            inner |= {item.behaviour.what: item for item in self._inside(op, step)}
            if any(item.behaviour.open_results for item in inner.values()):
                break
        for item in inner.values():
            everything = tuple(range(len(op.results))) if item.behaviour.open_results else ()
            yield replace(item, op=op, behaviour=replace(item.behaviour, open_results=everything, mask=None))

    def _iterations(self, op: Op, values: Values) -> Iterator[Values]:
        kept = self.recorder.iterations(self.case, op, self.attempt)
        yield from kept
        if len(kept) == ITERATIONS:
            every = self._in_time(self.recorder.step(self.case, op, values, self.attempt))
            yield from itertools.islice(every, ITERATIONS, None)

    def _inside(self, outer: Op, values: Values) -> Iterator[Found]:
        for op in (op for region in outer.regions for op in region.ops):
            yield from _of_op(self.case.module, op, values)
            for step in self._in_time(self.recorder.step(self.case, op, values, self.attempt)):
                yield from self._inside(op, step)

    def _in_time(self, iterations: Iterator[Values]) -> Iterator[Values]:
        """Yields the first iteration, and the others while there is time."""
        for number, values in enumerate(iterations):
            if number and time.monotonic() > self._deadline:
                self.is_partial = True
                return
            yield values


def _of_op(module: Module, op: Op, values: Values) -> Iterator[Found]:
    model = module.model(op)
    # The size that a type has for a `?` is a stand-in, until the value has been recorded.
    sized = replace(op, operands=tuple(_with_recorded_shape(value, values) for value in op.operands))
    has_sizes = all(value.id in values or not value.type.dynamic for value in op.operands)
    for operand, low, high in model.index_ranges(sized) if has_sizes else ():
        if operand.id not in values:
            continue
        indices = wide(values[operand.id].array)
        if ((indices < low) | (indices > high)).any():
            open_results = (0,) if model.strict_indices else ()
            behaviour = UndefinedBehaviour(
                f"an index out of range in {op.name}", open_results, may_crash=model.strict_indices
            )
            yield Found(op, behaviour, op.name)
    has_operands = all(value.id in values for value in op.operands if value.id >= 0)
    if has_operands and all(value.id in values for value in op.results if value.type.is_tensor):
        operands, results = ([values[v.id].array for v in side if v.id in values] for side in (op.operands, op.results))
        yield from (Found(op, behaviour) for behaviour in model.undefined_behaviour(op, operands, results))
        if not op.is_constant and any(map(_has_nan, results)):
            yield Found(op, UndefinedBehaviour("NaN in the reference's own values", ()))
        if not op.is_constant and any(map(_has_infinity, results)) and not any(map(_has_infinity, operands)):
            yield Found(op, UndefinedBehaviour("an overflow or a pole in the reference's own values", ()))


def _with_recorded_shape(value: Value, values: Values) -> Value:
    return value._replace(type=value.type._replace(shape=values[value.id].shape)) if value.id in values else value


def _has_nan(array: Array) -> bool:
    return array.dtype.kind not in "iub" and bool((array != array).any())


def _has_infinity(array: Array) -> bool:
    return is_inexact(ELEMENTS[array.dtype]) and bool(np.isinf(array).any())


def open_elements(case: Case, found: list[Found]) -> dict[int, tuple[Array, str]]:
    """Finds, by the position of a result, which of its elements the spec leaves open, and why.

    Only for an op's own results is that known by element. Anything computed from them is open as a whole.
    """
    everything = np.array(True)
    open_values: dict[int, tuple[Array, str]] = {}
    undefined_behaviour: dict[int, list[UndefinedBehaviour]] = {}
    for item in found:
        if not item.behaviour.is_traced:
            undefined_behaviour.setdefault(item.op.id, []).append(item.behaviour)
    for op in case.module.body.ops:
        if causes := [open_values[value.id][1] for value in op.operands_and_captures if value.id in open_values]:
            open_values |= {value.id: (everything, causes[0]) for value in op.results}
            continue
        for behaviour in undefined_behaviour.get(op.id, ()):
            for value in (op.results[index] for index in behaviour.open_results):
                mask = everything if behaviour.mask is None else behaviour.mask
                before = open_values.get(value.id, (~everything, ""))[0]
                open_values[value.id] = (mask | before, behaviour.what)
    for item in (item for item in found if item.behaviour.is_traced and item.behaviour.mask is not None):
        for value in (item.op.results[index] for index in item.behaviour.open_results):
            before = open_values.get(value.id, (~everything, ""))[0]
            open_values[value.id] = (item.behaviour.mask | before, item.behaviour.what)
    return {position: open_values[v.id] for position, v in enumerate(case.module.body.returns) if v.id in open_values}
