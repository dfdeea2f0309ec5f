"""Facts of arithmetic that hold in every dialect."""

import re
from collections.abc import Iterator

import ml_dtypes
import numpy as np

from reducer.ir import Array, Op
from reducer.ir.data import wide
from reducer.ir.op_model import Rounding, UndefinedBehaviour
from reducer.ir.types import DTYPES, ELEMENTS, bit_width, integer_range, is_float, is_inexact, is_integer


def undefined_division(dividend: Array, divisor: Array) -> Iterator[UndefinedBehaviour]:
    """Finds integer divisions by zero, and those that overflow."""
    element = ELEMENTS[divisor.dtype]
    if not is_integer(element):
        return
    dividend, divisor = np.broadcast_arrays(wide(dividend), wide(divisor))
    if (zero := divisor == 0).any():
        yield UndefinedBehaviour("an integer division by zero", mask=zero, may_crash=True)
    if element.startswith("i") and (overflow := (divisor == -1) & (dividend == integer_range(element)[0])).any():
        yield UndefinedBehaviour("an integer division that overflows", mask=overflow, may_crash=True)


def undefined_conversion(source: Array, element: str) -> Iterator[UndefinedBehaviour]:
    """Finds floats that do not fit the type that they are converted to."""
    if not is_inexact(ELEMENTS[source.dtype]):
        return
    values = wide(source).real
    if is_integer(element):
        low, high = integer_range(element)
        if (outside := ~((np.trunc(values) >= float(low)) & (np.trunc(values) < float(high + 1)))).any():
            yield UndefinedBehaviour(f"a float-to-integer conversion that overflows {element}", mask=outside)
    elif is_float(element) and bit_width(element) <= 8:
        outside = np.abs(values) > float(ml_dtypes.finfo(DTYPES[element]).max)
        if outside.any():
            yield UndefinedBehaviour(f"a conversion that overflows {element}", mask=outside)


def conversion_rounding(op: Op) -> Rounding:
    """Says how a conversion rounds. Compilers may skip a narrowing one, and keep excess precision."""
    source, result = op.operands[0].type.element, op.result.type.element
    widens = source == result or bit_width(result) > bit_width(source)
    return Rounding.NONE if widens else Rounding.ONCE


def ends_in_a_logarithm(op: Op) -> bool:
    """Says whether a framework's op is named as one that takes a logarithm of what it has summed."""
    return re.search("log|loss|entropy|kl_div", op.name, re.IGNORECASE) is not None


def offset_by_mean(operand: Array, result: Array, terms: int) -> float:
    """Gives the largest mean of a normalisation's rows of `terms` elements, on the scale of its result."""
    if not operand.size or operand.size % terms or operand.shape != result.shape:
        return 0
    before, after = (wide(array).reshape(-1, terms) for array in (operand, result))
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.abs(before.mean(1)) / before.std(1) * after.std(1), posinf=0).max())


def shift_past_width(amounts: Array, is_defined: bool) -> Iterator[UndefinedBehaviour]:
    """Finds shifts by a negative amount, or by the width or more. Even where that is defined, it is another case."""
    if ((wide(amounts) < 0) | (wide(amounts) >= bit_width(ELEMENTS[amounts.dtype]))).any():
        yield UndefinedBehaviour("a shift by the width or more", open_results=() if is_defined else (0,))
