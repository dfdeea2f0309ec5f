"""Each kind of op, held by a fake oracle, shrinks to its smallest form."""

import numpy as np
import pytest
from support.fake_oracle import has, shrunk
from support.linalg import MATMUL, function, generic
from support.modules import case_of, names, the_op, types_of

from reducer.interpreter.program import evaluate
from reducer.ir.printer import printed
from reducer.languages.linalg import structure
from reducer.runtime.attempt import Attempt

WINDOW = "{dilations = dense<[2, 1]> : vector<2xi64>, strides = dense<2> : vector<2xi64>}"
TOSA_WINDOW = "acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 1, 1, 0, 0>, stride = array<i64: 2, 1>"

# The arguments, the op with its result's type, and the types that it ends with.
OPS = [
    (
        "%x: <2x9x9x3xf32>, %w: <2x3x3x5xf32>, %o: <2x4x4x5xf32>",
        f"linalg.conv_2d_nhwc_hwcf {WINDOW} ins(%x, %w : <2x9x9x3xf32>, <2x3x3x5xf32>) outs(%o : <2x4x4x5xf32>)"
        " -> <2x4x4x5xf32>",
        "1x1x1x1xf32, 1x1x1x1xf32, 1x1x1x1xf32 -> 1x1x1x1xf32",
    ),
    (
        "%a: <5x6xf16>, %b: <6x7xf16>, %o: <5x7xf32>",
        "linalg.matmul ins(%a, %b : <5x6xf16>, <6x7xf16>) outs(%o : <5x7xf32>) -> <5x7xf32>",
        "1x1xf32, 1x1xf32, 1x1xf32 -> 1x1xf32",
    ),
    ("%x: <8x9xi8>", "tensor.extract_slice %x[2, 1] [3, 4] [2, 2] : <8x9xi8> to <3x4xi8>", "i32 -> i32"),
    ("%x: <2x3x4xf32>", "tensor.collapse_shape %x [[0, 1], [2]] : <2x3x4xf32> into <6x4xf32>", "1x1xf32 -> 1xf32"),
    ("%x: <2x3xf32>", "tensor.concat dim(1) %x, %x : (<2x3xf32>, <2x3xf32>) -> <2x6xf32>", "1xf32 -> 1xf32"),
    (
        "%x: <4x6xf32>, %o: <4x6xf32>",
        "linalg.softmax dimension(1) ins(%x : <4x6xf32>) outs(%o : <4x6xf32>) -> <4x6xf32>",
        "1xf32, 1xf32 -> 1xf32",
    ),
    (
        "%x: <9x4xf32>, %i: <5xi32>, %o: <5x4xf32>",
        "iree_linalg_ext.gather dimension_map = [0] ins(%x, %i : <9x4xf32>, <5xi32>) outs(%o : <5x4xf32>) -> <5x4xf32>",
        "1xf32, 1xi32, 1xf32 -> 1xf32",
    ),
    (
        "%x: <1x7x6x3xf32>, %w: <4x3x2x3xf32>, %b: <4xf32>, %z: <1xf32>",
        f'"tosa.conv2d"(%x, %w, %b, %z, %z) {{{TOSA_WINDOW}}} : '
        "(<1x7x6x3xf32>, <4x3x2x3xf32>, <4xf32>, <1xf32>, <1xf32>) -> <1x4x5x4xf32>",
        "1x1x1x1xf32, 1x1x1x1xf32, 1xf32, 1xf32, 1xf32 -> 1x1x1x1xf32",
    ),
    ("%x: <3x4xf32>, %y: <1x4xf32>", '"tosa.add"(%x, %y) : (<3x4xf32>, <1x4xf32>) -> <3x4xf32>', "f32, f32 -> f32"),
]  # fmt: skip


@pytest.mark.parametrize(("arguments", "op", "smallest"), OPS, ids=[op.split()[0] for _, op, _ in OPS])
def test_an_op_shrinks(arguments, op, smallest):
    name = op.split()[0].partition("(")[0].strip('"').rpartition(".")[2]
    case = shrunk(case_of(function(arguments, f"%0 = {op}\nreturn %0 : {op.split()[-1]}")), has(name))
    assert types_of(the_op(case, name)) == smallest


def test_a_map_keeps_what_the_failure_needs_and_loses_the_rest():
    payload = (
        "%m = arith.mulf %p0, %p1 : f32\n%e = math.exp %m : f32\n%s = arith.addf %e, %p2 : f32\nlinalg.yield %s : f32"
    )
    op = generic(
        "i, j, k", ["i * 3 + k * 2 + 1, j", "k", "i, j"], ["%x: 20x6xf32", "%w: 3xf32", "%o: 5x6xf32"], payload, "k"
    )
    case = case_of(function("%x: <20x6xf32>, %w: <3xf32>, %o: <5x6xf32>", f"%0 = {op}\nreturn %0 : <5x6xf32>"))
    case = shrunk(case, lambda case: "exp" in names(case) and "* 3" in printed(case.module).generic)
    assert names(case) == ["generic", "exp"]
    assert [map.results for map in structure.maps(the_op(case, "generic"))] == [("d0 * 3",), ("d0",)]


def test_a_named_op_becomes_generic_when_its_payload_changes():
    case = shrunk(case_of(MATMUL, np.ones((3, 8)), np.ones((8, 4))), has("mulf"))
    assert names(case) == ["generic", "mulf"]
    assert not any(value.type.dynamic or value.rank for value in case.module.values())


def test_ops_on_buffers_are_cut_and_resized():
    text = """func.func @main(%a: memref<4x8xf32>, %b: memref<8x5xf32>, %c: memref<4x5xf32>) {
      %zero = arith.constant 0.0 : f32
      linalg.fill ins(%zero : f32) outs(%c : memref<4x5xf32>)
      linalg.matmul ins(%a, %b : memref<4x8xf32>, memref<8x5xf32>) outs(%c : memref<4x5xf32>)
      return
    }"""
    case = shrunk(case_of(text), has("matmul"))
    assert "fill" not in names(case)
    assert {str(value.type) for value in the_op(case, "matmul").operands} == {"memref<1x1xf32>"}


def test_an_elementwise_op_moves_into_its_user():
    counting = "%i = linalg.index 0 : index\n%n = arith.index_cast %i : index to i32\nlinalg.yield %n : i32"
    first = generic("i, j", ["i, j"], ["%e: 2x3xi32"], counting)
    second = generic(
        "i, j",
        ["j, i", "i, j"],
        ["%0: 2x3xi32", "%o: 3x2xi32"],
        "%m = arith.muli %p0, %p1 : i32\nlinalg.yield %m : i32",
    )
    text = function(
        "%o: <3x2xi32>", f"%e = tensor.empty() : <2x3xi32>\n%0 = {first}\n%1 = {second}\nreturn %1 : <3x2xi32>"
    )
    case = shrunk(case_of(text, np.ones((3, 2))), has("muli"), "fuse")
    assert names(case) == ["generic", "index", "index_cast", "muli"]
    assert evaluate(case, Attempt(60))[0].array.tolist() == [[0, 1]] * 3


def test_a_parallel_loop_loses_its_body_its_trips_and_its_sizes():
    body = """%0 = scf.forall (%i) in (8) shared_outs(%shared = %o) -> (<8x24xf32>) {
      %row = tensor.extract_slice %x[%i, 0] [1, 24] [1, 1] : <8x24xf32> to <1x24xf32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %row into %shared[%i, 0] [1, 24] [1, 1] : <1x24xf32> into <8x24xf32>
      }
    }
    return %0 : <8x24xf32>"""
    case = shrunk(case_of(function("%x: <8x24xf32>, %o: <8x24xf32>", body)), has("parallel_insert_slice"))
    assert names(case) == ["forall", "in_parallel", "parallel_insert_slice"]
    assert (types_of(loop := the_op(case, "forall")), loop["staticUpperBound"]) == ("f32 -> f32", (1,))


def test_a_broadcast_stands_for_a_user_that_may_not_be_a_copy():
    def fails(case):
        users = [op for op in case.module.body.ops if structure.is_structured(op)]
        is_no_copy = any(op.regions[0].ops or op.result.type.size > op.operands[0].type.size for op in users)
        return "negf" in names(case) and is_no_copy

    user = generic("i", ["i", "i"], ["%0: 3xf32", "%x: 3xf32"], "%e = math.exp %p0 : f32\nlinalg.yield %e : f32")
    text = function("%x: <3xf32>", f"%0 = arith.negf %x : <3xf32>\n%1 = {user}\nreturn %1 : <3xf32>")
    case = shrunk(case_of(text, np.array([1, 2, 3])), fails, "broadcasts")
    assert names(case) == ["negf", "generic"]
    assert evaluate(case, Attempt(60))[0].array.tolist() == [[-1, -1], [-2, -2], [-3, -3]]

    def is_convincing(case):
        return fails(case) and evaluate(case, Attempt(60))[0].array.any()

    assert names(shrunk(case_of(text, np.zeros(3)), is_convincing, "broadcasts", compares=True)) == ["negf", "generic"]
