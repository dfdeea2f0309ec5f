"""The ops of TOSA. A constant shape is held by its op, as the attribute that `shape_attribute` names."""

import math
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from reducer.ir import Form, Op
from reducer.ir.attributes import Raw, numbers, with_numbers
from reducer.ir.axes import Gone, renumbered, without
from reducer.ir.op_model import RESULT, Exact, IndexRange, OpModel, Rounding
from reducer.ir.shape_relations import Dim, OpConstraints, dims, window_count
from reducer.languages import shared_models
from reducer.languages.linalg.operands import shape_attribute
from reducer.languages.linalg.table import MODELS


def _shape(op: Op, position: int) -> str | None:
    """Names the attribute that holds a shape operand, unless the shape is computed."""
    type = op.operands[position].type if position < len(op.operands) else None
    return type.element if type and type.form is Form.INLINE else None


@MODELS.register("tosa", "cos erf log sigmoid sin tanh")
@MODELS.register("tosa", "exp pow reciprocal rsqrt", has_relative_error=True)
class Elementwise(OpModel):
    """Stretches axes of size 1. The operands from `count` on are shifts and zero points."""

    count = 3

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.pin(*op.operands[self.count :])
        operands = [dims(value) for value in op.operands[: self.count]]
        s.broadcast(operands, dims(op.result))
        for group in zip(dims(op.result), *operands):
            s.along(*group)


@MODELS.register("tosa", "add sub cast")
@MODELS.register("tosa", "mul", count=2)
class RoundedOnce(Elementwise):
    """Gives the nearest number to the true result."""

    rounds = Rounding.ONCE


@MODELS.register(
    "tosa",
    """abs arithmetic_right_shift bitwise_and bitwise_not bitwise_or bitwise_xor clamp clz equal greater greater_equal
    identity intdiv logical_and logical_left_shift logical_not logical_or logical_right_shift logical_xor maximum
    minimum select""",
)
@MODELS.register("tosa", "ceil floor", has_steps=True)
@MODELS.register("tosa", "negate table", count=1)
class Unrounded(Exact, Elementwise):
    """Has only one right result."""


@MODELS.register("tosa", "rescale")
class Rescale(Exact):
    """Requantises, with one multiplier or with one for each channel."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shape(op.operands[0], op.result)
        s.pin(*op.operands[3 if op.get("per_channel") else 1 :])
        if op.get("per_channel"):
            channels = dims(op.result)[-1:] + [dim for value in op.operands[1:3] for dim in dims(value)]
            s.equal(*channels)
            s.keep(*channels)


@MODELS.register("tosa", "reduce_all reduce_any reduce_max reduce_min reduce_product reduce_sum argmax reverse")
class AlongAxis(OpModel):
    """Works along one axis, which a reduction leaves with size 1 and `argmax` drops."""

    names_axes = {"axis": 0}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        source, result, axis = dims(op.operands[0]), dims(op.result), op["axis"]
        s.keep(source[axis])
        if op.name != "tosa.reverse":
            if len(result) == len(source):
                s.keep(result[axis])
                s.fix(result.pop(axis))
            source.pop(axis)
        s.same_axes(source, result)

    def rounding(self, op: Op) -> Rounding:
        return Rounding.SUM if op.name.endswith(("sum", "product")) else Rounding.NONE

    def terms(self, op: Op) -> int:
        return int(op.operands[0].shape[op["axis"]])


@MODELS.register("tosa", "matmul")
class Matmul(OpModel):
    """A batch of matrix products."""

    rounds = Rounding.SUM

    def constrain(self, op: Op, s: OpConstraints) -> None:
        left, right, result = dims(op.operands[0]), dims(op.operands[1]), dims(op.result)
        s.pin(*op.operands[2:])
        s.keep(*left, *right, *result)
        for group in ((left[0], right[0], result[0]), (left[1], result[1]), (left[2], right[1]), (right[2], result[2])):
            s.equal(*group)

    def terms(self, op: Op) -> int:
        return op.operands[0].shape[-1]


class Windowed(OpModel):
    """Moves a window over the axes between the batch and the channels."""

    toward: Mapping[str, Any] = {"pad": 0, "stride": 1, "dilation": 1}

    def slide(self, op: Op, s: OpConstraints, window: Sequence[Dim]) -> None:
        """Ties the result's batch and spatial sizes to the input's."""
        image, result = dims(op.operands[0]), dims(op.result)
        s.keep(*(dim for value in op.operands + op.results for dim in dims(value)))
        s.equal(image[0], result[0])
        for axis, taps in enumerate(window):
            stride, dilation = op["stride"][axis], op.get("dilation", [1] * len(window))[axis]
            padding = sum(op["pad"][2 * axis : 2 * axis + 2])
            count = partial(window_count, stride=stride, padding=padding, dilation=dilation)
            s.derive(result[axis + 1], count, image[axis + 1], taps)
            # TOSA wants the last window to end where the padded input does.
            s.require(partial(_ends_evenly, stride, padding, dilation), image[axis + 1], taps)

    def rounding(self, op: Op) -> Rounding:
        return Rounding.NONE if op.name == "tosa.max_pool2d" else Rounding.SUM


def _ends_evenly(stride: int, padding: int, dilation: int, size: int, taps: int) -> bool:
    return (size + padding - 1 - (taps - 1) * dilation) % stride == 0


@MODELS.register("tosa", "conv2d conv3d depthwise_conv2d")
class Convolution(Windowed):
    """A convolution with its channels last."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        (image, kernel, bias), result = map(dims, op.operands[:3]), dims(op.result)
        s.pin(*op.operands[3:])
        if op.name == "tosa.depthwise_conv2d":
            self.slide(op, s, kernel[:2])
            s.equal(image[-1], kernel[2])
            s.product(result[-1:], kernel[2:])
        else:
            self.slide(op, s, kernel[1:-1])
            s.equal(result[-1], kernel[0])
            if image[-1].size == kernel[-1].size:
                s.equal(image[-1], kernel[-1])
            else:
                # TOSA has no groups, but its verifier lets them through.
                s.grouped(s.number(image[-1].size // kernel[-1].size), image[-1], kernel[-1], kernel[0])
        s.require(lambda biases, channels: biases in (1, channels), bias[0], result[-1])

    def terms(self, op: Op) -> int:
        return op.operands[1].type.size // max(op.result.shape[-1], 1)


@MODELS.register("tosa", "avg_pool2d max_pool2d")
class Pool(Windowed):
    """The mean or the maximum of each window."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.pin(*op.operands[1:])
        self.slide(op, s, [s.attribute("kernel", axis) for axis in range(2)])
        s.equal(dims(op.operands[0])[-1], dims(op.result)[-1])

    def terms(self, op: Op) -> int:
        return math.prod(op["kernel"])


MODELS.register("tosa", "concat", names_axes={"axis": RESULT})(shared_models.Concatenate)


@MODELS.register("tosa", "transpose")
class Transpose(Exact):
    """Permutes the axes. `perms` is an array of i32, which we keep as text."""

    def _axes(self, op: Op) -> list[int]:
        return [int(axis) for axis in re.findall(r"\b\d+", op["perms"].text)]

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_axes(dims(op.result), (dims(op.operands[0])[axis] for axis in self._axes(op)))

    def drop(self, op: Op, gone: Gone) -> Op | None:
        axes = ", ".join(map(str, renumbered(self._axes(op), gone(op.operands[0]))))
        return op.with_attrs(perms=Raw(f"array<i32: {axes}>")) if axes else None


class Shaped(Exact):
    """An op with shape operands, which have `width` entries for each axis of the result."""

    width = 1

    def constrain(self, op: Op, s: OpConstraints) -> None:
        if _shape(op, 1) is None or op.result.type.dynamic:
            s.pin_everything()
        else:
            s.pin(*op.operands[1:])
            self.tie(op, s, dims(op.operands[0]), dims(op.result))

    def tie(self, op: Op, s: OpConstraints, source: list[Dim], result: list[Dim]) -> None:
        """States the constraints of an op whose shapes are constant."""
        raise NotImplementedError

    def drop(self, op: Op, gone: Gone) -> Op | None:
        entries = [axis * self.width + side for axis in gone(op.result) for side in range(self.width)]
        for name in filter(None, (_shape(op, 1), _shape(op, 2))):
            op = with_numbers(op, name, without(numbers(op, name), entries))
        return op


@MODELS.register("tosa", "reshape")
class Reshape(Shaped):
    """Gives the same elements another shape."""

    def tie(self, op: Op, s: OpConstraints, source: list[Dim], result: list[Dim]) -> None:
        s.reshape(source, result)
        for axis, dim in enumerate(result):
            s.mirror(shape_attribute(1), axis, dim)


@MODELS.register("tosa", "slice", toward={shape_attribute(1): 0})
class Slice(Shaped):
    """A part, by its start and its sizes."""

    def tie(self, op: Op, s: OpConstraints, source: list[Dim], result: list[Dim]) -> None:
        for axis, (whole, part) in enumerate(zip(source, result)):
            s.within(part, whole)
            s.along(part, whole)
            s.mirror(shape_attribute(2), axis, part)

    def refit(self, op: Op) -> Op:
        if (name := _shape(op, 1)) is None or op.operands[0].type.dynamic:
            return op
        room = (whole - part for whole, part in zip(op.operands[0].shape, op.result.shape))
        return with_numbers(op, name, map(min, numbers(op, name), room))


@MODELS.register("tosa", "pad", width=2, toward={shape_attribute(1): 0})
class Pad(Shaped):
    """Surrounds a tensor with a constant."""

    def tie(self, op: Op, s: OpConstraints, source: list[Dim], result: list[Dim]) -> None:
        padding = numbers(op, shape_attribute(1))
        for axis, (inner, outer) in enumerate(zip(source, result)):
            s.derive(outer, partial(operator.add, sum(padding[2 * axis : 2 * axis + 2])), inner)
            s.along(inner, outer)


@MODELS.register("tosa", "tile")
class Tile(Shaped):
    """Repeats a tensor along each axis."""

    def tie(self, op: Op, s: OpConstraints, source: list[Dim], result: list[Dim]) -> None:
        for axis, (part, whole) in enumerate(zip(source, result)):
            s.product([whole], [part, s.attribute(shape_attribute(1), axis)])
            s.along(part, whole)


@MODELS.register("tosa", "gather", strict_indices=True)
class Gather(Exact):
    """Picks rows from each matrix of a batch."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        values, indices, result = dims(op.operands[0]), dims(op.operands[1]), dims(op.result)
        s.keep(*values, *indices, *result)
        for group in ((values[0], indices[0], result[0]), (indices[1], result[1]), (values[2], result[2])):
            s.equal(*group)

    def index_ranges(self, op: Op) -> Iterator[IndexRange]:
        yield IndexRange(op.operands[1], 0, op.operands[0].shape[1] - 1)
