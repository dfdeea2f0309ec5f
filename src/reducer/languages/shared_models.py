"""The models of ops that are alike in several dialects."""

from collections.abc import Iterator
from dataclasses import replace

from reducer.ir import Arrays, Op
from reducer.ir.axes import without
from reducer.ir.op_model import Exact, OpModel, UndefinedBehaviour, with_fewer_operands
from reducer.ir.shape_relations import OpConstraints
from reducer.languages.arithmetic import undefined_division


class Branch(Exact):
    """A choice of one region."""

    is_branch = True

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shapes(op.results, *(region.returns for region in op.regions))

    def without_result(self, op: Op, index: int) -> Op | None:
        regions = tuple(replace(region, returns=without(region.returns, [index])) for region in op.regions)
        return replace(op, results=without(op.results, [index]), regions=regions) if len(op.results) > 1 else None


class Barrier(Exact):
    """Hands its operands on, and stops optimisation."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shapes(op.operands, op.results)


class Concatenate(Exact):
    """Joins tensors along the axis that the one attribute in `names_axes` gives."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.joined(op.result, op.operands, op[next(iter(self.names_axes))])

    def simpler(self, op: Op) -> Iterator[Op]:
        yield from super().simpler(op)
        yield from with_fewer_operands(op)


class Division(OpModel):
    """A quotient or a remainder."""

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        return undefined_division(operands[0], operands[1])
