"""Ops that work element by element."""

from collections.abc import Iterator

import numpy as np

from reducer.ir import Array, Arrays, Op
from reducer.ir.axes import without
from reducer.ir.op_model import ABSENT, Exact, OpModel, Rounding, UndefinedBehaviour
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.ir.types import bit_width, is_complex, is_float
from reducer.languages import arithmetic, shared_models
from reducer.languages.stablehlo.table import MODELS


@MODELS.register("stablehlo", "cbrt exponential rsqrt sqrt", has_relative_error=True)
@MODELS.register(
    "stablehlo",
    """atan2 cosine exponential_minus_one log log_plus_one logistic sine tan tanh uniform_dequantize
    uniform_quantize""",
)
@MODELS.register(
    "chlo",
    """_asin_acos_kernel acos acosh asin asinh atan atanh bessel_i1e cosh digamma erf erf_inv erfc lgamma polygamma
    sinh tan zeta""",
)
@MODELS.register("stablehlo", "power", exact_operands=(1,), has_relative_error=True)
class Elementwise(OpModel):
    """An approximated function of operands of one shape."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        # select and clamp also take scalars.
        s.same_shape(op.result, *(value for value in op.operands if value.rank))


@MODELS.register("stablehlo", "add subtract")
@MODELS.register("chlo", "square")
@MODELS.register("stablehlo", "multiply", identity=1)
class Arithmetic(Elementwise):
    """An elementwise op that rounds once."""

    rounds = Rounding.ONCE


@MODELS.register(
    "stablehlo",
    """abs and clamp complex count_leading_zeros imag is_finite maximum minimum negate not or popcnt real select
    xor""",
)
@MODELS.register("chlo", "conj constant_like is_inf is_neg_inf is_pos_inf mulhi")
@MODELS.register("sdy", "reshard sharding_constraint")
@MODELS.register("stablehlo", "ceil floor reduce_precision round_nearest_afz round_nearest_even sign", has_steps=True)
@MODELS.register("chlo", "next_after", depends_on_width=True)
class ExactElementwise(Elementwise):
    """An elementwise op that does not round."""

    def rounding(self, op: Op) -> Rounding:
        is_norm = op.name.endswith(("abs", "sign")) and is_complex(op.operands[0].type.element)
        return Rounding.APPROXIMATE if is_norm else Rounding.NONE


@MODELS.register("stablehlo", "shift_left shift_right_arithmetic shift_right_logical")
class Shift(ExactElementwise):
    """A shift of bits."""

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        return arithmetic.shift_past_width(operands[1], is_defined=True)


@MODELS.register("stablehlo", "compare")
class Compare(ExactElementwise):
    """A comparison."""

    optional = {"compare_type": ABSENT}

    def is_idle(self, op: Op, name: str) -> bool:
        return name != "compare_type" or "TOTALORDER" not in op[name].text

    def refit(self, op: Op) -> Op:
        element = op.operands[0].type.element
        signed = "UNSIGNED" if element == "i1" or element.startswith("u") else " SIGNED"
        fitting = ("FLOAT", "TOTALORDER") if is_float(element) or is_complex(element) else (signed,)
        fits = "compare_type" not in op.attrs or any(word in op["compare_type"].text for word in fitting)
        return op if fits else op.with_attrs(compare_type=None)


@MODELS.register("stablehlo", "divide")
@MODELS.register("stablehlo", "remainder", has_steps=True)
class Division(shared_models.Division, Elementwise):
    """A quotient or a remainder. A GPU may get the remainder from a rounded quotient."""

    has_relative_error = True


@MODELS.register("stablehlo", "convert", is_conversion=True)
class Convert(Elementwise):
    """A change of element type."""

    def rounding(self, op: Op) -> Rounding:
        return arithmetic.conversion_rounding(op)

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        return arithmetic.undefined_conversion(operands[0], op.result.type.element)


@MODELS.register("stablehlo", "bitcast_convert", depends_on_width=True)
class Bitcast(Exact):
    """Reads the bits as another type."""

    def verifier_error(self, op: Op) -> str | None:
        bits = {v.type.size * bit_width(v.type.element) for v in (*op.operands, *op.results) if v.type.is_tensor}
        return "bitcast_convert changes the number of bits" if len(bits) > 1 else None

    def constrain(self, op: Op, s: OpConstraints) -> None:
        narrow, wide = sorted((dims(op.operands[0]), dims(op.result)), key=len)
        s.same_axes(narrow, wide)
        s.fix(*wide[len(narrow) :])
        s.keep(*wide[len(narrow) :])

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        if is_float(op.operands[0].type.element) and np.isnan(operands[0]).any():
            yield UndefinedBehaviour("the bits of a NaN")


@MODELS.register(
    "chlo",
    """broadcast_add broadcast_and broadcast_atan2 broadcast_compare broadcast_complex
    broadcast_maximum broadcast_minimum broadcast_multiply broadcast_or broadcast_polygamma
    broadcast_select broadcast_shift_left broadcast_shift_right_arithmetic
    broadcast_shift_right_logical broadcast_subtract broadcast_xor broadcast_zeta""",
)
@MODELS.register("chlo", "broadcast_power", exact_operands=(1,))
@MODELS.register("chlo", "broadcast_next_after", depends_on_width=True)
class Broadcasting(Elementwise):
    """An elementwise op of CHLO, which broadcasts its operands."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        if "broadcast_dimensions" in op.attrs:
            s.pin_everything()
        else:
            s.broadcast(map(dims, op.operands), dims(op.result))


@MODELS.register("chlo", "broadcast_divide")
@MODELS.register("chlo", "broadcast_remainder", has_steps=True)
class BroadcastingDivision(Broadcasting, Division):
    """A quotient or a remainder of broadcast operands."""

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        def placed(array: Array) -> Array:
            if "broadcast_dimensions" not in op.attrs or array.ndim == op.result.rank:
                return array
            return np.expand_dims(array, without(range(op.result.rank), op["broadcast_dimensions"]))

        return arithmetic.undefined_division(placed(operands[0]), placed(operands[1]))
