"""Reductions, and the normalisations that are built on them."""

import math
from collections.abc import Iterator, Sequence

from reducer.ir import Array, Arrays, Op, summands
from reducer.ir.attributes import numbers
from reducer.ir.axes import Gone, without
from reducer.ir.op_model import Rounding, UndefinedBehaviour
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.ir.summands import Summands
from reducer.ir.types import epsilon
from reducer.languages.arithmetic import offset_by_mean
from reducer.languages.onnx.base import (
    ExactOnnxModel,
    OnnxModel,
    per_channel,
    same,
    setting,
    tensors,
    with_axes_renumbered,
)
from reducer.languages.onnx.table import MODELS

#: The number of f32 among ONNX's data types.
_FLOAT = 1
_STASHED_EPSILONS = 16


@MODELS.register("onnx", "ReduceL1 ReduceMean ReduceProd ReduceSum ReduceSumSquare", is_plain_sum=True)
@MODELS.register("onnx", "ArgMax ArgMin ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMin")
class Reduce(OnnxModel):
    """Combines the elements along some axes."""

    def axes(self, op: Op) -> list[int]:
        """Lists the reduced axes."""
        rank = op.operands[0].rank
        said = [setting(op, "axis")] if "Arg" in op.name else numbers(op, "axes")
        return [axis % rank for axis in said] if said or setting(op, "noop_with_empty_axes") else list(range(rank))

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        if list(self.static_operands(op)):
            s.pin_everything()
            return
        source, result, axes = dims(op.operands[0]), dims(op.result), self.axes(op)
        if "Arg" in op.name:
            s.keep(source[axes[0]])
        same(s, without(source, axes), without(result, axes) if setting(op, "keepdims") else result)
        for axis in axes if setting(op, "keepdims") else ():
            s.derive(result[axis], lambda: 1)
            s.along(source[axis], result[axis])

    def drop(self, op: Op, gone: Gone) -> Op | None:
        if "Arg" in op.name:
            return super().drop(op, gone)
        lower = with_axes_renumbered(op, "axes", op.operands[0], gone(op.operands[0]))
        # No axes at all would mean every axis.
        return lower if numbers(lower, "axes") or not numbers(op, "axes") else None

    def rounding(self, op: Op) -> Rounding:
        return Rounding.NONE if op.name.endswith(("Max", "Min")) else Rounding.SUM

    def terms(self, op: Op) -> int:
        return op.operands[0].type.size // max(op.result.type.size, 1)

    def summands(self, op: Op, operands: Sequence[Array], outputs: Array) -> Summands | None:
        is_sum = op.name in ("onnx.ReduceMean", "onnx.ReduceSum") and not list(self.static_operands(op))
        return summands.of_reduction(operands[0], self.axes(op), outputs) if is_sum else None


@MODELS.register("onnx", "CumSum Hardmax LogSoftmax LpNormalization Softmax")
class AlongAxis(OnnxModel):
    """Works along one axis, and keeps the shape."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        s.same_shape(op.result, op.operands[0])
        axis = setting(op, "axis")
        s.keep(*(dims(op.result) if axis is None else [dims(op.result)[axis]]))

    def rounding(self, op: Op) -> Rounding:
        return Rounding.NONE if op.name == "onnx.Hardmax" else Rounding.SUM

    def terms(self, op: Op) -> int:
        axis = setting(op, "axis")
        if axis is None or not op.result.rank:
            return max(op.result.shape, default=1)
        # Before opset 13, a softmax runs over all axes from this one on.
        return op.result.shape[axis] if op.opset >= 13 else math.prod(op.result.shape[axis:])


@MODELS.register("onnx", "TopK")
class TopK(ExactOnnxModel):
    """Takes the largest elements along an axis."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        axis = setting(op, "axis") % op.result.rank
        source, result = dims(op.operands[0]), dims(op.result)
        s.same_shape(*op.results)
        same(s, without(source, [axis]), without(result, [axis]))
        s.require(lambda part, whole: part <= whole, result[axis], source[axis])
        s.keep(source[axis], result[axis])
        if name := next((name for name in ("K", "k") if name in op.attrs), None):
            s.mirror(name, 0, result[axis])
        else:
            s.fix(result[axis])

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        yield from super().undefined_behaviour(op, operands, results)
        if not setting(op, "sorted", 1) and results[0].shape[setting(op, "axis")] > 1:
            yield UndefinedBehaviour("the order of a TopK with sorted = 0", (0, 1))


class _Normalisation(OnnxModel):
    """Scales by statistics of its operand."""

    rounds = Rounding.SUM

    def terms(self, op: Op) -> int:
        return math.prod(op.operands[0].shape[1:])

    def offset_by_mean(self, op: Op, operand: Array, result: Array) -> float:
        sums_a_mean = op.name in ("onnx.GroupNormalization", "onnx.InstanceNormalization", "onnx.LayerNormalization")
        return offset_by_mean(operand, result, self.terms(op)) if sums_a_mean else 0

    def operand_epsilon(self, op: Op, of_target: float) -> float:
        # Their `stash_type` has these normalise f64 in f32 by default, over several steps that each round.
        may_stash = op.name in ("onnx.GroupNormalization", "onnx.LayerNormalization", "onnx.RMSNormalization")
        is_narrowed = op.operands[0].type.element == "f64" and op.get("stash_type", _FLOAT) == _FLOAT
        return _STASHED_EPSILONS * epsilon("f32") if may_stash and is_narrowed else 0


@MODELS.register("onnx", "BatchNormalization GroupNormalization InstanceNormalization LRN")
class ChannelNormalisation(_Normalisation):
    """A normalisation with parameters for each channel."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        source, *vectors = tensors(op)
        s.same_shape(op.result, source)
        # Only a batch norm does without a spatial axis.
        s.keep(*dims(source)[: 2 if op.name == "onnx.BatchNormalization" else 3])
        channels = dims(source)[1]
        if op.name == "onnx.GroupNormalization":
            groups = s.attribute("num_groups")
            s.product([channels], [groups, s.number(channels.size // groups.size)])
            channels = channels if op.opset >= 21 else groups
        per_channel(s, channels, (*vectors, *op.results[1:]))

    def terms(self, op: Op) -> int:
        is_inference = op.name == "onnx.BatchNormalization" and not setting(op, "training_mode")
        return 4 if is_inference else super().terms(op)


@MODELS.register("onnx", "LayerNormalization RMSNormalization")
class LayerNormalisation(_Normalisation):
    """A normalisation over the last axes."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        source, *parameters = tensors(op)
        axis = setting(op, "axis") % source.rank
        s.same_shape(op.result, source)
        s.keep(dims(source)[axis])
        for value in parameters:
            s.broadcast([dims(source), dims(value)], dims(source))
            s.keep(*dims(value)[-1:])
        for value in (value for value in op.results[1:] if value.type.is_tensor):
            for whole, statistic in zip(dims(source), dims(value), strict=True):
                s.along(whole, statistic)
                if whole.axis < axis:
                    s.equal(whole, statistic)
                else:
                    s.derive(statistic, lambda: 1)

    def terms(self, op: Op) -> int:
        return math.prod(op.operands[0].shape[setting(op, "axis") :])
