"""Convolutions and pools."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce

import numpy as np

from reducer.ir import Array, Arrays, Op, Value, summands
from reducer.ir.attributes import numbers, with_numbers
from reducer.ir.axes import Gone, without
from reducer.ir.op_model import ABSENT, Rounding, UndefinedBehaviour, spatial_names
from reducer.ir.shape_relations import Dim, OpConstraints, dims, window_count
from reducer.ir.summands import Summands, Window
from reducer.languages.onnx.base import OnnxModel, per_channel, setting, tensors
from reducer.languages.onnx.table import MODELS

_PER_SPATIAL_AXIS = ("kernel_shape", "strides", "dilations", "output_padding", "output_shape")


class _Windowed(OnnxModel):
    """An op that slides a window over the spatial axes."""

    optional = {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0}
    strides_attribute = "strides"

    def drop(self, op: Op, gone: Gone) -> Op | None:
        count, lost = op.operands[0].rank - 2, [axis - 2 for axis in gone(op.operands[0])]
        for name in (name for name in (*_PER_SPATIAL_AXIS, "pads") if name in op.attrs):
            op = with_numbers(op, name, without(op[name], lost + [count + axis for axis in lost]))
        return op if len(lost) < count else None

    def counter(self, op: Op, axis: int) -> Callable[[int, int], int]:
        """Gives the function from the sizes of the input and of the window to that of the result."""
        count = op.operands[0].rank - 2
        stride, dilation = (op.get(name, [1] * count)[axis] for name in ("strides", "dilations"))
        before, after = op.get("pads", [0] * 2 * count)[axis::count]
        is_same = setting(op, "auto_pad", "").startswith("SAME")
        if op.name == "onnx.ConvTranspose":
            extra = op.get("output_padding", [0] * count)[axis] - before - after
            return lambda size, window: (
                size * stride if is_same else stride * (size - 1) + (window - 1) * dilation + 1 + extra
            )
        if is_same:
            return lambda size, window: -(-size // stride)
        if setting(op, "ceil_mode"):
            return partial(_ceiling_count, stride, before, after, dilation, op.opset >= 22)
        return partial(window_count, stride=stride, padding=before + after, dilation=dilation)

    def windows(self, op: Op) -> list[Window]:
        """Says how the window moves along each spatial axis. The padding of `auto_pad` is left out."""
        count = op.operands[0].rank - 2
        strides, dilations = (op.get(name, [1] * count) for name in ("strides", "dilations"))
        return list(map(Window, strides, op.get("pads", [0] * count), dilations))

    def axis_names(self, op: Op) -> Mapping[Value, Sequence[str]]:
        return {op.operands[0]: ["in the batch", "channels", *spatial_names(op.operands[0].rank - 2)]}

    def rounding(self, op: Op) -> Rounding:
        return Rounding.NONE if "MaxPool" in op.name else Rounding.SUM


def _ceiling_count(
    stride: int, before: int, after: int, dilation: int, starts_inside: bool, size: int, window: int
) -> int:
    count = window_count(size, window, stride, before + after + stride - 1, dilation)
    return count - 1 if starts_inside and (count - 1) * stride >= size + before else count


@MODELS.register("onnx", "Conv ConvInteger ConvTranspose QLinearConv")
class Conv(_Windowed):
    """A convolution."""

    optional = {**_Windowed.optional, "kernel_shape": ABSENT}

    def weights(self, op: Op) -> Value:
        """Gives the kernel."""
        return op.operands[3 if op.name == "onnx.QLinearConv" else 1]

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        (batch, channels, *space), (out_batch, maps, *out_space) = dims(op.operands[0]), dims(op.result)
        whole, part, *window = dims(self.weights(op))
        # The weights have all of one side's channels, and one group's share of the other's.
        shared, grouped = (channels, maps) if op.name == "onnx.ConvTranspose" else (maps, channels)
        s.equal(batch, out_batch)
        s.equal(whole, shared)
        if setting(op, "group") == 1:
            s.equal(grouped, part)
        else:
            s.grouped(s.attribute("group"), grouped, part, shared)
        s.keep(batch, out_batch, channels, maps, whole, part)
        per_channel(s, maps, (value for value in tensors(op)[1:] if value != self.weights(op)))
        for axis, (size, taps, result) in enumerate(zip(space, window, out_space, strict=True)):
            s.along(size, taps, result)
            if "output_shape" in op.attrs:
                s.fix(size, taps, result)
            else:
                s.derive(result, self.counter(op, axis), size, taps)
            if "kernel_shape" in op.attrs:
                s.mirror("kernel_shape", axis, taps)

    def is_idle(self, op: Op, name: str) -> bool:
        return name == "kernel_shape" or super().is_idle(op, name)

    def axis_names(self, op: Op) -> Mapping[Value, Sequence[str]]:
        kernel = [f"kernel {name}" for name in spatial_names(op.operands[0].rank - 2)]
        weights = {self.weights(op): ["output channels", "channels in a group", *kernel]}
        return {**super().axis_names(op), **(weights if op.name != "onnx.ConvTranspose" else {})}

    def terms(self, op: Op) -> int:
        return math.prod(self.weights(op).shape[1:])

    def summands(self, op: Op, operands: Sequence[Array], outputs: Array) -> Summands | None:
        if op.name != "onnx.Conv":
            return None
        index = np.unravel_index(outputs, op.result.shape)
        start = operands[2][index[1]] if len(operands) > 2 else None
        return summands.of_convolution(operands[0], operands[1], self.windows(op), index)._replace(start=start)


@MODELS.register("onnx", "AveragePool GlobalAveragePool GlobalLpPool GlobalMaxPool LpPool MaxPool")
class Pool(_Windowed):
    """A pool."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        source, result = dims(op.operands[0]), dims(op.result)
        s.same_shape(*(value for value in op.results if value.type.is_tensor))
        s.keep(*source[:2], *result[:2])
        s.equal(source[0], result[0])
        s.equal(source[1], result[1])
        for axis, (size, out) in enumerate(zip(source[2:], result[2:], strict=True)):
            s.along(size, out)
            if "Global" in op.name:
                s.fix(out)
            else:
                self._constrain_window(op, s, axis, size, out)

    def _constrain_window(self, op: Op, s: OpConstraints, axis: int, size: Dim, out: Dim) -> None:
        window = s.attribute("kernel_shape", axis)
        s.derive(out, self.counter(op, axis), size, window)
        # A window that lies wholly in the padding has no value.
        s.require(partial(int.__lt__, max(numbers(op, "pads")[axis :: op.result.rank - 2], default=0)), window)

    def terms(self, op: Op) -> int:
        return math.prod(op.get("kernel_shape") or op.operands[0].shape[2:])

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        yield from super().undefined_behaviour(op, operands, results)
        if "kernel_shape" not in op.attrs or setting(op, "count_include_pad") or "SAME" in setting(op, "auto_pad", ""):
            return
        empty = []
        for window, taps, size, count in zip(
            self.windows(op), op["kernel_shape"], operands[0].shape[2:], results[0].shape[2:]
        ):
            places = np.add.outer(
                np.arange(count) * window.stride - window.low_padding, np.arange(taps) * window.dilation
            )
            empty.append(((places < 0) | (places >= size)).all(axis=1))
        if (mask := reduce(np.logical_or.outer, empty)).any():
            yield UndefinedBehaviour("a pool window that lies wholly in the padding", tuple(range(len(results))), mask)
