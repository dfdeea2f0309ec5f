"""Runs reduce-repro as a user does."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

COMMAND = [sys.executable, "-m", "reducer"]
WITH_TOOLS = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def run(*arguments, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def script(path, text):
    """An executable shell script."""
    Path(path).write_text(f"#!/bin/sh\n{text}\n")
    Path(path).chmod(0o755)
    return str(Path(path).absolute())


def result_in(bundle):
    return json.loads((Path(bundle) / "result.json").read_text())


def shell(text, folder, **variables):
    return subprocess.run(["sh", "-c", text], cwd=folder, env=WITH_TOOLS | variables, capture_output=True, text=True)


def unzipped_script(bundle, **variables):
    """repro.sh, run from the attachment alone."""
    zipfile.ZipFile(bundle / "repro.zip").extractall(folder := bundle.with_name(f"{bundle.name} unzipped"))
    return shell("sh repro.sh", folder, **variables)


def pasted(bundle):
    """The commands in issue.md, run beside nothing but the module in issue.md."""
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", (bundle / "issue.md").read_text(), re.MULTILINE | re.DOTALL))
    (folder := bundle.with_name(f"{bundle.name} pasted")).mkdir()
    (folder / "repro.mlir").write_text(blocks["mlir"])
    return shell(blocks["sh"], folder)
