"""The set-up is never blamed on the module. IREE and XLA are real; the GPUs' drivers are STAND-INS."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT
from support.command_line import WITH_TOOLS, result_in, script, shell
from support.modules import THREE_OPS, case_of, stablehlo

import reducer
from reducer.cli import main
from reducer.events import Events
from reducer.jobs import check as checking
from reducer.jobs import reduce as reducing
from reducer.options import Options
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Ran, ToolFailure
from reducer.session.request import Request
from reducer.targets import registry
from reducer.targets.base import Settings

STAND_INS = ROOT / "tests/support/stand_in_drivers"
ADD = stablehlo("%a: <4xf32>, %b: <4xf32>", "%0 = @@add %a, %b : <4xf32> \n return %0 : <4xf32>")
CHAIN = stablehlo(
    "%a: <4xf32>, %b: <4xf32>",
    """%0 = @@add %a, %b : <4xf32> \n %1 = @@subtract %0, %b : <4xf32> \n %2 = @@maximum %1, %b : <4xf32>
    %3 = @@minimum %2, %b : <4xf32> \n %4 = @@add %3, %b : <4xf32> \n return %4 : <4xf32>""",
)


@pytest.fixture(scope="session")
def drivers(tmp_path_factory):
    if shutil.which("cc") is None:
        pytest.skip("the stand-in drivers need a C compiler")
    folder = tmp_path_factory.mktemp("drivers")
    for source, library in (("hip.c", "libamdhip64.so"), ("cuda.c", "libcuda.so")):
        subprocess.run(["cc", "-shared", "-fPIC", "-w", STAND_INS / source, "-o", folder / library], check=True)
    return folder


@pytest.fixture
def gpu(drivers):
    return lambda **settings: {
        "LD_LIBRARY_PATH": str(drivers),
        **{f"STAND_IN_{k}": str(v) for k, v in settings.items()},
    }


@pytest.fixture
def check(warm):
    return lambda text, **options: checking.check(Request(text.encode(), Options(**options)), Events(), warm)


@pytest.fixture
def reduce(here, warm):
    def run(text, **options):
        request = Request(text.encode(), Options(**{"explain": False, **options}))
        return reducing.reduce(request, Path("out"), Events(), warm)

    return run


@pytest.mark.parametrize("chip", ["gfx942", "gfx1100"])
def test_an_amd_chip_is_detected(chip, gpu, warm):
    assert registry.create(Settings("rocm", env=gpu(CHIP=chip)), warm).describe().chip == chip


def test_a_device_on_which_nothing_runs_right_cannot_judge(gpu, check):
    with pytest.raises(reducer.CannotJudge, match=r"trivial module fails on rocm too.*gives \[0.0, 0.0"):
        check(ADD, target="rocm", env=gpu())


def test_an_amd_chip_that_the_compiler_lacks_cannot_judge(gpu, check):
    with pytest.raises(reducer.CannotJudge, match="Unknown ROCM target 'gfx906'"):
        check(ADD, target="rocm", env=gpu(CHIP="gfx906"))


def test_a_chip_that_is_not_the_cards(gpu, check):
    with pytest.raises(reducer.BadInput, match=r"gfx90a is not the card's: .* is gfx942.*hipErrorNoBinaryForGpu"):
        check(ADD, target="rocm", chip="gfx90a", env=gpu(KERNELS="rejected"))


def test_an_nvidia_chip_that_the_compiler_lacks_falls_back(gpu, warm):
    target = registry.create(Settings("cuda", env=gpu()), warm)
    assert (target.describe().chip, target.describe_hardware()["driver"]) == ("sm_89", "CUDA 12.8")
    assert any("sm_90, so compiling for sm_89" in notice.text for notice in target.describe().notices)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "vulkan", "chip": "nonesuch"}, "Unknown Vulkan target.*\nIt works without --chip nonesuch"),
        ({"target": "vmvx", "timeout": 0.01}, "works with a longer --timeout"),
        ({"target": "vmvx", "run_flags": ("--module=missing.vmfb",)}, "works without --module=missing.vmfb"),
    ],
)
def test_an_option_that_breaks_everything_is_named(options, cause, check):
    with pytest.raises(reducer.BadInput, match=cause):
        check(ADD, **options)


def test_a_passing_run_has_no_control(gpu, check, here):
    assert not check(ADD.replace("add", "multiply"), target="rocm", env=gpu(KERNELS="multiply", LAUNCHES="log")).failed
    assert len(Path("log").read_text()) == 16


def test_a_command_that_fails_on_anything_gets_a_warning(check, here):
    verdict = check(ADD, runner=script("runner", "echo 'error: no licence'; exit 1"))
    assert verdict.failed
    assert any("same way on a trivial module" in notice for notice in verdict.notices)
    assert not check(ADD, runner=script("runner", 'grep -q add "$1" && echo "error: add"; exit 1')).notices


def test_the_bundle_names_the_hardware_and_holds_nothing_that_is_only_true_here(drivers, reduce, here):
    env = {"STAND_IN_KERNELS": "multiply", "STAND_IN_LAUNCHES": str(here / "log"), "ROCR_VISIBLE_DEVICES": "0,1,2,3"}
    reduce(ADD, target="rocm", device="3", env=env, run_flags=(f"--hip_dylib_path={drivers}",), passes=("ops",))
    assert set(Path("log").read_text()) == {"3"}
    issue, commands = Path("out/issue.md").read_text(), Path("out/repro.sh").read_text()
    assert not any(text in issue + commands for text in ("GPU-3", "VISIBLE_DEVICES"))
    assert all(text in issue for text in ("AMD Instinct MI300X", "libamdhip64.so", "- os: ", "- cpu: "))
    assert result_in("out")["device"] == "hip://3"
    assert shell("sh repro.sh", "out").returncode == 1
    assert Path("log").read_text().endswith("0")


def test_a_device_that_dies_stops_the_search_and_leaves_the_best_true_result(gpu, reduce, here, monkeypatch):
    monkeypatch.setattr("reducer.bug.repeats._CANDIDATE_SECONDS_IF_VARYING", 0)
    # The first look, the control and the repeats take seven launches; the first step three more.
    env = gpu(KERNELS="multiply", LAUNCHES=here / "log", LIFETIME=10)
    with pytest.raises(reducer.CannotJudge, match="stopped working"):
        reduce(CHAIN, target="rocm", env=env, passes=("ops",), jobs=1)
    assert result_in("out")["status"] == "interrupted"
    assert result_in("out")["after"]["ops"] in (2, 3)
    Path("log").write_text("")
    assert reduce(CHAIN, target="rocm", env=env, passes=("ops",), jobs=1, resume=True, max_time=0.01)


def test_a_candidate_that_could_not_be_judged_is_tried_again_on_resuming(reduce, here, monkeypatch):
    monkeypatch.setattr("reducer.targets.base.Target.retry_waits", (0,))
    text = f"""grep -q tanh "$1" || exit 0
    [ -e {here}/full ] && ! grep -q cosine "$1" && echo std::bad_alloc || echo 'error: x'; exit 1"""
    Path("full").touch()
    options = {"runner": script("runner", text), "passes": ("ops",)}
    report = reduce(THREE_OPS, **options)
    assert (report.record["after"]["ops"], "could not be judged" in report.record["notices"][-1]) == (2, True)
    Path("full").unlink()
    assert reduce(THREE_OPS, resume=True, **options).record["after"]["ops"] == 1


def test_a_lost_link_stops_the_search(reduce, here, monkeypatch):
    monkeypatch.setattr("reducer.targets.base.Target.retry_waits", (0,))
    text = f"""grep -q tanh "$1" || exit 0
    grep -q 4x3 "$1" || touch {here}/down; [ -e {here}/down ] && exit 255; echo 'error: x'; exit 1"""
    with pytest.raises(reducer.CannotJudge, match=r"stopped working.*exit 255"):
        reduce(THREE_OPS, runner=script("runner", text), jobs=1)
    assert result_in("out")["after"] == {"ops": 1, "elements": 24}


def test_triage_gives_each_job_its_own_gpu(gpu, here, capsys):
    for name in "ab":
        Path(f"{name}.mlir").write_text(ADD.replace("add", "multiply"))
    env = [f"--env={name}={value}" for name, value in gpu(KERNELS="multiply", LAUNCHES=here / "log").items()]
    assert main.run(["triage", "a.mlir", "b.mlir", "--target", "rocm", "-j", "2", "--json", *env]) == 0
    assert len(json.loads(capsys.readouterr().out)["passed"]) == 2
    assert sorted(Path("log").read_text()) == ["0"] * 16 + ["1"] * 16


@pytest.fixture(scope="session")
def exclusive(tmp_path_factory):
    return {"PYTHONPATH": str(STAND_INS), "STAND_IN_DEVICE": str(tmp_path_factory.mktemp("tpu") / "claims")}


def test_a_device_for_one_process_is_both_target_and_reference(exclusive, check):
    options = {"target": "xla-exclusive", "env": {**exclusive, "XLA_FLAGS": "--xla_cpu_enable_fast_min_max=true"}}
    assert not check(THREE_OPS, reference_flags=("--xla_backend_optimization_level=0",), **options).failed


def test_after_a_compile_failure_on_a_device_the_next_case_gets_a_fresh_worker(exclusive, warm):
    target = registry.create(Settings("xla-exclusive", env=exclusive), warm)
    bad = stablehlo("%x: <f32>", "%0 = @@custom_call @nonesuch(%x) : (<f32>) -> <f32> \n return %0 : <f32>")
    outcomes, claims = [], []
    for text in (ADD, THREE_OPS, bad, ADD):
        outcomes.append(type(target.execute(case_of(text), Attempt(60))))
        claims.append(Path(exclusive["STAND_IN_DEVICE"]).read_text().count("\n"))
    assert outcomes == [Ran, Ran, ToolFailure, Ran]
    assert [count - claims[0] for count in claims] == [0, 0, 0, 1]


def test_exported_xla_flags_are_merged_and_recorded(reduce, here, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", f"--xla_cpu_enable_fast_min_max=true --xla_dump_to={here}/dump")
    text = stablehlo("%x: <f32>", "%0 = @@custom_call @nonesuch(%x) : (<f32>) -> <f32> \n return %0 : <f32>")
    reduce(text, target="xla-cpu", device="1", flags=("--xla_cpu_enable_fast_math=true",), passes=("ops",))
    assert result_in("out")["env"] == {"XLA_FLAGS": "--xla_cpu_enable_fast_min_max=true"}
    assert "--xla_cpu_enable_fast_min_max=true --xla_cpu_enable_fast_math=true" in Path("out/issue.md").read_text()
    assert "Engine('cpu', 0, 1)" in Path("out/issue.md").read_text()
    assert not Path("dump").exists()


def test_the_script_for_a_hang_needs_no_timeout_command(reduce, here):
    runner = script("runner", f'grep -q tanh "$1" && [ ! -e {here}/fixed ] && sleep 60; exit 0')
    reduce(THREE_OPS, runner=runner, timeout=0.5, passes=("flags",))
    Path("bin").mkdir()
    for tool in ("sh", "perl", "dirname", "mktemp", "rm", "cat", "grep", "cp", "sleep"):
        Path("bin", tool).symlink_to(shutil.which(tool, path=WITH_TOOLS["PATH"]))
    assert shell(f"PATH={here}/bin sh repro.sh", "out").returncode == 1
    Path("fixed").touch()
    assert shell(f"PATH={here}/bin sh repro.sh", "out").returncode == 0
