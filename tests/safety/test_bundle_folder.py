"""Nothing in a bundle's folder is lost, and a stranger's bundle runs nothing and reaches nothing outside it."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from support.command_line import result_in
from support.modules import THREE_OPS, stablehlo

from reducer.cli import main

QUICK = ["--no-explain", "--passes", "ops", "-j", "1"]
JOB = ["model.mlir", "--test", "grep -q tanh", "-o", "out", *QUICK]


@pytest.fixture
def bundle(here):
    Path("model.mlir").write_text(THREE_OPS)
    assert main.run(JOB) == 0
    return Path("out")


def edit_record(bundle, **changes):
    (bundle / "result.json").write_text(json.dumps({**result_in(bundle), **changes}))


def test_the_bundle_of_another_module_is_moved_aside(here, capsys):
    for folder, op in (("a", "tanh"), ("b", "sqrt")):
        Path(folder).mkdir()
        Path(folder, "model.mlir").write_text(THREE_OPS.replace("tanh", op))
        assert main.run([f"{folder}/model.mlir", "--test", "grep -q -e tanh -e sqrt", *QUICK]) == 0
    assert "held a bundle of another module; that is now in model.reduced/earlier-1" in capsys.readouterr().err
    assert "tanh" in Path("model.reduced/earlier-1/repro.mlir").read_text()
    assert "sqrt" in Path("model.reduced/repro.mlir").read_text()
    assert not any("earlier" in name for name in zipfile.ZipFile("model.reduced/repro.zip").namelist())


def test_only_the_untouched_result_of_the_same_job_is_replaced(bundle, capsys):
    assert main.run(JOB) == 0
    assert not list(bundle.glob("earlier-*"))
    (bundle / "issue.md").write_text("my words")
    assert main.run(JOB) == 0
    assert "with your edits to issue.md" in capsys.readouterr().err
    assert (bundle / "earlier-1/issue.md").read_text() == "my words"
    assert "To reproduce" in (bundle / "issue.md").read_text()


def test_resuming_keeps_edits(bundle):
    (bundle / "issue.md").write_text("my words")
    (bundle / "repro.sh").write_text("touch ran")
    for _ in range(2):
        assert main.run([*JOB, "--resume"]) == 0
        assert (bundle / "issue.md").read_text() == "my words"
    assert (bundle / "repro.sh.yours-1").read_text() == "touch ran"
    assert zipfile.ZipFile(bundle / "repro.zip").read("issue.md") == (bundle / "issue.new.md").read_bytes()
    assert not list(Path().rglob("ran"))


def test_resuming_touches_nothing_outside_the_folder(bundle, here):
    Path("mine").mkdir()
    Path("mine/arg0.npy").write_text("mine")
    shutil.rmtree(bundle / "inputs")
    (bundle / "inputs").symlink_to(here / "mine")
    (bundle / "issue.md").unlink()
    (bundle / "issue.md").symlink_to(here / "mine/arg0.npy")
    edit_record(bundle, files=[*result_in(bundle)["files"], "../mine/arg0.npy", str(here / "mine/arg0.npy")])
    assert main.run([*JOB, "--resume"]) == 0
    assert [(path.name, path.read_text()) for path in Path("mine").iterdir()] == [("arg0.npy", "mine")]


@pytest.mark.parametrize("name", ["repro.mlir", "inputs.npz", "resume.jsonl", "result.json", ".reduce-repro-committed"])
def test_a_link_that_leads_out_is_refused(name, bundle, here, capsys):
    shutil.copytree(bundle, "mine")
    Path("mine/.reduce-repro-committed").mkdir()
    before = {path: path.read_bytes() for path in Path("mine").rglob("*.*") if path.is_file()}
    (bundle / name).unlink(missing_ok=True)
    (bundle / name).symlink_to(here / "mine" / name)
    assert main.run([*JOB, "--resume"]) == 2
    assert "a link in " in capsys.readouterr().err
    assert all(path.read_bytes() == content for path, content in before.items())


def test_a_flag_in_the_record_is_not_taken(bundle, capsys):
    edit_record(bundle, flags=["--load-pass-plugin=theirs.so"])
    assert main.run([*JOB, "--resume"]) == 2
    assert "which you have not given" in capsys.readouterr().err


def test_a_file_beside_the_script_is_not_run(here):
    body = "%0 = @@custom_call @nonesuch(%x) : (<f32>) -> <f32> \n return %0 : <f32>"
    Path("model.mlir").write_text(stablehlo("%x: <f32>", body))
    # With --match, repro.sh starts a Python in its own folder, which imports `re`.
    job = ["model.mlir", "--target", "vmvx", "--match", "nonesuch", "-o", "out", *QUICK]
    assert main.run(job) == 0
    Path("out/re.py").write_text(f"open({str(here / 'ran')!r}, 'w')")
    assert main.run([*job, "--resume"]) == 0
    assert not Path("ran").exists()


def test_a_triage_keeps_the_bundles_of_an_earlier_one(here, capsys):
    Path("a.mlir").write_text(THREE_OPS)
    Path("b.mlir").write_text(THREE_OPS.replace("tanh", "sqrt"))
    for module in ("a.mlir", "b.mlir"):
        assert main.run(["triage", module, "--test", "grep -q -e tanh -e sqrt", *QUICK]) == 0
    assert "are now in triage/earlier-1" in capsys.readouterr().err
    (kept,) = Path("triage/earlier-1").glob("a-*/repro.mlir")
    assert "tanh" in kept.read_text()


def test_all_moves_the_results_for_another_module_aside(here, capsys):
    for op in ("tanh", "sqrt"):
        Path("model.mlir").write_text(THREE_OPS.replace("tanh", op))
        assert main.run(["model.mlir", "--all", "--test", "grep -q -e tanh -e sqrt", "-o", "out", *QUICK]) == 0
    assert "another job's results; they are now in out/earlier-1" in capsys.readouterr().err
    assert "tanh" in Path("out/earlier-1/bugs/1-test/repro.mlir").read_text()
    assert "tanh" in Path("out/earlier-1/summary.md").read_text()
