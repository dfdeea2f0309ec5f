"""Implements the ops of arith, math and complex on floats. Each is computed in f64, and rounded once."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from reducer.interpreter import rounding
from reducer.interpreter.arithmetic import ORDERS, as_f64, element_of, result_of
from reducer.interpreter.machine import IMPLEMENTATIONS, Machine, implementation
from reducer.interpreter.values import (
    CannotEvaluate,
    Cause,
    Tensor,
    has_free_sign,
    joined,
    marked,
    parts_of,
    settled,
    signed,
    stored,
    width,
)
from reducer.ir import Array, Op
from reducer.ir.types import is_inexact

_Function = Callable[..., Any]


def maximum(a: Array, b: Array) -> Array:
    """Gives the greater, or NaN. -0.0 is less than 0.0."""
    return np.where((a > b) | np.isnan(a) | ((a == b) & np.signbit(b)), a, b)


def minimum(a: Array, b: Array) -> Array:
    """Gives the lesser, or NaN. -0.0 is less than 0.0."""
    return np.where((a < b) | np.isnan(a) | ((a == b) & np.signbit(a)), a, b)


def _of_numbers(pick: _Function, a: Array, b: Array) -> Array:
    return np.where(np.isnan(a), b, np.where(np.isnan(b), a, pick(a, b)))


def _round_away(x: Array) -> Any:
    return np.where(np.abs(x - np.trunc(x)) == 0.5, np.trunc(x) + np.sign(x), np.rint(x))


def _copy_sign(x: Array, sign: Array) -> Array:
    # np.copysign makes a NaN of zero in the types that have no -0.0.
    return np.where(np.signbit(x) == np.signbit(sign), x, -x)


def _integer_power(base: Array, exponent: Array) -> Any:
    # A large exponent is no longer odd as a float.
    return np.copysign(np.float_power(np.abs(base), exponent), np.where(exponent & 1, base, 1))


def _complex(real: Array, imaginary: Array) -> Array:
    return np.stack(np.broadcast_arrays(real, imaginary), -1).view(np.complex128)[..., 0]


def _complex_quotient(a: Any, b: Array) -> Array:
    """Divides. A finite number over an infinite one is zero, as in C and in MLIR's lowering."""
    return np.where(np.isfinite(a) & np.isinf(b), 0, a / b)


_SHARED = {name: getattr(np, name) for name in "cos sin tan tanh exp log sqrt".split()}
FUNCTIONS: dict[str, dict[str, _Function]] = {
    "arith": {
        "addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide, "remf": np.fmod,
        "negf": np.negative, "maximumf": maximum, "minimumf": minimum, "extf": np.positive,
    },
    "math": {
        **_SHARED,
        **{name: getattr(np, name) for name in "cbrt ceil cosh sinh exp2 floor log10 log2 trunc".split()},
        **{name: getattr(np, name) for name in "expm1 log1p isfinite isinf isnan".split()},
        **{f"a{name}": getattr(np, f"arc{name}") for name in "cos cosh sin sinh tan tan2 tanh".split()},
        "absf": np.abs, "copysign": _copy_sign,
        "erf": special.erf, "erfc": special.erfc, "round": _round_away, "roundeven": np.rint,
        # np.power takes a square root where the exponent is 0.5 throughout, which is wrong at -0.0 and -inf.
        "powf": np.float_power, "fpowi": _integer_power, "rsqrt": lambda x: 1 / np.sqrt(x),
    },
    "complex": {
        **_SHARED,
        "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": _complex_quotient, "neg": np.negative,
        "pow": np.float_power, "abs": np.abs, "angle": np.angle, "conj": np.conj, "re": np.real, "im": np.imag,
        "sign": np.sign, "eq": np.equal, "neq": np.not_equal, "create": _complex,
        # NumPy's own lose the real part of a small number, and the limit at -inf.
        "log1p": special.log1p, "expm1": special.expm1, "rsqrt": lambda z: _complex_quotient(1, np.sqrt(z)),
    },
}  # fmt: skip
#: These change at most the sign bit, also of a NaN, and so are not widened.
_SIGN_OPS = ("arith.negf", "math.absf", "math.copysign")
#: In the order of their numbers in arith's enum.
_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split()


def fast_math_flags(op: Op) -> set[str]:
    """Names those of an op's flags that leave results open."""
    words = set(re.findall(r"\w+", op["fastmath"].text)) if "fastmath" in op.attrs else set()
    return {flag for flag in ("nnan", "ninf", "nsz") if words & {flag, "fast"}}


def ruled_out(flags: Collection[str], arrays: Iterable[Array]) -> Array | None:
    """Marks the NaNs and infinities that these flags promise not to be there."""
    tests = [test for flag, test in (("nnan", np.isnan), ("ninf", np.isinf)) if flag in flags]
    return joined(marked(test(array), Cause.FAST_MATH) for array in arrays for test in tests)


def _rounded(function: _Function, op: Op, arrays: Sequence[Array]) -> tuple[Array, Array]:
    """Gives an op's values before and after they are rounded."""
    exact = np.asarray(function(*arrays))
    result, mode = stored(exact, element_of(op.result)), op.get("roundingmode")
    if mode and not op.name.endswith("truncf"):
        raise CannotEvaluate(f"it has no {op.name} that rounds {rounding.MODES[mode]}")
    return exact, rounding.directed(exact, result, rounding.MODES[mode]) if mode else result


def _with_either_sign(array: Array, operand: Tensor, has_nsz: bool) -> list[Array]:
    """Lists an operand's array with each sign that its open zeros and NaNs may have."""
    if operand.poison is None and not has_nsz:
        return [array]
    is_open = operand.either_sign | (has_nsz and array == 0)
    if not (is_open & has_free_sign(array)).any():
        return [array]
    choices = [(part, np.where(is_open & has_free_sign(part), -part, part)) for part in parts_of(array)]
    return [_complex(*pair) for pair in itertools.product(*choices)] if len(choices) > 1 else list(choices[0])


def _differences(first: Array, second: Array) -> Iterable[Array | None]:
    for a, b in zip(parts_of(first), parts_of(second)):
        yield marked((a != b) & ~(np.isnan(a) & np.isnan(b)), Cause.DEPENDS_ON_SIGN)
        yield marked(np.signbit(a) != np.signbit(b), Cause.EITHER_SIGN)


def computed(function: _Function, machine: Machine, op: Op, operands: Sequence[Tensor], *more: Array | None) -> Tensor:
    """Applies a function, and marks what flags or open signs leave open. `more` are the op's own marks."""
    flags, element = fast_math_flags(op), element_of(op.result)
    read = np.asarray if op.name in _SIGN_OPS else as_f64
    arrays = [(read if is_inexact(element_of(v)) else signed)(o.array) for o, v in zip(operands, op.operands)]
    variants = [_with_either_sign(array, operand, "nsz" in flags) for array, operand in zip(arrays, operands)]
    exact, result = _rounded(function, op, arrays)
    poisons = [*more, ruled_out(flags, [*arrays, result]), *(operand.undefined for operand in operands)]
    for others in itertools.islice(itertools.product(*variants), 1, None):
        poisons += _differences(result, _rounded(function, op, others)[1])
    if is_inexact(element):
        # LLVM promises neither the sign nor the payload of a NaN that is computed.
        is_computed = operands[0].either_sign if op.name in _SIGN_OPS else True
        poisons.append(marked(np.isnan(result) & is_computed, Cause.EITHER_SIGN))
        if "nsz" in flags:
            poisons.append(marked(has_free_sign(result) & ~np.isnan(result), Cause.EITHER_SIGN))
        if width(element) < 8:
            # These types have no NaN.
            poisons.append(marked(np.isnan(exact), Cause.OVERFLOW))
    return settled(result, joined(poisons))


for _dialect, _table in FUNCTIONS.items():
    IMPLEMENTATIONS.update({f"{_dialect}.{name}": partial(computed, function) for name, function in _table.items()})


@implementation("arith", "maxnumf minnumf")
def _extreme_number(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    a, b = (as_f64(operand.array) for operand in operands)
    either = marked((a == b) & (np.signbit(a) != np.signbit(b)), Cause.EITHER_SIGN)
    return computed(partial(_of_numbers, maximum if "max" in op.name else minimum), machine, op, operands, either)


@implementation("math", "clampf")
def _clamp(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    crossed = marked(as_f64(operands[1].array) > as_f64(operands[2].array), Cause.BOUNDS)
    return computed(lambda x, low, high: maximum(minimum(x, high), low), machine, op, operands, crossed)


@implementation("math", "fma")
def _fma(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    is_wide = element_of(op.result) == "f64"
    return computed(rounding.fused_multiply_add if is_wide else rounding.narrow_multiply_add, machine, op, operands)


@implementation("arith", "cmpf")
def _compare(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    predicate, (left, right) = _PREDICATES[op["predicate"]], (as_f64(operand.array) for operand in operands)
    unordered = np.isnan(left) | np.isnan(right)
    if_ordered = ORDERS[predicate[1:]](left, right) if predicate[1:] in ORDERS else predicate in ("ord", "true")
    values = np.where(unordered, predicate[0] in "ut", if_ordered)
    return result_of(op, values, operands, ruled_out(fast_math_flags(op), [left, right]))


@implementation("arith", "fptosi fptoui")
def _to_integer(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    values, count = np.trunc(as_f64(operands[0].array)), 2.0 ** width(element_of(op.result))
    low, dtype = (-count / 2, np.int64) if op.name == "arith.fptosi" else (0, np.uint64)
    fits = (values >= low) & (values < low + count)
    return result_of(op, np.where(fits, values, 0).astype(dtype), operands, marked(~fits, Cause.OVERFLOW))
