"""The releases here are MOCKS: folders whose iree-compile fails as told. `make bench` bisects published ones."""

import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from support.command_line import result_in, script
from support.modules import THREE_OPS

import reducer
from reducer.errors import BadInput
from reducer.events import Events
from reducer.jobs import bisect as bisection
from reducer.options import Options
from reducer.session.request import Request
from reducer.targets import registry, releases

BUG = """grep -qs tanh "$1" && { echo "error: tanh is beyond me"; exit 1; }"""
BEHAVIOUR = {
    "20240101.1": "",
    "20240601.2": BUG,
    "2.9.0": BUG,
    "3.0.0": BUG,
    "3.1.0": "echo 'Unknown command line argument'; exit 1",
    "3.2.0": "",
    "3.3.0": "",
}


def test_bisect_finds_both_ends_and_skips_what_it_cannot_judge(here, monkeypatch):
    for version, behaviour in BEHAVIOUR.items():
        Path(version, "bin").mkdir(parents=True)
        preamble = f'case "$*" in --version) echo "IREE compiler version {version}";; *compile-from*) exit;; esac'
        script(f"{version}/bin/iree-compile", f'{preamble}\n{behaviour}\nfor last; do :; done; touch -- "$last"')
    published = [releases.Release(releases.rank_of(version), version) for version in BEHAVIOUR]
    monkeypatch.setattr(registry.implementation("cpu"), "releases", releases.Releases("IREE", lambda *_: published))
    monkeypatch.setattr(releases, "environment", lambda release, workspace: here / release.version)
    bundle = reducer.reduce(THREE_OPS, target="cpu", toolchain="2.9.0", explain=False).bundle

    bisection.bisect(bundle, Events())
    found = bisection.bisect(bundle, Events()).as_json()
    assert (found["first_bad"], found["first_fixed"], found["tried"]["3.1.0"]) == ("20240601.2", "3.2.0", "skipped")
    assert result_in(bundle)["bisect"] == found
    issue = (bundle / "issue.md").read_text()
    assert issue.count("First fixed release: IREE 3.2.0; 3.0.0 is bad. Those between could not be judged: 3.1.0.") == 1
    assert ZipFile(bundle / "repro.zip").read("issue.md").decode() == issue

    with pytest.raises(BadInput, match=r"there is no release 9\.9"):
        bisection.bisect(bundle, Events(), only=["9.9"])

    (bundle / "issue.md").write_text("my words")
    bisection.bisect(bundle, Events())
    assert ((bundle / "issue.md").read_text(), (bundle / "issue.new.md").read_text()) == ("my words", issue)

    ZipFile(bundle / "repro.zip").extractall("theirs")
    with (bundle / "repro.sh").open("a") as file:
        file.write("# edited\n")
    for folder in (Path("theirs"), bundle):
        with pytest.raises(BadInput, match="--trust"):
            bisection.bisect(folder, Events())
    assert bisection.bisect(Path("theirs"), Events(), trust=True).as_json() == found
    assert "First fixed release" in Path("theirs/issue.md").read_text()
    with pytest.raises(BadInput, match="--trust"):
        bisection.bisect(Path("theirs"), Events())


def test_a_release_on_which_the_whole_module_passes_is_the_workaround(here, monkeypatch):
    """The bad release is a mock, and the good one is our own."""
    Path("bad/bin").mkdir(parents=True)
    preamble = 'case "$*" in --version) echo "IREE compiler version 3.0.0";; *compile-from*) exit;; esac'
    script("bad/bin/iree-compile", f'{preamble}\n{BUG}\nfor last; do :; done; touch -- "$last"')
    homes = {"3.0.0": here / "bad", "3.2.0": Path(sys.prefix)}
    published = [releases.Release(releases.rank_of(version), version) for version in homes]
    monkeypatch.setattr(registry.implementation("cpu"), "releases", releases.Releases("IREE", lambda *_: published))
    monkeypatch.setattr(releases, "environment", lambda release, workspace: homes[release.version])
    bundle = reducer.reduce(THREE_OPS, target="cpu", toolchain="bad", explain=False).bundle
    bisection.bisect(bundle, Events(), whole=Request(THREE_OPS.encode(), Options()))
    assert result_in(bundle)["workaround"]["advice"] == "use IREE 3.2.0"


def test_bisect_refuses_what_has_no_releases(here):
    with pytest.raises(BadInput, match="is not a bundle"):
        bisection.bisect(here, Events())
    with pytest.raises(BadInput, match="has no releases"):
        bisection.bisect(reducer.reduce(THREE_OPS, test="grep -q tanh", explain=False).bundle, Events())
