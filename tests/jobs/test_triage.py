"""Triage, here and on a Dask cluster on loopback. The faults of the runner are INJECTED."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support.command_line import COMMAND, result_in, run, script
from support.modules import THREE_OPS, stablehlo

from reducer.errors import BadInput
from reducer.events import Events
from reducer.jobs.triage import discovery, suite
from reducer.options import Options

GROUPS = [["tanh0", "tanh1", "tanh2"], ["sqrt0"]]


@pytest.fixture
def nightly(here):
    """A folder with four modules that hit two bugs, and one that is no module. Gives the runner."""
    Path("suite/deep").mkdir(parents=True)
    for rows in range(3):
        Path(f"suite/tanh{rows}.mlir").write_text(THREE_OPS.replace("4x", f"{rows + 2}x"))
    Path("suite/deep/sqrt0.mlir").write_text(THREE_OPS.replace("tanh", "sqrt"))
    Path("suite/broken.mlir").write_text("func.func @")
    text = f"""echo "$PPID" >>{here}/calls; [ -e {here}/stall ] && sleep 2
    for op in tanh sqrt; do grep $op "$1" | sed "s/.*:/error: no $op for/" | grep . && exit 1; done; exit 0"""
    return script("runner", text)


def groups_in(folder):
    bugs = json.loads(Path(folder, "triage.json").read_text())["bugs"]
    assert all(result_in(Path(folder, bug["bundle"]))["after"]["ops"] == 1 for bug in bugs)
    assert len(list(Path(folder, "bugs").iterdir())) == len(bugs)
    return [[Path(module).stem for module in bug["modules"]] for bug in bugs]


def test_each_bug_is_reduced_once_and_a_bad_file_stops_nothing(nightly):
    arguments = ["triage", "suite", "--runner", nightly, "--no-explain", "--junit", "-o", "out"]
    assert "4 fail and 1 could not be judged" in run(*arguments).stdout
    assert groups_in("out") == GROUPS
    (unjudged,) = json.loads(Path("out/triage.json").read_text())["unjudged"]
    assert (unjudged["module"], "broken.mlir:1:" in unjudged["why"]) == ("suite/broken.mlir", True)
    assert "| 1 | 3 | [runner] stablehlo.tanh fails to compile" in Path("out/summary.md").read_text()
    junit = ElementTree.parse("out/junit.xml")
    assert [len(junit.findall(f".//{tag}")) for tag in ("testcase", "failure", "skipped")] == [5, 4, 1]

    Path("calls").unlink()
    run(*arguments, "--resume")
    assert (groups_in("out"), Path("calls").exists()) == (GROUPS, False)


@pytest.mark.slow
def test_mismatches_are_merged_by_their_reduced_form_on_a_real_compiler(here):
    def power(type):
        body = f"%c = @@constant dense<3.0> : <{type}> \n %0 = @@abs %y : <{type}> \n %1 = @@power %x, %0 : <{type}>"
        return stablehlo(f"%x: <{type}>, %y: <{type}>", f"{body} \n return %1 : <{type}>")

    for name, size in (("a", 1), ("b", 2)):
        Path(f"{name}.mlir").write_text(power(f"{size}xf32"))
        np.savez(f"{name}.npz", arg0=np.full(size, -2, "f4"), arg1=np.full(size, 3, "f4"))
    Path("healthy.mlir").write_text(THREE_OPS)
    options = Options(target="cpu", explain=False, passes=("ops",))
    findings = suite.triage(["*.mlir"], options, Path("out"), Events())
    assert (groups_in("out"), findings.passed) == ([["a", "b"]], [Path("healthy.mlir")])


def test_inputs_beside_a_module_are_found(here):
    for name in ("a/module.mlir", "a/inputs.npz", "a/other.mlir", "b/x.onnx", "b/input_10.npy", "b/input_2.npy"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    found = {
        str(member.module): [path.name for path in member.inputs]
        for member in discovery.members(["."], here / "out")[0]
    }
    assert found == {"a/module.mlir": ["inputs.npz"], "a/other.mlir": [], "b/x.onnx": ["input_2.npy", "input_10.npy"]}


def test_a_folder_that_is_not_ours_is_refused(nightly):
    with pytest.raises(BadInput, match="is not a triage of ours"):
        suite.triage(["suite"], Options(runner=nightly), Path("suite"), Events())


@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker(nightly, here):
    import distributed

    with ExitStack() as stack:

        def start(name, *arguments):
            (folder := here / name).mkdir()
            command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
            command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", here / "scheduler.json"]
            process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        start("scheduler", "scheduler", "--port", "0")
        workers = {start(name, "worker", "--nthreads", "1", "--no-nanny").pid for name in ("one", "two")}
        with distributed.Client(scheduler_file=str(here / "scheduler.json"), timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address

        Path("stall").touch()
        arguments = ["triage", "suite", "--runner", nightly, "--no-explain", "-o", "out", "--scheduler", address]
        triage = subprocess.Popen([*COMMAND, *arguments])
        stack.callback(triage.kill)
        while not (Path("calls").exists() and (callers := Path("calls").read_text().split())):
            assert triage.poll() is None
            time.sleep(0.05)
        assert int(callers[0]) in workers
        os.kill(int(callers[0]), signal.SIGKILL)
        Path("stall").unlink()
        assert triage.wait(120) == 0
    assert groups_in("out") == GROUPS
