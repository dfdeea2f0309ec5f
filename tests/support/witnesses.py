"""What an op should give, found with none of the evaluator's code: by MLIR's folders, and by exact arithmetic."""

import math
import re
from fractions import Fraction
from functools import cache

import ml_dtypes
import numpy as np
from iree.compiler import ir, passmanager

from reducer.ir.types import DTYPES


def is_float(type):
    return type[0] in "fb"


def bits_of(type):
    return 64 if type == "index" else int(re.search(r"\d+", type)[0])


def wrapped(number, type):
    """The signed integer with the same low bits."""
    half = 1 << (bits_of(type) - 1)
    return (number + half) % (2 * half) - half


def unsigned(number, type):
    return number % (1 << bits_of(type))


@cache
def limits(type):
    """A float type's bits of fraction, least normal exponent and largest number, and what lies beyond that."""
    info = ml_dtypes.finfo(DTYPES[type])
    beyond = float(info.max) if bits_of(type) < 8 else math.nan if "FN" in type else math.inf
    return info.nmant, info.minexp, float(info.max), beyond


def rounded(number, type, mode="to_nearest_even"):
    """Rounds an integer, a fraction or a float once, as IEEE 754 defines it."""
    fraction_bits, least_exponent, largest, beyond = limits(type)
    if number != number:
        return number
    sign = math.copysign(1, number) if isinstance(number, float) else -1.0 if number < 0 else 1.0
    if abs(number) == math.inf:
        return sign * beyond
    size = abs(Fraction(number))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    step = Fraction(2) ** (max(exponent - (size < Fraction(2) ** exponent), least_exponent) - fraction_bits)
    is_cut = mode in ("toward_zero", "downward" if sign > 0 else "upward")
    nearest = {"to_nearest_even": round, "to_nearest_away": lambda x: math.floor(x + Fraction(1, 2))}
    size = nearest.get(mode, math.floor if is_cut else math.ceil)(size / step) * step
    if size > largest:
        return sign * (largest if is_cut else beyond)
    return 0.0 if not size and "UZ" in type else sign * float(size)


def _literal(number, type):
    if not is_float(type):
        return str(number)
    return hex(int.from_bytes(np.array(number).astype(DTYPES[type]).tobytes(), "little"))


def _number(text, type):
    number = {"true": -1, "false": 0}[text] if text.isalpha() else int(text)
    if not is_float(type):
        return number
    return float(np.array(unsigned(number, type), f"u{DTYPES[type].itemsize}").view(DTYPES[type]))


@cache
def _context():
    context = ir.Context()
    context.enable_multithreading(False)
    return context


def folded(code, types, result, rows):
    """What MLIR's canonicalizer makes of `code`, which turns %p0, %p1, ... into %r. None where it does not fold."""
    integer = f"i{bits_of(result)}" if is_float(result) else result
    ending = f"%bits = arith.bitcast %r : {result} to {integer}" if is_float(result) else ""
    literal, lines = cache(_literal), []
    for index, row in enumerate(rows):
        # The cache takes the two zeros for one key.
        spelled = (literal(number, type) if number else _literal(number, type) for number, type in zip(row, types))
        constants = (f"%p{i} = arith.constant {text} : {type}" for i, (text, type) in enumerate(zip(spelled, types)))
        lines.append("\n".join([*constants, code, ending]).replace("%", f"%n{index}_"))
    results = ", ".join(f"%n{index}_{'bits' if ending else 'r'}" for index in range(len(rows)))
    signature = ", ".join([integer] * len(rows))
    with _context():
        module = ir.Module.parse(
            "\n".join([f"func.func @f() -> ({signature}) {{", *lines, f"return {results} : {signature} }}"])
        )
        passmanager.PassManager.parse("builtin.module(canonicalize)").run(module.operation)
        text = str(module)
    constants = dict(re.findall(r"(%\S+) = arith.constant (\S+)", text))
    returned = re.search(r"return (.*) : ", text)[1].split(", ")
    return [_number(constants[name], result) if name in constants else None for name in returned]
