"""`--all` and `--known`, on real bugs of the pinned IREE."""

import json
import shutil

import numpy as np
import pytest
from support.command_line import run
from support.modules import stablehlo

import reducer

T = "<2x2xf32>"
#: `cholesky` is not lowered, and `power` gives NaN for a negative base, at two of its three places.
TWO_BUGS = stablehlo(
    f"%x: {T}, %e: {T}",
    f"""%0 = @@power %x, %e : {T}
    %1 = @@cholesky %e, lower = true : {T}
    %2 = @@abs %0 : {T}
    %3 = @@power %2, %e : {T}
    %4 = @@negate %3 : {T}
    %5 = @@power %4, %e : {T}
    %6 = @@slice %1 [0:1, 0:1] : ({T}) -> <1x1xf32>
    return %5, %6 : {T}, <1x1xf32>""",
)
INPUTS = [np.float32([[-1.5, -1.25], [-1, 1]]), np.float32([[2, 1], [1, 2]])]
QUICK = ("--target", "cpu", "--no-explain", "--passes", "ops,clamp-dims")


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("all")
    (folder / "model.mlir").write_text(TWO_BUGS)
    np.savez(folder / "inputs.npz", *INPUTS)
    options = {"target": "cpu", "explain": False, "passes": ["ops", "clamp-dims"]}
    return reducer.reduce_all(folder / "model.mlir", inputs=folder / "inputs.npz", output=folder / "out", **options)


def test_each_bug_gets_a_bundle_and_its_places(found):
    assert [(bug["kind"], bug["places"]) for bug in found.bugs] == [
        ("compile-error", ["stablehlo.cholesky (op 2)"]),
        ("mismatch", ["stablehlo.power (op 1)", "stablehlo.power (op 6)"]),
    ]
    assert found.rest_passes
    assert all((found.folder / bug["bundle"] / "repro.zip").exists() for bug in found.bugs)
    assert (found.folder / "summary.md").read_text().rstrip().endswith("the rest of the module passes")


def test_resuming_reduces_nothing_again(found):
    parent = found.folder.parent
    done = run(
        parent / "model.mlir",
        "--inputs",
        parent / "inputs.npz",
        *QUICK,
        "--all",
        "--resume",
        "--json",
        "-o",
        found.folder,
    )
    assert json.loads(done.stdout) == found.details
    assert "clamp-dims" not in done.stderr


@pytest.mark.slow
def test_a_nightly_run_looks_behind_a_known_bug_and_reports_a_fixed_one(found, here):
    first = found.folder / found.bugs[0]["bundle"]
    shutil.copytree(first, "fixed")
    record = json.loads((here / "fixed/result.json").read_text())
    (here / "fixed/result.json").write_text(json.dumps({**record, "identity": "another bug"}))
    (here / "fixed/repro.mlir").write_text(stablehlo("%x: <f32>", "return %x : <f32>"))
    model = found.folder.parent / "model.mlir"
    plain = json.loads(run("triage", model, *QUICK, "--known", first, "--known", "fixed", "--json").stdout)
    assert ([bug["is_known"] for bug in plain["bugs"]], len(plain["fixed"])) == ([True], 1)
    behind = json.loads(run("triage", model, *QUICK, "--known", first, "--all", "--json", "-o", "behind").stdout)
    assert sorted((bug["kind"], bug["is_known"]) for bug in behind["bugs"]) == [
        ("compile-error", True),
        ("mismatch", False),
    ]
    assert all((here / "behind" / bug["bundle"] / "repro.sh").exists() for bug in behind["bugs"])
