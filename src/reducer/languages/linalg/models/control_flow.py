"""The loops and branches of scf, and ops that hand their operands on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reducer.ir import Op, Value, edits
from reducer.ir.axes import without
from reducer.ir.op_model import Carry, Exact, Rounding
from reducer.ir.shape_relations import OpConstraints
from reducer.languages.linalg.table import MODELS
from reducer.languages.shared_models import Barrier, Branch

MODELS.register("scf", "if index_switch execute_region")(Branch)
MODELS.register("util", "optimization_barrier assume.int")(Barrier)


@MODELS.register("scf", "for")
class For(Exact):
    """A counted loop. Its operands are the bounds and the step, and then what it carries."""

    is_loop = True

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shapes(op.operands[3:], op.results, op.regions[0].arguments[1:], op.regions[0].returns)

    def exit_conditions(self, op: Op) -> Sequence[Value]:
        return op.operands[2:3]

    def without_result(self, op: Op, index: int) -> Op | None:
        body = edits.without_dead_ops(replace(op.regions[0], returns=without(op.regions[0].returns, [index])))
        body = replace(body, arguments=without(body.arguments, [index + 1]))
        if op.regions[0].arguments[index + 1] in body.captured or len(op.results) == 1:
            return None
        return replace(
            op, operands=without(op.operands, [index + 3]), results=without(op.results, [index]), regions=(body,)
        )


@MODELS.register("scf", "forall", rounds=Rounding.APPROXIMATE)
class ForAll(Exact):
    """A parallel loop, whose iterations write parts of shared tensors."""

    is_loop = True

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shapes(op.results[::-1], op.operands[::-1], op.regions[0].arguments[::-1])
        for loop, bound in enumerate(op["staticUpperBound"]):
            if bound > 0:
                s.attribute("staticUpperBound", loop)


@MODELS.register("scf", "while")
class While(Exact):
    """A loop. Its first region decides whether to go on, and hands values to the second."""

    is_loop = True

    def constrain(self, op: Op, s: OpConstraints) -> None:
        condition, body = op.regions
        s.same_shapes(op.operands, condition.arguments, body.returns)
        s.same_shapes(op.results, condition.returns[1:], body.arguments)

    def carries(self, op: Op) -> Sequence[Carry]:
        condition, body = op.regions
        if condition.returns[1:] != condition.arguments:
            return ()
        return list(map(Carry, op.operands, zip(condition.arguments, body.arguments), body.returns, op.results))

    def with_more_carries(self, op: Op, values: Sequence[Value], ids: Iterator[int]) -> Op:
        starts, handed, in_body, results = (tuple(Value(next(ids), v.type) for v in values) for _ in range(4))
        condition, body = op.regions
        regions = (
            replace(condition, arguments=condition.arguments + handed, returns=condition.returns + handed),
            replace(body, arguments=body.arguments + in_body, returns=(*body.returns, *values)),
        )
        return replace(op, operands=op.operands + starts, results=op.results + results, regions=regions)

    def exit_conditions(self, op: Op) -> Sequence[Value]:
        return op.regions[0].returns[:1]

    def without_result(self, op: Op, index: int) -> Op | None:
        if len(self.carries(op)) < 2:
            return None
        regions = []
        for block, position in zip(op.regions, (index + 1, index)):
            shorter = edits.without_dead_ops(replace(block, returns=without(block.returns, [position])))
            regions.append(replace(shorter, arguments=without(block.arguments, [index])))
            if block.arguments[index] in regions[-1].captured:
                return None
        return replace(
            op, operands=without(op.operands, [index]), results=without(op.results, [index]), regions=tuple(regions)
        )
