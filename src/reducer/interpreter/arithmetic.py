"""Implements arith, math, complex and affine. Floats are computed in f64, and rounded once."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from reducer.interpreter.machine import IMPLEMENTATIONS, Machine, implementation
from reducer.interpreter.values import (
    CannotEvaluate,
    Cause,
    Tensor,
    chosen,
    dtype_of,
    joined,
    layout_of,
    marked,
    settled,
    signed,
    stored,
    unsigned,
    width,
)
from reducer.ir import Array, Op, Value, affine, dense
from reducer.ir.types import type_named
from reducer.languages.linalg import scalars
from reducer.languages.linalg.operands import DYNAMIC, SEGMENTS

_Function = Callable[..., Any]


def _round_away(x: Array) -> Any:
    return np.where(np.abs(x - np.trunc(x)) == 0.5, np.trunc(x) + np.sign(x), np.rint(x))


#: What math and complex call alike.
_SHARED: dict[str, _Function] = {
    **{name: getattr(np, name) for name in "cos sin tan tanh exp expm1 log log1p sqrt".split()},
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
_OF_FLOATS: dict[str, dict[str, _Function]] = {
    "arith": {
        "addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide, "remf": np.fmod,
        "negf": np.negative, "maximumf": np.maximum, "minimumf": np.minimum, "maxnumf": np.fmax, "minnumf": np.fmin,
        "extf": np.positive, "truncf": np.positive,
    },
    "math": {
        **_SHARED,
        **{name: getattr(np, name) for name in "cbrt ceil copysign cosh sinh exp2 floor log10 log2 trunc".split()},
        **{name: getattr(np, name) for name in ["isfinite", "isinf", "isnan"]},
        **{f"a{name}": getattr(np, f"arc{name}") for name in "cos cosh sin sinh tan tan2 tanh".split()},
        "absf": np.abs, "erf": special.erf, "erfc": special.erfc, "powf": np.power, "fpowi": np.power,
        "round": _round_away, "roundeven": np.rint, "fma": lambda a, b, c: a * b + c,
        "clampf": lambda x, low, high: np.maximum(np.minimum(x, high), low),
    },
    "complex": {
        **_SHARED,
        "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "neg": np.negative, "pow": np.power,
        "abs": np.abs, "angle": np.angle, "conj": np.conj, "re": np.real, "im": np.imag, "sign": np.sign,
        "eq": np.equal, "neq": np.not_equal,
        "create": lambda *parts: np.stack(np.broadcast_arrays(*parts), -1).view(np.complex128)[..., 0],
    },
}  # fmt: skip
_OF_SIGNED: dict[str, _Function] = {
    "addi": np.add, "subi": np.subtract, "muli": np.multiply, "andi": np.bitwise_and, "ori": np.bitwise_or,
    "xori": np.bitwise_xor, "maxsi": np.maximum, "minsi": np.minimum, "absi": np.abs, "extsi": np.positive,
    "trunci": np.positive, "index_cast": np.positive, "sitofp": np.positive, "shli": np.left_shift,
    "shrsi": np.right_shift, "remsi": np.fmod, "floordivsi": np.floor_divide,
    "divsi": lambda a, b: (a - np.fmod(a, b)) // b, "ceildivsi": lambda a, b: a // b + (a % b != 0),
    "ipowi": lambda a, b: np.where((b < 0) & (np.abs(a) != 1), 0, np.power(a, np.abs(b))),
}  # fmt: skip
_OF_UNSIGNED: dict[str, _Function] = {
    "maxui": np.maximum, "minui": np.minimum, "extui": np.positive, "index_castui": np.positive,
    "uitofp": np.positive, "shrui": np.right_shift, "divui": np.floor_divide, "remui": np.remainder,
    "ceildivui": lambda a, b: a // b + (a % b != 0), "ctpop": np.bitwise_count,
}  # fmt: skip
_ORDERS: dict[str, _Function] = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
}  # fmt: skip
#: In the order of their numbers in arith's enums.
_INTEGER_PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge".split()
_FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split()


def element_of(value: Value) -> str:
    """Gives the element type of a tensor or a scalar."""
    return layout_of(value.type).element


def as_f64(array: Array) -> Array:
    """Widens floats, real or complex."""
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def _result(op: Op, values: Any, operands: Sequence[Tensor], *poisons: Array | None) -> Tensor:
    return settled(stored(values, element_of(op.result)), joined([*poisons, *(operand.poison for operand in operands)]))


def _of_floats(function: _Function, machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    arrays = [as_f64(operand.array) for operand in operands]
    values, flags = function(*arrays), op["fastmath"].text if "fastmath" in op.attrs else ""
    tests = [test for flag, test in (("nnan", np.isnan), ("ninf", np.isinf)) if flag in flags or "<fast>" in flags]
    ruled_out = (marked(test(array), Cause.FAST_MATH) for test in tests for array in (*arrays, values))
    return _result(op, values, operands, *ruled_out)


for _dialect, _table in _OF_FLOATS.items():
    IMPLEMENTATIONS.update({f"{_dialect}.{name}": partial(_of_floats, function) for name, function in _table.items()})


@implementation("arith", " ".join([*_OF_SIGNED, *_OF_UNSIGNED]))
@implementation("math", "absi ipowi ctpop")
def _of_integers(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    name, element = op.name.partition(".")[2], element_of(op.operands[0])
    is_signed, bits = name in _OF_SIGNED, width(element)
    arrays = [signed(operand.array) if is_signed else unsigned(operand.array, element) for operand in operands]
    function, poisons = _OF_SIGNED.get(name) or _OF_UNSIGNED[name], []
    if "div" in name or "rem" in name:
        wrong = arrays[1] == 0
        if is_signed and "div" in name:
            wrong = wrong | ((arrays[0] == -(1 << (bits - 1))) & (arrays[1] == -1))
        poisons.append(machine.fault(wrong, Cause.DIVISION))
        arrays[1] = np.where(wrong, 1, arrays[1])
    elif name.startswith("sh"):
        poisons.append(marked(unsigned(operands[1].array, element) >= bits, Cause.OVERFLOW))
    values = function(*arrays)
    flags = op["overflowFlags"].text if "overflowFlags" in op.attrs else ""
    if "nsw" in flags:
        poisons.append(marked(signed(stored(values, element_of(op.result))) != values, Cause.OVERFLOW))
    if "nuw" in flags and bits < 64:
        exact = function(*(unsigned(operand.array, element).astype(np.int64) for operand in operands))
        poisons.append(marked(exact >> width(element_of(op.result)) != 0, Cause.OVERFLOW))
    return _result(op, values, operands, *poisons)


@implementation("math", "ctlz cttz")
def _count_zeros(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    element = element_of(op.result)
    bits = unsigned(operands[0].array, element)
    if op.name == "math.cttz":
        return _result(op, np.minimum(np.bitwise_count(~bits & (bits - np.uint64(1))), width(element)), operands)
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | (bits >> np.uint64(shift))
    return _result(op, width(element) - np.bitwise_count(bits), operands)


@implementation("arith", "mului_extended mulsi_extended")
def _extended_product(machine: Machine, op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    element = element_of(op.result)
    left, right = (
        (unsigned(operand.array, element) if "ui" in op.name else signed(operand.array)).astype(object)
        for operand in operands
    )
    halves = (np.asarray((half & (2**64 - 1)), np.uint64) for half in (left * right, left * right >> width(element)))
    return [_result(op, half, operands) for half in halves]


@implementation("arith", "fptosi fptoui")
def _to_integer(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    values, count = np.trunc(as_f64(operands[0].array)), 2.0 ** width(element_of(op.result))
    low, dtype = (-count / 2, np.int64) if op.name == "arith.fptosi" else (0, np.uint64)
    fits = (values >= low) & (values < low + count)
    return _result(op, np.where(fits, values, 0).astype(dtype), operands, marked(~fits, Cause.OVERFLOW))


@implementation("arith", "cmpi")
def _compare_integers(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    predicate, element = _INTEGER_PREDICATES[op["predicate"]], element_of(op.operands[0])
    arrays = (
        unsigned(operand.array, element) if predicate[0] == "u" else signed(operand.array) for operand in operands
    )
    return _result(op, _ORDERS[predicate[-2:]](*arrays), operands)


@implementation("arith", "cmpf")
def _compare_floats(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    predicate, (left, right) = _FLOAT_PREDICATES[op["predicate"]], (as_f64(operand.array) for operand in operands)
    unordered = np.isnan(left) | np.isnan(right)
    if_ordered = _ORDERS[predicate[1:]](left, right) if predicate[1:] in _ORDERS else predicate in ("ord", "true")
    return _result(op, np.where(unordered, predicate[0] in "ut", if_ordered), operands)


@implementation("arith", "select")
def _select(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    picked = chosen(operands[0].array, operands[1], operands[2])
    return settled(picked.array, joined([picked.poison, operands[0].poison]))


@implementation("arith", "bitcast")
@implementation("complex", "bitcast")
@implementation("tensor", "bitcast")
@implementation("builtin", "unrealized_conversion_cast")
def _bitcast(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    if width(element_of(op.result)) != width(element_of(op.operands[0])):
        raise CannotEvaluate(f"it has no {op.name} between types of different widths")
    return Tensor(np.asarray(operands[0].array).view(dtype_of(element_of(op.result))), operands[0].poison)


@implementation("arith", "constant")
@implementation("tosa", "const")
@implementation("torch", "vtensor.literal")
@implementation("util", "unfoldable_constant")
@implementation("flow", "tensor.constant tensor.dynamic_constant")
def _constant(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    if op.data is not None:
        return Tensor(op.data.array)
    if scalars.is_scalar(op.result.type):
        return Tensor(stored(scalars.number_of(replace(op, name=scalars.CONSTANT_OP)), element_of(op.result)))
    text = re.sub(r"(?<=[x<])s(?=i\d+>$)", "", op["value"].text.replace("index>", "i64>"))
    if not text.startswith("dense<") or not (type := type_named(text.rpartition(" : ")[2])).is_tensor:
        raise CannotEvaluate(f"it has no constants of type {op.result.type}")
    return Tensor(dense.from_text(text, type).array)


@implementation("complex", "constant")
def _complex_constant(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    part = element_of(op.result)[len("complex<") : -1]
    words = re.findall(r"(?:\[|, )([^ ,\]]+)", op["value"].text)
    real, imaginary = (scalars.parsed(word, part) for word in words)
    return Tensor(stored(complex(real, imaginary), element_of(op.result)))


@implementation("affine", "apply min max")
def _affine(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    (map,), arrays = affine.maps_in(op["map"].text), [operand.array for operand in operands]
    results = np.broadcast_arrays(*map(arrays[: map.dimensions], arrays[map.dimensions :]))
    return _result(op, (np.max if op.name == "affine.max" else np.min)(results, axis=0), operands)


def _basis(op: Op, given: Sequence[Tensor], count: int) -> list[Any]:
    """Gives the sizes of all positions but the outermost."""
    dynamic = iter(given)
    sizes = [next(dynamic).array if size == DYNAMIC else size for size in op["static_basis"]]
    return sizes[len(sizes) - count + 1 :]


@implementation("affine", "linearize_index")
def _linearize(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    count = op[SEGMENTS][0]
    flat = operands[0].array
    for size, index in zip(_basis(op, operands[count:], count), operands[1:count]):
        flat = flat * size + index.array
    return _result(op, flat, operands)


@implementation("affine", "delinearize_index")
def _delinearize(machine: Machine, op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    flat, inner = operands[0].array, []
    for size in reversed(_basis(op, operands[1:], len(op.results))):
        flat, index = np.divmod(flat, size)
        inner.append(index)
    return [_result(op, index, operands) for index in (flat, *reversed(inner))]
