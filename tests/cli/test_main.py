"""A run loses nothing and leaves nothing behind. The oracle is a script with an INJECTED fault."""

import errno
import json
import os
import resource
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import psutil
import pytest
from support.command_line import COMMAND, result_in, run, script, shell, unzipped_script
from support.modules import THREE_OPS

import reducer
from reducer import strictness
from reducer.bundle import attachment, issue
from reducer.cli import main
from reducer.languages.registry import all_passes


@pytest.fixture
def job(here):
    """Arguments for a reduction. While the file `stall` exists, the test hangs once the sizes begin to shrink."""
    Path("model.mlir").write_text(THREE_OPS)
    text = f"""md5sum <"$1" >>{here}/asked
    if [ -e {here}/stall ] && grep -q tanh "$1" && ! grep -q 4x3 "$1"; then echo $$ >>{here}/stalled; exec sleep 600; fi
    grep -q tanh "$1" """
    return ["model.mlir", "--test", script("t.sh", text), "-o", "out", "-j", "1", "--no-explain"]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_a_whole_bundle_and_nothing_else_and_resumes(stop, job, here):
    Path("stall").touch()
    (scratch := here / "scratch").mkdir()
    process = subprocess.Popen([*COMMAND, *job], env={**os.environ, "TMPDIR": str(scratch)}, stderr=subprocess.DEVNULL)
    wait_for(Path("stalled").exists)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(stop)
    assert process.wait() == (-stop if stop == signal.SIGKILL else 130)
    wait_for(lambda: all(map(is_gone, children)) and not list(scratch.iterdir()))

    Path("stall").unlink()
    judged = Path("asked").read_text().splitlines()[:-1]
    assert (result_in("out")["status"], result_in("out")["after"]) == ("interrupted", {"ops": 1, "elements": 24})
    assert unzipped_script(here / "out").returncode == 125
    assert shell(f"REPRO_COMMAND={job[2]} sh repro.sh", "out unzipped").returncode == 1
    assert Path("model.mlir").read_text() == THREE_OPS

    Path("asked").unlink()
    result = reducer.reduce("model.mlir", test=job[2], output="out", resume=True, explain=False)
    assert (result.status, result.before, result.after) == ("reduced", (3, 24), (1, 2))
    # Only the saved case itself is judged again.
    assert len(set(judged) & set(Path("asked").read_text().splitlines())) == 1


def test_resume_refuses_another_module_or_other_options(job, capsys):
    assert main.run(job) == 0
    assert main.run([*job, "--resume", "--seed", "1"]) == 2
    assert "the seed changed" in capsys.readouterr().err
    Path("model.mlir").write_text(THREE_OPS.replace("sine", "sqrt", 1))
    assert main.run([*job, "--resume"]) == 2
    assert "the module changed" in capsys.readouterr().err


def test_a_full_disk_leaves_the_last_whole_bundle(job, here, monkeypatch, capsys):
    real, room = attachment.write_zip, iter(range(2))

    def write_zip(*arguments):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(*arguments)

    monkeypatch.setattr(attachment, "write_zip", write_zip)
    assert main.run(job) == 125
    assert "the disk is full" in capsys.readouterr().err
    assert result_in("out")["after"]["ops"] < 3
    assert shell("sh repro.sh", "out").returncode == 1
    assert not list(here.rglob(".reduce-repro*"))


def test_a_bug_of_ours_exits_70_and_saves_the_best_so_far(job, monkeypatch):
    monkeypatch.setattr("reducer.reduction.passes.shapes.Solver", lambda *_, **__: 1 / 0)
    assert main.run(job) == 70
    assert result_in("out")["after"]["ops"] == 1


def test_for_a_user_an_exception_in_a_pass_costs_that_pass_and_is_shown(job, monkeypatch, capsys):
    monkeypatch.delenv(strictness.VARIABLE)
    monkeypatch.setattr("reducer.reduction.passes.shapes.Solver", lambda *_, **__: 1 / 0)
    assert main.run([*job, "--verbose"]) == 0
    result, shown = result_in("out"), capsys.readouterr().err
    assert (result["status"], result["after"]["ops"]) == ("reduced", 1)
    assert result["exceptions"]["the pass sizes"] >= 1
    assert all(
        text in shown for text in ("made it skip the pass", "ZeroDivisionError", "$ /", "try ops (", "interesting")
    )


def test_for_a_user_an_exception_in_an_op_model_pins_that_op(job, monkeypatch):
    monkeypatch.delenv(strictness.VARIABLE)
    monkeypatch.setattr("reducer.languages.stablehlo.elementwise.Elementwise.constrain", lambda *_: 1 / 0)
    assert main.run(job) == 0
    assert result_in("out")["after"] == {"ops": 1, "elements": 24}
    assert list(result_in("out")["exceptions"]) == ["the model of stablehlo.tanh"]


def test_the_issue_is_rendered_again_from_result_json(job):
    assert main.run(job) == 0
    zipfile.ZipFile("out/repro.zip").extractall("zip")
    members = {name: Path("zip", name) for name in result_in("zip")["files"]}
    assert issue.render(result_in("zip"), members) == Path("out/issue.md").read_text()


def test_max_time_ends_the_search_with_a_reproducer(job, capsys):
    Path("stall").touch()
    assert main.run([*job, "--max-time", "2", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    Path("stall").unlink()
    assert (result["status"], shell("sh repro.sh", "out").returncode) == ("out-of-time", 1)


def test_a_crash_leaves_no_core_dump(here, request):
    limits = resource.getrlimit(resource.RLIMIT_CORE)
    if limits[1] == 0:
        pytest.skip("this machine allows no core dumps")
    resource.setrlimit(resource.RLIMIT_CORE, (limits[1], limits[1]))
    request.addfinalizer(lambda: resource.setrlimit(resource.RLIMIT_CORE, limits))
    Path("model.mlir").write_text(THREE_OPS)
    verdict = reducer.check("model.mlir", runner=script("runner", 'echo "error: core limit is $(ulimit -c)"; exit 1'))
    assert verdict.diagnostics.strip() == "error: core limit is 0"
    assert resource.getrlimit(resource.RLIMIT_CORE)[0] == limits[1]


def test_a_folder_that_is_not_ours_is_never_overwritten(job, capsys):
    Path("out").mkdir()
    Path("out/result.json").write_text("{}")
    assert main.run(job) == 2
    assert "is not a bundle of ours" in capsys.readouterr().err
    assert os.listdir("out") == ["result.json"]


def test_the_users_own_files_in_a_bundle_stay(job):
    assert main.run(job) == 0
    Path("out/notes.txt").write_text("mine")
    assert main.run(job) == 0
    assert Path("out/notes.txt").read_text() == "mine"


def test_stdin_and_the_default_folder(here):
    done = run("-", "--test", "grep -q tanh", "--no-explain", input=THREE_OPS)
    assert "stablehlo.tanh %arg0 : tensor<f32>" in done.stdout
    assert "1 op, 2 elements" in done.stderr
    assert result_in("module.reduced")["format"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.mlir", "--target, --runner or --test"),
        ("model.mlir --target rocn", "unknown target rocn; did you mean rocm?"),
        ("model.mlir --targt cpu", "--target"),
        ("missing.mlir --target cpu", "does not exist"),
        ("model.mlir --target cpu --passes size", "did you mean sizes?"),
        ("model.mlir --target cpu --flag=--iree-opt-levl=O3", "did you mean --iree-opt-level?"),
        ("model.mlir --target cpu --toolchain .", "has no iree-compile"),
        ("model.mlir --target xla-cpu --toolchain .", "has no bin/python"),
        ("model.mlir --target rocm --chip gfx0", "It works without --chip gfx0"),
        ("model.mlir --target cpu --reference cpu", "would be the target itself"),
        ("model.mlir --runner ./missing", "was not found"),
    ],
)
def test_bad_usage_exits_2_with_one_message(arguments, message, here, capsys):
    Path("model.mlir").write_text(THREE_OPS)
    assert main.run(arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_list_passes(capsys):
    assert main.run(["--list-passes"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == [step.name for step in all_passes()]


def test_help_imports_nothing_heavy():
    code = "import sys, reducer.cli.main as m; m.run(['--help']); print({'numpy', 'rich', 'jaxlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")
