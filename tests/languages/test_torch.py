"""torch ops, as the FX importer writes them: their sizes and arguments shrink, and our reference equals eager."""

import numpy as np
import pytest
import torch
from support.fake_oracle import has, shrunk
from support.modules import names, the_op, types_of
from support.onnx_models import loaded

import reducer
from benchmarks import opinfo
from reducer.ir import printed
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.languages.torch import fx_import
from reducer.loading.source import load
from reducer.options import Options
from reducer.oracle import undefined
from reducer.oracle.recording import Recorder
from reducer.oracle.references import References
from reducer.reduction.passes import shapes
from reducer.reduction.passes.base import PassContext
from reducer.runtime.attempt import Attempt
from reducer.targets.base import Settings, Target

F = torch.nn.functional


def exported(function, *tensors, folder, workspace):
    fx_import.write_module(fx_import.exported(function, tensors, {}, None), folder / "module.mlir")
    module = load(folder / "module.mlir", "module.mlir", Options(), workspace).module
    return Case(module, tuple(Data(tensor.numpy()) for tensor in tensors))


@pytest.mark.parametrize(
    ("function", "shapes", "name", "most"),
    [
        (lambda x: torch.roll(x.tanh(), (7, 2), (0, 1)) + 1, [(5, 6, 3)], "roll", 1),
        (lambda x, w: F.conv2d(x, w, stride=2, padding=1, groups=2).relu(), [(2, 4, 9, 8), (6, 2, 3, 3)], "conv2d", 1),
        (lambda a, b: (a @ b).sum(-1), [(3, 5, 7), (7, 4)], "matmul", 1),
        (lambda a, b: torch.cat([a, b, a], 1), [(3, 5), (3, 2)], "cat", 1),
        (lambda x: x.view(6, -1), [(2, 3, 4)], "view", 1),
    ],
)
def test_an_op_shrinks_with_its_arguments(function, shapes, name, most, tmp_path, warm):
    case = shrunk(exported(function, *map(torch.randn, shapes), folder=tmp_path, workspace=warm), has(name))
    op = the_op(case, name)
    assert names(case) == [name]
    assert max(value.type.size for value in op.operands + op.results) == most, types_of(op)


@pytest.mark.slow
def test_a_slice_of_opinfo_equals_eager_and_shrinks_validly(tmp_path, warm):
    wanted = {"cumsum", "gather", "nn.functional.avg_pool2d", "nn.functional.multi_margin_loss", "topk", "unfold"}
    done = list(opinfo.outcomes([info for info in opinfo.database() if info.name in wanted], 1, tmp_path, warm))
    assert len(done) == len(wanted)
    assert [(outcome.name, outcome.invalid) for outcome in done if outcome.invalid or not outcome.equals_eager] == []
    assert all(outcome.after <= 4 for outcome in done)


@pytest.mark.parametrize(
    ("function", "values", "is_open"),
    [
        (lambda x, i: x.scatter(0, i, x), [1, 1, 0], True),
        (lambda x, i: x.scatter(0, i, x), [2, 1, 0], False),
        (lambda x, i: x.index_put((i,), x), [1, 1, 0], True),
        (lambda x, i: x.index_put((i,), x), [2, 1, 0], False),
        (lambda x, i: i.sort()[1], [1, 1, 0], True),
        (lambda x, i: i.sort(stable=True)[1], [1, 1, 0], False),
        (lambda x, i: i.topk(1)[1], [1, 1, 0], True),
        (lambda x, i: i.topk(1)[1], [2, 1, 1], False),
    ],
)
def test_duplicate_writes_and_ties_are_open(function, values, is_open, tmp_path, warm):
    case = exported(function, torch.tensor([5.0, 6, 7]), torch.tensor(values), folder=tmp_path, workspace=warm)
    recorder = Recorder(References(Target(Settings("none"), warm)))
    assert bool(undefined.Search(case, recorder, Attempt(60)).found) == is_open


ONES = (Data(np.ones((3, 4), np.float32)),)
LOOP = """func.func @main(%x: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[3,4],f32> {
  %true = torch.constant.bool true
  %trips = torch.constant.int 5
  %0 = torch.prim.Loop %trips, %true, init(%x) {
  ^bb0(%i: !torch.int, %a: !torch.vtensor<[3,4],f32>):
    %b = torch.aten.tanh %a : !torch.vtensor<[3,4],f32> -> !torch.vtensor<[3,4],f32>
    torch.prim.Loop.condition %true, iter(%b : !torch.vtensor<[3,4],f32>)
  } : (!torch.int, !torch.bool, !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[3,4],f32>
  return %0 : !torch.vtensor<[3,4],f32>
}"""


@pytest.mark.parametrize("kept", [["tanh"], ["Loop", "tanh"]])
def test_a_loop_shrinks_or_gives_way_to_its_first_iteration(kept, warm):
    result = shrunk(Case(loaded(LOOP, warm), ONES), has(*kept))
    assert (names(result), result.inputs[0].shape) == (kept, ())


def test_a_mutated_argument_is_still_written_after_a_reduction(warm):
    text = """func.func @main(%x: !torch.tensor<[3,4],f32>) -> !torch.vtensor<[3,4],f32> {
      %old = torch.copy.to_vtensor %x : !torch.vtensor<[3,4],f32>
      %new = torch.aten.tanh %old : !torch.vtensor<[3,4],f32> -> !torch.vtensor<[3,4],f32>
      torch.overwrite.tensor.contents %new overwrites %x : !torch.vtensor<[3,4],f32>, !torch.tensor<[3,4],f32>
      return %new : !torch.vtensor<[3,4],f32>
    }"""
    result = shrunk(Case(loaded(text, warm), ONES), has("tanh"), "sizes")
    assert "overwrites %arg0 : !torch.vtensor<[1,1],f32>" in printed(result.module).text


def test_indices_that_two_ops_share_stay_in_range_for_both(tmp_path, warm):
    def both(scores, index, weights):
        return scores.gather(0, index), weights[index]

    case = exported(both, torch.ones(5), torch.tensor([4, 4]), torch.ones(7), folder=tmp_path, workspace=warm)
    edits = (edit for step in (shapes.clamp_dims, shapes.sizes) for edit in step(PassContext(case)))
    inputs = [[data.array for data in candidate.inputs] for edit in edits for candidate in edit.candidates()]
    assert any(len(scores) < len(weights) and len(scores) < 5 for scores, _, weights in inputs)
    assert all(index.max() < min(len(scores), len(weights)) for scores, index, weights in inputs)


class Shifted(torch.nn.Module):
    def forward(self, x):
        return torch.roll(x * 2, 7, 0) + 1


@pytest.mark.slow
def test_reduce_torch_ends_at_a_real_bug_and_names_its_line(tmp_path):
    """IREE 3.14 does not wrap a shift that is larger than the axis."""
    result = reducer.reduce_torch(Shifted(), torch.arange(1.0, 6), target="cpu", output=tmp_path / "out", explain=False)
    assert result.after.ops == 1
    assert "torch.aten.roll" in result.module
    assert "test_torch.py" in result.details["report"]["origins"][0]
    assert "torch.ops.aten.roll" in (tmp_path / "out/issue.md").read_text()


class Layer(torch.nn.Module):
    def forward(self, x, weight):
        return F.gelu(F.layer_norm(F.linear(x, weight), (64,)))


@pytest.mark.slow
def test_a_healthy_bf16_layer_is_not_blamed(tmp_path):
    normal = np.random.default_rng(0).standard_normal
    x, weight = (torch.from_numpy(normal((rows, 64))).bfloat16() for rows in (4, 64))
    with pytest.raises(reducer.NothingToReduce, match="passes"):
        reducer.reduce_torch(Layer(), x, weight, target="cpu", output=tmp_path / "out")


@pytest.mark.slow
def test_a_bug_that_needs_weights_written_as_resources(tmp_path):
    """IREE 3.14 fails on these bf16 weights as `dense_resource`, and not as `dense`."""
    layer = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.LayerNorm(64), torch.nn.GELU()).bfloat16().eval()
    x = torch.ones(4, 64).bfloat16()
    result = reducer.reduce_torch(layer, x, target="cpu", output=tmp_path / "out", explain=False)
    assert result.after.ops == 1
    assert result.after.elements <= 16
    assert "dense_resource<constant_0>" in result.module
