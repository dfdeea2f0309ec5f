"""Verdicts that a plain tolerance or plain inputs get wrong. A faulty target is so by an INJECTED fault."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT
from support.command_line import result_in, run, unzipped_script
from support.modules import stablehlo
from support.onnx_models import imported, model

from reducer.events import Events
from reducer.ir.data import Data, cast, wide
from reducer.jobs.check import check
from reducer.options import Options
from reducer.oracle import judge
from reducer.runtime.outcome import Ran
from reducer.session.request import Request
from reducer.targets import registry
from reducer.targets.base import Target

INPUTS = Path(__file__).with_name("inputs")
CPU = Options(target="cpu", chip="generic")


@pytest.fixture
def verdict_with(monkeypatch, warm):
    """Checks a module on its own reference, with `fault(result, *inputs)` in the place of each result."""

    def verdict(fault, module, inputs=None):
        class Injected(Target):
            def execute_once(self, case, attempt):
                reference = registry.REFERENCES[case.module.language.name][0]
                outcome = warm.shared(("injected", reference), lambda: self._create(reference)).execute(case, attempt)
                if attempt.is_control or not isinstance(outcome, Ran):
                    return outcome
                arrays = [wide(data.array) for data in case.inputs]
                return Ran(tuple(Data(cast(fault(wide(d.array), *arrays), d.element)) for d in outcome.results))

            def _create(self, name):
                return registry.create(type(self.settings)(name), warm, is_reference=True)

        monkeypatch.setattr(registry, "FAMILIES", [registry.Family(Injected, ("injected",)), *registry.FAMILIES])
        source = module.encode() if isinstance(module, str) else module
        return check(Request(source, Options(target="injected"), inputs), Events(), warm)

    return verdict


def test_small_probabilities_get_no_share_of_the_large_ones(verdict_with):
    folder = INPUTS / "small-values"
    found = verdict_with(lambda y, x: np.where(y < 8e-4, 0, y), folder / "softmax.mlir", folder / "softmax.npz")
    assert "4,067 of 4,096 elements wrong" in found.summary


@pytest.mark.parametrize(("function", "inputs", "fails"), [("exp", -16, True), ("tanh", 1e-7, False)])
def test_only_some_functions_may_err_by_a_fixed_amount_near_zero(function, inputs, fails, verdict_with):
    module = f"""func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> {{
      %y = linalg.map {{ math.{function} }} ins(%x : tensor<1xf32>) outs(%x : tensor<1xf32>)
      return %y : tensor<1xf32>
    }}"""
    assert verdict_with(lambda y, x: 2 * y, module, [np.float32([inputs])]).failed == fails


def test_a_conversion_gets_no_allowance(verdict_with):
    def truncated(y, x):
        return (x.astype("f4").view("u4") & 0xFFF00000).view("f4")

    module = INPUTS / "convert-truncates/module.mlir"
    assert verdict_with(truncated, module).kind == "mismatch"
    assert not verdict_with(lambda y, x: y, module).failed


def test_a_conversion_whose_result_is_widened_again_may_be_skipped(verdict_with):
    body = "%0 = @@convert %x : (<8xf32>) -> <8xbf16> \n %1 = @@convert %0 : (<8xbf16>) -> <8xf32>"
    module = stablehlo("%x: <8xf32>", f"{body} \n return %1 : <8xf32>")
    assert not verdict_with(lambda y, *x: x[0] if len(x) == 1 else y, module).failed


@pytest.mark.parametrize("is_captured", [True, False])
def test_iree_may_round_a_scalar_constant_of_linalg_either_way(is_captured, warm):
    constant = "%c = arith.constant 0.79788456080286541 : f64"
    text = f"""func.func @main(%x: tensor<64xf64>) -> tensor<64xf64> {{
      {constant if is_captured else ""}
      %0 = linalg.map ins(%x : tensor<64xf64>) outs(%x : tensor<64xf64>) (%in: f64, %out: f64) {{
        {"" if is_captured else constant}
        %d = arith.subf %in, %c : f64
        linalg.yield %d : f64
      }}
      return %0 : tensor<64xf64>
    }}"""
    assert not check(Request(text.encode(), CPU, [np.linspace(0.79, 0.81, 64)]), Events(), warm).failed


def test_iree_may_round_the_constants_that_it_narrows_either_way(warm):
    body = "%c = @@constant dense<[0.1, 0.7, 1.1, 3.3]> : <4xf64> \n %0 = @@maximum %x, %c : <4xf64>"
    found = check(Request(stablehlo("%x: <4xf64>", f"{body} \n return %0 : <4xf64>").encode(), CPU), Events(), warm)
    assert (found.failed, found.largest_error > 0) == (False, True)


def test_an_op_that_is_tried_alone_keeps_a_folded_operand_constant(warm):
    """IREE gets the power of a negative number wrong, but only where it does not know the exponent."""
    body = """%two = @@constant dense<2.0> : <f32>
        %twos = @@broadcast_in_dim %two, dims = [] : (<f32>) -> <64xf32>
        %square = @@power %x, %twos : <64xf32>
        %0 = @@exponential_minus_one %square : <64xf32>
        return %0 : <64xf32>"""
    inputs = [np.linspace(-1, 1, 64, dtype=np.float32)]
    found = check(Request(stablehlo("%x: <64xf32>", body).encode(), CPU, inputs), Events(), warm)
    assert found.summary.endswith("each op is right by itself")


def test_generated_inputs_take_each_branch(verdict_with):
    found = verdict_with(lambda y, x: y * ((x * x).sum() <= 1e9), INPUTS / "branch-not-taken/module.mlir")
    assert found.kind == "mismatch"
    assert "it passes on ordinary inputs, and fails on large ones" in found.notices


def test_a_branch_that_no_input_takes_is_named(verdict_with):
    module = (INPUTS / "branch-not-taken/module.mlir").read_text()
    never = module.replace("1.000000e+09", "-1.0").replace("compare GT", "compare LT")
    assert verdict_with(lambda y, x: y, never).summary.endswith("seen to reach region 1 of stablehlo.case")
    assert "reach" not in verdict_with(lambda y, x: y, module).summary


NEGATION = stablehlo("%a: <?x?xf32>", "%0 = @@negate %a : <?x?xf32> \n return %0 : <?x?xf32>")
PRODUCT = "(float[M,K] a, float[K,N] b) => (y) { y = MatMul(a, b) }"


@pytest.mark.parametrize(
    ("module", "is_wrong", "shapes"),
    [
        (NEGATION, lambda a: a.shape[1] % 2, "odd-sized ones: arg0 [3, 5]"),
        (NEGATION, lambda a: a.shape[1] > 64, "long ones: arg0 [2, 1031]"),
        (PRODUCT, lambda a, b: len({*a.shape, *b.shape}) == 3, "arg0 [3, 5], arg1 [5, 7]"),
    ],
    ids=["odd", "long", "unequal"],
)
def test_dynamic_sizes_get_odd_long_and_unequal_values(module, is_wrong, shapes, verdict_with):
    text = module if module is NEGATION else imported(model(module))
    found = verdict_with(lambda y, *inputs: 0 * y if is_wrong(*inputs) else y, text)
    assert found.kind == "mismatch"
    assert found.notices[-1].endswith(shapes)


def test_a_result_of_the_wrong_type_fails_and_its_script_says_so(here):
    Path("runner.py").write_text(
        "import sys, numpy as np\n"
        "a, *others = np.load(sys.argv[2]).values()\n"
        "total = a + (others[0] if others else a)\n"
        "np.savez(sys.argv[3], result0=total.astype('int8') if a.dtype.kind == 'i' else a * others[0])\n"
    )
    folder = INPUTS / "wrong-dtype"
    arguments = [folder / "module.mlir", "--inputs", folder / "inputs.npz", "--runner", f"{sys.executable} runner.py"]
    done = run(*arguments, "--passes", "clamp-dims", "--no-explain", "-o", "out")
    assert "result 0 has the element type i8, not i32" in done.stdout
    assert result_in("out")["signature"] == "wrong type"
    assert np.load("out/actual.npz")["result0"].dtype == np.int8
    shown = unzipped_script(here / "out", REPRO_COMMAND=f"{sys.executable} {here}/runner.py")
    assert (shown.returncode, "has the wrong element type, int8" in shown.stdout) == (1, True)


@pytest.mark.parametrize("inputs", ["at5.npz", "at40.npz"])
def test_an_overflow_is_found_in_any_iteration(inputs, warm):
    folder = INPUTS / "open-behaviour-late-in-loop"
    found = check(Request(folder / "module.mlir", CPU, folder / inputs), Events(), warm)
    assert not found.failed
    assert "a float-to-integer conversion that overflows i32" in found.summary


ONNX_LOOP = """(float[1] x, int32[1] first) => (float[1] y, int32[1] z) <int64 trips = {50}, bool on = {1}> {
  y, z = Loop(trips, on, x, first) <body = step (int64 i, bool c, float[1] a, int32[1] b)
    => (bool d, float[1] twice, int32[1] whole) { d = Identity(c)  twice = Add(a, a)  whole = Cast <to = 6> (twice) }>
}"""
ONNX_SCAN = """(float[50,1] x, int32[1] first) => (int32[1] z) {
  z = Scan(first, x) <num_scan_inputs = 1, body = step (int32[1] b, float[1] a) => (int32[1] total) {
    whole = Cast <to = 6> (a)  total = Add(b, whole) }>
}"""
TORCH_LOOP = """func.func @main(%x: F32, %first: I32) -> I32 {
  %true = torch.constant.bool true
  %false = torch.constant.bool false
  %none = torch.constant.none
  %trips = torch.constant.int 50
  %int32 = torch.constant.int 3
  %0:2 = torch.prim.Loop %trips, %true, init(%x, %first) {
  ^bb0(%i: !torch.int, %a: F32, %b: I32):
    %twice = torch.aten.mul.Scalar %a, %int32 : F32, !torch.int -> F32
    %whole = torch.aten.to.dtype %twice, %int32, %false, %false, %none
      : F32, !torch.int, !torch.bool, !torch.bool, !torch.none -> I32
    torch.prim.Loop.condition %true, iter(%twice, %whole : F32, I32)
  } : (!torch.int, !torch.bool, F32, I32) -> (F32, I32)
  return %0#1 : I32
}""".replace("F32", "!torch.vtensor<[1],f32>").replace("I32", "!torch.vtensor<[1],si32>")


@pytest.mark.parametrize(
    ("module", "overflowing", "fitting"),
    [
        (ONNX_LOOP, [1e-4], [1e-14]),
        (ONNX_SCAN, [[1]] * 45 + [[1e10]] * 5, [[1]] * 50),
        (TORCH_LOOP, [1e-12], [1e-23]),
    ],
    ids=["onnx.Loop", "onnx.Scan", "torch.prim.Loop"],
)
def test_every_front_ends_loops_are_followed_to_their_ends(module, overflowing, fitting, verdict_with):
    text = module if module is TORCH_LOOP else imported(model(module))

    def fault(y, *inputs):
        """Only in the whole loop's integers, and not in its ops alone."""
        return y // 2 + 7 if y.dtype.kind == "i" and [array.dtype.kind for array in inputs] == ["f", "i"] else y

    def failed(x):
        return verdict_with(fault, text, [np.float32(x), np.int32([0])]).failed

    assert (failed(overflowing), failed(fitting)) == (False, True)


def test_a_loop_that_cannot_be_followed_to_its_end_leaves_a_doubt(warm, monkeypatch):
    monkeypatch.setattr(judge, "_LOOP_SECONDS", 0)
    folder = INPUTS / "open-behaviour-late-in-loop"
    found = check(Request(folder / "module.mlir", CPU, folder / "at40.npz"), Events(), warm)
    assert found.failed
    assert any("a loop is too long to follow to its end" in notice for notice in found.notices)


def test_an_argument_is_given_in_the_layout_that_it_declares(warm):
    inputs = [np.arange(6, dtype=np.float32).reshape(2, 3)]
    found = check(Request(INPUTS / "argument-layout/m.mlir", Options(target="xla-cpu"), inputs), Events(), warm)
    assert found.summary == "the module passes on xla-cpu; no finite element differs from interpreter"


@pytest.mark.slow
@pytest.mark.parametrize(("width", "fails"), [(4096, True), (256, False)])
def test_a_layer_norm_gets_one_verdict_however_it_is_spelt(width, fails, warm, tmp_path):
    import torch

    from reducer.languages.torch import fx_import

    def by_hand(x):
        centred = x - x.mean(-1, keepdim=True)
        return centred * torch.rsqrt((centred * centred).mean(-1, keepdim=True) + 1e-5)

    x = (torch.randn(1, width, generator=torch.Generator().manual_seed(0)) + 3).bfloat16()
    for function in (lambda x: torch.nn.functional.layer_norm(x, (width,)), by_hand):
        program = fx_import.exported(function, (x,), {}, None)
        fx_import.write_module(program, path := tmp_path / "module.mlirbc")
        found = check(Request(path, CPU, fx_import.arrays_of(program, (x,))), Events(), warm)
        assert found.failed == fails
        assert ("summing in bf16 would explain it, and pytorch sums in f32" in found.summary) == fails


@pytest.mark.slow
def test_a_training_step_gets_a_verdict_that_rests_on_its_ops():
    module = ROOT / "benchmarks/large/training-step.mlir"
    done = run("check", module, "--target", "xla-cpu")
    assert "each op is right on the target's own operands" in done.stdout
    assert "too wide to mean anything" not in done.stdout
    assert "checking op" in done.stderr
    # IREE does not clamp a gather's indices, which StableHLO asks for.
    done = run("check", module, "--target", "cpu", "--chip", "generic", status=1)
    assert "it fails only on the wild draw" in done.stderr
