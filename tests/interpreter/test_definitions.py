"""Each scalar op against MLIR's definition of it, on edge values and on seeded random ones.

The witnesses are MLIR's own folders, exact arithmetic that is written from the definition, and the C library.
The evaluator must give their value, and mark as undefined exactly what the definition leaves open.
"""

import cmath
import ctypes
import ctypes.util
import itertools
import math
import operator
import random
from fractions import Fraction
from functools import cache, partial

import numpy as np
import pytest
from support.linalg import function, generic
from support.modules import case_of
from support.witnesses import bits_of, folded, is_float, limits, rounded, unsigned, wrapped

from reducer.interpreter.machine import IMPLEMENTATIONS
from reducer.interpreter.program import evaluate
from reducer.interpreter.values import CannotEvaluate, Cause
from reducer.ir import Case, Data
from reducer.ir.types import DTYPES
from reducer.languages import base
from reducer.languages.bindings import bindings
from reducer.runtime.attempt import Attempt

ATTEMPT = Attempt(60)
INTEGERS = "i1 i4 i8 i16 i32 i48 i64 index".split()
FLOATS = "f64 f32 f16 bf16 f8E5M2 f8E4M3FN f8E4M3FNUZ".split()
#: What a definition gives for poison or undefined behaviour, for a zero of either sign, and to leave it to the folder.
OPEN, EITHER_ZERO, AS_FOLDED = "open", "either zero", "as folded"
LIBM = ctypes.CDLL(ctypes.util.find_library("m"))
INF, NAN = math.inf, math.nan


@pytest.fixture(autouse=True)
def one_context(monkeypatch):
    """Making a context for each of these small modules would take most of the time."""
    monkeypatch.setattr(base, "fresh_bindings", bindings)


@cache
def values_of(type):
    """The values that are tried in every combination, and those from which more combinations are drawn."""
    draw, bits = random.Random(type), bits_of(type)
    if not is_float(type):
        edges = [0, 1, -1, 2, -3, bits - 1, bits, 1 << (bits - 1), (1 << (bits - 1)) - 1]
        more = [(1 << bits // 2) + step for step in (-1, 0, 1)] + [draw.getrandbits(bits) for _ in range(8)]
        # Just above a tie between two floats, by a bit that a first rounding would lose.
        more += [(1 << (bits - 2)) + (1 << (bits - 2) >> kept) + 1 for kept in (3, 4, 8, 11, 24, 53) if bits > 2]
        return [sorted({wrapped(number, type) for number in numbers}) for numbers in (edges, edges + more)]
    fraction_bits, least_exponent, largest, _ = limits(type)
    denormal, ulp = 2.0 ** (least_exponent - fraction_bits), 2.0**-fraction_bits
    edges = [0.0, -0.0, 1.0, -1.0, INF, -INF, NAN, denormal, largest]
    more = [0.5, 1.5, 2.5, 3.0, 0.5 - ulp / 4, 1 + ulp, 1 - ulp, 1 / ulp + 1, 2.0**least_exponent, denormal, largest]
    more += [2.0**power for power in (7, 8, 31, 32, 63, 64)] + [448.0, 464.0, 65519.0, 65520.0, 2.0**-25]
    more += [1 + 2.0**-kept + nudge for kept in (3, 4, 8, 11, 24) for nudge in (0, ulp)]
    more += [draw.uniform(1, 2) * 2.0 ** draw.randint(-9, 9) for _ in range(8)]
    more = [*edges, *more, *(-number for number in more)]
    return [list({repr(x): x for x in (rounded(x, type) for x in numbers)}.values()) for numbers in (edges, more)]


def rows_of(*types):
    edges, more = zip(*map(values_of, types))
    if len(types) == 1:
        return [(number,) for number in more[0]]
    draw, combinations = random.Random(str(types)), list(itertools.product(*edges))
    return draw.sample(combinations, min(len(combinations), 200)) + [tuple(map(draw.choice, more)) for _ in range(30)]


def evaluated(code, types, result, rows):
    """Runs `code`, which turns %p0, %p1, ... into %r, as a payload. Gives each row's value and cause."""
    for i, type in enumerate(types):
        if type not in DTYPES:
            cast = "index_cast" if type == "index" else "trunci"
            code = f"%q{i} = arith.{cast} %p{i} : i64 to {type}\n" + code.replace(f"%p{i}", f"%q{i}")
    ending = f"linalg.yield %r : {result}"
    if result not in DTYPES:
        cast = "index_cast" if result == "index" else "extsi"
        ending = f"%wide = arith.{cast} %r : {result} to i64\nlinalg.yield %wide : i64"
    held = [type if type in DTYPES else "i64" for type in (*types, result)]
    operands = [f"%x{i}: ?x{type}" for i, type in enumerate(held)]
    op = generic("d", ["d"] * len(held), operands, f"{code}\n{ending}")
    arguments = ", ".join(f"%x{i}: <?x{type}>" for i, type in enumerate(held))
    module = case_of(function(arguments, f"%0 = {op}\nreturn %0 : <?x{held[-1]}>"), *[[0]] * len(held)).module
    columns = [*zip(*rows), [0] * len(rows)]
    (found,) = evaluate(
        Case(module, tuple(Data(np.array(c).astype(DTYPES[t])) for c, t in zip(columns, held))), ATTEMPT
    )
    values = found.array.astype(complex if "complex" in result else float if is_float(result) else np.int64).tolist()
    return list(
        zip(values if is_float(result) or "complex" in result else (wrapped(v, result) for v in values), found.causes)
    )


def check(code, types, result, definition, rows=None, tolerance=0, folds=True):
    """Compares the evaluator with a definition, and with MLIR's folder wherever that gives a value."""
    rows, wrong = rows or rows_of(*types), []
    rights = [definition(*row) for row in rows]
    # A folder may crash on undefined behaviour.
    defined = [row for row, right in zip(rows, rights) if right is not OPEN]
    by_folder = iter(folded(code, types, result, defined) if folds and defined else ())
    for row, right, (value, cause) in zip(rows, rights, evaluated(code, types, result, rows), strict=True):
        fold = None if right is OPEN else next(by_folder, None)
        if right is OPEN:
            is_right = cause > Cause.EITHER_SIGN
        elif right is EITHER_ZERO:
            is_right = value == 0 and cause == Cause.EITHER_SIGN
        else:
            right = fold if right is AS_FOLDED else right if is_float(result) else wrapped(right, result)
            is_right = right is not None and all(same(value, x, tolerance) for x in (right, fold) if x is not None)
            is_right &= cause == 0 or (value != value and cause == Cause.EITHER_SIGN)
        if not is_right:
            wrong.append(f"{row}: {value!r} with cause {cause}, not {right!r} (folded: {fold!r})")
    assert not wrong, f"{code}: {len(wrong)} of {len(rows)} are wrong:\n" + "\n".join(wrong[:4])


def same(value, right, tolerance):
    is_near = tolerance and math.isfinite(right) and value != right
    return (
        abs(value - right) <= tolerance * abs(right) + 1e-307 * bool(right) if is_near else repr(value) == repr(right)
    )


def applied(name, types, middle=""):
    return f"%r = {name} {', '.join(f'%p{i}' for i in range(len(types)))} {middle} : {types[0]}"


# Integers. A definition takes the type and signed numbers.


def without_sign(function):
    return lambda type, *numbers: function(type, *(unsigned(number, type) for number in numbers))


def plain(function):
    return lambda type, *numbers: function(*numbers)


def quotient(to_integer):
    return lambda type, a, b: (
        OPEN if b == 0 or (a, b) == (-(1 << bits_of(type) - 1), -1) else to_integer(Fraction(a, b))
    )


def shift(function):
    return lambda type, a, b: OPEN if unsigned(b, type) >= bits_of(type) else function(a, unsigned(b, type))


def integer_power(type, a, b):
    if b < 0:
        return OPEN if a == 0 else a ** (b % 2) if abs(a) == 1 else 0
    return pow(a, b, 1 << bits_of(type))


BINARY_INTEGER = {
    "arith.addi": plain(operator.add), "arith.subi": plain(operator.sub), "arith.muli": plain(operator.mul),
    "arith.andi": plain(operator.and_), "arith.ori": plain(operator.or_), "arith.xori": plain(operator.xor),
    "arith.maxsi": plain(max), "arith.minsi": plain(min),
    "arith.maxui": without_sign(plain(max)), "arith.minui": without_sign(plain(min)),
    "arith.divsi": quotient(math.trunc), "arith.floordivsi": quotient(math.floor),
    "arith.ceildivsi": quotient(math.ceil), "arith.divui": without_sign(quotient(math.floor)),
    "arith.ceildivui": without_sign(quotient(math.ceil)),
    "arith.remsi": plain(lambda a, b: a - b * math.trunc(Fraction(a, b)) if b else OPEN),
    "arith.remui": without_sign(plain(lambda a, b: a % b if b else OPEN)),
    "arith.shli": shift(operator.lshift), "arith.shrsi": shift(operator.rshift),
    "arith.shrui": without_sign(shift(operator.rshift)), "math.ipowi": integer_power,
}  # fmt: skip
UNARY_INTEGER = {
    "math.absi": plain(abs),
    "math.ctpop": without_sign(plain(int.bit_count)),
    "math.ctlz": without_sign(lambda type, a: bits_of(type) - a.bit_length()),
    "math.cttz": lambda type, a: (a & -a).bit_length() - 1 if a else bits_of(type),
}
ORDERS = {name: getattr(operator, name) for name in "eq ne lt le gt ge".split()}


@pytest.mark.parametrize("name", [*BINARY_INTEGER, *UNARY_INTEGER])
def test_an_integer_op(name):
    # ipowi takes no index.
    for type in INTEGERS[:-1] if name == "math.ipowi" else INTEGERS:
        types = [type] * (1 + (name in BINARY_INTEGER))
        check(applied(name, types), types, type, partial((BINARY_INTEGER | UNARY_INTEGER)[name], type))


def not_wrapping(definition, flag, type, result, *numbers):
    exact = definition(type, *numbers) if flag == "nsw" else without_sign(definition)(type, *numbers)
    return exact if exact is OPEN or exact == (wrapped if flag == "nsw" else unsigned)(exact, result) else OPEN


@pytest.mark.parametrize("flag", ["nsw", "nuw"])
@pytest.mark.parametrize("name", ["arith.addi", "arith.subi", "arith.muli", "arith.shli"])
def test_an_overflow_flag(name, flag):
    for type in INTEGERS:
        definition = partial(not_wrapping, BINARY_INTEGER[name], flag, type, type)
        check(applied(name, [type] * 2, f"overflow<{flag}>"), [type] * 2, type, definition, folds=False)


@pytest.mark.parametrize("name", ["arith.divsi", "arith.divui", "arith.shrsi", "arith.shrui"])
def test_the_exact_flag(name):
    def definition(type, a, b):
        if (value := BINARY_INTEGER[name](type, a, b)) is OPEN:
            return OPEN
        a, b = (a, b) if name == "arith.divsi" else (unsigned(a, type), unsigned(b, type))
        return OPEN if a % (b if "div" in name else 1 << b) else value

    for type in INTEGERS:
        check(applied(name, [type] * 2, "exact"), [type] * 2, type, partial(definition, type), folds=False)


@pytest.mark.parametrize("name", ["mulsi_extended", "mului_extended"])
def test_an_extended_product(name):
    product = without_sign(plain(operator.mul)) if "ui" in name else plain(operator.mul)
    for type, (results, half) in itertools.product(INTEGERS[:-1], [("%r, %high", 0), ("%low, %r", 1)]):
        code, shifted = f"{results} = arith.{name} %p0, %p1 : {type}", half * bits_of(type)
        check(code, [type] * 2, type, lambda a, b: product(type, a, b) >> shifted)  # noqa: B023


@pytest.mark.parametrize("predicate", "eq ne slt sle sgt sge ult ule ugt uge".split())
def test_cmpi(predicate):
    order = plain(ORDERS[predicate[-2:]])
    for type in INTEGERS:
        definition = partial(without_sign(order) if predicate[0] == "u" else order, type)
        check(applied(f"arith.cmpi {predicate},", [type] * 2), [type] * 2, "i1", definition)


def test_select_passes_over_the_operand_that_it_does_not_pick():
    code = "%bad = arith.shli %p1, %p2 : i8\n%r = arith.select %p0, %bad, %p2 : i8"
    check(code, ["i1", "i8", "i8"], "i8", lambda c, a, b: BINARY_INTEGER["arith.shli"]("i8", a, b) if c else b)


# Casts. A definition takes the two types and the number.


def cut(low, source, result, x):
    fits = math.isfinite(x) and 0 <= math.trunc(x) - low * 2 ** (bits_of(result) - 1) < 2 ** bits_of(result)
    return math.trunc(x) if fits else OPEN


def converted(source, result, x, mode="to_nearest_even"):
    return OPEN if x != x and bits_of(result) < 8 else rounded(x, result, mode)


def widening(types):
    return [(a, b) for a, b in itertools.product(types, types) if bits_of(a) < bits_of(b)]


SIZED, SMALL_FLOATS = INTEGERS[:-1], [*FLOATS, "f4E2M1FN"]
WITH_INDEX = [pair for type in SIZED for pair in ((type, "index"), ("index", type))]
NARROWING = [pair[::-1] for pair in widening(SMALL_FLOATS)]
CASTS = {
    "extsi": (widening(SIZED), lambda source, result, x: x),
    "extui": (widening(SIZED), lambda source, result, x: unsigned(x, source)),
    "trunci": ([pair[::-1] for pair in widening(SIZED)], lambda source, result, x: x),
    "index_cast": (WITH_INDEX, lambda source, result, x: x),
    "index_castui": (WITH_INDEX, lambda source, result, x: unsigned(x, source)),
    "sitofp": (list(itertools.product(SIZED, FLOATS)), lambda source, result, x: rounded(x, result)),
    "uitofp": (list(itertools.product(SIZED, FLOATS)), lambda source, result, x: rounded(unsigned(x, source), result)),
    "fptosi": (list(itertools.product(FLOATS, SIZED)), partial(cut, -1)),
    "fptoui": (list(itertools.product(FLOATS, SIZED)), partial(cut, 0)),
    "extf": (widening(FLOATS), converted),
    "truncf": (NARROWING, converted),
}


def check_cast(name, flags, pairs, definition, folds=True):
    for source, result in pairs:
        code = f"%r = arith.{name} %p0 {flags} : {source} to {result}"
        check(code, [source], result, partial(definition, source, result), folds=folds)


@pytest.mark.parametrize("name", CASTS)
def test_a_cast(name):
    check_cast(name, "", *CASTS[name])


@pytest.mark.parametrize("name", ["extui", "index_castui", "uitofp"])
def test_the_nneg_flag(name):
    pairs, definition = CASTS[name]
    check_cast(name, "nneg", pairs, lambda *arguments: OPEN if arguments[2] < 0 else definition(*arguments), False)


@pytest.mark.parametrize("flag", ["nsw", "nuw"])
def test_an_overflow_flag_of_trunci(flag):
    check_cast("trunci", f"overflow<{flag}>", CASTS["trunci"][0], partial(not_wrapping, plain(int), flag), False)


@pytest.mark.parametrize("mode", ["downward", "upward", "toward_zero", "to_nearest_away"])
def test_a_rounding_mode(mode):
    check_cast("truncf", mode, [pair for pair in NARROWING if pair[0] in FLOATS[:3]], partial(converted, mode=mode))
    with pytest.raises(CannotEvaluate, match=f"it has no arith.addf that rounds {mode}"):
        evaluated(f"%r = arith.addf %p0, %p0 {mode} : f32", ["f32"], "f32", [(1.0,)])


@pytest.mark.parametrize("type", SMALL_FLOATS)
@pytest.mark.parametrize("op", ["arith.negf %x", "math.absf %x", "math.copysign %x, %y", "arith.select %c, %x, %y"])
def test_an_op_on_the_sign_keeps_the_other_bits_even_of_a_nan(op, type):
    integer, bits = f"i{bits_of(type)}", bits_of(type)
    code = f"""%x = arith.bitcast %p0 : {integer} to {type}
        %y = arith.bitcast %p1 : {integer} to {type}
        %c = arith.cmpi slt, %p0, %p1 : {integer}
        %z = {op} : {type}
        %r = arith.bitcast %z : {type} to {integer}"""
    signalling = wrapped((1 << bits - 1) - (1 << limits(type)[0]) + 1, integer)
    check(code, [integer] * 2, integer, lambda *_: AS_FOLDED, [*rows_of(integer, integer), (signalling, -1)])


@pytest.mark.parametrize(("type", "bits"), [("f32", 0x7F800001), ("bf16", 0xFFC1), ("f16", 0x8000), ("f64", 1)])
def test_a_constant_keeps_its_bits(type, bits):
    integer = f"i{bits_of(type)}"
    code = f"%x = arith.constant {bits:#x} : {type}\n%r = arith.bitcast %x : {type} to {integer}"
    check(code, ["i8"], integer, lambda _: bits, [(0,)])


# Floats.

FOLDED_FLOAT = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf".split()


@pytest.mark.parametrize("name", FOLDED_FLOAT)
def test_float_arithmetic(name):
    def definition(a, b):
        return EITHER_ZERO if "num" in name and a == b and repr(a) != repr(b) else AS_FOLDED

    for type in FLOATS:
        check(applied(f"arith.{name}", [type] * 2), [type] * 2, type, definition)


@pytest.mark.parametrize("predicate", "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split())
def test_cmpf(predicate):
    for type in ("f64", "bf16", "f8E4M3FN"):
        check(applied(f"arith.cmpf {predicate},", [type] * 2), [type] * 2, "i1", lambda *_: AS_FOLDED)


def in_c(name, *numbers):
    function = LIBM[name]
    function.restype = ctypes.c_double
    return function(*map(ctypes.c_double, numbers))


def rsqrt(x):
    return math.copysign(INF, x) if x == 0 else 1 / in_c("sqrt", x)


EXACT_MATH = {name: partial(in_c, name) for name in "ceil floor trunc round sqrt".split()}
EXACT_MATH["roundeven"] = partial(in_c, "rint")
NEAR_MATH = {
    name: partial(in_c, name)
    for name in """acos acosh asin asinh atan atanh atan2 cbrt cos cosh erf erfc exp exp2 expm1 log log10 log1p log2
    sin sinh tan tanh""".split()
} | {"powf": partial(in_c, "pow"), "rsqrt": rsqrt}
CLASSES = {"isnan": math.isnan, "isinf": math.isinf, "isfinite": math.isfinite}


def tolerance_of(type):
    return max(2.0 ** (1 - limits(type)[0]), 1e-13) if bits_of(type) > 16 else 0


@pytest.mark.parametrize("name", [*EXACT_MATH, *NEAR_MATH])
def test_a_math_function(name):
    def definition(type, *numbers):
        return rounded((EXACT_MATH | NEAR_MATH)[name](*numbers), type)

    for type in FLOATS:
        types, tolerance = [type] * (1 + (name in ("atan2", "powf"))), tolerance_of(type) * (name in NEAR_MATH)
        # The folders of the inexact ones only call the C library too.
        check(
            applied(f"math.{name}", types), types, type, partial(definition, type), None, tolerance, name in EXACT_MATH
        )


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_of_floats(name):
    for type in FLOATS:
        check(applied(f"math.{name}", [type]), [type], "i1", CLASSES[name])


def test_a_constant_exponent_of_one_half_is_no_square_root():
    code = "%half = arith.constant 0.5 : f32\n%r = math.powf %p0, %half : f32"
    check(code, ["f32"], "f32", lambda x: rounded(in_c("pow", x, 0.5), "f32"))


@pytest.mark.parametrize("integer", ["i1", "i8", "i64"])
def test_fpowi(integer):
    def definition(type, x, n):
        return rounded(in_c("pow", abs(x), n) * (math.copysign(1, x) if n % 2 else 1), type)

    for type in FLOATS:
        code = f"%r = math.fpowi %p0, %p1 : {type}, {integer}"
        check(code, [type, integer], type, partial(definition, type), None, tolerance_of(type), folds=False)


@pytest.mark.parametrize("type", FLOATS)
def test_fma_rounds_once(type):
    def definition(a, b, c):
        exact = all(map(math.isfinite, (a, b, c))) and Fraction(a) * Fraction(b) + Fraction(c)
        return rounded(exact or in_c("fma", a, b, c), type)

    rows, (fraction_bits, *_) = rows_of(type, type, type), limits(type)
    # What the product loses; and a product just short of half a unit of the sum, which a first rounding makes a tie.
    rows += [(a, b, rounded(-a * b, type)) for a, b, _ in rows[-30:]]
    ulp = 2.0**-fraction_bits
    rows.append((1 + ulp, rounded((1 - ulp) * ulp / 2, type), 1 + ulp))
    check(applied("math.fma", [type] * 3), [type] * 3, type, definition, rows)


@pytest.mark.parametrize("type", FLOATS)
def test_clampf(type):
    rows, spelled_out = (
        rows_of(type, type, type),
        f"%m = arith.minimumf %p0, %p2 : {type}\n%r = arith.maximumf %m, %p1 : {type}",
    )
    right = dict(zip(map(repr, rows), folded(spelled_out, [type] * 3, type, rows)))
    code = f"%r = math.clampf %p0 to [%p1, %p2] : {type}"
    check(code, [type] * 3, type, lambda *row: OPEN if row[1] > row[2] else right[repr(row)], rows, folds=False)


@pytest.mark.parametrize("flags", ["nnan", "ninf", "nsz", "fast", "reassoc,contract"])
@pytest.mark.parametrize("name", ["mulf", "divf", "cmpf olt,"])
def test_fast_math_flags(name, flags):
    types, result = ["f16"] * 2, "i1" if "cmpf" in name else "f16"
    rows = rows_of(*types)
    strict = dict(zip(map(repr, rows), folded(applied(f"arith.{name}", types), types, result, rows)))

    def definition(a, b):
        value = strict[repr((a, b))]
        tests = {"nnan": [math.isnan], "ninf": [math.isinf], "fast": [math.isnan, math.isinf]}.get(flags, [])
        if any(test(x) for test in tests for x in (a, b, value)):
            return OPEN
        if flags in ("nsz", "fast") and result != "i1":
            return EITHER_ZERO if value == 0 else OPEN if b == 0 and math.isinf(value) else value
        return value

    check(applied(f"arith.{name}", types, f"fastmath<{flags}>"), types, result, definition, rows, folds=False)


@pytest.mark.parametrize(
    ("user", "result", "expected"),
    [
        ("%r = math.copysign %one, %z : f32", "f32", OPEN),
        ("%r = arith.divf %one, %z : f32", "f32", OPEN),
        ("%r = arith.bitcast %z : f32 to i32", "i32", OPEN),
        ("%c = complex.create %minus, %z : complex<f32>\n%r = complex.angle %c : complex<f32>", "f32", OPEN),
        ("%r = arith.mulf %z, %one : f32", "f32", EITHER_ZERO),
        ("%r = arith.addf %z, %one : f32", "f32", 1.0),
        ("%r = math.absf %z : f32", "f32", 0.0),
        ("%r = math.exp %z : f32", "f32", 1.0),
        ("%r = arith.fptosi %z : f32 to i32", "i32", 0),
        ("%r = arith.cmpf olt, %z, %one : f32", "i1", 1),
    ],
)
def test_a_zero_of_either_sign_leaves_open_only_what_depends_on_the_sign(user, result, expected):
    code = f"""%one = arith.constant 1.0 : f32
        %minus = arith.constant -1.0 : f32
        %z = arith.maxnumf %p0, %p1 : f32
        {user}"""
    check(code, ["f32"] * 2, result, lambda *_: expected, [(0.0, -0.0), (-0.0, 0.0)], folds=False)


def test_the_sign_of_a_nan_is_open_once_it_is_computed():
    code = "%one = arith.constant 1.0 : f32\n%q = {} : f32\n%r = math.copysign %one, %q : f32"
    check(code.format("arith.divf %p0, %p0"), ["f32"], "f32", lambda x: 1.0 if x and math.isfinite(x) else OPEN)
    check(code.format("arith.negf %p0"), ["f32"], "f32", lambda _: AS_FOLDED)


# Complex numbers. MLIR does not say which part of a result that is not finite is the infinity.


def near_zero(series, function):
    return lambda z: series(z) if abs(z) < 1e-6 else function(z)


UNARY_COMPLEX = {name: getattr(cmath, name) for name in "cos sin tan tanh exp log sqrt".split()} | {
    "neg": operator.neg, "conj": complex.conjugate, "sign": lambda z: z / abs(z) if z else 0j,
    "rsqrt": lambda z: 0j if cmath.isinf(z) else 1 / cmath.sqrt(z),
    "log1p": near_zero(lambda z: z - z * z / 2, lambda z: cmath.log(complex(1 + z.real, z.imag))),
    "expm1": near_zero(lambda z: z + z * z / 2, lambda z: cmath.exp(z) - 1),
}  # fmt: skip
COMPLEX_TO_REAL = {"abs": abs, "angle": cmath.phase, "re": lambda z: z.real, "im": lambda z: z.imag}
BINARY_COMPLEX = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "eq": operator.eq, "neq": operator.ne,
    "div": lambda a, b: 0j if cmath.isfinite(a) and cmath.isinf(b) else a / b,
    "pow": lambda a, b: cmath.exp(b * cmath.log(a)),
}  # fmt: skip


@pytest.mark.parametrize("part", ["f32", "f64"])
@pytest.mark.parametrize("name", [*UNARY_COMPLEX, *COMPLEX_TO_REAL, *BINARY_COMPLEX])
def test_a_complex_op(name, part):
    parts = [0.0, -0.0, 1.0, -1.0, -2.5, 0.375, 2.0**-70] + [INF, -INF, NAN] * (name not in ("pow", "sign"))
    numbers, type = list(itertools.starmap(complex, itertools.product(parts, parts))), f"complex<{part}>"
    rows = list(zip(numbers))
    if name in BINARY_COMPLEX:
        rows = [*zip(numbers, numbers), *zip(numbers, random.Random(0).sample(numbers, len(numbers)))]
    result = part if name in COMPLEX_TO_REAL else "i1" if "eq" in name else type
    types = [type] * len(rows[0])
    for row, (value, cause) in zip(rows, evaluated(applied(f"complex.{name}", types), types, result, rows)):
        try:
            right = (UNARY_COMPLEX | COMPLEX_TO_REAL | BINARY_COMPLEX)[name](*row)
        except (ValueError, ZeroDivisionError, OverflowError):
            # Python refuses poles; a power of zero is none.
            assert name == "pow" or not cmath.isfinite(value), row
            continue
        right = wrapped(right, "i1") if result == "i1" else complex(np.array(right).astype(DTYPES[type]))
        assert cause <= Cause.EITHER_SIGN, row
        is_near = cmath.isclose(value, right, rel_tol=tolerance_of(part))
        assert is_near if cmath.isfinite(right) else not cmath.isfinite(value), row


def test_complex_create_and_bitcast_keep_both_parts():
    code = "%z = complex.create %p0, %p1 : complex<f32>\n%r = complex.bitcast %z : complex<f32> to i64"

    def definition(real, imaginary):
        return OPEN if math.isnan(real) or math.isnan(imaginary) else int(np.float32([real, imaginary]).view("<i8")[0])

    check(code, ["f32"] * 2, "i64", definition, folds=False)


# Indices.


def in_range(*steps):
    """The last step of an affine computation, unless one overflows."""
    return steps[-1] if all(step == wrapped(step, "index") for step in steps) else OPEN


AFFINE = {
    "apply affine_map<(d)[s] -> (d floordiv s)>(%p0)[%p1]": lambda d, s: d // s if s > 0 else OPEN,
    "apply affine_map<(d)[s] -> (d ceildiv s)>(%p0)[%p1]": lambda d, s: math.ceil(Fraction(d, s)) if s > 0 else OPEN,
    "apply affine_map<(d)[s] -> (d mod s)>(%p0)[%p1]": lambda d, s: d % s if s > 0 else OPEN,
    "apply affine_map<(d)[s] -> (d * s + 1)>(%p0)[%p1]": lambda d, s: in_range(d * s, d * s + 1),
    "apply affine_map<(d, e) -> ((-d) floordiv 3 + e mod 4)>(%p0, %p1)": lambda d, e: in_range(-d, -d // 3 + e % 4),
    "min affine_map<(d, e) -> (d, e ceildiv 2, 7)>(%p0, %p1)": lambda d, e: min(d, math.ceil(Fraction(e, 2)), 7),
    "max affine_map<(d, e) -> (d, e floordiv 2, -7)>(%p0, %p1)": lambda d, e: max(d, e // 2, -7),
    "linearize_index [%p0, %p1] by (5) : index": lambda a, b: in_range(a * 5, a * 5 + b),
    "linearize_index [%p0, %p0] by (64, %p1) : index": lambda a, n: in_range(a * n, a * n + a) if a < 64 else OPEN,
}


@pytest.mark.parametrize("op", AFFINE)
def test_an_affine_op(op):
    check(f"%r = affine.{op}", ["index"] * 2, "index", AFFINE[op], folds=False)
    small = list(itertools.product(range(-7, 8), range(1, 5)))
    check(f"%r = affine.{op}", ["index"] * 2, "index", lambda *_: AS_FOLDED, small)


@pytest.mark.parametrize("bound", [None, 9])
@pytest.mark.parametrize("position", range(3))
def test_delinearize_index(position, bound):
    def definition(flat, size):
        if size <= 0 or (bound and flat >= bound * size * 3):
            return OPEN
        return [flat // (size * 3), flat % (size * 3) // 3, flat % 3][position]

    results = ", ".join("%r" if i == position else f"%other{i}" for i in range(3))
    code = (
        f"{results} = affine.delinearize_index %p0 into ({f'{bound}, ' if bound else ''}%p1, 3) : index, index, index"
    )
    check(code, ["index"] * 2, "index", definition, list(itertools.product(range(-8, 64, 3), range(-1, 4))))


@pytest.mark.parametrize("comparison", ["", "unsigned"])
@pytest.mark.parametrize("type", ["i4", "i8", "i32", "i64", "index"])
def test_the_bounds_of_a_loop(type, comparison):
    read = unsigned if comparison else wrapped

    def trips(start, end, step):
        return max(math.ceil(Fraction(read(end, type) - read(start, type), max(read(step, type), 1))), 0)

    def definition(start, end, step):
        total, after = 1, read(start, type) + trips(start, end, step) * read(step, type)
        if read(step, type) <= 0 or after != read(after, type):
            return OPEN
        for position in range(read(start, type), read(end, type), read(step, type)):
            total = total * 3 + position
        return total

    code = f"""%one = arith.constant 1 : {type}
        %three = arith.constant 3 : {type}
        %r = scf.for {comparison} %i = %p0 to %p1 step %p2 iter_args(%total = %one) -> {type} : {type} {{
        %m = arith.muli %total, %three : {type}
        %a = arith.addi %m, %i : {type}
        scf.yield %a : {type}
        }}"""
    rows = [row for row in itertools.product(values_of(type)[0], repeat=3) if trips(*row) < 40]
    check(code, [type] * 3, type, definition, rows, folds=False)


def test_every_scalar_op_is_checked_here():
    checked = {*BINARY_INTEGER, *UNARY_INTEGER, *(f"affine.{op.split()[0]}" for op in AFFINE)}
    for dialect, names in {
        "arith": [
            *CASTS,
            *FOLDED_FLOAT,
            *"cmpi cmpf select mulsi_extended mului_extended negf bitcast constant".split(),
            # In test_scaling.py.
            *"scaling_extf scaling_truncf".split(),
        ],
        "math": [*EXACT_MATH, *NEAR_MATH, *CLASSES, *"absf copysign fpowi fma clampf".split()],
        "complex": [*UNARY_COMPLEX, *COMPLEX_TO_REAL, *BINARY_COMPLEX, "create", "bitcast", "constant"],
        "affine": ["delinearize_index"],
    }.items():
        checked |= {f"{dialect}.{name}" for name in names}
    assert {
        name for name in IMPLEMENTATIONS if name.startswith(("arith.", "math.", "complex.", "affine.", "index."))
    } == checked
