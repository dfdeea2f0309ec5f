"""Rounds once where NumPy would round twice, and in the modes that it lacks.

Most of it rests on rounding to odd: an inexact result gets its last bit set, so that a second rounding to a type
with at least two bits less gives what one rounding would have.
"""

from fractions import Fraction
from typing import Any

import ml_dtypes
import numpy as np

from reducer.ir import Array

#: In the order of their numbers in arith's enum.
MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
#: Between this and its inverse, no step of an f64 `fused_multiply_add` overflows or underflows.
_SAFE_MAGNITUDE = 2.0**400


def nearest(array: Array, dtype: np.dtype[Any]) -> Array:
    """Rounds real numbers to a float type of ml_dtypes, whose own conversion goes through f32."""
    if array.dtype.kind in "iu":
        low = array.astype(np.uint32)
        array = _odd_sum((array - low).astype(np.float64), low.astype(np.float64))
    single = array.astype(np.float32)
    return _odd(single, single != array, np.abs(single) > np.abs(array)).astype(dtype)


def directed(exact: Array, rounded: Array, mode: str) -> Array:
    """Turns the nearest numbers into those that another rounding mode gives."""
    largest = float(ml_dtypes.finfo(rounded.dtype).max)
    near = np.where(np.abs(exact) > largest, np.copysign(largest, exact).astype(rounded.dtype), rounded)
    error = near.astype(np.float64) - exact
    # Floats of one sign are in the order of their bits.
    step = np.where(np.abs(near.astype(np.float64)) > np.abs(exact), -1, 1)
    bits = near.view(f"u{near.itemsize}")
    other = np.copysign((bits + step).astype(bits.dtype).view(near.dtype).astype(np.float64), exact)
    is_tie = (np.abs(other - exact) == np.abs(error)) & (step > 0)
    moves = {"downward": error > 0, "upward": error < 0, "toward_zero": step < 0, "to_nearest_away": is_tie}[mode]
    result = np.where(moves, other.astype(near.dtype), near)
    if mode != "to_nearest_away":
        beyond = np.copysign(np.inf, exact).astype(near.dtype)
        return np.where(np.isinf(exact) | (moves & (np.abs(exact) > largest)), beyond, result)
    halfway = largest + 2.0 ** np.floor(np.log2(largest)) * float(ml_dtypes.finfo(near.dtype).eps) / 2
    return np.where(np.abs(exact) >= halfway, np.copysign(np.inf, exact).astype(near.dtype), result)


def narrow_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """Gives `a * b + c` for floats of up to 32 bits, as an f64 that is safe to round again."""
    return _odd_sum(a * b, c)


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """Gives `a * b + c` for f64, rounded once."""
    a, b, c = np.broadcast_arrays(a, b, c)
    product, product_error = _exact_product(a, b)
    total, total_error = _exact_sum(c, product)
    has_product = np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)
    result = np.where(has_product, np.where(np.isfinite(c), total + _odd_sum(total_error, product_error), c), total)
    is_extreme = np.any(
        [(x != 0) & ((abs(x) > _SAFE_MAGNITUDE) | (abs(x) < 1 / _SAFE_MAGNITUDE)) for x in (a, b, c)], 0
    )
    slow = has_product & np.isfinite(c) & is_extreme
    result[slow] = [_float(Fraction(x) * Fraction(y) + Fraction(z)) for x, y, z in zip(a[slow], b[slow], c[slow])]
    return result


def _float(number: Fraction) -> float:
    try:
        return float(number)
    except OverflowError:
        return np.inf if number > 0 else -np.inf


def _odd(rounded: Array, is_inexact: Array, is_too_large: Array) -> Array:
    bits = np.asarray(rounded).view(f"u{rounded.itemsize}")
    return np.asarray((bits - is_too_large) | is_inexact).view(rounded.dtype)


def _odd_sum(a: Array, b: Array) -> Array:
    total, error = _exact_sum(a, b)
    is_inexact = np.abs(error) > 0
    return _odd(total, is_inexact, is_inexact & (np.signbit(error) != np.signbit(total)))


def _exact_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Gives the rounded sum and its error, by Knuth's TwoSum."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def _exact_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Gives the rounded product and its error, by Dekker's method."""
    product, (a_high, a_low), (b_high, b_low) = a * b, _halves(a), _halves(b)
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: Array) -> tuple[Array, Array]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high
