"""IREE's dispatches, their bindings, and the tensor ops of its flow dialect."""

from reducer.ir import Form, Op
from reducer.ir.op_model import Exact, Rounding
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.languages.linalg import dispatches
from reducer.languages.linalg.models.tensor import keep_dynamic
from reducer.languages.linalg.operands import segments, with_segment
from reducer.languages.linalg.table import MODELS


@MODELS.register("flow", "dispatch dispatch.workgroups", rounds=Rounding.APPROXIMATE)
class Dispatch(Exact):
    """Runs its region on bindings: one for each tensor that it takes, and one for each result that has its own."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        for value, binding in dispatches.bindings(op):
            s.same_shape(value, binding)
            keep_dynamic(s, value)

    def refit(self, op: Op) -> Op:
        for segment, values in ((2, segments(op)[1]), (3, op.results)):
            if not any(value.type.dynamic for value in values):
                op = with_segment(op, segment, ())
        return op


@MODELS.register("flow", "dispatch.region", rounds=Rounding.APPROXIMATE)
class DispatchRegion(Exact):
    """Ops that will become one dispatch."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        for pair in zip(op.results, op.regions[0].returns):
            s.same_shape(*pair)
            keep_dynamic(s, *pair)


@MODELS.register("flow", "dispatch.tie_shape tensor.tie_shape tensor.clone tensor.barrier tensor.transfer")
@MODELS.register("iree_tensor_ext", "compute_barrier.start compute_barrier.end")
class Tied(Exact):
    """Hands on its first operand. The others are its dynamic sizes."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shape(op.operands[0], op.result)
        keep_dynamic(s, op.result)

    def refit(self, op: Op) -> Op:
        return op if op.result.type.dynamic else with_segment(op, 1, ())


@MODELS.register("flow", "tensor.reshape")
class Reshape(Exact):
    """Gives the same elements another shape."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.reshape(dims(op.operands[0]), dims(op.result))
        keep_dynamic(s, op.operands[0], op.result)

    def refit(self, op: Op) -> Op:
        for segment, value in ((1, op.operands[0]), (2, op.result)):
            op = op if value.type.dynamic else with_segment(op, segment, ())
        return op


@MODELS.register("hal", "interface.binding.subspan")
class Subspan(Exact):
    """A binding of a dispatch."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        keep_dynamic(s, op.result)

    def refit(self, op: Op) -> Op:
        return op if op.result.type.dynamic or not op.result.type.is_tensor else with_segment(op, 1, ())


@MODELS.register("hal", "interface.constant.load")
@MODELS.register("iree_tensor_ext", "dispatch.workload.ordinal")
@MODELS.register("iree_codegen", "load_from_buffer store_to_buffer")
class Interface(Exact):
    """Stands for an argument or a result of a dispatch."""

    def crossing(self, op: Op) -> int | None:
        return sum(value.type.size for value in op.operands + op.results if value.type.form is Form.TENSOR)
