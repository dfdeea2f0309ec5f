"""Facts of arithmetic that hold in every dialect."""

from collections.abc import Iterator

import ml_dtypes
import numpy as np

from reducer.dialects.rule import Hazard, Rounding
from reducer.ir.data import wide
from reducer.ir.graph import Op
from reducer.ir.types import DTYPES, ELEMENTS, Array, bit_width, integer_range, is_float, is_inexact, is_integer

_STEPS = ("floor", "ceil", "round", "round_nearest_afz", "round_nearest_even", "sign", "remainder", "mod")


def is_step(op: Op) -> bool:
    """Whether the last bit of an operand can move the result by a whole step."""
    floats_in = any(value.type.is_tensor and is_inexact(value.type.element) for value in op.operands)
    discrete_out = any(value.type.is_tensor and not is_inexact(value.type.element) for value in op.results)
    return floats_in and (discrete_out or op.name.rpartition(".")[2].lower() in (*_STEPS, "reduce_precision"))


def division_hazards(dividend: Array, divisor: Array) -> Iterator[Hazard]:
    element = ELEMENTS[divisor.dtype]
    if not is_integer(element):
        return
    dividend, divisor = np.broadcast_arrays(wide(dividend), wide(divisor))
    if (zero := divisor == 0).any():
        yield Hazard("an integer division by zero", mask=zero, undefined=True)
    if element.startswith("i") and (overflow := (divisor == -1) & (dividend == integer_range(element)[0])).any():
        yield Hazard("an integer division that overflows", mask=overflow, undefined=True)


def conversion_hazards(source: Array, element: str) -> Iterator[Hazard]:
    if not is_inexact(ELEMENTS[source.dtype]):
        return
    values = wide(source).real
    if is_integer(element):
        low, high = integer_range(element)
        if (outside := ~((np.trunc(values) >= float(low)) & (np.trunc(values) < float(high + 1)))).any():
            yield Hazard(f"a float-to-integer conversion that overflows {element}", mask=outside)
    elif is_float(element) and bit_width(element) <= 8:
        outside = np.abs(values) > float(ml_dtypes.finfo(DTYPES[element]).max)
        if outside.any():
            yield Hazard(f"a conversion that overflows {element}", mask=outside)


def conversion_rounding(op: Op) -> Rounding:
    """A narrowing conversion may be skipped: compilers are allowed to keep excess precision."""
    source, result = op.operands[0].type.element, op.result.type.element
    widens = source == result or bit_width(result) > bit_width(source)
    return Rounding.NONE if widens else Rounding.ONCE
