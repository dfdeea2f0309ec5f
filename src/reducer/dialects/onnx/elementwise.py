"""Ops that work element by element, with NumPy's broadcasting."""

from collections.abc import Iterator, Sequence

from reducer.dialects import arithmetic
from reducer.dialects.onnx.base import ExactOnnxRule, OnnxRule, per_channel, relate_by_inference, setting, tensors
from reducer.dialects.onnx.protos import element_code
from reducer.dialects.relations import Sizes, dims
from reducer.dialects.rule import Gone, Hazard, Rounding, rule, with_fewer_operands
from reducer.ir.graph import Op
from reducer.ir.types import Array


@rule("onnx", "Constant")
class Constant(ExactOnnxRule):
    def relate_sizes(self, op: Op, s: Sizes) -> None:
        if op.data is None:
            s.pin_everything()

    def simpler(self, op: Op) -> Iterator[Op]:
        return iter(())

    def is_idle(self, op: Op, name: str) -> bool:
        return False


@rule(
    "onnx",
    """Acos Acosh Asin Asinh Atan Atanh Celu Cos Cosh Elu Erf Exp Gelu HardSigmoid HardSwish LeakyRelu Log Mish Pow
    PRelu Reciprocal Selu Shrink Sigmoid Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh""",
)
class Elementwise(OnnxRule):
    def relate_sizes(self, op: Op, s: Sizes) -> None:
        s.broadcast(map(dims, tensors(op)), dims(op.result))
        s.same_shape(*(value for value in op.results if value.type.is_tensor))


@rule(
    "onnx",
    """Abs And BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Ceil Clip Dropout Equal Floor Greater GreaterOrEqual
    Identity IsInf IsNaN Less LessOrEqual Neg Not Or Relu Round Sign ThresholdedRelu Where Xor""",
)
class ExactElementwise(Elementwise):
    is_exact = True


@rule("onnx", "Add Mul Sub")
class Arithmetic(Elementwise):
    def rounding(self, op: Op) -> Rounding:
        return Rounding.ONCE


@rule("onnx", "Max Mean Min Sum")
class Variadic(Elementwise):
    def simpler(self, op: Op) -> Iterator[Op]:
        return with_fewer_operands(op)

    def rounding(self, op: Op) -> Rounding:
        return Rounding.SUM if op.name in ("onnx.Mean", "onnx.Sum") else Rounding.NONE


@rule("onnx", "Div Mod")
class Division(Elementwise):
    def rounding(self, op: Op) -> Rounding:
        return Rounding.APPROXIMATE if op.name == "onnx.Div" else Rounding.NONE

    def hazards(self, op: Op, operands: Sequence[Array], results: Sequence[Array]) -> Iterator[Hazard]:
        return arithmetic.division_hazards(operands[0], operands[1])


@rule("onnx", "Cast CastLike")
class Cast(OnnxRule):
    def relate_sizes(self, op: Op, s: Sizes) -> None:
        s.same_shape(op.result, op.operands[0])

    def refit(self, op: Op) -> Op:
        return (
            op.with_attrs(to=element_code(op.result.type.element))
            if "to" in op.attrs and op.result.type.is_tensor
            else op
        )

    def rounding(self, op: Op) -> Rounding:
        return arithmetic.conversion_rounding(op) if op.result.type.is_tensor and tensors(op) else Rounding.NONE

    def hazards(self, op: Op, operands: Sequence[Array], results: Sequence[Array]) -> Iterator[Hazard]:
        return arithmetic.conversion_hazards(operands[0], op.result.type.element)


@rule("onnx", "DequantizeLinear DynamicQuantizeLinear QuantizeLinear")
class Quantisation(OnnxRule):
    def relate_sizes(self, op: Op, s: Sizes) -> None:
        source, *parameters = tensors(op)
        if setting(op, "block_size"):
            relate_by_inference(op, s)
            s.fix(dims(source)[setting(op, "axis")])
            return
        s.same_shape(op.result, source)
        if any(value.type.size > 1 for value in parameters):
            per_channel(s, dims(source)[setting(op, "axis", 1)], parameters)
        elif parameters:
            s.fix(*(dim for value in parameters for dim in dims(value)))
            s.along(*(dim for value in parameters for dim in dims(value)))

    def drop(self, op: Op, gone: Gone) -> Op | None:
        per_tensor = all(value.type.size == 1 for value in tensors(op)[1:])
        return op.with_attrs(axis=None) if per_tensor else super().drop(op, gone)
