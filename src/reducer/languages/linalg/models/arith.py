"""The ops of arith, math and complex, on scalars and on whole tensors."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from reducer.ir import Op, Value
from reducer.ir.attributes import encode
from reducer.ir.op_model import ABSENT, Exact, OpModel, Rounding
from reducer.ir.shape_relations import OpConstraints
from reducer.ir.types import bit_width, is_float, is_mx
from reducer.languages.linalg import scalars
from reducer.languages.linalg.table import MODELS


@MODELS.register("math", "*")
@MODELS.register("complex", "*")
@MODELS.register("arith", "divf", has_relative_error=True)
@MODELS.register("arith", "remf", has_steps=True, has_relative_error=True)
@MODELS.register("math", "cbrt exp exp2 fpowi rsqrt sqrt", has_relative_error=True)
@MODELS.register("math", "powf", exact_operands=(1,), has_relative_error=True)
class Elementwise(OpModel):
    """Computes each element from the operands' elements at the same place."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shape(*(value for value in op.operands + op.results if value.type.is_tensor))

    def defaults(self, op: Op) -> Mapping[str, Any]:
        flags = (name for name in ("fastmath", "overflowFlags") if name in op.attrs)
        return {**super().defaults(op), **dict.fromkeys(flags, ABSENT)}


@MODELS.register("arith", "addf subf mulf")
@MODELS.register("math", "fma")
class RoundedOnce(Elementwise):
    """Gives the nearest number to the true result."""

    rounds = Rounding.ONCE


@MODELS.register("arith", "*")
@MODELS.register("math", "absf absi copysign ctlz ctpop cttz ipowi isfinite isinf isnan clampf")
@MODELS.register("math", "ceil floor round roundeven trunc", has_steps=True)
@MODELS.register("complex", "create re im neg conj")
class Unrounded(Exact, Elementwise):
    """Has only one right result."""


@MODELS.register("arith", "constant")
@MODELS.register("util", "unfoldable_constant")
@MODELS.register("flow", "tensor.constant")
@MODELS.register("tosa", "const")
class Constant(Exact):
    """A tensor of any shape, or a scalar."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        if op.data is None:
            s.pin(op.result)

    def refit(self, op: Op) -> Op:
        if (number := scalars.number_of(op)) is None or encode(op["value"]).endswith(f": {op.result.type}"):
            return op
        return scalars.constant(number, op.result, op.id)


@MODELS.register("arith", "bitcast", is_bitcast=True, depends_on_width=True)
class Bitcast(Unrounded):
    """Reads the same bits as another type."""


@MODELS.register("arith", "extf truncf extsi extui trunci sitofp uitofp fptosi fptoui")
class Cast(Elementwise):
    """Converts between types. Its name follows them."""

    def refit(self, op: Op) -> Op:
        source, result = op.operands[0].type.element, op.result.type.element
        if source == result:
            return replace(op, name=scalars.IDLE_CAST, attrs={})
        if is_float(source) != is_float(result) or (bit_width(result) > bit_width(source)) == ("ext" in op.name):
            return op
        narrowing, widening = ("truncf", "extf") if is_float(source) else ("trunci", "extsi")
        return replace(op, name=f"arith.{narrowing if 'ext' in op.name else widening}", attrs={})

    def only_converts(self, op: Op) -> bool:
        return True

    def is_discontinuous(self, op: Op) -> bool:
        return _quantises(op) or super().is_discontinuous(op)

    def rounding(self, op: Op) -> Rounding:
        if _quantises(op):
            return Rounding.NONE
        # A compiler may keep the precision that a narrowing would lose.
        return Rounding.ONCE if op.name.endswith(("truncf", "itofp")) else Rounding.NONE


def _quantises(op: Op) -> bool:
    """Says whether a cast rounds to steps that are the purpose of the program, so that no compiler skips it."""
    return op.name == "arith.truncf" and is_mx(op.result.type.element)


@MODELS.register("arith", "scaling_extf")
@MODELS.register("arith", "scaling_truncf", has_steps=True)
class Scaling(Unrounded):
    """Converts between a wide type and a narrow one that is scaled by a power of two."""

    def fixed_elements(self, op: Op) -> Iterable[Value]:
        # A scale of a wider type verifies, but all except its exponent is thrown away.
        return op.result if self.has_steps else op.operands[0], op.operands[1]
