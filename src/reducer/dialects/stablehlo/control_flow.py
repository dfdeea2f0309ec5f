"""Loops, branches, calls, and ops that hand their operands on."""

from collections.abc import Iterable
from dataclasses import replace

from reducer.dialects.relations import Sizes
from reducer.dialects.rule import Exact, Rule, rule, without
from reducer.ir import edits
from reducer.ir.graph import Block, Op, Value
from reducer.ir.types import Array

#: Ops whose regions compute on tensors and may use values from outside.
CONTROL_FLOW = frozenset({"stablehlo.while", "stablehlo.if", "stablehlo.case", "onnx.If", "onnx.Loop", "onnx.Scan"})


def _tie(s: Sizes, *lists: Iterable[Value]) -> None:
    for values in zip(*lists):
        s.same_shape(*values)


@rule("stablehlo", "while")
class While(Exact):
    def relate(self, op: Op, s: Sizes) -> None:
        condition, body = op.regions
        _tie(s, op.operands, op.results, condition.arguments, body.arguments, body.returns)

    def without_result(self, op: Op, index: int) -> Op | None:
        condition, body = op.regions
        body = edits.without_dead_ops(replace(body, returns=without(body.returns, [index])))
        regions = tuple(replace(block, arguments=without(block.arguments, [index])) for block in (condition, body))
        if any(old.arguments[index] in new.captured for old, new in zip(op.regions, regions)) or len(op.results) == 1:
            return None
        return replace(
            op, operands=without(op.operands, [index]), results=without(op.results, [index]), regions=regions
        )


@rule("stablehlo", "case if")
class Branch(Exact):
    def relate(self, op: Op, s: Sizes) -> None:
        _tie(s, op.results, *(region.returns for region in op.regions))

    def arm_taken(self, op: Op, selector: Array) -> Block:
        index = int(not selector) if op.name == "stablehlo.if" else int(selector)
        return op.regions[index if 0 <= index < len(op.regions) else -1]

    def without_result(self, op: Op, index: int) -> Op | None:
        regions = tuple(replace(region, returns=without(region.returns, [index])) for region in op.regions)
        return replace(op, results=without(op.results, [index]), regions=regions) if len(op.results) > 1 else None


@rule("func", "call")
@rule("stablehlo", "composite")
class Call(Rule):
    def relate(self, op: Op, s: Sizes) -> None:
        if (function := edits.callee(s.module, op)) is None:
            s.pin_everything()
        else:
            _tie(s, op.operands + op.results, function.body.arguments + function.body.returns)


@rule("stablehlo", "optimization_barrier")
class Barrier(Exact):
    def relate(self, op: Op, s: Sizes) -> None:
        _tie(s, op.operands, op.results)

    def without_result(self, op: Op, index: int) -> Op | None:
        if len(op.results) == 1:
            return None
        return replace(op, operands=without(op.operands, [index]), results=without(op.results, [index]))


@rule("stablehlo", "after_all create_token get_tuple_element partition_id replica_id tuple")
class Plumbing(Exact):
    """A tuple's type is opaque, so these pin what they touch until the `tuples` pass takes them apart."""
