"""Implements the arithmetic of LLVM's dialect, in each type's own precision. Poison is any value."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from reducer.interpreter import floats
from reducer.interpreter.arithmetic import ORDERS, as_f64, element_of
from reducer.interpreter.simt.machine import ThreadMachine, implementation, implementation_named
from reducer.interpreter.simt.values import aligned
from reducer.interpreter.values import CannotEvaluate, dtype_of, signed, stored, unsigned, width
from reducer.ir import Array, Op
from reducer.ir.types import is_float

_Function = Callable[..., Any]
#: The integer types that NumPy wraps by itself.
_NATIVE = {f"i{8 * size}": (np.dtype(f"i{size}"), np.dtype(f"u{size}")) for size in (1, 2, 4, 8)}
_OF_SIGNED: dict[str, _Function] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "and": np.bitwise_and, "or": np.bitwise_or,
    "xor": np.bitwise_xor, "shl": np.left_shift, "ashr": np.right_shift, "srem": np.fmod,
    "sdiv": lambda a, b: (a - np.fmod(a, b)) // b, "intr.smax": np.maximum, "intr.smin": np.minimum,
    "intr.abs": np.abs, "sext": np.asarray, "trunc": np.asarray, "sitofp": np.asarray,
}  # fmt: skip
_OF_UNSIGNED: dict[str, _Function] = {
    "udiv": np.floor_divide, "urem": np.remainder, "lshr": np.right_shift, "intr.umax": np.maximum,
    "intr.umin": np.minimum, "intr.ctpop": np.bitwise_count, "zext": np.asarray, "uitofp": np.asarray,
}  # fmt: skip
_OF_FLOATS: dict[str, _Function] = {
    "fadd": np.add, "fsub": np.subtract, "fmul": np.multiply, "fdiv": np.divide, "frem": np.fmod, "fneg": np.negative,
    "intr.fabs": np.abs, "intr.maxnum": np.fmax, "intr.minnum": np.fmin, "intr.maximum": floats.maximum,
    "intr.minimum": floats.minimum, "fpext": np.asarray, "fptrunc": np.asarray,
}  # fmt: skip
#: What LLVM's intrinsics and the device libraries call the math dialect's ops, where that differs.
_MATH_NAMES = {
    "fabs": "absf", "pow": "powf", "powi": "fpowi", "pown": "fpowi", "rint": "roundeven", "nearbyint": "roundeven",
}  # fmt: skip
_OTHER_FUNCTIONS: dict[str, _Function] = {
    "fma": lambda a, b, c: a * b + c, "fmuladd": lambda a, b, c: a * b + c, "fmod": np.fmod, "fmax": np.fmax,
    "fmin": np.fmin, "ldexp": np.ldexp, "rcp": np.reciprocal, "rsq": lambda x: 1 / np.sqrt(x),
}  # fmt: skip
#: In the order of their numbers in the dialect's enums.
INTEGER_PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge".split()
FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split()


def as_unsigned(array: Array, element: str) -> Array:
    """Reads integers without their sign."""
    return array.view(_NATIVE[element][1]) if element in _NATIVE else unsigned(array, element)


def _as_signed(array: Array, element: str) -> Array:
    return array if element in _NATIVE else signed(array)


def _converted(array: Array, element: str) -> Array:
    if element in _NATIVE:
        return array.astype(_NATIVE[element][0], copy=False)
    return array if is_float(element) and array.dtype == dtype_of(element) else stored(array, element)


@implementation("llvm", " ".join((*_OF_SIGNED, *_OF_UNSIGNED)))
def _of_integers(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    name, element = op.name[len("llvm.") :], element_of(op.operands[0])
    function, read = (_OF_SIGNED[name], _as_signed) if name in _OF_SIGNED else (_OF_UNSIGNED[name], as_unsigned)
    return _converted(function(*[read(array, element) for array in operands]), element_of(op.result))


@implementation("llvm", " ".join(_OF_FLOATS))
def _of_floats(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return _converted(_OF_FLOATS[op.name[len("llvm.") :]](*operands), element_of(op.result))


@implementation("llvm", "icmp")
def _compare_integers(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Any:
    predicate, element = INTEGER_PREDICATES[op["predicate"]], element_of(op.operands[0])
    read = as_unsigned if predicate[0] == "u" else _as_signed
    return ORDERS[predicate[-2:]](*[read(array, element) for array in operands])


@implementation("llvm", "fcmp")
def _compare_floats(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    predicate, (left, right) = FLOAT_PREDICATES[op["predicate"]], operands
    if_ordered = ORDERS[predicate[1:]](left, right) if predicate[1:] in ORDERS else predicate in ("ord", "true")
    return np.where(np.isnan(left) | np.isnan(right), predicate[0] in "ut", if_ordered)


@implementation("llvm", "fptosi fptoui")
def _to_integer(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return stored(
        as_f64(operands[0]).astype(np.uint64 if op.name == "llvm.fptoui" else np.int64), element_of(op.result)
    )


@implementation("llvm", "intr.ctlz intr.cttz")
def _count_zeros(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Any:
    name = op.name.replace("llvm.intr", "math")
    return implementation_named(name)(machine, replace(op, name=name), operands)


@implementation("llvm", "intr.fshl intr.fshr")
def _funnel_shift(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    element = element_of(op.result)
    (high, low, count), bits = (unsigned(array, element) for array in operands), np.uint64(width(element))
    left = count % bits if op.name.endswith("l") else bits - count % bits
    return stored(high << left | low >> (bits - left), element)


@implementation("llvm", "intr.is.fpclass")
def _is_in_class(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    value = as_f64(operands[0])
    smallest = 2.0 ** {"f16": -14, "f64": -1022}.get(element_of(op.operands[0]), -126)
    # From bit 2 on: -inf, negative normal, subnormal and zero, and the positive ones in reverse.
    rank = np.select([value == 0, np.abs(value) < smallest, np.isfinite(value)], [0, 1, 2], 3)
    bit = np.where(np.isnan(value), 1, np.where(np.signbit(value), 5 - rank, 6 + rank))
    return np.asarray(op["bit"] >> bit & 1 == 1)


@cache
def math_function(name: str) -> _Function | None:
    """Looks up a function of libm or of a device library, such as `powf`, `__ocml_pow_f32` and `__nv_powf`."""
    name, known = re.sub(r"^__(ocml|nv)_(fast_)?|_f\d\d$", "", name), floats.FUNCTIONS["math"] | _OTHER_FUNCTIONS
    candidates = (_MATH_NAMES.get(candidate, candidate) for candidate in (name, name.removesuffix("f")))
    return next((known[candidate] for candidate in candidates if candidate in known), None)


def apply_math(name: str, op: Op, operands: Sequence[Array]) -> Array:
    """Computes a function in f64, and rounds it once."""
    if (function := math_function(name)) is None:
        raise CannotEvaluate(f"it has no {name if op.name == 'llvm.call' else op.name}")
    wide = [array if array.dtype.kind == "i" else as_f64(array) for array in operands]
    return stored(function(*aligned(*wide)), element_of(op.result))
