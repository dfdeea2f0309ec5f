"""Loops, branches, calls, and ops that hand their operands on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from reducer.ir import Data, Module, Op, Value, edits
from reducer.ir.axes import without
from reducer.ir.op_model import Carry, Exact, RunRegion
from reducer.ir.shape_relations import OpConstraints
from reducer.languages.functions import Call
from reducer.languages.shared_models import Barrier, Branch
from reducer.languages.stablehlo.table import MODELS


@MODELS.register("stablehlo", "while")
class While(Exact):
    """A loop."""

    is_loop = True

    def constrain(self, op: Op, s: OpConstraints) -> None:
        condition, body = op.regions
        s.same_shapes(op.operands, op.results, condition.arguments, body.arguments, body.returns)

    def iterations(self, op: Op, operands: Sequence[Data | None], run: RunRegion) -> Iterator[Mapping[int, Data]]:
        condition, body = op.regions
        while True:
            decided = run(condition, operands)
            if condition.returns[0].id not in decided or not decided[condition.returns[0].id].array:
                return
            values = run(body, operands)
            yield {**decided, **values}
            operands = [values.get(value.id) for value in body.returns]

    def carries(self, op: Op) -> Sequence[Carry]:
        condition, body = op.regions
        return list(map(Carry, op.operands, zip(condition.arguments, body.arguments), body.returns, op.results))

    def with_more_carries(self, op: Op, values: Sequence[Value], ids: Iterator[int]) -> Op:
        starts, in_condition, in_body, results = (tuple(Value(next(ids), v.type) for v in values) for _ in range(4))
        condition, body = op.regions
        regions = (
            replace(condition, arguments=condition.arguments + in_condition),
            replace(body, arguments=body.arguments + in_body, returns=(*body.returns, *values)),
        )
        return replace(op, operands=op.operands + starts, results=op.results + results, regions=regions)

    def exit_conditions(self, op: Op) -> Sequence[Value]:
        return op.regions[0].returns

    def trip_counts(self, op: Op, module: Module) -> Sequence[Value]:
        compare = module.producers.get(op.regions[0].returns[0].id)
        if (
            not compare
            or compare.name != "stablehlo.compare"
            or not compare["comparison_direction"].text.endswith("LT>")
        ):
            return ()
        starts = {carry.arguments[0]: carry.start for carry in self.carries(op) if carry.is_invariant}
        return [starts.get(compare.operands[1], compare.operands[1])]

    def without_result(self, op: Op, index: int) -> Op | None:
        condition, body = op.regions
        body = edits.without_dead_ops(replace(body, returns=without(body.returns, [index])))
        regions = tuple(replace(block, arguments=without(block.arguments, [index])) for block in (condition, body))
        if any(old.arguments[index] in new.captured for old, new in zip(op.regions, regions)) or len(op.results) == 1:
            return None
        return replace(
            op, operands=without(op.operands, [index]), results=without(op.results, [index]), regions=regions
        )


@MODELS.register("stablehlo", "case if")
class Case(Branch):
    """A choice of one region, by an index or a predicate."""

    def iterations(self, op: Op, operands: Sequence[Data | None], run: RunRegion) -> Iterator[Mapping[int, Data]]:
        if selector := operands[0]:
            index = int(not selector.array) if op.name == "stablehlo.if" else int(selector.array)
            yield run(op.regions[index if 0 <= index < len(op.regions) else -1], ())


@MODELS.register("stablehlo", "composite")
class Composite(Call):
    """A named op that stands for its decomposition."""

    callee_attribute = "decomposition"


@MODELS.register("stablehlo", "optimization_barrier")
class OptimizationBarrier(Barrier):
    """A barrier of any number of operands."""

    def without_result(self, op: Op, index: int) -> Op | None:
        if len(op.results) == 1:
            return None
        return replace(op, operands=without(op.operands, [index]), results=without(op.results, [index]))


@MODELS.register("stablehlo", "after_all create_token get_tuple_element partition_id replica_id tuple")
class Plumbing(Exact):
    """A tuple's type is opaque, so these pin what they touch until the `tuples` pass takes them apart."""
