"""`--all`, `check` and a triage's tasks on the FAKE compiler, whose bugs are all INJECTED."""

import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support import fake_compiler
from support.fake_compiler import FakeCompiler, Planted, has, module

import reducer
from reducer.jobs.triage.cluster import Cluster
from reducer.jobs.triage.discovery import Member
from reducer.jobs.triage.leases import leased
from reducer.jobs.triage.tasks import Task, perform
from reducer.options import Options

CHAIN = module("absf floor negf ceil floor")
JOB = {"target": "fake", "jobs": 1, "inputs": [np.linspace(-3.7, 4.6, 8, dtype=np.float32)]}


@pytest.fixture(autouse=True)
def two_bugs(monkeypatch, here):
    fake_compiler.register(monkeypatch)
    FakeCompiler.planted += [Planted("lower", has("floor"), message="no floor"), Planted("emit", has("ceil"))]


def test_every_bug_is_found_with_its_occurrences_and_its_pass():
    found = reducer.reduce_all(CHAIN, output="all", **JOB)
    assert [(bug["blame"]["pass"], len(bug["places"])) for bug in found.bugs] == [("lower", 2), ("emit", 1)]
    assert found.rest_passes
    FakeCompiler.attempts.clear()
    assert reducer.reduce_all(CHAIN, output="all", resume=True, **JOB).bugs == found.bugs
    assert len(FakeCompiler.attempts) <= 3


def test_a_known_bug_is_only_located_and_a_fixed_one_is_named():
    reducer.reduce_all(CHAIN, output="first", **JOB)
    FakeCompiler.planted.pop()
    found = reducer.reduce_all(CHAIN, output="second", known=["first"], **JOB)
    assert [(bug["is_known"], len(bug["places"])) for bug in found.bugs] == [(True, 2)]
    assert [bug["kind"] for bug in found.details["fixed"]] == ["mismatch"]
    FakeCompiler.planted.clear()
    with pytest.raises(reducer.NothingToReduce, match=r"Fixed: .*no floor"):
        reducer.reduce_all(CHAIN, output="third", known=["first"], **JOB)


def test_errors_are_written_only_where_there_are_values():
    assert "gives no values" in reducer.check(CHAIN, errors="none.csv", **JOB).notices[0]
    assert not reducer.check(module("absf negf"), errors="right.csv", **JOB).failed
    assert (Path("none.csv").exists(), len(Path("right.csv").read_text().splitlines())) == (False, 3)


def member(name, text):
    Path(name).write_text(text)
    return Member(Path(name), ())


def test_whatever_happens_to_a_task_is_its_answer():
    options, failing = Options(target="fake", jobs=1), member("two.mlir", CHAIN)
    assert perform(Task(member("right.mlir", module("absf")), options, Path("none"))) == {"outcome": "passed"}
    assert perform(Task(member("junk.mlir", "junk"), options))["outcome"] == "unjudged"
    assert perform(Task(failing, options))["signature"] == "no floor"
    assert perform(Task(failing, options, Path("one")))["after"] == {"ops": 1, "elements": 2}
    assert len(perform(Task(failing, Options(target="fake", jobs=1, all=True), Path("all")))["bugs"]) == 2


def test_a_bundle_comes_back_from_a_cluster():
    import distributed

    task = Task(member("two.mlir", CHAIN), Options(target="fake", jobs=1), Path("bundle"))
    with (
        distributed.LocalCluster(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None) as local,
        closing(Cluster(local.scheduler_address, needs_gpu=False)) as cluster,
    ):
        ((_, answer),) = cluster.run([task])
    assert answer["signature"] == "no floor"
    assert "math.floor" in Path("bundle/repro.mlir").read_text()


def test_two_jobs_never_hold_one_device(monkeypatch, here):
    monkeypatch.setattr("tempfile.tempdir", str(here))
    third = []

    def wait_for_one():
        with leased(["0", "1"], {}) as device:
            third.append(device)

    with leased(["0", "1"], {}) as first:
        with leased(["0", "1"], {}) as second:
            (waiting := threading.Thread(target=wait_for_one)).start()
            waiting.join(0.3)
            assert (first, second, third) == ("0", "1", [])
        waiting.join(5)
    assert third == ["1"]
