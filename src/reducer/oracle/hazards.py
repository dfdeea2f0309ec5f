"""Finds, in the recorded values, behaviour that the spec leaves open and other things not to reduce into."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from reducer.backends.base import Attempt
from reducer.dialects import rule_for
from reducer.dialects.rule import Hazard
from reducer.dialects.stablehlo.control_flow import CONTROL_FLOW
from reducer.ir.case import Case
from reducer.ir.data import wide
from reducer.ir.graph import Op
from reducer.ir.types import Array
from reducer.oracle.recording import Recorder, Values
from reducer.strictness import survivable


@dataclass(frozen=True)
class Found:
    #: A top-level op. A hazard inside a loop or a branch is laid at the door of the whole op.
    op: Op
    hazard: Hazard


def find(case: Case, recorder: Recorder, attempt: Attempt) -> list[Found]:
    values = recorder.values(case, attempt)
    found = []
    for op in case.module.body.ops:
        found += [Found(op, hazard) for hazard in _of_op(op, values)]
        if op.name in CONTROL_FLOW:
            inner = {
                h.what: h
                for step in recorder.iterations(case, op, attempt)
                for h in _inside(case, op, step, recorder, attempt)
            }
            for hazard in inner.values():
                everything = tuple(range(len(op.results))) if hazard.open_results else ()
                found.append(Found(op, Hazard(hazard.what, everything, undefined=hazard.undefined)))
    return found


def _inside(case: Case, outer: Op, values: Values, recorder: Recorder, attempt: Attempt) -> Iterator[Hazard]:
    for op in (op for region in outer.regions for op in region.ops):
        yield from _of_op(op, values)
        # Of a nested loop, only the first iteration.
        if (first := next(recorder.step(case, op, values, attempt), None)) is not None:
            yield from _inside(case, op, first, recorder, attempt)


def _of_op(op: Op, values: Values) -> list[Hazard]:
    rule, found = rule_for(op), []
    if any(value.id not in values for value in op.operands if value.id >= 0):
        return []
    with survivable(f"the hazards of {op.name}"):
        for operand, low, high in rule.index_ranges(op):
            indices = wide(values[operand.id].array)
            if ((indices < low) | (indices > high)).any():
                strict = rule.strict_indices
                found.append(Hazard(f"an index out of range in {op.name}", (0,) * strict, undefined=strict))
        if all(value.id in values for value in op.results if value.type.is_tensor):
            operands, results = (
                [values[v.id].array for v in side if v.id in values] for side in (op.operands, op.results)
            )
            found += rule.hazards(op, operands, results)
            if not op.is_constant and any(map(_has_nan, results)):
                found.append(Hazard("NaN in the reference's own values", ()))
    return found


def _has_nan(array: Array) -> bool:
    return array.dtype.kind not in "iub" and bool((array != array).any())


def open_elements(case: Case, found: list[Found]) -> dict[int, tuple[Array, str]]:
    """By the position of a result: which of its elements the spec leaves open, and why.

    Only for an op's own results is that known by element. Anything computed from them is open as a whole.
    """
    everything = np.array(True)
    open_values: dict[int, tuple[Array, str]] = {}
    hazards: dict[int, list[Hazard]] = {}
    for item in found:
        hazards.setdefault(item.op.id, []).append(item.hazard)
    for op in case.module.body.ops:
        if causes := [open_values[value.id][1] for value in op.uses if value.id in open_values]:
            open_values |= {value.id: (everything, causes[0]) for value in op.results}
            continue
        for hazard in hazards.get(op.id, ()):
            for value in (op.results[index] for index in hazard.open_results):
                mask = everything if hazard.mask is None else hazard.mask
                before = open_values.get(value.id, (~everything, ""))[0]
                open_values[value.id] = (mask | before, hazard.what)
    return {position: open_values[v.id] for position, v in enumerate(case.module.body.returns) if v.id in open_values}
