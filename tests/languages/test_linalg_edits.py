"""What the linalg op models say of an op, and the edits that they make to it."""

import numpy as np
import pytest
from support.fake_oracle import has, shrunk
from support.linalg import function, generic
from support.modules import case_of, names, the_op, types_of

from reducer.interpreter.program import evaluate
from reducer.ir import printed
from reducer.ir.op_model import Rounding
from reducer.languages.linalg import structure
from reducer.reduction.order import size
from reducer.runtime.attempt import Attempt

INDICES = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(4))
SIZES = "clamp-dims attributes sizes static ranks"
BINDING = "!iree_tensor_ext.dispatch.tensor"
SUM = "^bb0(%l: f32, %r: f32):\n%s = arith.addf %l, %r : f32\niree_linalg_ext.yield %s : f32"
TOSA_WINDOW = "pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>"


def case_with(arguments, body, *inputs):
    """The last op gives the result, %0, and its type is the last word."""
    return case_of(function(arguments, f"{INDICES}\n{body}\nreturn %0 : {body.split()[-1]}"), *inputs)


def values(case):
    return [result.array.tolist() for result in evaluate(case, Attempt(60))]


# The op to keep, the arguments, the body, and the types that the op ends with.
RESIZED = [
    ("expand_shape", "%x: <6x4xf32>",
     "%0 = tensor.expand_shape %x [[0, 1], [2]] output_shape [2, 3, 4] : <6x4xf32> into <2x3x4xf32>",
     "1xf32 -> 1x1xf32"),
    ("insert_slice", "%p: <3xf32>, %x: <5x6xf32>",
     "%0 = tensor.insert_slice %p into %x[2, 1] [1, 3] [1, 2] : <3xf32> into <5x6xf32>", "f32, f32 -> f32"),
    ("bitcast", "%x: <5x6xf32>", "%0 = tensor.bitcast %x : <5x6xf32> to <5x6xi32>", "f32 -> i32"),
    ("splat", "", "%s = arith.constant 2.0 : f32\n%0 = tensor.splat %s : <5x6xf32>", "-> f32"),
    ("reshape", "%x: <4x6xf32>", "%0 = flow.tensor.reshape %x : <4x6xf32> -> <2x12xf32>", "f32 -> f32"),
    ("clone", "%x: <4x6xf32>", "%0 = flow.tensor.clone %x : <4x6xf32>", "f32 -> f32"),
    ("region", "%x: <4x6xf32>",
     "%r = flow.dispatch.region -> (<4x6xf32>) {\n%n = arith.negf %x : <4x6xf32>\nflow.return %n : <4x6xf32>\n}\n"
     "%0 = arith.negf %r : <4x6xf32>", "-> f32"),
    ("pack", "%x: <4x6xf32>, %o: <4x2x3xf32>",
     "%0 = linalg.pack %x inner_dims_pos = [1] inner_tiles = [3] into %o : <4x6xf32> -> <4x2x3xf32>",
     "1x1xf32, 1x1x1xf32 -> 1x1x1xf32"),
    ("pad", "%x: <4x6xf32>, %p: <1xf32>",
     "%s = tosa.const_shape values(dense<[1, 2, 0, 3]> : tensor<4xindex>) : () -> !tosa.shape<4>\n"
     '%0 = "tosa.pad"(%x, %s, %p) : (<4x6xf32>, !tosa.shape<4>, <1xf32>) -> <7x9xf32>', "1xf32, 1xf32 -> 1xf32"),
    ("rescale", "%x: <4x3xi8>, %m: <3xi32>, %s: <3xi8>, %z: <1xi8>",
     '%0 = "tosa.rescale"(%x, %m, %s, %z, %z) {scale32 = true, rounding_mode = #tosa.rounding_mode<SINGLE_ROUND>, '
     "per_channel = true, input_unsigned = false, output_unsigned = false}"
     " : (<4x3xi8>, <3xi32>, <3xi8>, <1xi8>, <1xi8>) -> <4x3xi8>", "1xi8, 1xi32, 1xi8, 1xi8, 1xi8 -> 1xi8"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "arguments", "body", "smallest"), RESIZED, ids=[row[0] for row in RESIZED])
def test_an_op_is_resized(name, arguments, body, smallest):
    assert types_of(the_op(shrunk(case_with(arguments, body), has(name), SIZES), name)) == smallest


def test_a_dispatch_is_resized_with_its_bindings():
    whole = "offsets = [0, 0], sizes = [4, 6], strides = [1, 1]"
    source, result = (f"{BINDING}<{access}:tensor<4x6xf32>>" for access in ("readonly", "writeonly"))
    body = f"""%r = flow.dispatch.workgroups(%x) : (<4x6xf32>) -> <4x6xf32> = (%in: {source}, %out: {result}) {{
        %t = iree_tensor_ext.dispatch.tensor.load %in, {whole} : {source} -> <4x6xf32>
        %n = arith.negf %t : <4x6xf32>
        iree_tensor_ext.dispatch.tensor.store %n, %out, {whole} : <4x6xf32> -> {result}
        flow.return
        }}
        %0 = math.absf %r : <4x6xf32>"""
    case = case_with("%x: <4x6xf32>", body, np.full((4, 6), 3))
    case = shrunk(case, lambda case: the_op(case, "negf").result.type.size >= 2, SIZES)
    assert types_of(the_op(case, "workgroups")) == "2xf32 -> 2xf32"
    assert values(case) == [[3, 3]]


def test_sizes_that_are_operands_follow_their_tensor_and_go_once_it_is_static():
    body = """%n = tensor.dim %x, %c0 : <?x3xf32>
        %e = tensor.empty(%n) : <?x3xf32>
        %s = tensor.extract_slice %x[0, 0] [%n, 3] [1, 1] : <?x3xf32> to <?x3xf32>
        %0 = linalg.copy ins(%s : <?x3xf32>) outs(%e : <?x3xf32>) -> <?x3xf32>"""
    case = case_with("%x: <?x3xf32>", body, np.full((5, 3), 7))
    case = case.with_run_time_sizes({value.id: case.inputs[0] for value in case.module.values() if value.type.dynamic})
    dynamic = shrunk(case, has("copy"), "sizes")
    assert types_of(the_op(dynamic, "copy")) == "?x1xf32, ?x1xf32 -> ?x1xf32"
    assert values(dynamic) == [[[7]]]
    static = shrunk(case, has("copy"), "static")
    assert [len(the_op(static, name).operands) for name in ("empty", "extract_slice")] == [0, 1]
    assert values(static) == [[[7] * 3] * 5]


def test_an_operand_stays_as_large_as_a_map_that_divides_reaches():
    op = generic("i", ["i floordiv 2", "i"], ["%x: 9xf32", "%o: 12xf32"], "linalg.yield %p0 : f32")
    case = case_with("%x: <9xf32>, %o: <12xf32>", f"%0 = {op}")
    case = shrunk(case, lambda case: the_op(case, "generic").result.type.size >= 5, "sizes")
    assert types_of(the_op(case, "generic")) == "3xf32, 5xf32 -> 5xf32"


def test_an_unused_output_goes_with_the_ops_that_compute_it():
    maps = ", ".join(["affine_map<(i) -> (i)>"] * 3)
    body = f"""%r:2 = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
        ins(%x : <2xf32>) outs(%x, %x : <2xf32>, <2xf32>) {{
        ^bb0(%a: f32, %b: f32, %c: f32):
        %e = math.exp %a : f32
        %n = arith.negf %a : f32
        linalg.yield %e, %n : f32, f32
        }} -> (<2xf32>, <2xf32>)
        %0 = arith.addf %r#1, %r#1 : <2xf32>"""
    case = shrunk(case_with("%x: <2xf32>", body, [1, 2]), has("negf"), "unused-results")
    assert names(case) == ["generic", "negf", "addf"]
    assert values(case) == [[-2, -4]]


def test_a_loop_loses_only_the_values_that_no_other_needs():
    body = """%r:3 = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %x, %b = %x, %c = %x) -> (<f32>, <f32>, <f32>) {
        %s = arith.addf %a, %b : <f32>
        %m = arith.mulf %b, %b : <f32>
        %e = math.exp %c : <f32>
        scf.yield %s, %m, %e : <f32>, <f32>, <f32>
        }
        %0 = arith.negf %r#0 : <f32>"""
    case = shrunk(case_with("%x: <f32>", body, 3), has("for"), "unused-results")
    assert names(case) == ["for", "addf", "mulf", "negf"]
    assert values(case) == [-15]


def test_the_index_of_a_loop_that_is_dropped_is_zero():
    payload = """%i = linalg.index 0 : index\n%j = linalg.index 1 : index\n%s = arith.subi %j, %i : index
        %n = arith.index_cast %s : index to i32\nlinalg.yield %n : i32"""
    case = case_with("%o: <1x3xi32>", f"%0 = {generic('i, j', ['i, j'], ['%o: 1x3xi32'], payload)}")
    assert values(shrunk(case, lambda case: case.inputs[0].array.size == 3, "ranks")) == [[0, 1, 2]]


def test_a_transposing_map_becomes_plain_and_gives_the_same_values():
    op = generic("i, j", ["j, i", "i, j"], ["%x: 3x2xi32", "%o: 2x3xi32"], "linalg.yield %p0 : i32")
    case = case_with("%x: <3x2xi32>, %o: <2x3xi32>", f"%0 = {op}", [[1, 2], [3, 4], [5, 6]], np.zeros((2, 3)))
    case = shrunk(case, has("generic"), "layouts")
    assert [map.results for map in structure.maps(the_op(case, "generic"))] == [("d0", "d1")] * 2
    assert values(case) == [[[1, 3, 5], [2, 4, 6]]]


@pytest.mark.parametrize(
    ("cast", "source", "result", "kept", "expected"),
    [("truncf", "f64", "f16", "f16", "truncf"), ("extf", "f16", "f64", "f16", "extf"),
     ("truncf", "f16", "f8E5M2", "f16", "extf"), ("trunci", "i16", "i8", "i16", "extsi"),
     ("extui", "i8", "i16", "i16", "trunci")],
)  # fmt: skip
def test_a_cast_takes_the_name_that_fits_its_new_types(cast, source, result, kept, expected):
    case = case_with(f"%x: <2x{source}>", f"%0 = arith.{cast} %x : <2x{source}> to <2x{result}>")
    case = shrunk(case, lambda case: names(case) and kept in {v.type.element for v in case.module.values()}, "types")
    assert names(case) == [expected]
    assert {value.type.element for value in case.module.values()} - {"index"} == {kept, f"{kept[0]}32"}


def reduction(payload):
    return f"%0 = {generic('i, k', ['i, k', 'i'], ['%x: 2x5xf32', '%o: 2xf32'], payload, 'k')}"


ROWS = "%x: <2x5xf32>, %o: <2xf32>"
# The op, the arguments, the body, how it rounds, and the terms of one result.
ROUNDINGS = [
    ("generic", ROWS, reduction("%r = arith.addf %p0, %p1 : f32\nlinalg.yield %r : f32"), Rounding.SUM, 5),
    ("generic", ROWS, reduction("%r = arith.maximumf %p0, %p1 : f32\nlinalg.yield %r : f32"), Rounding.NONE, 5),
    ("generic", ROWS, reduction("%r = math.fma %p0, %p0, %p1 : f32\nlinalg.yield %r : f32"), Rounding.SUM, 5),
    ("generic", ROWS,
     reduction("%e = math.exp %p0 : f32\n%c = arith.cmpf ogt, %e, %p1 : f32\n%r = arith.select %c, %e, %p1 : f32\n"
               "linalg.yield %r : f32"), Rounding.APPROXIMATE, 5),
    ("softmax", ROWS, "%0 = linalg.softmax dimension(1) ins(%x : <2x5xf32>) outs(%x : <2x5xf32>) -> <2x5xf32>",
     Rounding.SUM, 5),
    ("scan", ROWS,
     "%r:2 = iree_linalg_ext.scan dimension(1) inclusive(true) ins(%x : <2x5xf32>) outs(%x, %o : <2x5xf32>, <2xf32>)"
     f" {{\n{SUM}\n}} -> <2x5xf32>, <2xf32>\n%0 = arith.negf %r#1 : <2xf32>", Rounding.SUM, 5),
    ("scatter", "%u: <4xf32>, %i: <4x1xi32>, %o: <3xf32>",
     "%0 = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) ins(%u, %i : <4xf32>, <4x1xi32>)"
     f" outs(%o : <3xf32>) {{\n{SUM}\n}} -> <3xf32>", Rounding.SUM, 4),
    ("truncf", ROWS, "%0 = arith.truncf %o : <2xf32> to <2xf16>", Rounding.ONCE, 1),
    ("extf", ROWS, "%0 = arith.extf %o : <2xf32> to <2xf64>", Rounding.NONE, 1),
    ("reduce_sum", ROWS, '%0 = "tosa.reduce_sum"(%x) {axis = 1 : i32} : (<2x5xf32>) -> <2x1xf32>', Rounding.SUM, 5),
    ("matmul", "%a: <1x2x7xf32>, %b: <1x7x3xf32>, %z: <1xf32>",
     '%0 = "tosa.matmul"(%a, %b, %z, %z) : (<1x2x7xf32>, <1x7x3xf32>, <1xf32>, <1xf32>) -> <1x2x3xf32>',
     Rounding.SUM, 7),
    ("conv2d", "%x: <1x4x4x5xf32>, %w: <7x2x3x5xf32>, %b: <7xf32>, %z: <1xf32>",
     f'%0 = "tosa.conv2d"(%x, %w, %b, %z, %z) {{acc_type = f32, dilation = array<i64: 1, 1>, {TOSA_WINDOW}}}'
     " : (<1x4x4x5xf32>, <7x2x3x5xf32>, <7xf32>, <1xf32>, <1xf32>) -> <1x3x2x7xf32>", Rounding.SUM, 30),
    ("max_pool2d", "%x: <1x4x4x5xf32>",
     f'%0 = "tosa.max_pool2d"(%x) {{kernel = array<i64: 2, 3>, {TOSA_WINDOW}}} : (<1x4x4x5xf32>) -> <1x3x2x5xf32>',
     Rounding.NONE, 6),
]  # fmt: skip


@pytest.mark.parametrize(("name", "arguments", "body", "rounding", "terms"), ROUNDINGS, ids=[r[0] for r in ROUNDINGS])
def test_how_an_op_rounds(name, arguments, body, rounding, terms):
    case = case_with(arguments, body)
    op = the_op(case, name)
    assert (case.module.model(op).rounding(op), case.module.model(op).terms(op)) == (rounding, terms)


def test_the_loads_and_stores_of_a_dispatch_do_not_count_as_ops():
    buffer = "memref<4x6xf32>"
    text = f"""func.func @main(%in: {buffer}, %out: {buffer}) {{
        %t = iree_codegen.load_from_buffer %in : {buffer} -> tensor<4x6xf32>
        %n = arith.negf %t : tensor<4x6xf32>
        iree_codegen.store_to_buffer %n, %out : tensor<4x6xf32> into {buffer}
        return
    }}"""
    assert size(case_of(text)).ops == 1


def test_a_parallel_loop_that_inserts_nothing_is_read_and_printed():
    case = case_with("%x: <2xf32>", "scf.forall (%i) in (2) { }\n%0 = arith.negf %x : <2xf32>")
    assert names(case_of(printed(case.module).text)) == ["forall", "in_parallel", "negf"]
