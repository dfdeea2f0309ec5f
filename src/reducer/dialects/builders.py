"""The few ops that we write ourselves, in the dialect of the value that they act on."""

from collections.abc import Iterator, Sequence

from reducer.ir.graph import Op, Value
from reducer.ir.types import Form


def _op(name: str, operands: Sequence[Value], ids: Iterator[int], **attrs: object) -> Op:
    return Op(next(ids), name, tuple(operands), (Value(next(ids), operands[0].type),), attrs)


def cheap_op(value: Value, ids: Iterator[int]) -> Op:
    """An op that is its own inverse: negation, or `not` where there is no sign."""
    unsigned = value.type.element == "i1" or value.type.element.startswith("ui")
    if value.type.form is Form.TENSOR:
        return _op("stablehlo.not" if unsigned else "stablehlo.negate", [value], ids)
    name = "Not" if value.type.element == "i1" else "BitwiseNot" if unsigned else "Neg"
    return _op(f"onnx.{name}", [value], ids)


CHEAP_OPS = frozenset({"stablehlo.not", "stablehlo.negate", "onnx.Not", "onnx.BitwiseNot", "onnx.Neg"})


def multiply(value: Value, factor: Value, ids: Iterator[int]) -> Op:
    return _op("stablehlo.multiply" if value.type.form is Form.TENSOR else "onnx.Mul", [value, factor], ids)


def reverse(value: Value, axes: Sequence[int], ids: Iterator[int]) -> Op:
    return _op("stablehlo.reverse", [value], ids, dimensions=tuple(axes))
