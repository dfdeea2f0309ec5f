"""The evaluator: its values, what it finds undefined, and its agreement with XLA on what IREE lowers."""

import numpy as np
import pytest
from support import ROOT
from support.linalg import MATMUL, function, generic
from support.modules import case_of

from benchmarks import evaluator
from reducer.interpreter.program import evaluate, undefined_behaviour
from reducer.interpreter.values import Cause, InvalidProgram
from reducer.runtime.attempt import Attempt

ATTEMPT = Attempt(60)


def result_of(text, *arrays):
    return evaluate(case_of(text, *arrays), ATTEMPT)[0]


def test_a_product_with_a_dynamic_size():
    a, b = np.arange(24.0).reshape(3, 8), np.arange(32.0).reshape(8, 4)
    result = result_of(MATMUL, a, b)
    assert result.poison is None
    np.testing.assert_array_equal(result.array, a @ b)


@pytest.mark.parametrize(
    ("op", "element", "left", "right", "expected"),
    [
        ("divsi", "i8", [-7, 7], [2, -2], [-3, -3]),
        ("floordivsi", "i8", [-7, 7], [2, -2], [-4, -4]),
        ("remsi", "i32", [-7, 7], [2, -2], [-1, 1]),
        ("divui", "i8", [-2, 7], [2, -1], [127, 0]),
        ("shrui", "i16", [-1, 8], [15, 1], [1, 4]),
        ("addi", "i4", [7, -8], [1, -1], [-8, 7]),
        ("maxui", "i64", [-1, 1], [1, 2], [-1, 2]),
        ("maxnumf", "bf16", [np.nan, 1], [2, 3], [2, 3]),
        ("maximumf", "f16", [np.nan, 1], [2, 3], [np.nan, 3]),
    ],
)
def test_arithmetic(op, element, left, right, expected):
    type = f"<2x{element}>"
    text = function(f"%a: {type}, %b: {type}", f"%0 = arith.{op} %a, %b : {type}\nreturn %0 : {type}")
    np.testing.assert_array_equal(result_of(text, left, right).array.astype(float), expected)


def test_a_reduction_in_no_known_form_runs_in_order():
    payload = "%d = arith.addi %p1, %p1 : i32\n%s = arith.addi %d, %p0 : i32\nlinalg.yield %s : i32"
    op = generic("k", ["k", ""], ["%x: 4xi32", "%o: i32"], payload, "k")
    assert (
        result_of(function("%x: <4xi32>, %o: <i32>", f"%0 = {op}\nreturn %0 : <i32>"), [1, 0, 1, 1], 0).array == 0b1011
    )


def test_only_the_elements_that_nothing_writes_are_undefined():
    text = function(
        "%x: <2xf32>",
        """%empty = tensor.empty() : <5xf32>
        %0 = tensor.insert_slice %x into %empty[1] [2] [2] : <2xf32> into <5xf32>
        %1 = arith.negf %0 : <5xf32>
        return %1 : <5xf32>""",
    )
    assert (result_of(text, [1, 2]).causes == Cause.UNWRITTEN).tolist() == [True, False, True, False, True]


def gathering(read):
    payload = f"%i = arith.index_cast %p0 : i32 to index\n{read}\nlinalg.yield %v : f32"
    op = generic("d", ["d", "d"], ["%indices: 2xi32", "%o: 2xf32"], payload)
    text = function("%t: <3xf32>, %indices: <2xi32>", f"%o = tensor.empty() : <2xf32>\n%0 = {op}\nreturn %0 : <2xf32>")
    return [behaviour for _, behaviour in undefined_behaviour(case_of(text, [1, 2, 3], [2, 3]), ATTEMPT)]


def test_a_read_out_of_range_is_undefined_unless_a_branch_avoids_it():
    crash, values = gathering("%v = tensor.extract %t[%i] : <3xf32>")
    assert crash.may_crash
    assert values.mask.tolist() == [False, True]
    guarded = """%c3 = arith.constant 3 : index
        %inside = arith.cmpi ult, %i, %c3 : index
        %v = scf.if %inside -> f32 { %r = tensor.extract %t[%i] : <3xf32>
        scf.yield %r : f32 } else { scf.yield %p1 : f32 }"""
    assert [(found.what, found.may_crash) for found in gathering(guarded)] == [(Cause.UNWRITTEN.words, False)]


def test_dynamic_sizes_that_disagree_are_the_programs_fault():
    op = generic("d", ["d", "d"], ["%x: ?xf32", "%o: ?xf32"], "linalg.yield %p0 : f32")
    with pytest.raises(InvalidProgram):
        result_of(function("%x: <?xf32>, %o: <?xf32>", f"%0 = {op}\nreturn %0 : <?xf32>"), [1], [1, 2])


@pytest.mark.parametrize("name", ["iree-scan-invariant-clobber", "xla-conv-negative-pad", "onnx-strided-pool-fusion"])
def test_it_agrees_with_the_reference_on_a_lowered_model(name, warm):
    outcome, _ = evaluator.outcome(ROOT / "benchmarks/corpus" / name / "module.mlir", warm)
    assert outcome == "it agrees"
