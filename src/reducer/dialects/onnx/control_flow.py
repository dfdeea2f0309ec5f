"""If, Loop and Scan."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reducer.dialects.onnx.base import ExactOnnxRule, same
from reducer.dialects.relations import Sizes, dims
from reducer.dialects.rule import rule, without
from reducer.ir.graph import Block, Op
from reducer.ir.types import Array


@rule("onnx", "If")
class If(ExactOnnxRule):
    def relate_sizes(self, op: Op, s: Sizes) -> None:
        s.fix(*dims(op.operands[0]))
        for values in zip(op.results, *(region.returns for region in op.regions)):
            s.same_shape(*values) if len({value.shape for value in values}) == 1 else s.pin(*values)

    def arm_taken(self, op: Op, selector: Array) -> Block:
        # The regions are in the order of their names: else_branch, then_branch.
        return op.regions[bool(selector.all())]

    def without_result(self, op: Op, index: int) -> Op | None:
        regions = tuple(replace(region, returns=without(region.returns, [index])) for region in op.regions)
        return replace(op, results=without(op.results, [index]), regions=regions) if len(op.results) > 1 else None


@rule("onnx", "Loop")
class Loop(ExactOnnxRule):
    def relate_sizes(self, op: Op, s: Sizes) -> None:
        body, carried = op.regions[0], len(op.operands) - 2
        s.pin(*op.operands[:2], *body.arguments[:2], body.returns[0])
        for values in zip(op.operands[2:], body.arguments[2:], body.returns[1:], op.results):
            s.same_shape(*values)
        for step, stacked in zip(body.returns[1 + carried :], op.results[carried:]):
            trips, *rest = dims(stacked)
            s.fix(trips)
            s.keep(trips)
            same(s, rest, dims(step))

    def first_arguments(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        counter, condition = op.regions[0].arguments[:2]
        return [np.zeros(counter.shape, np.int64), np.ones(condition.shape, bool), *operands[2:]]


@rule("onnx", "Scan")
class Scan(ExactOnnxRule):
    def relate_sizes(self, op: Op, s: Sizes) -> None:
        body, states = op.regions[0], len(op.operands) - op["num_scan_inputs"]
        if any(op.get("scan_input_axes", ())) or any(op.get("scan_output_axes", ())):
            s.pin_everything()
            return
        for values in zip(op.operands[:states], body.arguments, body.returns, op.results):
            s.same_shape(*values)
        stacked = op.operands[states:] + op.results[states:]
        for whole, step in zip(stacked, body.arguments[states:] + body.returns[states:], strict=True):
            same(s, dims(whole)[1:], dims(step))
        s.equal(*(dims(value)[0] for value in stacked))
        s.keep(*(dims(value)[0] for value in stacked))

    def first_arguments(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        states = len(operands) - op["num_scan_inputs"]
        axes = op.get("scan_input_axes") or [0] * op["num_scan_inputs"]
        return [*operands[:states], *(array.take(0, axis) for array, axis in zip(operands[states:], axes))]
