"""What IREE's issues hold: dumps of phases and of dispatches, crash reproducers, and pasted commands."""

import subprocess

import pytest
from support import ROOT
from support.command_line import WITH_TOOLS, pasted, result_in, run
from support.linalg import MATMUL, POWER
from support.modules import stablehlo

import reducer

CPU = ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic"]
DISPATCH = ROOT / "benchmarks/corpus/dispatch-rocm-strided-conv/module.mlir"


def compiled(text, *flags):
    done = subprocess.run(["iree-compile", "-", *flags], input=text.encode(), capture_output=True, env=WITH_TOOLS)
    return done.stdout


@pytest.mark.parametrize("phase", ["abi", "global-optimization", "dispatch-creation", "flow"])
def test_a_healthy_dump_passes_and_our_reprint_of_it_too(phase):
    dump = compiled(MATMUL, *CPU, f"--compile-to={phase}")
    # A code fence keeps the file itself from being compiled.
    verdict = reducer.check(b"```\n" + dump + b"\n```\n", target="cpu" if phase == "abi" else None)
    assert not verdict.failed
    assert "evaluator" in verdict.summary


@pytest.mark.slow
def test_a_miscompile_reduces_from_its_flow_dump(here):
    result = reducer.reduce(
        compiled(POWER, *CPU, "--compile-to=flow"),
        explain=False,
        passes=["dispatches", "bypass", "clamp-dims", "metadata"],
    )
    assert result.kind == "mismatch"
    assert "math.powf" in result.module
    assert "flow.dispatch" not in result.module


@pytest.mark.parametrize("name", ["module_main_dispatch_0.mlir", "configured_module_main_dispatch_0.mlir"])
def test_a_dispatch_that_compiles_is_run_as_a_function(name, here):
    compiled(POWER, *CPU, f"--iree-hal-dump-executable-files-to={here}")
    assert reducer.check(here / name).kind == "mismatch"


def test_a_dispatch_names_its_own_target(here):
    run(DISPATCH, "--target", "cpu", status=2)
    run(DISPATCH, "--no-explain", "--passes", "ops", "-o", "out")
    assert (result_in("out")["target"], result_in("out")["chip"]) == ("rocm", "gfx942")
    assert "padding must be non-negative" in pasted(here / "out").stderr


@pytest.mark.parametrize(("phase", "what"), [("stream", "stream dialect"), ("vm", "vm dialect")])
def test_what_is_too_low_is_named(phase, what):
    with pytest.raises(reducer.BadInput, match=f"{what}.*--compile-to=flow"):
        reducer.check(compiled(MATMUL, *CPU, f"--compile-to={phase}"), target="cpu")


def test_a_crash_reproducer_loses_the_passes_that_it_does_not_need(here):
    module = stablehlo(
        "%x: <2x2xf32>", "%0 = @@abs %x : <2x2xf32>\n%1 = @@cholesky %0 : <2x2xf32>\nreturn %1 : <2x2xf32>"
    )
    pipeline = "builtin.module(cse,func.func(canonicalize{max-iterations=2},cse),iree-stablehlo-to-iree-input)"
    trailer = f'{{-#\n external_resources: {{ mlir_reproducer: {{ pipeline: "{pipeline}", verify_each: true }} }}\n#-}}'
    result = reducer.reduce(f"{module}\n{trailer}".encode(), output="out")
    assert result.details["flags"] == ["--pass-pipeline=builtin.module(iree-stablehlo-to-iree-input)"]
    assert result.after.ops == 1
    assert pasted(here / "out").returncode == 1


def test_pasted_commands_give_the_job_and_an_issue_reads_back(here):
    (here / "model.mlir").write_text(POWER)
    (here / "flags").write_text("--input=3x5xf32=2\n--input=3x5xf32=3\n")
    commands = """I ran iree-compile like this:
        (venv) me@box:~/x$ LD_PRELOAD=x.so ../build/tools/iree-compile /tmp/else/model.mlir \\
        >   --iree-hal-target-device=local --iree-hal-local-target-device-backends llvm-cpu \\
            --iree-hal-dump-executable-files-to=dumped -o m.vmfb 2>log; touch touched
        $ iree-run-module --module=m.vmfb --function=main --flagfile=flags --output=@written.npy # $(touch touched)"""
    done = run("--commands", "-", "--iree-opt-const-eval=false", "--no-explain", "-o", "out", input=commands)
    assert "LD_PRELOAD" in done.stderr
    assert {path.name for path in here.iterdir()} == {"model.mlir", "flags", "out"}
    assert (result_in("out")["after"]["ops"], result_in("out")["chip"]) == (1, "generic")
    (here / "out/issue.md").rename(here / "issue.md")
    assert "is nan" in run("check", "--commands", "issue.md", status=1).stdout
