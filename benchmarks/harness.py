"""The corpus, its toolchains, and one measured run of reduce-repro."""

import compileall
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from fnmatch import fnmatch
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import click

from reducer.bundle import markdown
from reducer.runtime.environments import OUR_PYTHON, cached_environment, pythons
from reducer.runtime.workspace import Workspace

HERE = Path(__file__).parent
RESULTS = HERE / "results"
COMMAND = [sys.executable, "-m", "reducer"]


def toolchain(pins: list[str]) -> Path:
    """Our own environment if it has these versions; else a cached one with nothing but them."""
    try:
        if all(pin == f"{(name := pin.partition('==')[0])}=={version(name)}" for pin in pins):
            return Path(sys.prefix)
    except PackageNotFoundError:
        pass
    return bare_environment(pins)


def bare_environment(pins: list[str]) -> Path:
    with Workspace() as workspace:
        return cached_environment("+".join(pins), tuple(pins), workspace)


def toolchain_on_later_python(pins: list[str]) -> Path | None:
    """A cached environment of the newest Python on PATH, or None if that is our own."""
    with Workspace() as workspace:
        if (python := pythons(workspace)[-1]) == OUR_PYTHON:
            return None
        return cached_environment("+".join(pins), tuple(pins), workspace, python)


@dataclass(frozen=True)
class CorpusCase:
    folder: Path
    facts: dict[str, Any]

    @property
    def name(self) -> str:
        return self.folder.name

    def arguments(self) -> list[object]:
        facts, inputs, tools = self.facts, self.folder / "inputs.npz", toolchain(self.facts["pins"])
        chip = facts.get("chip") or {"cpu": "generic", "rocm": "gfx942"}.get(facts["target"])
        return [
            *(self.folder / "module.mlir", "--target", facts["target"]),
            *(("--chip", chip) if chip else ()),
            *(("--inputs", inputs) if inputs.exists() else ()),
            *(("--toolchain", tools) if tools != Path(sys.prefix) else ()),
            *(("--timeout", facts["timeout_s"]) if "timeout_s" in facts else ()),
            *(f"--flag={flag}" for flag in facts["flags"]),
        ]


def corpus(patterns: list[str] | tuple[str, ...] = ()) -> list[CorpusCase]:
    folders = (path.parent for path in sorted(HERE.glob("corpus/*/case.json")))
    chosen = (folder for folder in folders if not patterns or any(fnmatch(folder.name, p) for p in patterns))
    return [CorpusCase(folder, json.loads((folder / "case.json").read_text())) for folder in chosen]


class NoResult(click.ClickException):
    """A reduction has ended without one."""


def reduced(arguments: list[object], bundle: Path, source: Path | None = None) -> dict[str, Any]:
    """result.json, with the whole command's `wall_seconds`.

    `source` is the `src` folder of another release to run.
    """
    env = {**os.environ, "PYTHONPATH": str(source)} if source else None
    shutil.rmtree(bundle, ignore_errors=True)
    start = time.monotonic()
    done = subprocess.run(
        [*COMMAND, *map(str, arguments), "-o", bundle, "--json"], capture_output=True, text=True, env=env
    )
    if done.returncode:
        raise NoResult(f"exit status {done.returncode} for {arguments[0]}:\n{done.stderr}")
    return {**json.loads(done.stdout), "wall_seconds": round(time.monotonic() - start, 1)}


def source_of(commit: str, parent: Path) -> Path:
    """Unpacks and compiles the `src` folder of another commit."""
    (folder := parent / commit).mkdir()
    archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=HERE.parent)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    compileall.compile_dir(folder, quiet=1)
    return folder / "src"


def with_only(environment: Path) -> dict[str, str]:
    return {"PATH": f"{environment}/bin{os.pathsep}{os.defpath}", "HOME": str(Path.home())}


def publish(name: str, rows: list[dict[str, Any]], *remarks: str) -> None:
    """Prints a table, and writes results/NAME.json."""
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(rows, indent=2) + "\n")
    if rows:
        print(markdown.table(tuple(rows[0]), [tuple(map(str, row.values())) for row in rows]), *remarks, "", sep="\n")
