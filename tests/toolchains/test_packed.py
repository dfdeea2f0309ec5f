"""Packed types as IREE lays them out, and the MX formats, on the real compilers."""

import json
import re
import struct
from dataclasses import replace

import numpy as np
import pytest
from iree.runtime import ParameterIndex
from support.command_line import pasted, result_in, run, unzipped_script
from support.linalg import function
from support.microscaling import F4, SCALE, round_trip, scaled_layer
from support.modules import case_of, spelled_out

from benchmarks.harness import toolchain
from reducer import api
from reducer.errors import BadInput
from reducer.events import Events
from reducer.ir import Case, Data, packing
from reducer.ir.data import wide
from reducer.ir.verifier import verifier_errors
from reducer.jobs import check as checking
from reducer.languages import parameters
from reducer.languages.registry import read
from reducer.options import Options
from reducer.oracle.verdict import Failure, Passed
from reducer.runtime.attempt import Attempt
from reducer.session.request import Request
from reducer.session.session import open_session

CPU = {"target": "cpu", "chip": "generic"}
BYTES = bytes([0x21, 0xF8, 0x07, 0x9C])
#: What they mean as each type, with the op that widens it.
MEANINGS = {
    "i4": ("extsi", "i32", [1, 2, -8, -1, 7, 0, -4, -7]),
    "i2": ("extui", "i32", [1, 0, 2, 0, 0, 2, 3, 3, 3, 1, 0, 0, 0, 3, 1, 2]),
    F4: ("extf", "f32", [0.5, 1, -0.0, -6, 6, 0, -2, -0.5]),
}


def release(version):
    return toolchain([f"iree-base-compiler=={version}", f"iree-base-runtime=={version}"])


def widening(element, parameter=False):
    op, wider, numbers = MEANINGS[element]
    narrow, result = f"<{len(numbers)}x{element}>", f"<{len(numbers)}x{wider}>"
    body = f"%0 = arith.{op} %w : {narrow} to {result}\nreturn %0 : {result}"
    if not parameter:
        return function(f"%w: {narrow}", body)
    declaration = spelled_out(f'util.global private @w = #flow.parameter.named<"model"::"w"> : {narrow}\n')
    return declaration + function("", f"%w = util.global.load @w : {narrow}\n{body}")


def archive(path, raw=BYTES):
    """Writes one entry, `w`, and gives the run flag."""
    if path.suffix == ".irpa":
        (index := ParameterIndex()).add_buffer("w", raw)
        index.create_archive_file(str(path))
    elif path.suffix == ".safetensors":
        header = json.dumps({"w": {"dtype": "U8", "shape": [len(raw)], "data_offsets": [0, len(raw)]}}).encode()
        path.write_bytes(struct.pack("<Q", len(header)) + header + raw)
    else:
        # Version 3, one tensor, no metadata; its name, one axis, IREE's number for I8, and its offset.
        header = b"GGUF" + struct.pack("<IQQQ1sIQIQ", 3, 1, 0, 1, b"w", 1, len(raw), 16, 0)
        path.write_bytes(header.ljust(64, b"\0") + raw)
    return f"--parameters=model={path}"


@pytest.fixture
def opened(warm):
    return lambda text, inputs=None, **options: open_session(
        Request(text.encode(), Options(**CPU, **options), inputs), warm, Events()
    )


def results_on_iree(session, *inputs):
    case = Case(session.source.module, inputs)
    return wide(session.target.execute(case, Attempt(120)).results[0].array).tolist()


@pytest.mark.parametrize(("element", "spelling"), [("i4", "@a.bin"), ("i4", "21 f8 07 9C"), ("i2", "@a.bin")])
def test_a_packed_input(here, opened, element, spelling):
    (here / "a.bin").write_bytes(BYTES)
    numbers = MEANINGS[element][2]
    session = opened(widening(element), [f"{len(numbers)}x{element}={spelling}"])
    assert results_on_iree(session, *session.inputs) == numbers


def test_one_byte_in_hex_fills_a_packed_input_and_decimal_numbers_are_elements(opened):
    assert opened(widening("i4"), ["8xi4=f2"]).inputs[0].array.tolist() == [2, -1] * 4
    assert opened(widening("i4"), ["8xi4=-3"]).inputs[0].array.tolist() == [-3] * 8


@pytest.mark.parametrize(("element", "suffix"), [("i4", "safetensors"), ("i2", "gguf"), (F4, "irpa")])
def test_a_packed_parameter(here, opened, element, suffix):
    session = opened(widening(element, parameter=True), run_flags=(archive(here / f"w.{suffix}"),))
    assert results_on_iree(session, *session.source.parameters) == MEANINGS[element][2]


def test_a_byte_for_each_element_is_refused(here, opened):
    (here / "a.bin").write_bytes(BYTES * 2)
    with pytest.raises(BadInput, match="has 8 bytes, but 8xi4 takes 4"):
        opened(widening("i4"), ["8xi4=@a.bin"])
    with pytest.raises(BadInput, match="8 bytes are given, and 4 are needed"):
        opened(widening("i4", parameter=True), run_flags=(archive(here / "w.irpa", BYTES * 2),))


def test_large_packed_weights_stay_in_their_file(here, monkeypatch):
    monkeypatch.setattr(parameters, "LARGE_MODEL_BYTES", 4)
    flag = archive(here / "w.safetensors")
    module, (data,) = parameters.as_arguments(read(widening("i4", parameter=True)), [flag], None)
    assert (data.array.tobytes(), data.file_slice.path.name) == (BYTES, "w.safetensors")
    assert not verifier_errors(module)


@pytest.mark.parametrize("element", [F4, "f8E4M3FN"])
def test_generated_scales_are_near_one_also_where_they_come_as_bytes(element):
    _, weights, scales = case_of(scaled_layer(2, 8, 4, element)).inputs
    assert set(wide(packing.bitcast(scales, scales.shape, SCALE).array).flat) == {0.125, 0.25, 0.5, 1, 2}
    elements = wide(packing.bitcast(weights, (512, 2), element).array)
    assert np.isfinite(elements).all() and (elements.min(0) < -1).all() and (elements.max(0) > 1).all()


def test_the_scaling_ops_are_judged(warm):
    """IREE 3.14 rounds 3/4 to zero in f4, whose nearest numbers are 1/2 and 1."""

    def verdict(*numbers):
        request = Request(round_trip(4).encode(), Options(**CPU), [np.array(numbers, np.float32)])
        return checking.check(request, Events(), warm)

    assert not verdict(1.1, -5, 10, 99).failed
    assert "result 0[1] is 0, where evaluator gives 4" in verdict(1.1, 3, 10, 99).summary


@pytest.mark.parametrize("element", [F4, "f8E4M3FN"])
def test_the_bound_of_a_scaled_matmul_is_that_of_its_accumulator(opened, element):
    """IREE's results pass. With an INJECTED error of a thousandth, far below one step of the elements, they fail."""
    case, attempt = case_of(text := scaled_layer(4, 8, 8, element)), Attempt(120)
    # Inputs of like size stay clear of the denormals that IREE rounds wrongly.
    x = case.inputs[0].array
    case = replace(case, inputs=(Data(x / 8 + np.sign(x)), *case.inputs[1:]))
    session = opened(text)
    outcome = session.target.execute(case, attempt)
    assert isinstance(session.oracle.verdict_on(case, outcome, attempt, 0), Passed)
    injected = replace(outcome, results=(Data(outcome.results[0].array * np.float32(1.001)),))
    assert isinstance(session.oracle.verdict_on(case, injected, attempt, 0), Failure)


@pytest.mark.slow
def test_a_bundle_with_packed_inputs_and_results(here):
    """The fault is IREE 3.14's rounding of 3/4 to f4."""
    body = f"""%q = arith.truncf %x : <8xf32> to <8x{F4}>
    %b = arith.bitcast %q : <8x{F4}> to <8xi4>
    %0 = arith.xori %a, %b : <8xi4>
    return %0 : <8xi4>"""
    (here / "m.mlir").write_text(function("%a: <8xi4>, %x: <8xf32>", body))
    inputs = ["--input", "8xi4=ef 12 fe 21", "--input", "8xf32=0.75"]
    run("m.mlir", "--target", "cpu", *inputs, "--passes", "flags", "--no-explain", "-j", 1, "-o", "out")
    assert np.load(here / "out/inputs.npz")["arg0"].shape == np.load(here / "out/expected.npz")["result0"].shape == (8,)
    assert unzipped_script(here / "out").returncode == 1
    given, expected = map(bytes.fromhex, re.findall(r"put=8xi4=([\w ]+)'", (here / "out/issue.md").read_text()))
    # 1.0 has the bits 0010.
    assert expected == bytes(byte ^ 0x22 for byte in given)
    assert pasted(here / "out").returncode != 0


@pytest.mark.slow
def test_a_bitcast_that_is_folded_into_a_binding_is_not_blamed(here):
    """The fault is IREE 3.14's rounding of 3/4, long after that pass."""
    body = f"""%0 = arith.truncf %x : <2xf32> to <2x{F4}>
    %1 = flow.tensor.bitcast %0 : <2x{F4}> -> <1xi8>
    return %1 : <1xi8>"""
    (here / "m.mlir").write_text(function("%x: <2xf32>", body))
    run("m.mlir", "--target", "cpu", "--input", "2xf32=0.75 2", "--passes", "flags", "-j", 1, "-o", "out")
    assert result_in(here / "out")["blame"]["pass"] in (None, "iree-convert-unsupported-float-arith")


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.3.0", "3.7.0", "3.11.0"])
def test_a_release_whose_runtime_reads_no_packed_input(here, version):
    options = {**CPU, "toolchain": release(version)}
    flags = [archive(here / "w.safetensors")]
    assert not api.check(widening("i4", parameter=True).encode(), run_flags=flags, **options).failed
    for size in (8, 4096):
        body = f"%0 = arith.trunci %x : <{size}xi32> to <{size}xi4>\nreturn %0 : <{size}xi4>"
        assert not api.check(function(f"%x: <{size}xi32>", body).encode(), **options).failed


@pytest.mark.slow
def test_iree_3_7_rounds_ties_of_f4_away_from_zero():
    inputs = [np.array([5, 10, 20, 4], np.float32)]
    assert api.check(round_trip(4).encode(), inputs=inputs, toolchain=release("3.7.0"), **CPU).kind == "mismatch"
    assert not api.check(round_trip(4).encode(), inputs=inputs, **CPU).failed


@pytest.mark.slow
def test_a_scaled_matmul_that_needs_too_much_shared_memory_on_3_7(here):
    (here / "m.mlir").write_text(scaled_layer(64, 64, 128, scales_as_bytes=False))
    target = ["--target", "rocm", "--chip", "gfx950", "--toolchain", release("3.7.0")]
    run("m.mlir", *target, "--no-explain", "--timeout", 10, "-j", 1, "-o", "out")
    result, text = result_in(here / "out"), (here / "out/repro.mlir").read_text()
    assert "shared memory" in result["signature"]
    assert result["after"]["ops"] <= 7 and result["after"]["elements"] <= 300_000
    casts = re.findall(rf"bitcast .*x(\d+)xi8> -> .*x(\d+)x{F4}>", text)
    assert casts == [("16", "32")] * 2 and not verifier_errors(read(text))
