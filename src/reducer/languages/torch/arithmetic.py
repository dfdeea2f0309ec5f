"""How the ops that compute round, and the terms of those that are plain sums."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from reducer.ir import Array, Arrays, Op, Value, summands
from reducer.ir.op_model import Rounding, UndefinedBehaviour, spatial_names
from reducer.ir.summands import Summands, Window
from reducer.languages.arithmetic import offset_by_mean, shift_past_width, undefined_division
from reducer.languages.torch.base import MODELS, AtenModel, arrays_by_name, named_axes, tensors


@MODELS.register("torch.aten", "add mul rsub square sub")
class RoundedOnce(AtenModel):
    """An op that IEEE 754 defines. A scalar or an `alpha` is one more rounding."""

    def rounding(self, op: Op) -> Rounding:
        scalars = (value for name in ("other", "alpha") if isinstance(value := op.get(name), int | float))
        is_plain = all(scalar in (0, 1, -1, 2, 0.5) for scalar in scalars)
        return Rounding.ONCE if is_plain else Rounding.APPROXIMATE


@MODELS.register("torch.aten", "float_power pow", exact_operands=(1,), has_relative_error=True)
@MODELS.register("torch.aten", "exp exp2 reciprocal rsqrt sqrt", has_relative_error=True)
@MODELS.register("torch.aten", "arange linspace logspace")
class Approximate(AtenModel):
    """A function of each element by itself."""

    def rounding(self, op: Op) -> Rounding:
        return Rounding.APPROXIMATE


@MODELS.register("torch.aten", "div true_divide", has_relative_error=True)
@MODELS.register("torch.aten", "floor_divide fmod remainder", has_steps=True)
class Division(Approximate):
    """A quotient or a remainder."""

    def is_discontinuous(self, op: Op) -> bool:
        return "rounding_mode" in op.attrs or super().is_discontinuous(op)

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        if len(operands) == 2 and results and results[0].dtype.kind in "iu":
            yield from undefined_division(operands[0], operands[1])


@MODELS.register("torch.aten", "__lshift__ __rshift__ bitwise_left_shift bitwise_right_shift")
class Shift(AtenModel):
    """A shift of bits."""

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        if results and (amounts := arrays_by_name(op, operands).get("other")) is not None:
            yield from shift_past_width(np.asarray(amounts).astype(results[0].dtype), is_defined=False)


@MODELS.register("torch.aten", "sum", is_composite=False, is_plain_sum=True)
class Sum(AtenModel):
    """A sum along some axes, or along all."""

    def summands(self, op: Op, operands: Sequence[Array], outputs: Array) -> Summands | None:
        if not operands[0].ndim or len(op.operands) > 1:
            return None
        return summands.of_reduction(operands[0], named_axes(op) or range(operands[0].ndim), outputs)


@MODELS.register("torch.aten", "bmm dot linear matmul mm mv", is_matmul=True, is_composite=False)
@MODELS.register("torch.aten", "addmm addmv baddbmm", is_matmul=True, is_composite=False, summed_operand=1)
class Matmul(AtenModel):
    """A product of matrices, perhaps with a bias."""

    is_plain_sum = True

    def terms(self, op: Op) -> int:
        return op.operands[self.summed_operand].shape[-1] + len(op.operands) - 2

    def summands(self, op: Op, operands: Sequence[Array], outputs: Array) -> Summands | None:
        if op.get("alpha", 1) != 1 or op.get("beta", 1) != 1:
            return None
        others = list(operands)
        left, right = others.pop(self.summed_operand), others.pop(self.summed_operand)
        products = summands.of_matmul(left, right.T if "linear" in op.name else right, outputs)
        return products._replace(start=np.broadcast_to(others[0], op.result.shape).flat[outputs] if others else None)


@MODELS.register("torch.aten", "einsum tensordot", is_matmul=True)
class Einsum(AtenModel):
    """Any contraction."""

    def terms(self, op: Op) -> int:
        # Exact for a product of two matrices, and too many for a batch of them.
        sizes = math.prod(value.type.size for value in tensors(op))
        return max(min(math.isqrt(sizes // max(op.result.type.size, 1)), max(v.type.size for v in tensors(op))), 2)


@MODELS.register(
    "torch.aten",
    "_convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution",
    is_matmul=True,
    is_composite=False,
)
class Convolution(AtenModel):
    """A convolution of [batch, channel, ...] by [output, channel in its group, ...]."""

    def _is_plain(self, op: Op) -> bool:
        return "transpose" not in op.name and not op.get("transposed") and op.operands[0].rank == op.operands[1].rank

    def terms(self, op: Op) -> int:
        kernel = op.operands[1].shape
        return math.prod(kernel[2:]) * (kernel[1] if self._is_plain(op) else max(kernel[:2])) + len(op.operands) - 2

    def summands(self, op: Op, operands: Sequence[Array], outputs: Array) -> Summands | None:
        lists = [op.get(name) for name in ("stride", "padding", "dilation")]
        if not self._is_plain(op) or len(operands) != len(op.operands) or not all(isinstance(x, tuple) for x in lists):
            return None
        windows = [Window(*numbers) for numbers in zip(*(np.resize(x, op.result.rank - 2).tolist() for x in lists))]
        index = np.unravel_index(outputs, op.result.shape)
        products = summands.of_convolution(operands[0], operands[1], windows, index)
        return products._replace(start=operands[2][index[1]] if len(operands) > 2 else None)

    def axis_names(self, op: Op) -> Mapping[Value, Sequence[str]]:
        if not self._is_plain(op):
            return {}
        places = spatial_names(op.result.rank - 2)
        return {
            op.operands[0]: ["images", "input channels", *places],
            op.operands[1]: ["output channels", "channels in a group", *(f"kernel {name}" for name in places)],
        }


@MODELS.register(
    "torch.aten", "_scaled_dot_product_flash_attention_for_cpu scaled_dot_product_attention", is_matmul=True
)
class Attention(AtenModel):
    """softmax(Q K') V."""

    summed_operand = 2

    def terms(self, op: Op) -> int:
        return max(op.operands[1].shape[-2:])


@MODELS.register(
    "torch.aten",
    """_native_batch_norm_legit batch_norm group_norm instance_norm layer_norm native_batch_norm native_group_norm
    native_layer_norm rms_norm""",
)
class Normalisation(AtenModel):
    """Divides by a deviation, which is a sum over each sample or each channel."""

    def terms(self, op: Op) -> int:
        source = op.operands[0]
        if "running_mean" in op.attrs and not op.get("training"):
            return 2
        if all(type(size) is int for size in op.get("normalized_shape", [None])):
            return max(math.prod(op["normalized_shape"]), 2)
        return max(source.type.size // max(min(source.shape[:2]), 1), 2)

    def offset_by_mean(self, op: Op, operand: Array, result: Array) -> float:
        sums_a_mean = "rms" not in op.name and self.terms(op) > 2
        return offset_by_mean(operand, result, self.terms(op)) if sums_a_mean else 0
