"""Implements the ops of arith and math on integers. They are computed in 64 bits, and wrapped."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from reducer.interpreter.arithmetic import ORDERS, element_of, result_of
from reducer.interpreter.machine import Machine, implementation
from reducer.interpreter.values import Cause, Tensor, marked, signed, stored, unsigned, width
from reducer.ir import Array, Op

_Function = Callable[..., Any]


def _ceiling_quotient(a: Array, b: Array) -> Any:
    return a // b + (a % b != 0)


def _power(base: Array, exponent: Array) -> Array:
    """Raises to a power. With a negative exponent, all but 1 and -1 give a fraction, which is cut to 0."""
    power = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, power)


_OF_SIGNED: dict[str, _Function] = {
    "addi": np.add, "subi": np.subtract, "muli": np.multiply, "andi": np.bitwise_and, "ori": np.bitwise_or,
    "xori": np.bitwise_xor, "maxsi": np.maximum, "minsi": np.minimum, "absi": np.abs, "extsi": np.positive,
    "trunci": np.positive, "index_cast": np.positive, "sitofp": np.positive, "shli": np.left_shift,
    "shrsi": np.right_shift, "remsi": np.fmod, "floordivsi": np.floor_divide,
    "divsi": lambda a, b: (a - np.fmod(a, b)) // b, "ceildivsi": _ceiling_quotient, "ipowi": _power,
}  # fmt: skip
_OF_UNSIGNED: dict[str, _Function] = {
    "maxui": np.maximum, "minui": np.minimum, "extui": np.positive, "index_castui": np.positive,
    "uitofp": np.positive, "shrui": np.right_shift, "divui": np.floor_divide, "remui": np.remainder,
    "ceildivui": _ceiling_quotient, "ctpop": np.bitwise_count,
}  # fmt: skip
_IN_MATH = ("absi", "ipowi", "ctpop")
#: In the order of their numbers in arith's enum.
_PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge".split()


def has_wrapped(result: Array, estimate: Any, bits: int) -> Array:
    """Says where an integer result is not the true one, of which `estimate` is the value in f64."""
    # Wrapping moves it by a multiple of 2**bits, which is far more than the estimate is off.
    return np.asarray(np.abs(estimate - result) > 2.0 ** (bits - 1))


def _read(array: Array, element: str, is_signed: bool) -> Array:
    return signed(array) if is_signed else unsigned(array, element)


@implementation("arith", " ".join(name for name in (*_OF_SIGNED, *_OF_UNSIGNED) if name not in _IN_MATH))
@implementation("math", " ".join(_IN_MATH))
def _computed(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    name, element = op.name.partition(".")[2], element_of(op.operands[0])
    is_signed, bits = name in _OF_SIGNED, width(element)
    arrays = [_read(operand.array, element, is_signed) for operand in operands]
    function, poisons = _OF_SIGNED.get(name) or _OF_UNSIGNED[name], []
    if "div" in name or "rem" in name:
        wrong = arrays[1] == 0
        if is_signed and "div" in name:
            wrong = wrong | ((arrays[0] == -(1 << (bits - 1))) & (arrays[1] == -1))
        # An undefined divisor may be zero.
        machine.fault(operands[1].causes != 0, Cause.DIVISION)
        poisons.append(machine.fault(wrong, Cause.DIVISION))
        arrays[1] = np.where(wrong, 1, arrays[1])
    elif name == "ipowi":
        poisons.append(machine.fault((arrays[0] == 0) & (arrays[1] < 0), Cause.DIVISION))
    elif name.startswith("sh"):
        poisons.append(marked(unsigned(operands[1].array, element) >= bits, Cause.OVERFLOW))
    values = function(*arrays)
    poisons += (marked(mask, Cause.OVERFLOW) for mask in _broken_promises(op, function, arrays, values))
    return result_of(op, values, operands, *poisons)


def _broken_promises(op: Op, function: _Function, arrays: Sequence[Array], values: Array) -> Iterator[Array]:
    """Yields where an op's flags do not hold: exact, nneg, nsw and nuw."""
    source, element = element_of(op.operands[0]), element_of(op.result)
    if "isExact" in op.attrs:
        yield (values * arrays[1] if "div" in op.name else values << arrays[1]) != arrays[0]
    if "nonNeg" in op.attrs:
        yield arrays[0] >> (width(source) - 1) != 0
    flags = op["overflowFlags"].text if "overflowFlags" in op.attrs else ""
    for is_signed in (flag == "nsw" for flag in ("nsw", "nuw") if flag in flags):
        floats = [_read(array, source, is_signed).astype(np.float64) for array in arrays]
        estimate = floats[0] * 2.0 ** np.clip(floats[1], 0, 64) if op.name == "arith.shli" else function(*floats)
        yield has_wrapped(_read(stored(values, element), element, is_signed), estimate, width(element))


@implementation("math", "ctlz cttz")
def _count_zeros(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    element = element_of(op.result)
    bits = unsigned(operands[0].array, element)
    if op.name == "math.cttz":
        return result_of(op, np.minimum(np.bitwise_count(~bits & (bits - np.uint64(1))), width(element)), operands)
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | (bits >> np.uint64(shift))
    return result_of(op, width(element) - np.bitwise_count(bits), operands)


@implementation("arith", "mului_extended mulsi_extended")
def _extended_product(machine: Machine, op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    element = element_of(op.result)
    left, right = (
        (unsigned(operand.array, element) if "ui" in op.name else signed(operand.array)).astype(object)
        for operand in operands
    )
    halves = (np.asarray((half & (2**64 - 1)), np.uint64) for half in (left * right, left * right >> width(element)))
    return [result_of(op, half, operands) for half in halves]


@implementation("arith", "cmpi")
def _compare(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    predicate, element = _PREDICATES[op["predicate"]], element_of(op.operands[0])
    arrays = (
        unsigned(operand.array, element) if predicate[0] == "u" else signed(operand.array) for operand in operands
    )
    return result_of(op, ORDERS[predicate[-2:]](*arrays), operands)
