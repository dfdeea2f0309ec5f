"""One input, a fake oracle and the exact result, for each pass."""

import numpy as np
import pytest
from support.fake_oracle import has, shrunk
from support.modules import body_of, brief, case_of, names, spelled_out, stablehlo, the_op, types_of, values_of

from reducer.ir.data import Data
from reducer.ir.printer import printed
from reducer.languages.stablehlo import sharding
from reducer.reduction.order import size

CHAIN = stablehlo(
    "%x: <4xf32>, %y: <4xf32>",
    """%0 = @@sine %x : <4xf32>
    %1 = @@add %0, %y : <4xf32>
    %2 = @@tanh %1 : <4xf32>
    %3 = @@cosine %2 : <4xf32>
    %4 = @@abs %y : <4xf32>
    return %3, %4 : <4xf32>, <4xf32>""",
)
LOOP = stablehlo(
    "%x: <4xf32>, %y: <4xf32>",
    """%zero = @@constant dense<0> : <i32>
    %one = @@constant dense<1> : <i32>
    %ten = @@constant dense<10> : <i32>
    %0:3 = @@while(%i = %zero, %a = %x, %b = %y) : <i32>, <4xf32>, <4xf32>
    cond { %c = @@compare LT, %i, %ten : (<i32>, <i32>) -> <i1> \n @@return %c : <i1> }
    do {
      %j = @@add %i, %one : <i32>
      %s = @@sine %a : <4xf32>
      %t = @@multiply %s, %b : <4xf32>
      @@return %j, %t, %b : <i32>, <4xf32>, <4xf32>
    }
    return %0#1 : <4xf32>""",
)


def unary(type, op="sine"):
    return stablehlo(f"%x: <{type}>", f"%0 = @@{op} %x : <{type}> \n return %0 : <{type}>")


def argument_types(case):
    return [brief(value) for value in case.module.body.arguments]


def test_ops_feeds_the_recorded_value_where_it_cuts():
    case = case_of(CHAIN)
    recorded = {op.result.id: Data(np.full(4, index, "f4")) for index, op in enumerate(case.module.body.ops)}
    result = shrunk(case, has("tanh"), "ops", runs=True, recorded=lambda: recorded)
    assert body_of(result) == ["%0 = tanh %arg0", "return %0"]
    assert values_of(result) == [[1, 1, 1, 1]]


def test_suspects_goes_straight_to_the_op():
    case = case_of(CHAIN)
    result = shrunk(case, has("add"), "suspects", suspects=lambda: [the_op(case, "add").id])
    assert body_of(result) == ["%0 = add %arg1, %arg0", "return %0"]


def test_backward_slice_removes_ops_that_can_only_go_together():
    def fails(case):
        return "add" in names(case) and len(names(case)) in (2, 5)

    assert names(shrunk(case_of(CHAIN), fails, "backward-slice")) == ["sine", "add"]


def test_results_drops_a_result_with_its_ops_and_arguments():
    assert body_of(shrunk(case_of(CHAIN), has("abs"), "results")) == ["%0 = abs %arg0", "return %0"]


def test_bypass_keeps_a_producer_and_a_user_connected():
    def connected(case):
        return has("sine", "cosine")(case) and the_op(case, "cosine").operands[0].id not in case.known

    assert names(shrunk(case_of(CHAIN), connected, "results bypass")) == ["sine", "cosine"]


def test_cheap_ops_puts_a_negation_in_the_place_of_a_producer():
    def computed(case):
        return "tanh" in names(case) and the_op(case, "tanh").operands[0].id not in case.known

    assert body_of(shrunk(case_of(CHAIN), computed, "ops cheap-ops")) == [
        "%0 = negate %arg0",
        "%1 = tanh %0",
        "return %1",
    ]


def test_operands_to_args_tries_a_constant_where_an_argument_hides_the_bug():
    case = case_of(CHAIN)

    def fails(case):
        return "tanh" in names(case) and the_op(case, "tanh").operands[0].id not in case.bound

    result = shrunk(case, fails, "results operands-to-args")
    assert the_op(result, "tanh").operands[0].id in result.known
    assert names(result) == ["tanh", "cosine"]


def test_inline_and_tuples_flatten_calls_composites_and_tuples():
    text = spelled_out("""
    func.func @main(%x: <4xf32>) -> <4xf32> {
      %0 = call @pair(%x) : (<4xf32>) -> tuple<tensor<4xf32>, tensor<4xf32>>
      %1 = @@get_tuple_element %0[1] : (tuple<tensor<4xf32>, tensor<4xf32>>) -> <4xf32>
      return %1 : <4xf32>
    }
    func.func private @pair(%x: <4xf32>) -> tuple<tensor<4xf32>, tensor<4xf32>> {
      %0 = @@composite "my.sine" %x {decomposition = @sine} : (<4xf32>) -> <4xf32>
      %1 = @@tuple %x, %0 : tuple<tensor<4xf32>, tensor<4xf32>>
      return %1 : tuple<tensor<4xf32>, tensor<4xf32>>
    }
    func.func private @sine(%x: <4xf32>) -> <4xf32> { %0 = @@sine %x : <4xf32> \n return %0 : <4xf32> }""")
    assert body_of(shrunk(case_of(text), has("sine"), "inline tuples")) == ["%0 = sine %arg0", "return %0"]


def test_weights_become_arguments_that_share_their_data():
    case = case_of(stablehlo("", "%c = @@constant dense<1.0> : <2000000xf32> \n return %c : <2000000xf32>"))
    weights = Data(np.arange(2_000_000, dtype="f4"))
    result = shrunk(case.with_data(dict.fromkeys(case.known, weights)), lambda case: True, "weights")
    assert result.inputs[0] is weights
    assert body_of(result) == ["return %arg0"]


def test_branches_takes_an_arm():
    text = stablehlo(
        "%p: <i1>, %x: <4xf32>",
        """%0 = "@@if"(%p) ({ %a = @@sine %x : <4xf32> \n @@return %a : <4xf32> },
                           { %b = @@tanh %x : <4xf32> \n @@return %b : <4xf32> }) : (<i1>) -> <4xf32>
        return %0 : <4xf32>""",
    )
    assert body_of(shrunk(case_of(text), has("tanh"), "branches")) == ["%0 = tanh %arg0", "return %0"]


def test_iteration_replaces_a_loop_by_its_body_with_the_last_recorded_values():
    case = case_of(LOOP)
    carried = the_op(case, "while").regions[1].arguments[1]
    steps = [{carried.id: Data(np.full(4, step, "f4"))} for step in range(3)]
    result = shrunk(case, has("sine"), "iteration results", iterations=lambda op: steps)
    assert (names(result), values_of(result)[0]) == (["sine", "multiply"], [2, 2, 2, 2])


def test_carries_reads_an_invariant_from_outside():
    def fails(case):
        return has("while", "sine")(case) and the_op(case, "sine").operands[0].id not in case.known

    assert len(the_op(shrunk(case_of(LOOP), fails, "carries", runs=True), "while").results) == 2


def test_bodies_cuts_inside_a_loop_but_never_its_counter():
    result = shrunk(case_of(LOOP), has("while", "multiply"), "bodies", runs=True)
    assert names(result) == ["while", "compare", "add", "multiply"]


@pytest.mark.parametrize("name", ["yield-inner-value", "inner-suspects"])
def test_a_loop_returns_an_inner_value_and_loses_what_came_after(name):
    case = case_of(LOOP.replace("sine %a", "sine %b"))
    result = shrunk(case, has("while", "sine"), name, suspects_inside=lambda op: [the_op(case, "sine").result])
    assert names(result) == ["while", "compare", "add", "sine"]


def test_unused_results_drops_an_unused_result():
    text = stablehlo(
        "%x: <4xf32>, %y: <3xi32>", "%0:2 = @@optimization_barrier %x, %y : <4xf32>, <3xi32> \n return %0#1 : <3xi32>"
    )
    assert argument_types(shrunk(case_of(text), has("optimization_barrier"), "unused-results")) == ["3xi32"]


def test_trips_finds_the_fewest():
    def bound(case):
        return int(case.known[the_op(case, "compare").operands[1].id].array)

    assert bound(shrunk(case_of(LOOP), lambda case: bound(case) >= 3, "trips")) == 3


def test_sizes_fall_together_through_a_loop():
    result = shrunk(case_of(LOOP), lambda case: the_op(case, "sine").result.type.size >= 2, "sizes")
    assert argument_types(result) == ["2xf32", "2xf32"]


@pytest.mark.parametrize(
    ("start", "fails", "smallest"),
    [
        (8, lambda n: n in (6, 8), 6),
        (100, lambda n: n >= 37, 37),
        (50_000, lambda n: n >= 4096 and n % 64 == 0 or n == 50_000, 4096),  # noqa: RUF021
        (4099, lambda n: n > 64 and n % 64 == 3, 67),
    ],
)
def test_sizes_copes_with_failures_that_are_not_monotone(start, fails, smallest):
    result = shrunk(case_of(unary(f"{start}xf32")), lambda case: fails(case.inputs[0].array.size), "sizes")
    assert argument_types(result) == [f"{smallest}xf32"]


def test_sizes_fall_together_through_reshape_and_concatenate():
    text = stablehlo(
        "%x: <4x6xf32>, %y: <8xf32>",
        """%0 = @@reshape %x : (<4x6xf32>) -> <24xf32>
        %1 = @@concatenate %0, %y, dim = 0 : (<24xf32>, <8xf32>) -> <32xf32>
        return %1 : <32xf32>""",
    )
    result = shrunk(case_of(text), lambda case: case.inputs[0].shape[1] >= 3, "clamp-dims sizes")
    assert [types_of(op) for op in result.module.walk()] == ["1x3xf32 -> 3xf32", "3xf32, 1xf32 -> 4xf32"]


def test_data_is_sliced_around_the_wrong_element():
    case = case_of(unary("100xf32"), np.arange(100))
    result = shrunk(case, lambda case: 73 in case.inputs[0].array, "sizes", runs=True, wrong={0: (73,)})
    assert values_of(result) == [[73]]


@pytest.mark.parametrize(("index", "is_inside"), [(57, True), (500, False)])
def test_an_index_stays_on_its_side_of_the_bound(index, is_inside):
    text = stablehlo(
        "%x: <100xf32>, %i: <i32>",
        "%0 = @@dynamic_slice %x, %i, sizes = [1] : (<100xf32>, <i32>) -> <1xf32> \n return %0 : <1xf32>",
    )
    result = shrunk(
        case_of(text, np.zeros(100), index), lambda case: case.inputs[0].array.size >= 3, "sizes", runs=True
    )
    assert (argument_types(result)[0], values_of(result)[1] < 3) == ("3xf32", is_inside)


def test_ranks_renumbers_the_attributes():
    text = stablehlo(
        "%x: <1x3x1x2xf32>",
        "%0 = @@transpose %x, dims = [3, 0, 2, 1] : (<1x3x1x2xf32>) -> <2x1x1x3xf32> \n return %0 : <2x1x1x3xf32>",
    )
    result = shrunk(case_of(text), lambda case: case.inputs[0].array.size == 6, "ranks")
    assert body_of(result)[0] == "%0 = transpose %arg0, dims = [1, 0]"


def test_layouts_transposes_the_data_with_the_op():
    text = stablehlo(
        "%x: <2x3xf32>", "%0 = @@transpose %x, dims = [1, 0] : (<2x3xf32>) -> <3x2xf32> \n return %0 : <3x2xf32>"
    )
    result = shrunk(case_of(text, [[1, 2, 3], [4, 5, 6]]), has("transpose"), "layouts")
    assert (body_of(result)[0], values_of(result)) == (
        "%0 = transpose %arg0, dims = [0, 1]",
        [[[1, 4], [2, 5], [3, 6]]],
    )


def test_attributes_moves_each_entry_as_far_as_the_failure_allows():
    text = stablehlo(
        "%x: <4x4xf32>, %v: <f32>",
        """%0 = @@pad %x, %v, low = [-2, 3], high = [1, 1], interior = [2, 0] : (<4x4xf32>, <f32>) -> <9x8xf32>
        return %0 : <9x8xf32>""",
    )
    result = shrunk(case_of(text), lambda case: min(the_op(case, "pad")["edge_padding_low"]) < 0, "attributes")
    assert body_of(result)[0] == "%0 = pad %arg0, %arg1, low = [-1, 0], high = [0, 0], interior = [0, 0]"


def test_static_removes_only_the_question_marks_that_do_not_matter():
    case = case_of(unary("?x?xf32"), np.ones((5, 7)))
    case = case.with_run_time_sizes({value.id: case.inputs[0] for value in case.module.values()})
    result = shrunk(case, lambda case: 1 in case.module.body.arguments[0].type.dynamic, "static sizes")
    assert (argument_types(result), result.inputs[0].shape) == (["1x?xf32"], (1, 1))


def test_types_changes_only_the_group_that_does_not_matter():
    text = stablehlo("%x: <4xbf16>", "%0 = @@convert %x : (<4xbf16>) -> <4xui8> \n return %0 : <4xui8>")
    result = shrunk(case_of(text), lambda case: the_op(case, "convert").result.type.element == "ui8", "types")
    assert types_of(the_op(result, "convert")) == "4xf32 -> 4xui8"


def test_converts_folds_into_a_user_that_takes_mixed_types():
    text = stablehlo(
        "%x: <4xui8>, %y: <4xi32>",
        """%0 = @@convert %x : (<4xui8>) -> <4xi32>
        %1 = @@dot_general %0, %y, contracting_dims = [0] x [0] : (<4xi32>, <4xi32>) -> <i32>
        return %1 : <i32>""",
    )
    result = shrunk(case_of(text), has("dot_general"), "converts")
    assert [types_of(op) for op in result.module.walk()] == ["4xui8, 4xui8 -> i32"]


def test_constants_become_arguments_unless_the_failure_needs_one():
    text = stablehlo(
        "",
        """%a = @@constant dense<2.0> : <f32> \n %b = @@constant dense<3.0> : <f32>
        %0 = @@power %a, %b : <f32> \n return %0 : <f32>""",
    )
    result = shrunk(case_of(text), lambda case: the_op(case, "power").operands[1].id not in case.bound, "constants")
    assert body_of(result) == ["%cst = constant dense<3.000000e+00>", "%0 = power %arg0, %cst", "return %0"]


def test_fold_replaces_shape_arithmetic_by_its_value():
    text = stablehlo(
        "%x: <6xf32>, %n: <2xi32>",
        """%0 = @@abs %n : <2xi32>
        %1 = @@dynamic_reshape %x, %0 : (<6xf32>, <2xi32>) -> <2x3xf32> \n return %1 : <2x3xf32>""",
    )
    case = case_of(text)
    recorded = {the_op(case, "abs").result.id: Data(np.int32([2, 3]))}
    result = shrunk(case, has("dynamic_reshape"), "fold", recorded=lambda: recorded)
    assert body_of(result) == ["%c = constant dense<[2, 3]>", "%0 = dynamic_reshape %arg0, %c", "return %0"]


def test_merge_uses_one_argument_twice():
    assert body_of(shrunk(case_of(CHAIN), has("add"), "ops merge")) == ["%0 = add %arg0, %arg0", "return %0"]


def test_values_ends_at_small_whole_numbers():
    def fails(case):
        x = case.inputs[0].array
        return x[0] < 0 < x[1] < x[2]

    result = shrunk(case_of(unary("3xf32"), [-0.37, 0.11, 7.9]), fails, "values", runs=True, compares=True)
    assert values_of(result) == [[-1, 2, 3]]


def test_values_leaves_alone_what_a_crash_depends_on():
    case = case_of(CHAIN, [5e6, 1.5, 2, 3], [1.5, 2, 3, 4])
    result = shrunk(case, lambda case: case.inputs[0].array[0] > 1000, "values", runs=True)
    assert values_of(result) == [[5e6, 1.5, 2, 3], [0, 0, 0, 0]]


def test_flags_keeps_only_those_that_matter():
    case = case_of(CHAIN, flags=("--a", "--b", "--c", "--d"))
    assert shrunk(case, lambda case: {"--b", "--d"} <= set(case.flags), "flags").flags == ("--b", "--d")


def test_metadata_is_dropped():
    text = spelled_out("""module @jit_f attributes {mhlo.num_replicas = 1 : i32} {
      func.func public @f(%x: <f32> {jax.arg_info = "x"}) -> (<f32> {jax.result_info = "y"}) {
        %0 = @@sine %x {mhlo.frontend_attributes = {a = "b"}} : <f32> \n return %0 : <f32>
    }}""")
    assert (
        printed(shrunk(case_of(text), has("sine"), "metadata").module).text
        == printed(case_of(unary("f32")).module).text
    )


SHARDINGS = {
    "shardy": ('sdy.mesh @mesh = <["a"=4, "b"=2]>', 'sdy.sharding = #sdy.sharding<@mesh, [{"a"}, {"b"}]>'),
    "mhlo": ("", 'mhlo.sharding = "{devices=[4,2]<=[8]}"'),
}


@pytest.mark.parametrize("spelling", SHARDINGS)
def test_partitions_shrinks_the_mesh_and_keeps_sizes_divisible(spelling):
    mesh, attribute = SHARDINGS[spelling]
    text = spelled_out(f"""module @m attributes {{mhlo.num_partitions = 8 : i32}} {{ {mesh}
      func.func @main(%x: <16x6xf32> {{{attribute}}}) -> <16x6xf32> {{
        %0 = @@sine %x : <16x6xf32> \n return %0 : <16x6xf32> }} }}""")

    def is_cut(case):
        meshes = sharding.mesh_sizes(case.module)
        tiles = [count for _, text in sharding.shardings(case.module) for count in sharding.tiles(text, meshes)]
        return "sine" in names(case) and max(tiles, default=1) > 1

    result = shrunk(case_of(text), is_cut)
    assert (result.module.partitions, argument_types(result), size(result).ops) == (2, ["2xf32"], 1)


def test_keep_signature_leaves_the_arguments_as_they_are():
    case = case_of(CHAIN)
    result = shrunk(case, has("tanh"), keep_signature=True)
    assert (argument_types(result), result.inputs, names(result)) == (["4xf32", "4xf32"], case.inputs, ["tanh"])


def test_inline_finds_a_callee_whose_name_needs_escapes():
    name = r'@"a \22b\22\0A\\ é"'
    text = spelled_out(f"""func.func @main(%x: <f32>) -> <f32> {{ %0 = call {name}(%x) : (<f32>) -> <f32>
      return %0 : <f32> }}
    func.func private {name}(%x: <f32>) -> <f32> {{ %0 = @@sine %x : <f32> \n return %0 : <f32> }}""")
    assert names(shrunk(case_of(text), has("sine"), "inline")) == ["sine"]


@pytest.mark.parametrize(("rows", "result"), [(400, (1, 3)), (40, (20, 3))])
def test_strides_grow_only_where_a_large_input_must_stay(rows, result):
    text = stablehlo(
        f"%x: <{rows}x3xf32>, %z: <f32>",
        f"""%0 = "stablehlo.reduce_window"(%x, %z) <{{window_dimensions = array<i64: 1, 1>,
            window_strides = array<i64: 2, 1>}}> ({{ ^bb0(%a: <f32>, %b: <f32>): @@return %b : <f32> }})
            : (<{rows}x3xf32>, <f32>) -> <{rows // 2}x3xf32>
        return %0 : <{rows // 2}x3xf32>""",
    )
    case = shrunk(case_of(text), lambda case: case.inputs[0].shape == (rows, 3), "strides")
    assert case.module.body.returns[0].shape == result
