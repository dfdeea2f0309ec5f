"""A large model's weights reach IREE and the references without being copied. Here "large" is a few kilobytes."""

from dataclasses import replace

import numpy as np
import pytest
from iree.runtime import ParameterIndex
from support.modules import case_of, stablehlo

from reducer.ir import weights
from reducer.ir.data import Data, mapped
from reducer.languages import parameters
from reducer.oracle import pieces
from reducer.oracle.references import References
from reducer.runtime import pool
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import ToolFailure
from reducer.runtime.workspace import Workspace
from reducer.targets import registry
from reducer.targets.base import Settings

ATTEMPT = Attempt(120)
T, VT = "<256x256xf32>", "!torch.vtensor<[256,256],f32>"
STABLEHLO = stablehlo(
    f"%x: {T}, %a: {T}, %b: {T}",
    f"""%t = @@transpose %a, dims = [1, 0] : ({T}) -> {T}
    %0 = @@dot_general %x, %t, contracting_dims = [1] x [0] : ({T}, {T}) -> {T}
    %1 = @@dot_general %0, %b, contracting_dims = [1] x [0] : ({T}, {T}) -> {T}
    return %1 : {T}""",
)
TORCH = f"""func.func @main(%x: {VT}, %a: {VT}, %b: {VT}) -> {VT} {{
  %t = torch.aten.t %a : {VT} -> {VT}
  %0 = torch.aten.mm %x, %t : {VT}, {VT} -> {VT}
  %1 = torch.aten.mm %0, %b : {VT}, {VT} -> {VT}
  return %1 : {VT}
}}"""
X, A, B = np.random.default_rng(0).integers(-3, 4, (3, 256, 256)).astype("f4")


@pytest.fixture(autouse=True)
def nothing_is_copied(monkeypatch):
    def only_the_input(workspace, data):
        assert data == Data(X), "a weight was copied"
        return file_of(workspace, data)

    file_of = Workspace.file_of
    monkeypatch.setattr(Workspace, "file_of", only_the_input)
    monkeypatch.setattr(weights, "LARGE_MODEL_BYTES", A.nbytes)
    monkeypatch.setattr(pool, "_SHARED_BYTES", A.nbytes)


def with_weights_in(path, text=STABLEHLO):
    if path.suffix == ".irpa":
        index = ParameterIndex()
        index.add_buffer("b", B)
        index.add_buffer("layers.0/a", A)
        index.create_archive_file(str(path))
        offsets = [entry.file_storage[1] for _, entry in parameters.entries_of(path)][::-1]
    else:
        path.write_bytes(b"odd" + B.tobytes() + b"gap" + A.tobytes())
        offsets = [6 + B.nbytes, 3]
    held = (Data(mapped(path)[start : start + A.nbytes].view("f4").reshape(A.shape)) for start in offsets)
    return replace(case_of(text, X, A, B), inputs=(Data(X), *held))


@pytest.mark.parametrize("text", [STABLEHLO, TORCH], ids=["stablehlo", "torch"])
def test_iree_loads_weights_from_the_users_own_archive(here, warm, caplog, text):
    case = with_weights_in(here / "my weights.irpa", text)
    with caplog.at_level("DEBUG", "reducer"):
        outcome = registry.create(Settings("cpu"), warm).execute(case, ATTEMPT)
    assert np.array_equal(outcome.results[0].array, X @ A.T @ B)
    assert f"={here}/my weights.irpa" in caplog.messages[-1]


def test_iree_reads_any_other_weights_through_a_pipe(here, warm):
    case = with_weights_in(here / "weights.data")
    outcome = registry.create(Settings("cpu"), warm).execute(case, ATTEMPT)
    assert np.array_equal(outcome.results[0].array, X @ A.T @ B)


def test_a_run_that_fails_before_it_reads_the_pipe_still_ends(here, warm):
    target = registry.create(Settings("cpu", run_flags=("--function=missing",)), warm)
    assert isinstance(target.execute(with_weights_in(here / "weights.data"), ATTEMPT), ToolFailure)


def test_a_reference_gets_a_few_weights_at_a_time(here, warm, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", A.nbytes)
    monkeypatch.setattr(pool, "_SHARED_BYTES", 1 << 30)
    references, given = References(registry.create(Settings("cpu"), warm)), []
    xla = references._named("xla-cpu")
    execute = xla.execute
    monkeypatch.setattr(xla, "execute", lambda case, attempt: given.append(case.inputs) or execute(case, attempt))
    answer = references.answer(with_weights_in(here / "weights.data"), ATTEMPT)
    assert np.array_equal(answer.results[0].array, X @ A.T @ B)
    assert [(Data(A) in inputs, Data(B) in inputs) for inputs in given] == [(True, False), (False, True)]


def test_a_reference_maps_weights_where_they_lie(here, warm):
    answer = References(registry.create(Settings("cpu"), warm)).answer(with_weights_in(here / "weights.data"), ATTEMPT)
    assert np.array_equal(answer.results[0].array, X @ A.T @ B)


def test_a_file_that_has_taken_a_mapped_ones_name_is_not_its_slice(here):
    (path := here / "data").write_bytes(b"old!")
    data = Data(mapped(path)[1:])
    assert data.file_slice == (path, 1)
    (here / "new").write_bytes(b"new!")
    (here / "new").replace(path)
    assert data.file_slice is None
