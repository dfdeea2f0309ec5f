"""The models of branches and barriers, which are alike in every dialect."""

from dataclasses import replace

from reducer.ir.axes import without
from reducer.ir.graph import Op
from reducer.ir.op_model import Exact
from reducer.ir.shape_relations import OpConstraints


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
