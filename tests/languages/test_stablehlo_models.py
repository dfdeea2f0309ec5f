"""Each op, held by a fake oracle, shrinks to the smallest types that the spec allows."""

import pytest
from jaxlib.mlir.dialects import stablehlo as dialect
from support.fake_oracle import has, shrunk
from support.modules import case_of, combining, names, stablehlo, the_op, types_of

from reducer.ir.op_model import OpModel
from reducer.languages.stablehlo.table import MODELS

GE = "{ ^bb0(%p: <f32>, %q: <f32>): %r = @@compare GE, %p, %q : (<f32>, <f32>) -> <i1> \n @@return %r : <i1> }"
LT_KEYS = """{ ^bb0(%p: <f32>, %q: <f32>, %s: <i32>, %t: <i32>):
    %r = @@compare LT, %p, %q : (<f32>, <f32>) -> <i1> \n @@return %r : <i1> }"""
CONV = """{dimension_numbers = #stablehlo.conv<[b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1]>, batch_group_count = 1 : i64,
    feature_group_count = 2 : i64, window_strides = array<i64: 2, 2>"""
GATHER = """dimension_numbers = #stablehlo.gather<offset_dims = [2], collapsed_slice_dims = [1],
    operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 2>"""
SCATTER = """scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [2], inserted_window_dims = [1],
    input_batching_dims = [0], scatter_indices_batching_dims = [0], scatter_dims_to_operand_dims = [1],
    index_vector_dim = 2>"""
WINDOW = "window_dimensions = array<i64: 3, 2>, window_strides = array<i64: 2, 2>"
NORM = "{epsilon = 0.001 : f32, feature_index = 1 : i64}"

# The op, its operand types, its result types, its attributes and regions, and the types that it ends with.
OPS = [
    ("add", "4x6xf16 4x6xf16", "4x6xf16", "", "f32, f32 -> f32"),
    ("select", "i1 4x6xi64 4x6xi64", "4x6xi64", "", "i1, i32, i32 -> i32"),
    ("convert", "4x6xbf16", "4x6xui8", "", "f32 -> i32"),
    ("bitcast_convert", "4x6xf32", "4x6x4xi8", "", "f32 -> 4xi8"),
    ("reshape", "4x6x5xf32", "2x60xf32", "", "f32 -> f32"),
    ("transpose", "4x6x5xf32", "5x4x6xf32", "{permutation = array<i64: 2, 0, 1>}", "f32 -> f32"),
    ("broadcast_in_dim", "1x6xf32", "6x3x7xf32", "{broadcast_dimensions = array<i64: 2, 0>}", "f32 -> f32"),
    ("reverse", "4x6xf32", "4x6xf32", "{dimensions = array<i64: 1>}", "f32 -> f32"),
    ("iota", "", "4x6xi32", "{iota_dimension = 1 : i64}", "-> 1xi32"),
    ("concatenate", "4x6xf32 4x3xf32 4x2xf32", "4x11xf32", "{dimension = 1 : i64}", "1xf32 -> 1xf32"),
    (
        "slice", "9x8xf32", "3x4xf32",
        "{start_indices = array<i64: 1, 2>, limit_indices = array<i64: 7, 6>, strides = array<i64: 2, 1>}",
        "f32 -> f32",
    ),
    (
        "pad", "5x4xf32 f32", "9x6xf32",
        "{edge_padding_low = array<i64: -1, 2>, edge_padding_high = array<i64: 1, 0>,"
        " interior_padding = array<i64: 1, 0>}",
        "f32, f32 -> f32",
    ),
    ("dynamic_slice", "9x8xf32 i32 i32", "3x4xf32", "{slice_sizes = array<i64: 3, 4>}", "f32 -> f32"),
    ("dynamic_update_slice", "9x8xf32 3x4xf32 i32 i32", "9x8xf32", "", "f32, f32 -> f32"),
    (
        "gather", "3x7x5xf32 3x4x1xi32", "3x4x5xf32", f"{{{GATHER}, slice_sizes = array<i64: 1, 1, 5>}}",
        "1xf32, i32 -> f32",
    ),
    (
        "scatter", "3x7x5xf32 3x4x1xi32 3x4x5xf32", "3x7x5xf32", f"({combining('add')}) {{{SCATTER}}}",
        "1xf32, i32, f32 -> 1xf32",
    ),
    ("reduce", "4x6x5xf32 f32", "6xf32", f"({combining('add')}) {{dimensions = array<i64: 0, 2>}}", "f32, f32 -> f32"),
    ("reduce_window", "9x8xf32 f32", "4x4xf32", f"({combining('maximum')}) {{{WINDOW}}}", "f32, f32 -> f32"),
    (
        "select_and_scatter", "9x8xf32 4x4xf32 f32", "9x8xf32", f"({GE}, {combining('add')}) {{{WINDOW}}}",
        "f32, f32, f32 -> f32",
    ),
    ("map", "4x6xf32 4x6xf32", "4x6xf32", f"({combining('add')}) {{dimensions = array<i64: 0, 1>}}", "f32, f32 -> f32"),
    ("sort", "4x6xf32 4x6xi32", "4x6xf32 4x6xi32", f"({LT_KEYS}) {{dimension = 1 : i64}}", "1xf32 -> 1xf32"),
    ("chlo.top_k", "4x9xf32", "4x3xf32 4x3xi32", "{k = 3 : i64}", "1xf32 -> 1xf32, 1xi32"),
    ("chlo.erf", "4x9xf64", "4x9xf64", "", "f32 -> f32"),
    (
        "dot_general", "3x4x5xf32 3x6x5xf32", "3x4x6xf32",
        "{dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [0], rhs_batching_dimensions = [0],"
        " lhs_contracting_dimensions = [2], rhs_contracting_dimensions = [2]>}",
        "f32, f32 -> f32",
    ),
    ("dot", "4x5xf32 5x6xf32", "4x6xf32", "", "1xf32, 1xf32 -> f32"),
    ("einsum", "4x5xf32 5x6xf32", "4x6xf32", '{einsum_config = "ab,bc->ac"}', "f32, f32 -> f32"),
    ("convolution", "2x4x9x9xf32 6x2x3x3xf32", "2x6x4x4xf32", CONV + "}", "1x1xf32, 1x1xf32 -> 1x1xf32"),
    (
        "fft", "3x8x16xf32", "3x8x9xcomplex<f32>",
        "{fft_type = #stablehlo<fft_type RFFT>, fft_length = array<i64: 8, 16>}", "1xf32 -> 1xcomplex<f32>",
    ),
    ("cholesky", "3x5x5xf32", "3x5x5xf32", "{lower = true}", "1x1xf32 -> 1x1xf32"),
    (
        "triangular_solve", "3x5x5xf32 3x5x4xf32", "3x5x4xf32",
        "{left_side = true, lower = false, unit_diagonal = true, transpose_a = #stablehlo<transpose TRANSPOSE>}",
        "1x1xf32, 1x1xf32 -> 1x1xf32",
    ),
    (
        "batch_norm_training", "2x3x4xf32 3xf32 3xf32", "2x3x4xf32 3xf32 3xf32", NORM,
        "1xf32, 1xf32, 1xf32 -> 1xf32, 1xf32, 1xf32",
    ),
    ("optimization_barrier", "4x6xf32 3xi32", "4x6xf32 3xi32", "", "f32 -> f32"),
    ("custom_call", "4x6xf32", "3xf32", '{call_target_name = "opaque"}', "4x6xf32 -> 3xf32"),
]  # fmt: skip


def alone(name, operands, results, rest, before=""):
    operands, results = ([f"<{type}>" for type in side.split()] for side in (operands, results))
    full_name = name if "." in name else f"stablehlo.{name}"
    uses, outputs = [f"%a{i}" for i in range(len(operands))], ", ".join(f"%o{i}" for i in range(len(results)))
    return stablehlo(
        ", ".join(f"{use}: {type}" for use, type in zip(uses, operands) if f"{use} =" not in before),
        f"""{before}
        {outputs} = "{full_name}"({", ".join(uses)}) {rest} : ({", ".join(operands)}) -> ({", ".join(results)})
        return {outputs} : {", ".join(results)}""",
    )


@pytest.mark.parametrize(("name", "operands", "results", "rest", "smallest"), OPS, ids=[row[0] for row in OPS])
def test_an_op_shrinks_to_its_smallest_types(name, operands, results, rest, smallest):
    short = name.rpartition(".")[2]
    result = shrunk(case_of(alone(name, operands, results, rest)), has(short))
    assert types_of(the_op(result, short)) == smallest


def test_every_op_of_the_spec_has_a_model_unless_it_talks_to_the_outside():
    every = {cls.OPERATION_NAME for cls in vars(dialect).values() if hasattr(cls, "OPERATION_NAME")}
    pinned = {name.removeprefix("stablehlo.") for name in every if type(MODELS.named(name)) is OpModel}
    assert pinned == {
        *("cross-replica-sum", "async_start", "async_done", "infeed", "outfeed", "send", "recv", "return"),
    }


def test_a_dynamic_convolution_shrinks_with_its_constant_padding():
    padding = "%a2 = @@constant dense<[[1, 1], [0, 0]]> : <2x2xi32>"
    text = alone("dynamic_conv", "2x4x9x9xf32 6x2x3x3xf32 2x2xi32", "2x6x5x4xf32", CONV + "}", padding)
    result = shrunk(case_of(text), has("dynamic_conv"))
    assert types_of(the_op(result, "dynamic_conv")) == "1x1x1x1xf32, 1x1x1x1xf32, 2x2xi32 -> 1x2x1x1xf32"


def test_a_dynamic_gather_rewrites_its_slice_sizes():
    sizes = "%a2 = @@constant dense<[1, 1, 5]> : <3xi32>"
    text = alone("dynamic_gather", "3x7x5xf32 3x4x1xi32 3xi32", "3x4x5xf32", f"{{{GATHER}}}", sizes)
    result = shrunk(case_of(text), has("dynamic_gather"))
    gather = the_op(result, "dynamic_gather")
    assert types_of(gather) == "1x1x1xf32, i32, 3xi32 -> 1xf32"
    assert result.known[gather.operands[2].id].array.tolist() == [1, 1, 1]


def test_a_convolution_keeps_only_the_stride_that_matters_and_becomes_one_dimensional():
    def strided(case):
        return "convolution" in names(case) and max(the_op(case, "convolution").get("window_strides") or [1]) > 1

    text = alone("convolution", "2x4x9x9xf32 6x2x3x3xf32", "2x6x4x4xf32", CONV + "}")
    conv = the_op(shrunk(case_of(text), strided), "convolution")
    assert types_of(conv) == "1x1x1xf32, 1x1x1xf32 -> 1x1x1xf32"
    assert (conv["window_strides"], conv["feature_group_count"], conv["input_feature_dimension"]) == ((2,), 1, 2)


def test_groups_fall_together_with_the_channels():
    def grouped(case):
        return "convolution" in names(case) and the_op(case, "convolution")["feature_group_count"] > 1

    text = alone("convolution", "2x4x9x9xf32 6x2x3x3xf32", "2x6x4x4xf32", CONV + "}")
    assert types_of(the_op(shrunk(case_of(text), grouped), "convolution")) == "1x2xf32, 1x2xf32 -> 1x2xf32"


def test_a_gather_keeps_its_batching_dims_where_they_matter():
    def batched(case):
        return "gather" in names(case) and the_op(case, "gather")["operand_batching_dims"] != ()

    text = alone("gather", "3x7x5xf32 3x4x1xi32", "3x4x5xf32", f"{{{GATHER}, slice_sizes = array<i64: 1, 1, 5>}}")
    assert types_of(the_op(shrunk(case_of(text), batched), "gather")) == "1x1xf32, 1xi32 -> 1xf32"


def test_an_op_with_no_model_pins_only_its_own_types():
    text = stablehlo(
        "%x: <8x6xf32>",
        """%0 = @@slice %x [0:4, 0:6] : (<8x6xf32>) -> <4x6xf32>
        %1 = @@custom_call @opaque(%0) : (<4x6xf32>) -> <3xf32>
        %2 = @@broadcast_in_dim %1, dims = [1] : (<3xf32>) -> <9x3xf32>
        return %2 : <9x3xf32>""",
    )
    result = shrunk(case_of(text), has("slice", "custom_call", "broadcast_in_dim"))
    assert [types_of(op) for op in result.module.walk()] == ["4x6xf32 -> 4x6xf32", "4x6xf32 -> 3xf32", "3xf32 -> 3xf32"]


def test_a_cumulative_window_shrinks_with_its_axis():
    def cumulative(case):
        op = "reduce_window" in names(case) and the_op(case, "reduce_window")
        return op and op.operands[0].shape == op["window_dimensions"] == op.result.shape and op.result.type.size > 1

    window = "window_dimensions = array<i64: 8>, padding = dense<[[7, 0]]> : <1x2xi64>"
    text = alone("reduce_window", "8xf32 f32", "8xf32", f"({combining('add')}) {{{window}}}")
    op = the_op(shrunk(case_of(text), cumulative), "reduce_window")
    assert (types_of(op), op["padding"]) == ("2xf32, f32 -> 2xf32", ((1, 0),))
