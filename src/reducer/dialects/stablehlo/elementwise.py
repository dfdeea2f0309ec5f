"""Ops that work element by element."""

from collections.abc import Iterator, Sequence

import numpy as np

from reducer.dialects import arithmetic, sharding
from reducer.dialects.relations import Sizes, dims
from reducer.dialects.rule import ABSENT, Exact, Hazard, Rounding, Rule, rule
from reducer.ir.graph import Op
from reducer.ir.types import Array, bit_width, is_complex, is_float


@rule(
    "stablehlo",
    """atan2 cbrt cosine exponential exponential_minus_one log log_plus_one logistic power rsqrt sine sqrt tan tanh
    uniform_dequantize uniform_quantize""",
)
@rule(
    "chlo",
    """_asin_acos_kernel acos acosh asin asinh atan atanh bessel_i1e cosh digamma erf erf_inv erfc lgamma polygamma
    sinh tan zeta""",
)
class Elementwise(Rule):
    def relate(self, op: Op, s: Sizes) -> None:
        # select and clamp also take scalars.
        s.same_shape(op.result, *(value for value in op.operands if value.rank))


@rule("stablehlo", "add multiply subtract")
@rule("chlo", "square")
class Arithmetic(Elementwise):
    def rounding(self, op: Op) -> Rounding:
        return Rounding.ONCE


@rule(
    "stablehlo",
    """abs and ceil clamp complex count_leading_zeros floor imag is_finite maximum minimum negate not or popcnt real
    reduce_precision round_nearest_afz round_nearest_even select shift_left shift_right_arithmetic
    shift_right_logical sign xor""",
)
@rule("chlo", "conj constant_like is_inf is_neg_inf is_pos_inf mulhi next_after")
@rule("sdy", "reshard sharding_constraint")
class ExactElementwise(Elementwise):
    def rounding(self, op: Op) -> Rounding:
        is_norm = op.name.endswith(("abs", "sign")) and is_complex(op.operands[0].type.element)
        return Rounding.APPROXIMATE if is_norm else Rounding.NONE


@rule("stablehlo", "compare")
class Compare(ExactElementwise):
    optional = {"compare_type": ABSENT}

    def is_idle(self, op: Op, name: str) -> bool:
        return name != "compare_type" or "TOTALORDER" not in op[name].text

    def refit(self, op: Op) -> Op:
        element = op.operands[0].type.element
        signed = "UNSIGNED" if element == "i1" or element.startswith("u") else " SIGNED"
        fitting = ("FLOAT", "TOTALORDER") if is_float(element) or is_complex(element) else (signed,)
        fits = "compare_type" not in op.attrs or any(word in op["compare_type"].text for word in fitting)
        return op if fits else op.with_attrs(compare_type=None)


@rule("stablehlo", "divide remainder")
class Division(Elementwise):
    def rounding(self, op: Op) -> Rounding:
        return Rounding.APPROXIMATE if op.name.endswith("divide") else Rounding.NONE

    def hazards(self, op: Op, operands: Sequence[Array], results: Sequence[Array]) -> Iterator[Hazard]:
        return arithmetic.division_hazards(operands[0], operands[1])


@rule("stablehlo", "convert")
class Convert(Elementwise):
    def rounding(self, op: Op) -> Rounding:
        return arithmetic.conversion_rounding(op)

    def hazards(self, op: Op, operands: Sequence[Array], results: Sequence[Array]) -> Iterator[Hazard]:
        return arithmetic.conversion_hazards(operands[0], op.result.type.element)


@rule("stablehlo", "bitcast_convert")
class Bitcast(Exact):
    def complaint(self, op: Op) -> str | None:
        bits = {v.type.size * bit_width(v.type.element) for v in (*op.operands, *op.results) if v.type.is_tensor}
        return "bitcast_convert changes the number of bits" if len(bits) > 1 else None

    def relate(self, op: Op, s: Sizes) -> None:
        narrow, wide = sorted((dims(op.operands[0]), dims(op.result)), key=len)
        for pair in zip(narrow, wide):
            s.same(*pair)
        s.fix(*wide[len(narrow) :])
        s.keep(*wide[len(narrow) :])

    def hazards(self, op: Op, operands: Sequence[Array], results: Sequence[Array]) -> Iterator[Hazard]:
        if is_float(op.operands[0].type.element) and np.isnan(operands[0]).any():
            yield Hazard("the bits of a NaN")


@rule(
    "chlo",
    """broadcast_add broadcast_and broadcast_atan2 broadcast_compare broadcast_complex broadcast_divide
    broadcast_maximum broadcast_minimum broadcast_multiply broadcast_next_after broadcast_or broadcast_polygamma
    broadcast_power broadcast_remainder broadcast_select broadcast_shift_left broadcast_shift_right_arithmetic
    broadcast_shift_right_logical broadcast_subtract broadcast_xor broadcast_zeta""",
)
class Broadcasting(Rule):
    def relate(self, op: Op, s: Sizes) -> None:
        if "broadcast_dimensions" in op.attrs:
            s.pin_everything()
        else:
            s.broadcast(map(dims, op.operands), dims(op.result))


@rule("stablehlo", "custom_call")
class CustomCall(Rule):
    def relate(self, op: Op, s: Sizes) -> None:
        s.same_shape(op.result, *op.operands) if sharding.is_constraint(op) else s.pin_everything()

    def rounding(self, op: Op) -> Rounding:
        return Rounding.NONE if sharding.is_constraint(op) else Rounding.APPROXIMATE
