"""Rules of ops that IREE's verifiers leave unchecked. No candidate breaks one."""

import pytest
from support.fake_oracle import has, shrunk
from support.linalg import function, generic
from support.microscaling import F4, SCALE, scaled_layer
from support.modules import case_of, names, the_op, types_of

from reducer.interpreter.program import evaluate
from reducer.ir.verifier import verifier_errors
from reducer.languages.registry import read
from reducer.oracle import probes
from reducer.runtime.attempt import Attempt

GREATER = "{ ^bb0(%p: f32, %q: f32): %c = arith.cmpf ogt, %p, %q : f32\niree_linalg_ext.yield %c : i1 }"
ENCODING = "#iree_encoding.testing<>"
INDICES = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 2, 3, 4))


def one_op(arguments, op, result):
    return function(arguments, f"{INDICES}\n%0 = {op}\nreturn %0 : {result}")


def bitcast(source, result, op="iree_tensor_ext.bitcast"):
    return one_op(f"%x: <{source}>", f"{op} %x : <{source}> -> <{result}>", f"<{result}>")


def top(count):
    outs = f"<{count}xf32>, <{count}xi32>"
    op = f"iree_linalg_ext.topk dimension(0) ins(%x : <4xf32>) outs(%v, %i : {outs}) {GREATER} -> {outs}"
    return function(f"%x: <4xf32>, %v: <{count}xf32>, %i: <{count}xi32>", f"%0:2 = {op}\nreturn %0#0, %0#1 : {outs}")


def scatter(updates, depth, places):
    u, i, o = f"<{updates}xf32>", f"<{updates}x{depth}xi32>", f"<{places}xf32>"
    op = f"""iree_linalg_ext.scatter dimension_map = [0] unique_indices(true) ins(%u, %i : {u}, {i}) outs(%o : {o})
        {{ ^bb0(%p: f32, %q: f32): iree_linalg_ext.yield %p : f32 }} -> {o}"""
    return one_op(f"%u: {u}, %i: {i}, %o: {o}", op, o)


def scan(scalar):
    op = f"""iree_linalg_ext.scan dimension(0) inclusive(true) ins(%x : <4xf32>) outs(%x, %a : <4xf32>, <f32>)
        {{ ^bb0(%p: {scalar}, %q: {scalar}): iree_linalg_ext.yield %p : {scalar} }} -> <4xf32>, <f32>"""
    return function("%x: <4xf32>, %a: <f32>", f"%0:2 = {op}\nreturn %0#0 : <4xf32>")


def attention(mask):
    maps = ", ".join(f"affine_map<(m, n, k, l) -> ({axes})>" for axes in ("m, k", "l, k", "l, n", "", "m, l", "m, n"))
    op = f"""iree_linalg_ext.attention <indexing_maps = [{maps}]>
        ins(%x, %x, %x, %s, %m : <4x4xf16>, <4x4xf16>, <4x4xf16>, f16, <4x4x{mask}>) outs(%x : <4x4xf16>)
        {{ ^bb0(%p: f32): iree_linalg_ext.yield %p : f32 }} -> <4x4xf16>"""
    body = f"%s = arith.constant 0.5 : f16\n%0 = {op}\nreturn %0 : <4x4xf16>"
    return function(f"%x: <4x4xf16>, %m: <4x4x{mask}>", body)


def map_store(column):
    op = f"""iree_linalg_ext.map_store %x into %o {{ ^bb0(%i: index, %j: index):
        %on = arith.constant true
        iree_linalg_ext.yield {column}, %i, %on : index, index, i1 }} : <4x6xf32> into <6x4xf32> -> <6x4xf32>"""
    return one_op("%x: <4x6xf32>, %o: <6x4xf32>", op, "<6x4xf32>")


def encoded(element):
    type = f"tensor<4xf16, {ENCODING}>"
    body = f"""%0 = iree_encoding.set_encoding %x : <4x{element}> -> {type}
    %1 = iree_encoding.unset_encoding %0 : {type} -> <4xf16>
    return %1 : <4xf16>"""
    return function(f"%x: <4x{element}>", body)


def flow_slice(offset, length):
    return one_op("%x: <6xf32>", f"flow.tensor.slice %x[%c{offset} for %c{length}] : <6xf32> -> <3xf32>", "<3xf32>")


def flow_update(offset):
    op = f"flow.tensor.update %p, %x[%c{offset}] : <3xf32> -> %x as <6xf32>"
    return one_op("%p: <3xf32>, %x: <6xf32>", op, "<6xf32>")


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (bitcast("16xi8", "32xi4"), bitcast("64xi8", "32xi4"), "makes 128 bits of 512"),
        (*(bitcast(f"{n}xf32", "8xi8", "flow.tensor.bitcast") for n in (2, 8)), "makes 64 bits of 256"),
        (*(bitcast(f"{n}xf32", "2x3xf32", "flow.tensor.reshape") for n in (6, 4)), "makes 192 bits of 128"),
        (top(4), top(5), "keeps 5 of 4"),
        (scatter(4, 1, 4), scatter(4, 1, 3), "more unique indices than places"),
        (scatter(4, 1, 4), scatter(4, 2, 4), "indices of 2 entries for 1 axes"),
        (scan("f32"), scan("f16"), "mixes f16 and f32"),
        (attention("i8"), attention("i32"), "a mask of i32"),
        (map_store("%j"), map_store("%c0"), "along axis 1 to one place"),
        (encoded("f16"), encoded("f32"), "turns f32 into f16"),
        (flow_slice(3, 3), flow_slice(0, 2), "a length of 2 for an axis of 3"),
        (flow_slice(3, 3), flow_slice(4, 3), "runs past an axis of 6"),
        (flow_update(3), flow_update(4), "runs past an axis of 6"),
    ],
    ids=lambda text: "" if "\n" in text else text,
)
def test_a_rule_that_the_verifier_lacks(right, wrong, message):
    assert not verifier_errors(read(right))
    (error,) = verifier_errors(read(wrong)).values()
    assert message in error


@pytest.mark.parametrize(
    ("source", "result", "smallest"),
    [
        ("6x5x16xi8", "6x5x32xi4", "1xi8 -> 2xi4"),
        ("6x8xf32", "6x32xi8", "1xf32 -> 4xi8"),
        ("6x5xf32", "6x5x2xi16", "f32 -> 2xi16"),
        ("4x6xf16", "24xi16", "f32 -> i32"),
    ],
)
def test_both_sides_of_a_bitcast_shrink_together(source, result, smallest):
    def fails(case):
        evaluate(case, Attempt(60))
        return "bitcast" in names(case)

    assert types_of(the_op(shrunk(case_of(bitcast(source, result)), fails), "bitcast")) == smallest


def test_a_scaled_matmul_keeps_its_types_and_a_signature_that_iree_takes():
    def fails(case):
        body = case.module.body
        assert F4 not in {value.type.element for value in body.arguments + body.returns}
        assert all(
            value.type.size % 2 == 0 for value in case.module.values() if value.shape and value.type.element == F4
        )
        evaluate(case, Attempt(60))
        return names(case).count("scaling_extf") == 2

    case = shrunk(case_of(scaled_layer(4, 6, 3, scales_as_bytes=False)), fails)
    assert {value.type.element for value in the_op(case, "scaling_extf").operands} == {F4, SCALE}
    assert max(value.type.size for value in case.module.values()) <= 2


def test_a_probe_returns_no_f4():
    returned = {value.type.element for value in probes.of_every_op(case_of(scaled_layer(2, 2, 1))).module.body.returns}
    assert returned == {"f32", SCALE}


def test_there_is_one_scale_for_each_block_that_is_left():
    payload = f"%r = arith.scaling_extf %p0, %p1 : f8E5M2, {SCALE} to f32\nlinalg.yield %r : f32"
    op = generic("i", ["i", "i floordiv 32", "i"], ["%x: 256xf8E5M2", f"%s: 8x{SCALE}", "%o: 256xf32"], payload)
    text = one_op(f"%x: <256xf8E5M2>, %s: <8x{SCALE}>, %o: <256xf32>", op, "<256xf32>")

    def fails(case):
        elements, scales, _ = (data.array.size for data in case.inputs)
        assert scales == -(-elements // 32)
        return elements > 64

    assert [data.shape for data in shrunk(case_of(text), fails, "sizes").inputs] == [(65,), (3,), (65,)]


def test_a_scatter_keeps_room_for_its_unique_indices():
    case = shrunk(case_of(scatter(6, 1, 40)), lambda case: case.inputs[0].array.size > 4, "sizes")
    assert types_of(the_op(case, "scatter")) == "5xf32, 5x1xi32, 5xf32 -> 5xf32"


def test_a_boolean_mask_and_an_encoded_tensor_keep_their_types():
    case = shrunk(case_of(attention("i8")), has("attention"), "types")
    assert [data.element for data in case.inputs] == ["f32", "i8"]
    assert shrunk(case_of(encoded("f16")), has("set_encoding"), "types").inputs[0].element == "f16"


def test_the_input_of_a_map_store_shrinks():
    case = shrunk(case_of(map_store("%j")), has("map_store"), "sizes")
    assert types_of(the_op(case, "map_store")) == "1x1xf32, 6x4xf32 -> 6x4xf32"
