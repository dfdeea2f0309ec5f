"""Nothing of the user's is destroyed, nothing private is published, and exit statuses hold."""

import os
import subprocess
import zipfile

import pytest
from support.command_line import COMMAND, WITH_TOOLS, result_in, run, script, shell, unzipped_script
from support.modules import THREE_OPS, stablehlo

from reducer.bundle.markdown import escaped
from reducer.safe_text import without_folders

TANH = ("--test", "grep -q tanh", "--no-explain")


@pytest.fixture
def model(here):
    (here / "m.mlir").write_text(THREE_OPS)
    return "m.mlir"


def test_junit_does_not_overwrite_a_module(model, here):
    (here / "other.mlir").write_text(THREE_OPS)
    assert "would overwrite m.mlir" in run("triage", "--junit", model, "other.mlir", *TANH, status=2).stderr
    assert "cannot write" in run("triage", model, "--junit=m.mlir/x.xml", *TANH, status=2).stderr
    assert (here / model).read_text() == THREE_OPS


def test_credentials_and_home_folders_stay_out_of_the_bundle(model, here):
    token, home = "hf_" + "a1" * 12, here / "someone"
    home.mkdir()
    runner = script(
        home / "run",
        'grep -q tanh "$1" || exit 125\nprintf "\\033[31merror: cannot use $HUB in $DATA/x\\033[0m\\n"; exit 1',
    )
    variables = ("--env", f"HUB={token}", "--env", "TOKEN=abc123", "--env", f"DATA={home}/my data")
    environment = {**os.environ, "HOME": str(home)}
    run(model, "--runner", runner, *variables, "--passes", "clamp-dims", "--no-explain", "-o", "out", env=environment)
    archive = zipfile.ZipFile(here / "out/repro.zip")
    published = b"".join(archive.read(name) for name in archive.namelist() if not name.endswith(".npz")).decode()
    assert [private for private in (token, "abc123", str(home), "\x1b", "u001b") if private in published] == []
    assert shell("sh repro.sh", here / "out").returncode == 1
    assert "HUB is not set" in unzipped_script(here / "out").stdout
    given = {"HUB": token, "TOKEN": "x", "DATA": "/else/where", "REPRO_COMMAND": runner}
    assert subprocess.run(["sh", here / "out unzipped/repro.sh"], env={**WITH_TOOLS, **given}).returncode == 1


def test_prose_keeps_its_brackets_and_urls():
    assert (
        escaped("[cpu] result 0[1] of tensor<2xf32> by @me, [a](b)")
        == "[cpu] result 0[1] of `tensor<2xf32>` by `@me,` `[a](b)`"
    )
    assert without_folders("/a/b/c.cc:3 at https://x.org/y/issues, 1/2") == "c.cc:3 at https://x.org/y/issues, 1/2"


def test_the_terminal_warns_when_nothing_was_reduced(model):
    done = run(model, *TANH, "--passes", "flags")
    assert "nothing was reduced" in done.stdout
    assert "Paste" not in done.stdout


def test_a_closed_stdout_changes_neither_the_status_nor_the_bundle(model, here):
    reading, writing = os.pipe()
    os.close(reading)
    for arguments in (("check", model, "--test", "false", "-j", "2"), (model, *TANH, "-o", "out")):
        assert subprocess.run([*COMMAND, *arguments], stdout=writing, stderr=writing).returncode == 0
    os.close(writing)
    assert result_in("out")["status"] == "reduced"


def test_a_module_that_never_ends_is_tried_once(here):
    body = """%0 = @@while(%y = %x) : <f32>
        cond { %t = @@constant dense<true> : <i1> \n @@return %t : <i1> }
        do { %s = @@sine %y : <f32> \n @@return %s : <f32> }
        return %0 : <f32>"""
    (here / "m.mlir").write_text(stablehlo("%x: <f32>", body))
    done = run("check", "m.mlir", "--target", "vmvx", "--timeout", "3", status=125)
    assert done.stderr.count("has not ended within 3 s") == 1
