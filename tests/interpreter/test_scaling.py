"""The scaling ops, the MX types and bitcasts of whole tensors, by their definitions and against IREE."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from support.linalg import function, generic
from support.modules import case_of

from reducer.interpreter.program import evaluate
from reducer.interpreter.values import CannotEvaluate, InvalidProgram
from reducer.ir.data import wide
from reducer.ir.types import DTYPES
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Ran
from reducer.targets import registry
from reducer.targets.base import Settings

F4, SCALE, OPEN = "f4E2M1FN", "f8E8M0FNU", None
NAN, INF = float("nan"), float("inf")


def shown(result):
    """Spells the elements, with None for an open one."""
    is_open = np.broadcast_to(result.undefined if result.undefined is not None else 0, result.shape)
    return [repr(OPEN if cause else float(x)) for x, cause in zip(wide(result.array).flat, is_open.flat)]


@pytest.mark.parametrize(
    ("op", "types", "rows"),
    [
        # Ties go to the even neighbour, and f4 and f6 saturate.
        ("truncf", ("f32", SCALE, F4), [(0.5, 2, 0), (1.5, 2, 1), (2.5, 2, 1), (5, 2, 2), (-10, 2, -4), (1e9, 2, 6)]),
        ("truncf", ("f32", SCALE, F4), [(-INF, 1, -6), (NAN, 1, OPEN), (1, NAN, OPEN), (0, 2.0**-127, OPEN)]),
        ("truncf", ("f32", SCALE, "f6E2M3FN"), [(4.25, 4, 1), (4.75, 4, 1.25), (100, 4, 7.5)]),
        ("truncf", ("f32", SCALE, "f6E3M2FN"), [(0.125, 2, 0.0625), (100, 2, 28)]),
        # MLIR gives NaN for what overflows, and OCP the largest number.
        ("truncf", ("f32", SCALE, "f8E4M3FN"), [(896, 2, 448), (2000, 2, OPEN), (NAN, 2, NAN)]),
        # The scale does not fit f16, in which MLIR divides.
        ("truncf", ("f16", SCALE, F4), [(3, 0.5, 6), (65504, 2.0**16, OPEN)]),
        ("extf", (F4, SCALE, "f32"), [(-6, 0.25, -1.5), (0.5, 2.0**127, 2.0**126), (6, 2.0**127, INF), (1, NAN, NAN)]),
        ("extf", (F4, SCALE, "f32"), [(0, 2.0**-127, 0), (4, 2.0**-127, OPEN), (0.5, 2.0**-126, OPEN)]),
        ("extf", (F4, SCALE, "f16"), [(1.5, 1024, 1536), (0.5, 2.0**16, OPEN)]),
        # Of a wider scale only the exponent counts.
        ("extf", (F4, "f32", "f32"), [(3, 7.9, 12), (3, -2, 6)]),
    ],
)
def test_a_scaling_op(op, types, rows):
    x, scale, result = (f"<{len(rows)}x{type}>" for type in types)
    text = function(
        f"%x: {x}, %s: {scale}", f"%0 = arith.scaling_{op} %x, %s : {x}, {scale} to {result}\nreturn %0 : {result}"
    )
    values, scales, expected = zip(*rows)
    (found,) = evaluate(case_of(text, values, scales), Attempt(60))
    assert shown(found) == [repr(OPEN if x is OPEN else float(x)) for x in expected]


def test_a_scale_is_rounded_down_and_is_open_where_the_folder_would_round_up():
    body = f"""%c = arith.constant dense<[1.25, 1.75, 4.0]> : <3xf32>
    %0 = arith.truncf %x : <3xf32> to <3x{SCALE}>
    %1 = arith.truncf %c : <3xf32> to <3x{SCALE}>
    return %0, %1 : <3x{SCALE}>, <3x{SCALE}>"""
    variable, constant = evaluate(case_of(function("%x: <3xf32>", body), [1.25, 1.75, 4]), Attempt(60))
    assert (shown(variable), shown(constant)) == (["1.0", "1.0", "4.0"], ["1.0", "None", "4.0"])


def bitcast(op, source, result, values):
    text = function(f"%x: <{source}>", f"%0 = {op} %x : <{source}> -> <{result}>\nreturn %0 : <{result}>")
    return wide(evaluate(case_of(text, values), Attempt(60))[0].array).tolist()


@pytest.mark.parametrize("op", ["flow.tensor.bitcast", "iree_tensor_ext.bitcast"])
def test_a_bitcast_puts_the_first_element_in_the_lowest_bits(op):
    assert bitcast(op, "2xi8", f"4x{F4}", [0x21, 0x7F]) == [0.5, 1, -6, 6]
    assert bitcast(op, "2x2xi4", "i16", [[1, 2], [-1, 3]]) == 0x3F21
    assert bitcast(op, "1xi8", "2x2xi2", [0b01_10_11_00]) == [[0, -1], [-2, 1]]
    with pytest.raises(InvalidProgram):
        bitcast(op, "2xi8", "2xi4", [1, 2])
    with pytest.raises(CannotEvaluate, match="from i8 to f6E2M3FN"):
        bitcast(op, "3xi8", "4xf6E2M3FN", [1, 2, 3])


def test_a_bitcast_leaves_open_only_the_elements_whose_bits_are():
    body = """%e = tensor.empty() : <4xi4>
    %0 = tensor.insert_slice %x into %e[0] [3] [1] : <3xi4> into <4xi4>
    %1 = flow.tensor.bitcast %0 : <4xi4> -> <2xi8>
    return %1 : <2xi8>"""
    assert shown(evaluate(case_of(function("%x: <3xi4>", body), [1, 2, 3]), Attempt(60))[0]) == ["33.0", "None"]


@pytest.mark.parametrize(("wider", "narrow"), [("f32", F4), ("f32", "f8E4M3FN"), ("f32", "f8E5M2")])
def test_iree_agrees_on_edge_values_wherever_they_are_not_open(warm, wider, narrow):
    """Each number is quantised and widened again, at every tie of f4 and at both ends of the scales."""
    numbers = [*np.arange(0, 7.1, 0.25), 0.2501, 0.7499, 448, 465, 1e5, 3e38, 1e-39, INF, NAN]
    scales = [2.0**-127, 2.0**-126, 2.0**-20, 0.25, 1, 1.75, 8, 2.0**16, 2.0**127, 0, INF]
    x, s = np.array(list(itertools.product([*numbers, *np.negative(numbers)], scales))).T
    payload = f"""%e = arith.truncf %p1 : f32 to {SCALE}
    %q = arith.scaling_truncf %p0, %e : {wider}, {SCALE} to {narrow}
    %r = arith.scaling_extf %q, %e : {narrow}, {SCALE} to {wider}
    linalg.yield %r : {wider}"""
    type = f"{x.size}x{wider}"
    op = generic("i", ["i"] * 3, [f"%x: {type}", f"%s: {x.size}xf32", f"%x: {type}"], payload)
    text = function(f"%x: <{type}>, %s: <{x.size}xf32>", f"%0 = {op}\nreturn %0 : <{type}>")
    case = case_of(text, x, s)
    (ours,) = evaluate(case, Attempt(60))
    outcome = registry.create(Settings("cpu"), warm).execute(case, Attempt(120))
    assert isinstance(outcome, Ran), outcome
    # A bug of IREE 3.14: a denormal that rounds up to the smallest normal number becomes zero.
    limits = ml_dtypes.finfo(DTYPES[narrow])
    with np.errstate(all="ignore"):
        gap = float(limits.smallest_normal) - np.abs(wide(case.inputs[0].array)) / 2.0 ** np.floor(np.log2(s))
    is_defined = (ours.undefined == 0) & ~((gap > 0) & (gap <= float(limits.smallest_subnormal) / 2))
    assert is_defined.mean() > 0.5
    np.testing.assert_array_equal(wide(outcome.results[0].array)[is_defined], wide(ours.array)[is_defined])
