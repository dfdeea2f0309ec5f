"""What the evaluator and PyTorch answer where they cannot run a case."""

import sys
from pathlib import Path

import pytest
from support.command_line import script
from support.linalg import MATMUL, function
from support.modules import case_of

from reducer.errors import BadInput
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Inconclusive, ToolFailure
from reducer.targets import registry
from reducer.targets.base import Settings
from reducer.targets.evaluator import target as evaluator_target

ATTEMPT = Attempt(60)
TORCH_TYPE = "!torch.vtensor<[4],f32>"
RELU = f"""func.func @main(%x: {TORCH_TYPE}) -> {TORCH_TYPE} {{
  %0 = torch.aten.relu %x : {TORCH_TYPE} -> {TORCH_TYPE}
  return %0 : {TORCH_TYPE}
}}"""


@pytest.fixture
def reference(warm):
    return lambda name, **settings: registry.create(Settings(name, **settings), warm, is_reference=True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("evaluator", function("", "%0 = arith.constant 1 : i32\nreturn %0 : i32")),
        ("pytorch", "func.func @main() -> !torch.int { %0 = torch.constant.int 1 \n return %0 : !torch.int }"),
    ],
)
def test_a_scalar_result_cannot_be_judged(name, text, reference):
    assert reference(name).execute(case_of(text), ATTEMPT) == Inconclusive("only a function of tensors can be run")


def test_the_evaluator_names_the_op_that_it_lacks(reference):
    case = case_of(function("%x: <2xf32>", "%v = vector.step : vector<2xindex>\nreturn %x : <2xf32>"))
    assert reference("evaluator").execute(case, ATTEMPT) == ToolFailure("run", "error", "it has no vector.step")


def test_the_evaluator_stops_a_loop_that_never_ends(reference):
    body = """%true = arith.constant true
        %0 = scf.while (%a = %x) : (<f32>) -> <f32> { scf.condition(%true) %a : <f32> } do {
        ^bb0(%b: <f32>): scf.yield %b : <f32> }
        return %0 : <f32>"""
    outcome = reference("evaluator").execute(case_of(function("%x: <f32>", body)), Attempt(0.05))
    assert outcome == ToolFailure("run", "hang")


def test_the_evaluator_keeps_to_the_memory_limit(reference, warm, monkeypatch):
    monkeypatch.setattr(warm, "max_memory", 100)
    assert reference("evaluator").execute(case_of(MATMUL), ATTEMPT) == ToolFailure("run", "out-of-memory")


def test_memory_that_the_machine_lacks_is_no_verdict(reference, monkeypatch):
    def injected(*arguments):
        raise MemoryError

    monkeypatch.setattr(evaluator_target, "evaluate", injected)
    outcome = reference("evaluator").execute_once(case_of(MATMUL), ATTEMPT)
    assert outcome == Inconclusive("the evaluator ran out of memory", is_transient=True)


def test_a_toolchain_without_pytorch(reference, here):
    with pytest.raises(BadInput, match="has no bin/python"):
        reference("pytorch", toolchain=here)
    Path("bin").mkdir()
    script("bin/python", f'exec {sys.executable} -S "$@"')
    eager = reference("pytorch", toolchain=here)
    assert eager.execute(case_of(RELU), ATTEMPT) == Inconclusive(f"it needs {eager.needs('pytorch')}")
