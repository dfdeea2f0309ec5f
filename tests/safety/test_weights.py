"""A bundle does not copy a model's weights. The limit is lowered here, and the scripts' faults are INJECTED."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.command_line import result_in, script, shell, unzipped_script
from support.modules import spelled_out

import reducer
from reducer.report import weights

WEIGHTS = np.random.default_rng(7).standard_normal((64, 64), np.float32)
GLOBAL = 'util.global private @w = #flow.parameter.named<"model"::"w"> : <64x64xf32>'
MODULE = """{declarations}
func.func @main(%x: <64x64xf32>) -> <64x64xf32> {{
  %w = {source} : <64x64xf32>
  %0 = @@add %x, %w : <64x64xf32>
  %1 = @@tanh %0 : <64x64xf32>
  return %1 : <64x64xf32>
}}"""


@pytest.fixture(params=["parameter", "constant"])
def job(request, here, monkeypatch):
    monkeypatch.setattr(weights, "UNFINISHED_BYTES", WEIGHTS.nbytes - 1)
    options = {"test": script("t.sh", 'grep -q tanh "$1" && [ -s arg0.npy ]'), "output": "out", "explain": False}
    if request.param == "constant":
        source = f'@@constant dense<"0x{WEIGHTS.tobytes().hex()}">'
        Path("acme.mlir").write_text(spelled_out(MODULE.format(declarations="", source=source)))
        return options
    from iree.runtime import ParameterIndex

    (index := ParameterIndex()).add_buffer("w", WEIGHTS)
    index.create_archive_file("acme.irpa")
    Path("acme.mlir").write_text(spelled_out(MODULE.format(declarations=GLOBAL, source="util.global.load @w")))
    return {**options, "run_flags": ["--parameters=model=acme.irpa"]}


def test_an_unfinished_bundle_points_at_the_weights_and_resumes(job, here):
    is_parameter = "run_flags" in job
    result = reducer.reduce("acme.mlir", max_time=1e-3, **job)
    (left_out,) = result.details["left_out"]
    assert (result.status, left_out["file"]) == (
        "out-of-time",
        str(here / f"acme.{'irpa' if is_parameter else 'mlir'}"),
    )
    archive, row = zipfile.ZipFile("out/repro.zip"), WEIGHTS[0].tobytes()
    written = [path.read_bytes() for path in Path("out").rglob("*") if path.is_file()]
    everything = b"".join([*written, *map(archive.read, archive.namelist())])
    assert not any(spelled in everything for spelled in (row, row.hex().encode(), row.hex().upper().encode()))
    issue = Path("out/issue.md").read_text()
    assert ("but not the weights that 1 of its arguments take" in issue, "acme" in issue) == (True, False)
    assert shell("sh repro.sh", "out").returncode == (1 if is_parameter else 125)
    assert "the weights are not in the zip" in unzipped_script(here / "out").stdout
    if is_parameter:
        assert shell("python3 restore.py . ../copy", "out").returncode == 0
        assert np.array_equal(np.load("copy/inputs.npz")["arg1"], WEIGHTS)
        assert np.array_equal(np.load("copy/inputs/arg1.npy"), WEIGHTS)

    assert reducer.reduce("acme.mlir", resume=True, **job).after == (1, 2)
    assert "left_out" not in result_in("out")
