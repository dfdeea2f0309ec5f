"""What IREE's own tools take in a command, we take, with their defaults."""

import io
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import ROOT
from support.linalg import function
from support.modules import case_of

from reducer.errors import BadInput, CannotJudge
from reducer.events import Events
from reducer.jobs.check import check
from reducer.loading.inputs import expected_results, fitted
from reducer.options import Options
from reducer.runtime.workspace import Workspace
from reducer.session.request import Request, from_commands
from reducer.session.session import open_session
from reducer.targets.iree.toolchain import Toolchain

DIVIDE = function("%a: <3xf32>, %b: <3xf32>", "%0 = arith.divf %a, %b : <3xf32>\nreturn %0 : <3xf32>")
BOTH = DIVIDE.replace("return %0 : tensor<3xf32>", "return %0, %a : tensor<3xf32>, tensor<3xf32>").replace(
    "-> (tensor<3xf32>)", "-> (tensor<3xf32>, tensor<3xf32>)"
)
VMVX = "iree-compile d.mlir --iree-hal-target-backends=vmvx\niree-run-module --module=d.vmfb"
TWO_DEVICES = "--iree-hal-target-device=local[0] --iree-hal-target-device=local[1] "
TWO_DEVICES += "--iree-hal-local-target-device-backends=vmvx"


@pytest.fixture
def pasted(here):
    Path("d.mlir").write_text(DIVIDE)
    np.save(first := io.BytesIO(), np.float32([6, 8, 9]))
    np.save(second := io.BytesIO(), np.float32([2, 4, 3]))
    Path("ab.npy").write_bytes(first.getvalue() + second.getvalue())
    np.float32([6, 8, 9, 2, 4, 3]).tofile("ab.bin")
    Path("run.flags").write_text('--function="main"\n--input = "3xf32=6 8 9"\n--input="3xf32=2,4,3"\n')
    return lambda text, **options: from_commands(text.encode(), here, Request(b"", Options(**options)))


@pytest.fixture
def opened(warm):
    with Workspace(warm) as workspace:
        yield lambda request: open_session(request, workspace, Events())


@pytest.mark.parametrize(
    "words",
    [
        "--input=@ab.npy --input=+ab.npy",
        "--input=+ab.npy --input=+ab.npy",
        "'--input=*ab.npy'",
        "--input=@ab.npy '--input=*ab.npy'",
        "--input=@ab.npy",
        "--input=3xf32=@ab.bin --input=3xf32=+ab.bin",
        "'--input=3x*32=@ab.bin' '--input=3x*32=+ab.bin'",
        "--flagfile=run.flags",
    ],
)
def test_values_that_share_a_file(pasted, opened, words):
    inputs = opened(pasted(f"{VMVX} {words}")).inputs
    assert [data.array.tolist() for data in inputs] == [[6, 8, 9], [2, 4, 3]]


@pytest.mark.parametrize(
    ("type", "value"),
    [
        ("4xi32", "4xi32=010 0x1F -3 4294967295"),
        ("3xi8", "3xi8=255,-128,2.0"),
        ("4xf32", "4xf32=[0x1p3 1.5f][-inf 1e-2]"),
        ("2xi1", "2xi1=01 00"),
        ("2xcomplex<f32>", "2xcf64=0000803f00000040"),
        ("2xf32", "2xf32=+ab.bin"),
        ("2xf32", "2xf32"),
    ],
)
def test_a_value_is_what_iree_run_module_makes_of_it(pasted, warm, type, value):
    tools, text = Toolchain(None, warm, {}), function(f"%a: tensor<{type}>", f"return %a : tensor<{type}>")
    Path("same.mlir").write_text(text)
    subprocess.run([tools.compiler, "same.mlir", "--iree-hal-target-backends=vmvx", "-o", "same.vmfb"], check=True)
    subprocess.run([tools.runner, "--module=same.vmfb", f"--input={value}", "--output=@out.bin"], check=True)
    (ours,) = fitted([value], case_of(text).module.body.arguments, lambda notice: None)
    assert np.ascontiguousarray(ours.array).tobytes() == Path("out.bin").read_bytes()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["3xf32=@ab.npy", "3xf32=1"], "header of ab.npy is read as data"),
        (["5xf32=@ab.bin", "3xf32=+ab.bin"], "has 4 bytes left, but 3xf32 takes 12"),
        (["*ab.npy", "+ab.npy"], "has no array left"),
        (["(null)", "3xf32=1"], "arg0 is null"),
        (["3xi32=1.5", "3xf32=1"], "has a value that is not one: '1.5'"),
    ],
)
def test_values_that_cannot_be_meant_are_refused(pasted, given, message):
    with pytest.raises(BadInput, match=message):
        fitted(given, case_of(DIVIDE).module.body.arguments, pytest.fail)


def test_the_rest_of_a_longer_file_is_mentioned(pasted):
    notices = []
    first, second = fitted(["3xf32=@ab.bin"] * 2, case_of(DIVIDE).module.body.arguments, notices.append)
    assert (first == second, notices) == (True, ["the last 12 bytes of ab.bin are not read"])


@pytest.mark.parametrize(
    "value", ["+../a.npy", "*../a.npy", "&3xf32=+../a", "3xf32= +../a", "&+../a.npy", "*5=/../a/."]
)
def test_no_way_of_naming_a_file_leads_out_of_the_folder(pasted, value):
    with pytest.raises(BadInput, match=r"outside its folder|cannot tell which file"):
        pasted(f"{VMVX} '--input={value}'")


def test_an_ignored_result_is_not_compared_and_the_others_are(pasted, warm):
    run = f"{VMVX} --flagfile=run.flags '--expected_output=(ignored)'"
    assert not check(pasted(run), Events(), warm).failed
    Path("d.mlir").write_text(BOTH)
    assert expected_results(["(ignored)", "3xf32=1"], case_of(BOTH).module.body.returns)[0] is None
    assert not check(pasted(f"{run} --expected_output=@ab.npy"), Events(), warm).failed
    with pytest.raises(BadInput, match="the expected results look wrong"):
        check(pasted(f"{run} --expected_output=3xf32=7"), Events(), warm)


def test_two_devices_are_compiled_for_and_run_on(pasted, warm):
    compile = f"iree-compile d.mlir {TWO_DEVICES} --iree-hal-default-device=1\niree-run-module --flagfile=run.flags"
    request = pasted(f"{compile} --device=local-sync --device=local-task://")
    assert request.options.run_flags == ("--device=local-sync", "--device=local-task://")
    assert not check(request, Events(), warm).failed
    with pytest.raises(CannotJudge, match=r"needs a device \[1\]"):
        check(pasted(compile), Events(), warm)


@pytest.mark.parametrize(
    ("words", "target", "chip", "kept"),
    [
        ("--iree-hal-target-device=hip --iree-hip-target=gfx90a", "rocm", "gfx90a", 0),
        ("--iree-hal-target-device=a=hip[0] --iree-hal-target-device=b=hip[1]", "rocm", None, 2),
        ("--iree-hal-target-device=amdgpu --iree-rocm-target=gfx90a", "rocm", "gfx90a", 1),
        ("--iree-hal-target-device=llvm-cpu", "cpu", "generic", 0),
        ("--iree-hal-target-backends=llvm-cpu,cuda --iree-llvmcpu-target-cpu=host", "cuda", "default", 2),
        ("--iree-hal-target-device=cuda=local --iree-hal-local-target-device-backends=vmvx", "vmvx", None, 2),
        ("--iree-hal-target-backends=llvm-cpu --iree-llvmcpu-target-cpu-features=host", "cpu", "default", 1),
        ("--iree-hal-target-device=vulkan", "vulkan", "default", 0),
    ],
)  # fmt: skip
def test_the_target_and_the_chip_of_a_command(pasted, words, target, chip, kept):
    options = pasted(f"iree-compile d.mlir {words}").options
    assert (options.target, options.chip, len(options.flags)) == (target, chip, kept)


def test_iree_run_mlir_is_a_compile_and_a_run(pasted):
    words = "--device=local-sync --Xcompiler,iree-opt-level=O2 d.mlir --input=3xf32=1 -- --iree-opt-const-eval=false"
    request = pasted(f"iree-run-mlir {words}")
    assert (request.name, request.inputs, request.options.target) == ("d.mlir", ["3xf32=1"], "cpu")
    assert request.options.flags == ("--iree-opt-level=O2", "--iree-opt-const-eval=false")
    assert request.options.run_flags == ("--device=local-sync",)


def test_another_target_of_the_users_leaves_the_reporters_devices_out(pasted):
    text = "iree-compile d.mlir --iree-hal-target-device=hip[1] --iree-opt-level=O2\niree-run-module --device=hip://1"
    options = pasted(text, target="vmvx").options
    assert (options.flags, options.run_flags) == (("--iree-opt-level=O2",), ())
    assert len(pasted(text, target="hip").options.flags) == 2


def test_a_device_that_is_not_of_this_machine_is_left_out(pasted):
    request = pasted(f"{VMVX} --device=remote://host --device=hip://0?library=a.so")
    assert (request.options.run_flags, "--device" in request.notices[0]) == ((), True)


def test_two_gpus_that_are_not_here_are_compiled_for(pasted, warm):
    text = (
        "iree-compile d.mlir --iree-hal-target-device=hip[0] --iree-hal-target-device=hip[1] --iree-rocm-target=gfx90a"
    )
    with pytest.raises(CannotJudge, match="it compiles for rocm"):
        check(pasted(text, env={"HIP_VISIBLE_DEVICES": "-1"}), Events(), warm)


@pytest.mark.skipif(shutil.which("cc") is None, reason="the stand-in driver needs a C compiler")
def test_a_reporters_gpu_that_is_not_here_gives_way(pasted, opened, here):
    """On a STAND-IN driver with two cards."""
    source = ROOT / "tests/support/stand_in_drivers/hip.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-w", source, "-o", "libamdhip64.so"], check=True)

    def devices(words, **options):
        text = f"iree-compile d.mlir --iree-hal-target-device=hip\niree-run-module {words}"
        env = {"LD_LIBRARY_PATH": str(here), "STAND_IN_COUNT": "2"}
        flags = opened(pasted(text, env=env, **options)).target.settings.run_flags
        return [flag.removeprefix("--device=") for flag in flags]

    assert devices("--device=hip://1") == ["hip://1"]
    assert devices("--device=hip://GPU-00ff") == ["hip"]
    assert devices("--device=hip://7 --device=hip://0") == ["hip://1", "hip://0"]
    assert devices("--device=hip://7", device="1") == ["hip://1"]


def test_with_no_chip_it_is_the_compilers_own(pasted, opened):
    target = opened(pasted("iree-compile d.mlir --iree-hal-target-device=cuda")).target
    command = [target.toolchain.compiler, "d.mlir", "--iree-hal-target-device=cuda", "--compile-to=stream"]
    assert f'arch = "{target.describe().chip}"' in subprocess.run(command, capture_output=True, text=True).stdout
    assert target.compile_flags(case_of(DIVIDE)) == ["--iree-hal-target-backends=cuda"]


def test_another_cpus_triple_is_compiled_for_and_not_run(warm):
    options = Options(target="cpu", flags=("--iree-llvmcpu-target-triple=armv7a-none-linux-androideabi29",))
    with pytest.raises(CannotJudge, match=r"it compiles for cpu.*armv7a.*--run-under"):
        check(Request(DIVIDE.encode(), options), Events(), warm)


def test_a_list_of_features_takes_the_place_of_the_host(warm):
    options = Options(target="cpu", flags=("--iree-llvmcpu-target-cpu-features=-fma",))
    assert not check(Request(DIVIDE.encode(), options), Events(), warm).failed


def test_a_pasted_prefix_is_named_and_not_run(pasted):
    text = VMVX.replace("\n", "\n$ /opt/bin/valgrind -q ../tools/")
    assert (pasted(text).options.run_under, "valgrind" in pasted(text).notices[0]) == (None, True)
    assert pasted(text, run_under="valgrind").notices == ()
