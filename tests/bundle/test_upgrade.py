"""What releases have really stored still opens. The files in tests/stored are never written anew."""

import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import pytest
from support import ROOT
from support.command_line import result_in

import reducer
from reducer.bundle.inventory import edited_files, read_record
from reducer.bundle.storage import Bundle
from reducer.bundle.upgrade import read_journal
from reducer.errors import BadInput
from reducer.events import Events
from reducer.jobs.triage import suite
from reducer.options import Options

TEST = "grep -q tanh"


@pytest.fixture(params=["5ddce14", "f7dea5c"])
def release(request, here):
    shutil.copytree(ROOT / "tests/stored" / request.param, here, dirs_exist_ok=True)
    # git keeps no times, and the zip was written last.
    for path in here.rglob("repro.zip"):
        path.touch()
    return request.param


@pytest.mark.parametrize("bundle", ["finished", "interrupted"])
def test_a_bundle_resumes_with_its_rejections(release, bundle):
    rejected = [line["rejected"] for line in read_journal(Path(bundle, "resume.jsonl"))[1:]]
    result = reducer.reduce("model.mlir", test=TEST, output=bundle, resume=True)
    assert (result.before, result.after, result.details["notices"]) == ((13, 24), (1, 2), [])
    header, *lines = map(json.loads, Path(bundle, "resume.jsonl").read_text().splitlines())
    assert (header["format"], result.details["format"]) == (2, 2)
    assert rejected and [line["rejected"] for line in lines if line["rejected"] in rejected] == rejected


def test_a_mismatch_resumes_with_its_symptoms(release):
    held = {"5ddce14": ["finite", "non-finite"], "f7dea5c": ["finite"]}[release]
    job = {"target": "cpu", "chip": "generic", "passes": ["sizes"], "explain": False}
    result = reducer.reduce("nan.mlir", inputs=["4xf32=0.5 -1.25 2.5 3.75"], output="mismatch", resume=True, **job)
    assert (result.after, result.details["held"]["symptoms"]) == ((1, 3), held)
    assert "exact_symptoms" not in result.details["held"]


def test_an_edit_is_seen_and_kept(release):
    assert edited_files(Path("finished")) == set()
    Path("finished/issue.md").write_text("my words")
    reducer.reduce("model.mlir", test=TEST, output="finished", resume=True)
    assert (Path("finished/issue.md").read_text(), Path("finished/issue.new.md").exists()) == ("my words", True)


@pytest.mark.parametrize("folder", ["triage-finished", "triage-interrupted"])
def test_a_triage_resumes(release, folder):
    events, facts = Events(), []
    events.fact = facts.append
    found = suite.triage(["model.mlir", "other.mlir"], Options(test=TEST, resume=True, jobs=1), Path(folder), events)
    assert ([bug.modules for bug in found.bugs], found.passed) == ([[Path("model.mlir")]], [Path("other.mlir")])
    assert (facts == []) == (folder == "triage-finished")
    assert not any(fact.startswith("judging 1/") for fact in facts)


def test_a_triage_serves_as_known_bugs(release):
    options = Options(test=TEST, known=("triage-finished",), jobs=1)
    assert [bug.is_known for bug in suite.triage(["model.mlir"], options, Path("new"), Events()).bugs] == [True]


def test_a_bisection_is_added_to_the_issue_and_the_zip(release, warm):
    before = Path("finished/issue.md").read_text()
    with Bundle(Path("finished"), warm) as bundle:
        bundle.amend({"bisect": {"sentences": ["First bad release: 3.1."]}})
    issue = Path("finished/issue.md").read_text()
    assert issue.splitlines()[0] == before.splitlines()[0]
    assert "First bad release: 3.1." in issue
    assert ZipFile("finished/repro.zip").read("issue.md").decode() == issue


def test_a_later_format_is_refused(release):
    Path("finished/result.json").write_text(json.dumps({**result_in("finished"), "format": 3}))
    with pytest.raises(BadInput, match="from a newer reduce-repro"):
        read_record(Path("finished"))
