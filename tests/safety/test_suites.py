"""Triage opens only the files that the user meant, and runs nothing from a folder of known bugs."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest
from support.linalg import POWER
from support.modules import THREE_OPS

import reducer
from reducer.errors import BadInput
from reducer.jobs.triage.discovery import members
from reducer.jobs.triage.known import Known, copied
from reducer.options import Options


def found(*patterns):
    taken, skipped = members(patterns, Path("out"))
    return {str(member.module): member.inputs for member in taken}, {path.name for path in skipped}


@pytest.mark.parametrize("pattern", ["suite", "suite/*", "suite/**/*"])
def test_only_the_suites_own_modules_are_taken(here, pattern):
    for name in ("suite/a.mlir", "suite/notes.txt", "mine/private.mlir", "mine/private.npz"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    for name, target in {"b.mlir": "../mine/private.mlir", "a.npz": "../mine/private.npz", "in": "../mine"}.items():
        Path("suite", name).symlink_to(target)
    os.mkfifo("suite/pipe.mlir")
    for name, member in (("attached.zip", "m.mlir"), ("backup.zip", "passwords.txt")):
        with zipfile.ZipFile(f"suite/{name}", "w") as archive:
            archive.writestr(member, "")
    taken, skipped = found(pattern)
    assert taken == {"suite/a.mlir": (), "suite/attached.zip": ()}
    assert skipped >= {"a.npz", "b.mlir", "backup.zip", "notes.txt", "pipe.mlir"}
    assert list(found("suite/b.mlir", "suite/*.txt")[0]) == ["suite/b.mlir", "suite/notes.txt"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The bundle of a real miscompile."""
    folder = tmp_path_factory.mktemp("known") / "bundle"
    reducer.reduce(POWER.encode(), target="cpu", chip="generic", explain=False, passes=["bypass"], output=folder)
    return folder


@pytest.fixture
def bundle(original, here):
    """A copy whose script would leave a mark."""
    shutil.copytree(original, "bundle")
    Path("bundle/repro.sh").write_text(f"touch {here}/mark")
    return Path("bundle")


def known(folder, warm):
    return Known(Options(target="cpu", known=(str(folder),)), warm)


def change_record(bundle, **fields):
    (bundle / "result.json").write_text(json.dumps(json.loads((bundle / "result.json").read_text()) | fields))


def test_a_known_bug_is_judged_again_without_its_script(bundle, warm):
    Path("triage.json").write_text(json.dumps({"format": 1, "bugs": [{"bundle": "bundle", "modules": ["m.mlir"]}]}))
    assert known(".", warm).that_hit(Path("m.mlir"), "mismatch").bundle == bundle
    assert known(bundle, warm).fixed([]) == []
    # A STAND-IN for a compiler that has been fixed.
    for module in bundle.glob("*.mlir"):
        module.write_text(module.read_text().replace("math.powf", "arith.addf"))
    assert len(known(bundle, warm).fixed([])) == 1
    change_record(bundle, flags=["--iree-vm-bytecode-source-listing=mark"])
    assert known(bundle, warm).fixed([]) == []
    assert not Path("mark").exists()


def test_a_known_bug_of_a_test_is_judged_by_this_runs_test(here, warm):
    Path("m.mlir").write_text(THREE_OPS)
    reducer.reduce(Path("m.mlir"), test="grep -q tanh", explain=False, passes=["bypass"], output="bundle")
    Path("triage.json").write_text(json.dumps({"format": 1, "bugs": [{"bundle": "bundle", "modules": ["m.mlir"]}]}))
    fixed = {
        word: Known(Options(test=f"grep -q {word} m.mlir", known=(".",)), warm).fixed([]) for word in ("tanh", "erf")
    }
    assert {word: len(bugs) for word, bugs in fixed.items()} == {"tanh": 0, "erf": 1}


@pytest.mark.parametrize("name", ["../bundle", "{}/bundle", "link"])
def test_a_known_triage_names_no_bundle_outside_it(bundle, here, warm, name):
    Path("theirs").mkdir()
    Path("theirs/link").symlink_to("../bundle")
    listed = [{"bundle": name.format(here), "modules": []}]
    Path("theirs/triage.json").write_text(json.dumps({"format": 1, "bugs": listed}))
    with pytest.raises(BadInput, match="outside its folder"):
        known("theirs", warm)


def test_a_link_in_a_known_bundle_is_not_copied(bundle, warm):
    Path("private.txt").write_text("private")
    (bundle / "issue.md").unlink()
    (bundle / "issue.md").symlink_to("../private.txt")
    copy = copied(known(bundle, warm).bugs[0], Path("out")).bundle
    assert ((copy / "repro.mlir").exists(), (copy / "issue.md").exists()) == (True, False)
