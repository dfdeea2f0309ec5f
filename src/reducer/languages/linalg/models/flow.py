"""IREE's dispatches, their bindings, and the tensor ops of its flow dialect."""

from collections.abc import Sequence

from reducer.ir import Form, Module, Op, Value
from reducer.ir.op_model import Exact, Rounding
from reducer.ir.shape_relations import OpConstraints
from reducer.languages.linalg import dispatches, scalars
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


@MODELS.register("flow", "tensor.slice")
class Slice(Exact):
    """Reads a part. Its offsets and its sizes are operands, which no verifier looks at."""

    def operand_error(self, op: Op, module: Module) -> str | None:
        offsets, sizes = (_numbers(module, values) for values in segments(op)[2:4])
        for size, wanted in zip(sizes, _static_sizes(op.result)):
            if None not in (size, wanted) and size != wanted:
                return f"{op.name} has a length of {size} for an axis of {wanted}"
        return _overrun(op, offsets, sizes, op.operands[0])


@MODELS.register("flow", "tensor.update")
class Update(Exact):
    """Writes a part, at offsets that are operands."""

    def operand_error(self, op: Op, module: Module) -> str | None:
        offsets, (part,) = segments(op)[2:4]
        return _overrun(op, _numbers(module, offsets), _static_sizes(part), op.operands[0])


def _numbers(module: Module, values: Sequence[Value]) -> list[float | None]:
    return [scalars.number_of(module.producers.get(value.id)) for value in values]


def _static_sizes(value: Value) -> list[int | None]:
    return [None if axis in value.type.dynamic else size for axis, size in enumerate(value.shape)]


def _overrun(op: Op, offsets: Sequence[float | None], sizes: Sequence[float | None], whole: Value) -> str | None:
    for offset, size, limit in zip(offsets, sizes, _static_sizes(whole)):
        if limit is not None and (offset or 0) + (size or 0) > limit:
            return f"{op.name} runs past an axis of {limit}"
    return None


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
