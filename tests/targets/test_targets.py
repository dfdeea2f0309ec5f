"""Healthy modules pass on the real compilers, whatever their types."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from support import EXAMPLES
from support.command_line import WITH_TOOLS, script
from support.modules import THREE_OPS, case_of, stablehlo
from support.onnx_models import imported, model

from reducer.errors import BadInput, CannotJudge
from reducer.events import Events
from reducer.failure_kind import FailureKind
from reducer.jobs import check as checking
from reducer.languages.registry import read
from reducer.options import Options
from reducer.oracle.references import References
from reducer.runtime import process
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Inconclusive, Ran, ToolFailure
from reducer.runtime.pool import EngineFailed
from reducer.session.request import Request
from reducer.targets import registry
from reducer.targets.base import Settings
from reducer.targets.onnx_runtime.target import OnnxReference

ELEMENTS = "i1 i4 i8 ui8 ui32 i64 ui64 f8E4M3FN f8E5M2 bf16 f16 f32 complex<f32>".split()


@pytest.fixture
def check(warm):
    def run(text, inputs=None, **options):
        return checking.check(Request(text.encode(), Options(**options), inputs), Events(), warm)

    return run


@pytest.mark.parametrize("name", ["cpu", "xla-cpu", "interpreter"])
def test_every_type_can_be_fed_and_read_back(name, warm):
    types = [f"<4x{element}>" for element in ELEMENTS] + ["<0x2xf32>"]
    lines = [f"%r{i} = @@optimization_barrier %a{i} : {type}" for i, type in enumerate(types)]
    ending = f"return {', '.join(f'%r{i}' for i in range(len(types)))} : {', '.join(types)}"
    case = case_of(stablehlo(", ".join(f"%a{i}: {t}" for i, t in enumerate(types)), "\n".join([*lines, ending])))
    outcome = registry.create(Settings(name), warm, is_reference=True).execute(case, Attempt(120))
    assert isinstance(outcome, Ran), outcome
    assert [(data.element, data.array.tolist()) for data in outcome.results] == [
        (data.element, data.array.tolist()) for data in case.inputs
    ]


def test_iree_narrows_f64_and_is_judged_so(check):
    verdict = check(THREE_OPS.replace("f32", "f64"), target="cpu")
    assert not verdict.failed
    assert "cpu computes f64 as f32, and is judged so" in verdict.notices
    assert not check(imported(model("(double[3] x) => (y) { y = Mul(x, x) }")), target="cpu").failed


@pytest.mark.parametrize("target", ["vmvx", "xla-cpu"])
def test_dynamic_sizes(target, check):
    assert not check(THREE_OPS.replace("4x3", "?x3"), [np.ones((5, 3), "f4")], target=target).failed


def test_dynamic_sizes_for_which_no_input_can_be_made(check):
    graph = "(float[N] x) => (y) <int64[2] shape = {-1, 1>, int64[1] at = {9973}> { y = Gather(x, at) }"
    with pytest.raises(BadInput, match="give --inputs"):
        check(imported(model(graph.replace("int64[2] shape = {-1, 1>, ", ""))), target="cpu")


@pytest.mark.parametrize("target", ["rocm", "cuda", "metal"])
def test_with_no_device_a_module_that_compiles_cannot_be_judged(target, check, warm):
    if not registry.create(Settings(target), warm).describe().why_it_cannot_run:
        pytest.skip(f"there is a {target} device here")
    with pytest.raises(CannotJudge, match="numerics need the device"):
        check(THREE_OPS, target=target)


def test_a_missing_plug_in_cannot_be_judged(check):
    with pytest.raises(CannotJudge, match="xla-nonesuch did not start"):
        check(THREE_OPS, target="xla-nonesuch")


def test_a_busy_device_is_no_verdict(warm, monkeypatch):
    def busy(*arguments):
        raise EngineFailed("ABORTED: The TPU is already in use by another process")

    backend = registry.create(Settings("xla-cpu"), warm)
    monkeypatch.setattr(backend.pool, "execute", busy)
    backend.retry_waits = (0, 0)
    assert isinstance(backend.execute(case_of(THREE_OPS), Attempt(60)), Inconclusive)


def test_a_worker_that_is_lost_is_replaced(warm):
    backend, case = registry.create(Settings("xla-cpu"), warm), case_of(THREE_OPS.replace("4x3", "7x3"))
    assert backend.execute(case, Attempt(1e-4)) == ToolFailure("compile", "hang")
    assert isinstance(backend.execute(case, Attempt(60)), Ran)


def test_torch_ops_are_judged_against_another_target(check):
    type = "!torch.vtensor<[4],f32>"
    text = (
        f"func.func @main(%x: {type}) -> {type} {{ %0 = torch.aten.relu %x : {type} -> {type} \n return %0 : {type} }}"
    )
    assert not check(text, target="cpu", reference="vmvx").failed


def test_a_reference_with_its_own_flags(check):
    verdict = check(THREE_OPS, target="cpu", flags=("--iree-opt-level=O3",), reference_flags=("--iree-opt-level=O0",))
    assert not verdict.failed


def test_a_build_folder_whose_older_parser_rejects_the_text(here, check, warm):
    """The refusal is INJECTED: the folder's compiler is the real one behind a script."""
    real = registry.create(Settings("cpu"), warm).toolchain.compiler
    Path("build/tools").mkdir(parents=True)
    refusal = """if grep -qs tanh "$1"; then echo "$1:4:1: error: custom op 'stablehlo.tanh' is unknown"; exit 1; fi"""
    script("build/tools/iree-compile", f'{refusal}\nexec {real} "$@"')
    with pytest.raises(BadInput, match="cannot parse this module"):
        check(THREE_OPS, target="cpu", toolchain=here / "build")


def test_the_ssh_runner_with_a_mock_ssh_that_runs_here(here, check):
    script("ssh", 'shift 3; exec sh -c "$1"')
    runner = f"{sys.executable} {EXAMPLES}/ssh-runner/runner.py board"
    env = {"PATH": f"{here}{os.pathsep}{WITH_TOOLS['PATH']}"}
    text = stablehlo("%x: <f32>, %y: <f32>", "%0 = @@power %x, %y : <f32> \n return %0 : <f32>")
    verdict = check(text, ["f32=-2", "f32=3"], runner=runner, env=env, flags=("--iree-hal-target-backends=llvm-cpu",))
    assert verdict.kind == "mismatch"


def test_time_spent_waiting_for_a_core_does_not_count_toward_a_hang(warm, monkeypatch):
    assert process.run(warm, ["sleep", 1], Attempt(0.4)).status is None
    monkeypatch.setattr(process, "_seconds_kept_waiting", lambda pid: 60)
    assert process.run(warm, ["sleep", 1], Attempt(0.9)).status == 0
    assert process.run(warm, ["sleep", 60], Attempt(0.1)).status is None


def test_a_compiler_that_is_known_to_be_wrong_is_no_reference(warm):
    target, case = registry.create(Settings("vmvx"), warm), case_of(THREE_OPS)
    assert References(target).answer(case, Attempt(120)).by.name == "xla-cpu"
    references = References(target, known_wrong="xla-cpu")
    first = references.answer(case, Attempt(120)).by.name
    assert {first, references.second_answer(first, case, Attempt(120), 10).by.name} == {"interpreter", "cpu"}


@pytest.mark.parametrize(("size", "is_compared"), [(1000, False), (1001, True)])
def test_wrong_values_that_numpy_would_not_print_are_compared(size, is_compared, warm):
    case = case_of(stablehlo("", f"%r = @@iota dim = 0 : <{size}xf32>\nreturn %r : <{size}xf32>"))
    reproducer = registry.create(Settings("xla-cpu"), warm).reproducer.commands(case, FailureKind.MISMATCH, "run")
    assert ("..." in str(np.zeros(size))) == is_compared
    assert (reproducer.pasteable == "python3 repro.py") == reproducer.needs_attachment == is_compared


def test_a_half_lowered_onnx_module_with_an_assertion_gets_a_time_estimate():
    module = read(
        """func.func @main(%x: !torch.vtensor<[4],f32>, %ok: !torch.bool) -> !torch.vtensor<[4],f32>
            attributes {torch.onnx_meta.opset_version = 11 : si64} {
          torch.runtime.assert %ok, "sizes differ"
          %0 = torch.operator "onnx.Erf"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
          return %0 : !torch.vtensor<[4],f32>
        }"""
    )
    assert 0 < OnnxReference.estimated_seconds(module) < 0.01
