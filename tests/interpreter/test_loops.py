"""Reductions, named ops and loops against their definitions, which are written here as plain Python loops."""

import itertools
import math
import operator
import random
from functools import reduce

import numpy as np
import pytest
from support.linalg import function, generic
from support.modules import case_of
from support.witnesses import bits_of, rounded, unsigned, wrapped

import reducer
from reducer.interpreter.program import evaluate, undefined_behaviour
from reducer.interpreter.values import Cause
from reducer.ir import Case, Data
from reducer.ir.types import DTYPES
from reducer.oracle.comparison import Comparison
from reducer.runtime.attempt import Attempt

ATTEMPT = Attempt(60)
INDICES = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 50))
INF, NAN = math.inf, math.nan


def case_with(arguments, body, *inputs):
    """The last op gives the result, %0, and its type is the last word."""
    return case_of(function(arguments, f"{INDICES}\n{body}\nreturn %0 : {body.split()[-1]}"), *inputs)


def result_of(arguments, body, *inputs):
    return evaluate(case_with(arguments, body, *inputs), ATTEMPT)[0]


def found_in(case):
    return [(found.what, found.may_crash) for _, found in undefined_behaviour(case, ATTEMPT)]


def reduced(payload, type, rows):
    """Folds each row but its first number into that."""
    shape = f"{len(rows)}x{len(rows[0]) - 1}x{type}"
    operands = [f"%x: {shape}", f"%o: {len(rows)}x{type}"]
    op = generic("i, k", ["i, k", "i"], operands, f"{payload} : {type}\nlinalg.yield %r : {type}", "k")
    return result_of(
        f"%x: <{shape}>, %o: <{len(rows)}x{type}>", f"%0 = {op}", [r[1:] for r in rows], [r[0] for r in rows]
    )


def in_order(pick, passes_over_nan):
    def picked(a, b):
        numbers = [x for x in (a, b) if x == x]
        is_number = numbers if passes_over_nan else len(numbers) == 2
        return pick(numbers, key=lambda x: (x, math.copysign(1, x))) if is_number else NAN

    return picked


FLOAT_FOLDS = {
    "addf": operator.add, "mulf": operator.mul, "maximumf": in_order(max, False), "minimumf": in_order(min, False),
    "maxnumf": in_order(max, True), "minnumf": in_order(min, True),
}  # fmt: skip


@pytest.mark.parametrize("type", ["f64", "bf16"])
@pytest.mark.parametrize("name", FLOAT_FOLDS)
def test_a_reduction_of_floats(name, type):
    rows = list(itertools.product([0.0, -0.0, 1.0, -1.0, INF, -INF, NAN], repeat=3))
    result = reduced(f"%r = arith.{name} %p0, %p1", type, rows)
    for row, value, cause in zip(rows, result.array.astype(float).tolist(), result.causes):
        right = reduce(FLOAT_FOLDS[name], row)
        is_open = right != right or ("num" in name and right == 0 and {"0.0", "-0.0"} <= set(map(repr, row)))
        assert (repr(value), cause) == (repr(right), Cause.EITHER_SIGN * is_open), row


def test_a_sum_of_products_on_zeros_and_infinities():
    rows = list(itertools.product([0.0, -0.0, 2.0, -1.0, INF], repeat=4))
    payload = "%m = arith.mulf %p0, %p1 : f32\n%r = arith.addf %m, %p2 : f32\nlinalg.yield %r : f32"
    op = generic("i, k", ["i, k", "i", "i"], ["%x: 625x2xf32", "%y: 625xf32", "%o: 625xf32"], payload, "k")
    a, b, factor, start = np.transpose(rows)
    result = result_of(
        "%x: <625x2xf32>, %y: <625xf32>, %o: <625xf32>", f"%0 = {op}", np.stack([a, b], 1), factor, start
    )
    assert list(map(repr, result.array.tolist())) == [repr(start + a * y + b * y) for a, b, y, start in rows]


def drawn(type, *shape):
    draw, half = random.Random(f"{type}{shape}"), 1 << bits_of(type) - 1
    numbers = [wrapped(draw.choice([0, 1, -1, half, half - 1, draw.getrandbits(64)]), type) for _ in np.ndindex(shape)]
    return np.array(numbers, object).reshape(shape)


def integers(result, type):
    return [wrapped(int(number), type) for number in np.ravel(result)]


@pytest.mark.parametrize("type", ["i1", "i4", "i64"])
def test_a_reduction_of_integers(type):
    folds = {
        "addi": operator.add,
        "muli": operator.mul,
        "andi": operator.and_,
        "ori": operator.or_,
        "xori": operator.xor,
    }
    rows = drawn(type, 30, 4).tolist()
    for name, fold in (folds | {"maxsi": max, "minsi": min, "maxui": max, "minui": min}).items():
        right = [reduce(fold, (unsigned(x, type) if "ui" in name else x for x in row)) for row in rows]
        assert integers(reduced(f"%r = arith.{name} %p0, %p1", type, rows).array, type) == integers(
            np.array(right, object), type
        )


@pytest.mark.parametrize(
    ("payload", "type", "rows", "cause"),
    [
        ("%r = arith.addi %p0, %p1 overflow<nsw>", "i8", [[0, 100, 27], [0, 100, 28]], Cause.OVERFLOW),
        ("%m = arith.muli %p0, %p0 overflow<nsw> : i8\n%r = arith.addi %m, %p1", "i8",
         [[0, 11, 11], [0, 1, 12]], Cause.OVERFLOW),
        ("%r = arith.maxnumf %p0, %p1 fastmath<nnan>", "f32", [[0, 1, INF], [0, NAN, 1]], Cause.FAST_MATH),
        ("%r = arith.addf %p0, %p1 fastmath<ninf>", "f16", [[0, 6e4, 1], [0, 6e4, 6e4]], Cause.FAST_MATH),
        ("%m = arith.mulf %p0, %p0 fastmath<fast> : f32\n%r = arith.addf %m, %p1", "f32",
         [[0, 1, 1], [0, INF, 1]], Cause.FAST_MATH),
    ],
)  # fmt: skip
def test_the_flags_of_a_reduction_hold_in_every_iteration(payload, type, rows, cause):
    assert reduced(payload, type, rows).causes.tolist() == [0, cause]


def named(op, operands, *inputs):
    """The last operand is the output."""
    uses, types = [f"%x{i}" for i in range(len(operands))], [f"<{type}>" for type in operands]
    inputs_text = f"ins({', '.join(uses[:-1])} : {', '.join(types[:-1])})"
    body = f"%0 = linalg.{op} {inputs_text} outs({uses[-1]} : {types[-1]}) -> {types[-1]}"
    arguments = ", ".join(f"{use}: {type}" for use, type in zip(uses, types))
    result = result_of(arguments, body, *(np.array(array.tolist()) for array in inputs))
    assert result.poison is None
    return result.array


@pytest.mark.parametrize("cast", ["signed", "unsigned"])
@pytest.mark.parametrize(
    ("source", "result"), [("i1", "i8"), ("i4", "i32"), ("i8", "i32"), ("i32", "i64"), ("i64", "i16"), ("i8", "f32")]
)
def test_the_casts_of_named_ops(source, result, cast):
    a, b, start = drawn(source, 3, 4), drawn(source, 4, 2), drawn("i8", 3, 2)
    read = np.frompyfunc(lambda x: (unsigned if cast == "unsigned" else wrapped)(x, source), 1, 1)
    attribute, like = f"{{cast = #linalg.type_fn<cast_{cast}>}}", "i64" if result == "f32" else result
    product = named(f"matmul {attribute}", [f"3x4x{source}", f"4x2x{source}", f"3x2x{result}"], a, b, start)
    assert integers(product, like) == integers(start + read(a) @ read(b), like)
    copy = named(f"copy {attribute}", [f"3x4x{source}", f"3x4x{result}"], a, 0 * a)
    assert integers(copy, like) == integers(read(a), like)


def test_a_product_of_booleans_is_an_or_of_ands():
    a, b = drawn("i1", 5, 3), drawn("i1", 3, 5)
    assert named("matmul", ["5x3xi1", "3x5xi1", "5x5xi1"], a, b, 0 * a @ b).tolist() == (a @ b != 0).tolist()


@pytest.mark.parametrize(
    ("name", "read", "fold"),
    [("max", wrapped, max), ("min", wrapped, min), ("sum", wrapped, sum),
     ("max_unsigned", unsigned, max), ("min_unsigned", unsigned, min)],
)  # fmt: skip
def test_a_pool_reads_its_integers_with_or_without_a_sign(name, read, fold):
    image, start = drawn("i8", 1, 9, 1), drawn("i16", 1, 3, 1)
    window = "{strides = dense<3> : vector<1xi64>, dilations = dense<2> : vector<1xi64>}"
    pooled = named(f"pooling_nwc_{name} {window}", ["1x9x1xi8", "2xi8", "1x3x1xi16"], image, drawn("i8", 2), start)
    right = [
        fold([read(start[0, i, 0], "i16"), *(read(image[0, 3 * i + k, 0], "i8") for k in (0, 2))]) for i in range(3)
    ]
    assert integers(pooled, "i16") == integers(right, "i16")


def test_a_quantised_product_subtracts_its_zero_points():
    a, b, start = drawn("i8", 3, 4), drawn("i8", 4, 2), drawn("i32", 3, 2)
    body = """%az = arith.constant -128 : i32\n%bz = arith.constant 127 : i32
        %0 = linalg.quantized_matmul ins(%a, %b, %az, %bz : <3x4xi8>, <4x2xi8>, i32, i32)
        outs(%o : <3x2xi32>) -> <3x2xi32>"""
    result = result_of("%a: <3x4xi8>, %b: <4x2xi8>, %o: <3x2xi32>", body, *(x.tolist() for x in (a, b, start)))
    assert integers(result.array, "i32") == integers(start + (a + 128) @ (b - 127), "i32")


@pytest.mark.parametrize(
    ("op", "types", "numbers", "expected"),
    [
        ("math.fma %a0, %a1, %a2 : f64", "f64 f64 f64 f64", [2.0**600, 2.0**424, -(2.0**1023)], 2.0**1023),
        ("math.fma %a0, %a1, %a2 : bf16", "bf16 bf16 bf16 bf16", [2, 3, 4], 10),
        ("arith.truncf %a0 upward : f32 to bf16", "f32 bf16", [1.001], 1 + 2.0**-7),
        ("arith.sitofp %a0 : i32 to bf16", "i32 bf16", [2**30 + 2**22 + 1], rounded(2**30 + 2**22 + 1, "bf16")),
        ("arith.shli %a0, %a1 overflow<nsw, nuw> : i64", "i64 i64 i64", [1, 62], 2**62),
        ("arith.maxnumf %a0, %a1 fastmath<fast> : f32", "f32 f32 f32", [0, 2], 2),
    ],
)
def test_an_op_outside_any_loop(op, types, numbers, expected):
    *sources, result = types.split()
    reads = "\n".join(f"%a{i} = tensor.extract %x{i}[] : <{type}>" for i, type in enumerate(sources))
    arguments = ", ".join(f"%x{i}: <{type}>" for i, type in enumerate(sources))
    found = result_of(arguments, f"{reads}\n%r = {op}\n%0 = tensor.from_elements %r : <{result}>", *numbers)
    assert (float(found.array), found.poison) == (expected, None)


#: Loops over %i from 0 to 49, around a BODY whose results nothing uses.
LOOPS = {
    "for": "scf.for %i = %c0 to %c50 step %c1 {\nBODY\n}",
    "forall": "scf.forall (%i) in (50) {\nBODY\n}",
    "while": """%end = scf.while (%j = %c0) : (index) -> index {
        %go = arith.cmpi slt, %j, %c50 : index\nscf.condition(%go) %j : index } do {
        ^bb0(%i: index):\nBODY\n%next = arith.addi %i, %c1 : index\nscf.yield %next : index }""",
    "nested": """scf.for %j = %c0 to %c50 step %c2 { scf.for %k = %c0 to %c2 step %c1 {
        %i = arith.addi %j, %k : index\nBODY\n} }""",
    "generic": "%e = tensor.empty() : <50xi8>\n%g = "
    + generic("d", ["d"], ["%e: 50xi8"], "%i = linalg.index 0 : index\nBODY\nlinalg.yield %p0 : i8"),
}
DIVISION = "%d = arith.subi %i, %n : index\n%q = arith.divsi %c3, %d : index"


@pytest.mark.parametrize("loop", LOOPS)
def test_undefined_behaviour_is_seen_in_any_iteration(loop):
    read = "%m = tensor.extract %x[] : <i32>\n%n = arith.index_cast %m : i32 to index"
    case = case_with("%x: <i32>", f"{read}\n{LOOPS[loop].replace('BODY', DIVISION)}\n%0 = arith.addi %x, %x : <i32>", 0)
    for iteration in (-1, 0, 37, 49, 50):
        found = found_in(Case(case.module, (Data(np.array(iteration, DTYPES["i32"])),)))
        assert found == [(Cause.DIVISION.words, True)] * (0 <= iteration < 50)


def test_undefined_behaviour_is_kept_when_a_later_branch_depends_on_it():
    body = f"%n = arith.constant 37 : index\n{DIVISION}\n%is = arith.cmpi eq, %q, %c1 : index\nscf.if %is {{ }}"
    case = case_with("%x: <i32>", f"{LOOPS['for'].replace('BODY', body)}\n%0 = arith.addi %x, %x : <i32>")
    assert found_in(case) == [(Cause.DIVISION.words, True)]


def test_poison_from_a_middle_iteration_reaches_the_result():
    body = """%l = scf.for %i = %c0 to %c50 step %c1 iter_args(%a = %x) -> <2xi8> {
        %s = arith.addi %a, %y overflow<nsw> : <2xi8>\nscf.yield %s : <2xi8>\n}\n%0 = arith.xori %l, %x : <2xi8>"""
    assert result_of("%x: <2xi8>, %y: <2xi8>", body, [0, 0], [2, 3]).causes.tolist() == [0, Cause.OVERFLOW]


@pytest.mark.parametrize(
    ("use", "cause"),
    [("%r = arith.divui %p0, %s : i8", Cause.DIVISION),
     ("%i = arith.index_cast %s : i8 to index\n%r = tensor.extract %x[%i] : <2xi8>", Cause.OUT_OF_RANGE)],
)  # fmt: skip
def test_an_undefined_divisor_or_index_allows_a_crash(use, cause):
    payload = f"%one = arith.constant 1 : i8\n%z = arith.shrui %p0, %p0 : i8\n%s = arith.ori %z, %one : i8\n{use}"
    op = generic("d", ["d", "d"], ["%x: 2xi8", "%x: 2xi8"], f"{payload}\nlinalg.yield %r : i8")
    assert found_in(case_with("%x: <2xi8>", f"%0 = {op}", [1, 7])) == []
    assert found_in(case_with("%x: <2xi8>", f"%0 = {op}", [1, 8])) == [
        (cause.words, True),
        (Cause.OVERFLOW.words, False),
    ]


def test_a_loop_whose_bound_is_undefined_has_no_result_even_if_it_seems_empty():
    payload = """%s = arith.shrui %p0, %p0 : i8\n%n = arith.index_cast %s : i8 to index
        %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %p0) -> i8 { scf.yield %p1 : i8 }\nlinalg.yield %r : i8"""
    op = generic("d", ["d", "d"], ["%x: 2xi8", "%x: 2xi8"], payload)
    assert result_of("%x: <2xi8>", f"%0 = {op}", [1, 8]).causes.tolist() == [0, Cause.OVERFLOW]


def parallel_writes(bounds, part, *inputs):
    body = f"""%m = tensor.extract %s[] : <i32>\n%step = arith.index_cast %m : i32 to index
        %l = scf.forall (%i) = {bounds} step (%step) shared_outs(%o = %x) -> <5xi32> {{
        %p = tensor.extract_slice %y[{part}] [2] [1] : <5xi32> to <2xi32>
        scf.forall.in_parallel {{ tensor.parallel_insert_slice %p into %o[%i] [2] [1] : <2xi32> into <5xi32> }}
        }}\n%0 = arith.maxsi %l, %l : <5xi32>"""
    return result_of("%s: <i32>, %x: <5xi32>, %y: <5xi32>", body, *inputs, [0] * 5, [1, 2, 3, 4, 5])


def test_the_bounds_of_a_parallel_loop():
    assert parallel_writes("(0) to (4)", "%i", 3).array.tolist() == [1, 2, 0, 4, 5]
    assert parallel_writes("(3) to (%c1)", "%i", 1).array.tolist() == [0] * 5
    for step in (0, -1):
        assert parallel_writes("(3) to (%c1)", "%i", step).causes.tolist() == [Cause.LOOP] * 5


def test_parallel_writes_to_one_place_are_open_only_if_they_differ():
    assert parallel_writes("(0) to (3)", "%i", 1).poison is None
    assert parallel_writes("(0) to (3)", "0", 1).causes.tolist() == [0, Cause.ORDER, Cause.ORDER, 0, 0]


def test_a_padding_is_computed_only_outside_the_source():
    body = """%0 = tensor.pad %x low[1] high[0] { ^bb0(%i: index):
        %v = tensor.extract %y[%i] : <1xi8>\ntensor.yield %v : i8 } : <2xi8> to <3xi8>"""
    assert found_in(case_with("%x: <2xi8>, %y: <1xi8>", body)) == []


@pytest.mark.parametrize("name", ["maximumf %z, %x", "maxnumf %x, %z"])
def test_iree_is_not_blamed_for_the_sign_of_a_maximum(name):
    payload = f"""%z = arith.constant 0.0 : f32\n%one = arith.constant 1.0 : f32
        %m = arith.{name.replace("%x", "%p0")} : f32\n%y = math.copysign %one, %m : f32\nlinalg.yield %y : f32"""
    op = generic("i", ["i", "i"], ["%a: 4xf32", "%e: 4xf32"], payload)
    text = function("%a: <4xf32>", f"%e = tensor.empty() : <4xf32>\n%0 = {op}\nreturn %0 : <4xf32>")
    verdict = reducer.check(text.encode(), inputs=["4xf32=-0.0 -0.0 1 2"], target="cpu", chip="generic")
    assert not verdict.failed
    assert "num" in name or "no finite element differs from evaluator" in verdict.summary


def test_the_two_zeros_compare_equal_so_that_an_open_sign_needs_no_excuse():
    case = case_with("%x: <f32>, %y: <f32>", "%0 = arith.maxnumf %x, %y : <f32>", 0.0, -0.0)
    assert evaluate(case, ATTEMPT)[0].causes == Cause.EITHER_SIGN
    assert found_in(case) == []
    assert not Comparison(Data(np.float32([0.0])), Data(np.float32([-0.0])), np.zeros(1)).is_wrong
