"""XLA for a GPU that is not there, the meaning of its dumps, and the autotuner's choices."""

import io
import subprocess
import zipfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from support.command_line import result_in, run, shell, unzipped_script
from support.modules import case_of, stablehlo

from benchmarks import harness
from reducer.errors import BadInput, CannotJudge
from reducer.failure_kind import FailureKind
from reducer.ir import npz
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Compiled, Inconclusive
from reducer.runtime.workspace import Workspace
from reducer.targets import registry
from reducer.targets.base import Settings
from reducer.targets.pipeline import Stage
from reducer.targets.reproducer import write_file
from reducer.targets.xla import autotuning, chips, hlo_text

ATTEMPT = Attempt(120)
PLUG_IN = ["jax==0.10.2", "jax-cuda13-plugin==0.10.2", "nvidia-cuda-nvcc", "nvidia-nvvm", "nvidia-cuda-runtime"]
#: Layout assignment turns the transposition into a bitcast.
TRANSPOSED = stablehlo(
    "%a: <8x8xf32>, %b: <8x8xf32>",
    """%0 = @@dot %a, %b : (<8x8xf32>, <8x8xf32>) -> <8x8xf32>
    %1 = @@tanh %0 : <8x8xf32>
    %2 = @@transpose %1, dims = [1, 0] : (<8x8xf32>) -> <8x8xf32>
    return %2 : <8x8xf32>""",
)
#: cuDNN has no convolution of i32.
UNSUPPORTED = stablehlo(
    "%a: <1x4x8xi32>, %b: <4x4x3xi32>",
    """%0 = @@negate %a : <1x4x8xi32>
    %1 = @@convolution(%0, %b) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {}
        {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (<1x4x8xi32>, <4x4x3xi32>) -> <1x4x6xi32>
    %2 = @@abs %1 : <1x4x6xi32>
    return %2 : <1x4x6xi32>""",
)
NEGATION = stablehlo("%x: <2xf32>", "%0 = @@negate %x : <2xf32>\nreturn %0 : <2xf32>")
#: Hides a GPU that the machine may have.
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def cpu(warm):
    return registry.create(Settings("xla-cpu"), warm)


@pytest.fixture(scope="module")
def plug_in():
    return harness.bare_environment(PLUG_IN)


def hlo(source, result):
    return f"HloModule m\nENTRY %e {{\n  %p = {source} parameter(0)\n  ROOT %b = {result} bitcast(%p)\n}}\n"


@pytest.mark.parametrize(
    ("source", "result", "meaning"),
    [
        ("f32[2,3,4]{2,1,0}", "f32[4,3,2]{0,1,2}", lambda x: x.T),
        ("f32[2,3,4]{0,2,1}", "f32[12,2]{1,0}", lambda x: x.transpose(1, 2, 0).reshape(12, 2)),
        ("f32[2,3,4]{2,1,0:S(1)}", "f32[3,4,2]{1,0,2}", lambda x: x.transpose(1, 2, 0)),
        ("f32[2,3,4]{2,1,0}", "s32[4,6]{0,1}", lambda x: x.reshape(6, 4).T.view(np.int32)),
    ],
)
def test_a_bitcast_keeps_the_order_of_memory(source, result, meaning, cpu):
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    like = case_of(stablehlo("%x: <2x3x4xf32>", "return %x : <2x3x4xf32>"), x)
    (case,) = cpu.pipeline.cases_of(Stage("pass", "phase", hlo(source, result)), like)
    np.testing.assert_array_equal(cpu.execute(case, ATTEMPT).results[0].array, meaning(x))


@pytest.mark.parametrize("result", ["f32[256,8]{1,0:T(8,128)}", "bf16[8,512]{1,0}"])
def test_a_bitcast_of_unknown_meaning_is_not_evaluated(result):
    assert hlo_text.logical(hlo("f32[8,256]{1,0}", result)) is None


@pytest.mark.skipif(bool(find_spec("jax_plugins")), reason="this environment has a plug-in")
def test_without_the_plug_in_it_says_what_to_install(warm):
    with pytest.raises(CannotJudge, match=r"has no CUDA plug-in for jax; pip install 'jax\[cuda13\]'"):
        registry.create(Settings("xla-cuda", "sm_90"), warm).describe()


def test_a_chip_with_no_description_is_bad_input():
    with pytest.raises(BadInput, match=r"compiles only for sm_70, .*sm_90"):
        chips.target_config("sm_95")


def test_only_flags_that_steer_the_autotuner_get_choices_of_their_own(tmp_path):
    (tmp_path / "theirs.pb").write_bytes(b"\xff")
    with Workspace() as workspace:
        plain, disabled, untuned, given = (
            autotuning.folder_for(flags, Path("python"), workspace)
            for flags in (
                [],
                ["--xla_disable_hlo_passes=cublas-gemm-rewriter", "--xla_dump_to=gemm"],
                ["--xla_gpu_autotune_level=0"],
                [f"{autotuning.FLAG}{tmp_path}"],
            )
        )
        assert plain == disabled
        assert len({plain, untuned, given, tmp_path}) == 4
        assert autotuning.packed(plain) is None
        assert zipfile.ZipFile(io.BytesIO(autotuning.packed(given))).read("theirs.pb") == b"\xff"


def test_the_script_hands_xla_a_copy_of_the_choices(here, warm):
    """The CPU is a STAND-IN for a GPU, and the choice is made up."""
    with Workspace(warm) as workspace:
        target, case = registry.create(Settings("xla-cpu"), workspace), case_of(NEGATION)
        target._stores_choices = True
        (device := target.autotuning_cache(()) / "device").mkdir()
        (device / "fusion.pb").write_bytes(b"\xff\r\n")
        assert target.setup()["env"] == {"XLA_FLAGS": f"{autotuning.FLAG}{device.parent}"}
        commands = target.reproducer.commands(case, FailureKind.RUN_CRASH, "run")
        target.write(case.module, here / "repro.mlir")
    for name, content in commands.files.items():
        write_file(here / name, content)
    npz.save(here / "inputs.npz", "arg", case.inputs)
    with Path("repro.py").open("a") as script:
        script.write(f"    given = os.environ['XLA_FLAGS'].partition({autotuning.FLAG!r})[2].split()[0]\n")
        script.write("    print(Path(given, 'device/fusion.pb').read_bytes())\n")
    assert shell("python3 repro.py", here).stdout.splitlines()[1:] == ["Compiled.", r"b'\xff\r\n'"]


@pytest.mark.slow
def test_a_healthy_module_compiles_and_is_not_judged(plug_in, here):
    Path("m.mlir").write_text(TRANSPOSED)
    options = ["--target", "xla-cuda", "--chip", "sm_90", "--toolchain", plug_in, "--env", "CUDA_VISIBLE_DEVICES="]
    assert (
        "it compiles for xla-cuda, but numerics need the device" in run("check", "m.mlir", *options, status=125).stderr
    )


@pytest.mark.slow
@pytest.mark.parametrize("chip", [*list(chips.GPUS)[1:], "sm_90a"])
def test_each_chip_gets_its_own_ptx(chip, plug_in, warm, tmp_path):
    target = registry.create(Settings("xla-cuda", chip, toolchain=plug_in, env=NO_GPU), warm)
    assert target.execute(case_of(TRANSPOSED, flags=(f"--xla_dump_to={tmp_path}",)), ATTEMPT) == Compiled()
    assert f".target {chip}" in max((path.read_text() for path in tmp_path.glob("*.ptx")), key=len)


@pytest.mark.slow
def test_what_the_machine_lacks_is_no_compile_failure(plug_in, warm):
    """CUDA 13 has dropped sm_70, and nobody has registered the call."""
    call = stablehlo(
        "%x: <f32>",
        "%0 = @@custom_call @absent(%x) {api_version = 4 : i32, backend_config = {}} : (<f32>) -> <f32>\n"
        "return %0 : <f32>",
    )
    for chip, text, why in (("sm_70", NEGATION, "ptxas"), ("sm_90", call, "No FFI handler")):
        target = registry.create(Settings("xla-cuda", chip, toolchain=plug_in, env=NO_GPU), warm)
        assert isinstance(outcome := target.execute(case_of(text), ATTEMPT), Inconclusive)
        assert why in outcome.why


@pytest.mark.slow
def test_a_partitioned_module_compiles(plug_in, warm):
    target = registry.create(Settings("xla-cuda", toolchain=plug_in, env=NO_GPU), warm)
    text = stablehlo(
        '%x: <8xf32> {mhlo.sharding = "{devices=[2]<=[2]}"}',
        "%0 = @@reverse %x, dims = [0] : <8xf32>\nreturn %0 : <8xf32>",
        "attributes {mhlo.num_partitions = 2 : i32}",
    )
    assert target.execute(case_of(text), ATTEMPT) == Compiled()


@pytest.mark.slow
def test_every_healthy_stage_evaluates_rightly(plug_in, cpu, warm):
    target, case = registry.create(Settings("xla-cuda", toolchain=plug_in, env=NO_GPU), warm), case_of(TRANSPOSED)
    stages = target.pipeline.stages(case, ATTEMPT)
    assert any(stage.pass_name == "layout_normalization" and " bitcast(" in stage.text for stage in stages)
    for stage in stages:
        (again,) = target.pipeline.cases_of(stage, case)
        actual = cpu.execute(again, ATTEMPT).results[0].array
        np.testing.assert_allclose(actual, np.tanh(case.inputs[0].array @ case.inputs[1].array).T, atol=1e-4)


@pytest.mark.slow
def test_a_compile_failure_is_reduced_and_shown_with_no_device(plug_in, here):
    Path("m.mlir").write_text(UNSUPPORTED)
    run(
        "m.mlir",
        "--target",
        "xla-cuda",
        "--chip",
        "sm_80",
        "--toolchain",
        plug_in,
        "--no-explain",
        "-j",
        1,
        "-o",
        "out",
    )
    result = result_in("out")
    assert (result["kind"], result["chip"], result["after"]["ops"]) == ("compile-error", "sm_80", 1)
    assert unzipped_script(here / "out", **harness.with_only(plug_in)).returncode == 1
    assert unzipped_script(here / "out").returncode == 125
    snippet = (here / "out/issue.md").read_text().partition("```sh\n")[2].partition("```")[0]
    shown = subprocess.run(["sh", "-c", snippet], cwd="out", env=harness.with_only(plug_in), capture_output=True)
    assert b"integer convolutions" in shown.stderr
    again = run("check", "--commands", "out/issue.md", "--toolchain", plug_in, status=1)
    assert "chip sm_80" in again.stderr
