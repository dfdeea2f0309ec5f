"""Single ops of the lower dialects: their values against NumPy's, and that they still run once they are shrunk."""

import numpy as np
import pytest
from scipy import special
from support.fake_oracle import has, shrunk
from support.linalg import function, generic
from support.modules import case_of

from reducer.interpreter.program import evaluate
from reducer.interpreter.values import CannotEvaluate, Cause, InvalidProgram
from reducer.reduction.order import size
from reducer.runtime.attempt import Attempt

ATTEMPT = Attempt(60)
X = np.float32([[3, -1, 4, 1], [-5, 9, 2, 6]])
ROW = X[1]
GREATER = "^bb0(%l: f32, %r: f32):\n%c = arith.cmpf ogt, %l, %r : f32\niree_linalg_ext.yield %c : i1"
SUM = "^bb0(%l: f32, %r: f32):\n%s = arith.addf %l, %r : f32\niree_linalg_ext.yield %s : f32"
INDICES = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(5))
ATTENTION_MAPS = ", ".join(
    f"affine_map<(b, m, n, k, l) -> ({axes})>" for axes in ("b, m, k", "b, l, k", "b, l, n", "", "b, m, n")
)

# The op to keep, the arguments, the body, the inputs, and the results.
OPS = [
    (
        "scan", "%x: <2x4xf32>, %o: <2x4xf32>, %a: <2xf32>",
        "%0:2 = iree_linalg_ext.scan dimension(1) inclusive(true) ins(%x : <2x4xf32>) outs(%o, %a : <2x4xf32>, <2xf32>)"
        f" {{\n{SUM}\n}} -> <2x4xf32>, <2xf32>\nreturn %0#0, %0#1 : <2x4xf32>, <2xf32>",
        [X, 0 * X, [0, 0]], [X.cumsum(1), X.sum(1)],
    ),
    (
        "sort", "%x: <2x4xf32>",
        f"%0 = iree_linalg_ext.sort dimension(1) ins(%x : <2x4xf32>) outs(%x : <2x4xf32>) {{\n{GREATER}\n}}"
        " -> <2x4xf32>\nreturn %0 : <2x4xf32>",
        [X], [-np.sort(-X)],
    ),
    (
        "topk", "%x: <2x4xf32>, %v: <2x2xf32>, %i: <2x2xi32>",
        "%0:2 = iree_linalg_ext.topk dimension(1) ins(%x : <2x4xf32>) outs(%v, %i : <2x2xf32>, <2x2xi32>)"
        f" {{\n{GREATER}\n}} -> <2x2xf32>, <2x2xi32>\nreturn %0#0, %0#1 : <2x2xf32>, <2x2xi32>",
        [X, np.full((2, 2), -99), np.zeros((2, 2))], [[[4, 3], [9, 6]], [[2, 0], [1, 3]]],
    ),
    (
        "arg_compare", "%x: <2x4xf32>, %v: <2xf32>, %i: <2xi32>",
        "%0:2 = iree_linalg_ext.arg_compare dimension(1) ins(%x : <2x4xf32>) outs(%v, %i : <2xf32>, <2xi32>)"
        f" {{\n{GREATER}\n}} -> <2xf32>, <2xi32>\nreturn %0#0, %0#1 : <2xf32>, <2xi32>",
        [X, [-99, -99], [0, 0]], [X.max(1), X.argmax(1)],
    ),
    (
        "gather", "%x: <2x4xf32>, %i: <3xi32>, %o: <3x4xf32>",
        "%0 = iree_linalg_ext.gather dimension_map = [0] ins(%x, %i : <2x4xf32>, <3xi32>) outs(%o : <3x4xf32>)"
        " -> <3x4xf32>\nreturn %0 : <3x4xf32>",
        [X, [1, 0, 1], np.zeros((3, 4))], [X[[1, 0, 1]]],
    ),
    (
        "scatter", "%u: <4xf32>, %i: <4x1xi32>, %o: <3xf32>",
        "%0 = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) ins(%u, %i : <4xf32>, <4x1xi32>)"
        f" outs(%o : <3xf32>) {{\n{SUM}\n}} -> <3xf32>\nreturn %0 : <3xf32>",
        [ROW, [[2], [0], [2], [0]], [1, 1, 1]], [[16, 1, -2]],
    ),
    (
        "fft", "%re: <2x4xf32>, %im: <2x4xf32>",
        "%0:2 = iree_linalg_ext.fft ins(%c1 : index) outs(%re, %im : <2x4xf32>, <2x4xf32>) : <2x4xf32>, <2x4xf32>\n"
        "return %0#0, %0#1 : <2x4xf32>, <2x4xf32>",
        [X, 0 * X], [np.fft.fft(X.reshape(4, 2)).real.reshape(2, 4), 0 * X],
    ),
    (
        "attention", "%q: <1x2x4xf32>, %k: <1x2x4xf32>, %v: <1x2x4xf32>, %o: <1x2x4xf32>",
        f"%s = arith.constant 0.125 : f32\n%0 = iree_linalg_ext.attention <indexing_maps = [{ATTENTION_MAPS}]>"
        " ins(%q, %k, %v, %s : <1x2x4xf32>, <1x2x4xf32>, <1x2x4xf32>, f32) outs(%o : <1x2x4xf32>)"
        " {\n^bb0(%score: f32):\niree_linalg_ext.yield %score : f32\n} -> <1x2x4xf32>\nreturn %0 : <1x2x4xf32>",
        [X[None]] * 4, [(special.softmax(X @ X.T / 8, -1) @ X)[None]],
    ),
    (
        "softmax", "%x: <2x4xf32>, %o: <2x4xf32>",
        "%0 = linalg.softmax dimension(1) ins(%x : <2x4xf32>) outs(%o : <2x4xf32>) -> <2x4xf32>\nreturn %0 : <2x4xf32>",
        [X, X], [special.softmax(X, 1)],
    ),
    (
        "pack", "%x: <2x4xf32>, %o: <2x2x3xf32>",
        "%p = arith.constant 7.0 : f32\n%0 = linalg.pack %x padding_value(%p : f32) inner_dims_pos = [1]"
        " inner_tiles = [3] into %o : <2x4xf32> -> <2x2x3xf32>\nreturn %0 : <2x2x3xf32>",
        [X, np.zeros((2, 2, 3))], [np.pad(X, [(0, 0), (0, 2)], constant_values=7).reshape(2, 2, 3)],
    ),
    (
        "unpack", "%x: <2x2x2xf32>, %o: <2x4xf32>",
        "%0 = linalg.unpack %x inner_dims_pos = [1] inner_tiles = [2] into %o : <2x2x2xf32> -> <2x4xf32>\n"
        "return %0 : <2x4xf32>",
        [X.reshape(2, 2, 2), 0 * X], [X],
    ),
    (
        "pad", "%x: <2x4xf32>",
        "%p = arith.constant 7.0 : f32\n%0 = tensor.pad %x low[1, 0] high[0, 2] {\n^bb0(%i: index, %j: index):\n"
        "tensor.yield %p : f32\n} : <2x4xf32> to <3x6xf32>\nreturn %0 : <3x6xf32>",
        [X], [np.pad(X, [(1, 0), (0, 2)], constant_values=7)],
    ),
    (
        "insert", "%x: <2x4xf32>",
        "%p = arith.constant 3.0 : f32\n%0 = tensor.insert %p into %x[%c0, %c0] : <2x4xf32>\nreturn %0 : <2x4xf32>",
        [X * (X != 3)], [X],
    ),
    (
        "slice", "%x: <2x4xf32>",
        "%0 = flow.tensor.slice %x[%c1, %c0 for %c1, %c4] : <2x4xf32> -> <1x4xf32>\nreturn %0 : <1x4xf32>",
        [X], [X[1:]],
    ),
    (
        "for", "%x: <4xf32>, %y: <4xf32>",
        "%0:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x, %b = %y) -> (<4xf32>, <4xf32>) {\n"
        "%d = arith.addf %a, %a : <4xf32>\n%n = arith.negf %b : <4xf32>\nscf.yield %d, %n : <4xf32>, <4xf32>\n}\n"
        "return %0#0, %0#1 : <4xf32>, <4xf32>",
        [ROW, ROW], [8 * ROW, -ROW],
    ),
    (
        "while", "%x: <4xf32>, %y: <4xf32>",
        "%0:3 = scf.while (%i = %c0, %a = %x, %b = %y) : (index, <4xf32>, <4xf32>) -> (index, <4xf32>, <4xf32>) {\n"
        "%c = arith.cmpi slt, %i, %c2 : index\nscf.condition(%c) %i, %a, %b : index, <4xf32>, <4xf32>\n} do {\n"
        "^bb0(%j: index, %p: <4xf32>, %q: <4xf32>):\n%k = arith.addi %j, %c1 : index\n"
        "%d = arith.addf %p, %p : <4xf32>\n"
        "scf.yield %k, %d, %q : index, <4xf32>, <4xf32>\n}\nreturn %0#1, %0#2 : <4xf32>, <4xf32>",
        [ROW, ROW], [4 * ROW, ROW],
    ),
    (
        "index_switch", "%x: <4xf32>",
        "%0 = scf.index_switch %c2 -> <4xf32>\ncase 2 {\n%n = arith.negf %x : <4xf32>\nscf.yield %n : <4xf32>\n}\n"
        "default {\nscf.yield %x : <4xf32>\n}\nreturn %0 : <4xf32>",
        [ROW], [-ROW],
    ),
    (
        "matmul", "%a: <2x4xf32>, %b: <4x2xf32>, %o: <2x2xf32>",
        "%0 = linalg.matmul ins(%a, %b : <2x4xf32>, <4x2xf32>) outs(%o : <2x2xf32>) -> <2x2xf32>\n"
        "return %0 : <2x2xf32>",
        [X, X.T, np.ones((2, 2))], [X @ X.T + 1],
    ),
]  # fmt: skip
ROWS = pytest.mark.parametrize(("name", "arguments", "body", "inputs", "expected"), OPS, ids=[row[0] for row in OPS])


def case_with(arguments, body, inputs):
    return case_of(function(arguments, f"{INDICES}\n{body}"), *inputs)


@ROWS
def test_an_op_gives_numpys_values(name, arguments, body, inputs, expected):
    for result, right in zip(evaluate(case_with(arguments, body, inputs), ATTEMPT), expected, strict=True):
        assert not result.causes.any()
        np.testing.assert_allclose(result.array, right, rtol=1e-5, atol=1e-6)


@ROWS
def test_an_op_shrinks_and_still_runs(name, arguments, body, inputs, expected):
    case = case_with(arguments, body, inputs)
    result = shrunk(case, has(name), "results unused-results clamp-dims attributes sizes ranks")
    # A slice's offsets are operands, which pin its sizes.
    assert size(result).elements < size(case).elements or name == "slice"
    assert all(v.type.admits(r.shape) for v, r in zip(result.module.body.returns, evaluate(result, ATTEMPT)))


def scalars(payload, source, result, values):
    """Applies a payload that turns %p0 into %r to each of some values."""
    count = len(values)
    op = generic(
        "d", ["d", "d"], [f"%x: {count}x{source}", f"%o: {count}x{result}"], f"{payload}\nlinalg.yield %r : {result}"
    )
    body = f"%o = tensor.empty() : <{count}x{result}>\n%0 = {op}\nreturn %0 : <{count}x{result}>"
    return evaluate(case_of(function(f"%x: <{count}x{source}>", body), values), ATTEMPT)[0]


AS_INDEX, AS_INTEGER = "%i = arith.index_cast %p0 : i32 to index", "%r = arith.index_cast %j : index to i32"


@pytest.mark.parametrize(
    ("payload", "source", "result", "values", "expected"),
    [
        ("%r = math.ctlz %p0 : i8", "i8", "i8", [0, 1, -1], [8, 7, 0]),
        ("%r = math.cttz %p0 : i8", "i8", "i8", [0, 8, -1], [8, 3, 0]),
        ("%l, %r = arith.mului_extended %p0, %p0 : i8", "i8", "i8", [-1, 16], [-2, 1]),
        ("%r = arith.fptosi %p0 : f32 to i8", "f32", "i8", [-2.9, 2.9], [-2, 2]),
        ("%r = arith.bitcast %p0 : f32 to i32", "f32", "i32", [1, -2], [0x3F800000, -0x40000000]),
        (
            "%z = complex.constant [3.0 : f32, 4.0 : f32] : complex<f32>\n%r = complex.abs %z : complex<f32>",
            "f32",
            "f32",
            [0],
            [5],
        ),
        (
            f"{AS_INDEX}\n%j = affine.apply affine_map<(d) -> (d * 2 + 1)>(%i)\n{AS_INTEGER}",
            "i32",
            "i32",
            [0, 3],
            [1, 7],
        ),
        (f"{AS_INDEX}\n%j = affine.linearize_index [%i, %i] by (4, 5) : index\n{AS_INTEGER}", "i32", "i32", [2], [12]),
        (
            f"{AS_INDEX}\n%h, %j = affine.delinearize_index %i into (4, 5) : index, index\n{AS_INTEGER}",
            "i32",
            "i32",
            [13],
            [3],
        ),
    ],
)
def test_scalar_ops(payload, source, result, values, expected):
    assert scalars(payload, source, result, values).array.tolist() == expected


@pytest.mark.parametrize("payload", ["%r = arith.shli %p0, %p0 : i8", "%r = arith.muli %p0, %p0 overflow<nsw> : i8"])
def test_an_overflow_is_undefined_in_its_element_alone(payload):
    assert scalars(payload, "i8", "i8", [2, 20]).causes.tolist() == [0, Cause.OVERFLOW]


@pytest.mark.parametrize(
    ("check", "error"),
    [
        ('%c = arith.cmpi ult, %i, %c3 : index\ncf.assert %c, "too large"', InvalidProgram),
        ("%j = util.assume.int %i<umin = 0, umax = 2> : index", CannotEvaluate),
    ],
)
def test_a_promise_is_checked(check, error):
    body = f"%n = tensor.extract %x[] : <i32>\n%i = arith.index_cast %n : i32 to index\n{check}\nreturn %x : <i32>"
    assert evaluate(case_with("%x: <i32>", body, [2]), ATTEMPT)[0].array == 2
    with pytest.raises(error):
        evaluate(case_with("%x: <i32>", body, [3]), ATTEMPT)
