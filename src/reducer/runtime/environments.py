"""Virtual environments with given packages, each installed on demand and then cached."""

import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from reducer.errors import BadInput, CannotJudge
from reducer.runtime import process
from reducer.runtime.attempt import Attempt
from reducer.runtime.cache import PYTHON_VERSION, cached
from reducer.runtime.workspace import Workspace

_PIP_SECONDS = 1800
#: So many of Python's yearly releases after ours are looked for.
_LATER_PYTHONS = 6


class Python(NamedTuple):
    """An interpreter, and its version as `3.13`."""

    path: str
    version: str


OUR_PYTHON = Python(sys.executable, PYTHON_VERSION)


def python_of(toolchain: Path) -> Path:
    """Finds the interpreter of a virtual environment. Raises `BadInput`."""
    for python in (toolchain / "bin/python", toolchain / "bin/python3"):
        if python.is_file():
            return python.absolute()
    raise BadInput(f"the toolchain {toolchain} has no bin/python; it must be a virtual environment")


def pythons(workspace: Workspace) -> list[Python]:
    """Lists our own interpreter, and then the later ones on PATH, oldest first."""
    major, minor = sys.version_info[:2]
    found = [OUR_PYTHON]
    for version in (f"{major}.{minor + step}" for step in range(1, _LATER_PYTHONS + 1)):
        path = shutil.which(f"python{version}")
        # pyenv has a shim also for a version that is not selected.
        if path and process.run(workspace, [path, "--version"], Attempt(60)).status == 0:
            found.append(Python(path, version))
    return found


def versions_of_all(packages: tuple[str, ...], workspace: Workspace, python: Python = OUR_PYTHON) -> set[str]:
    """Lists the versions at which all the packages were published for an interpreter."""
    command = ("index", "versions", f"--python-version={python.version}")
    listings = (_pip(workspace, OUR_PYTHON, *command, package).output for package in packages)
    matches = (re.search(r"^Available versions: (.*)", listing, re.MULTILINE) for listing in listings)
    return set.intersection(*(set(match[1].split(", ")) if match else set() for match in matches))


def installable_versions(packages: tuple[str, ...], workspace: Workspace) -> dict[str, Python]:
    """Maps each version at which all the packages were published to the first of `pythons` that takes it."""
    return {
        version: python
        for python in reversed(pythons(workspace))
        for version in versions_of_all(packages, workspace, python)
    }


def cached_environment(
    name: str, pip_arguments: tuple[str, ...], workspace: Workspace, python: Python = OUR_PYTHON
) -> Path:
    """Makes an environment once. With nothing to install, it has pip."""

    def create(folder: Path) -> None:
        command = [python.path, "-m", "venv", *(["--without-pip"] if pip_arguments else []), folder]
        done = process.run(workspace, command, Attempt(_PIP_SECONDS))
        if done.status == 0 and pip_arguments:
            installing = ("--python", folder / "bin/python", "install", "--only-binary=:all:")
            done = _pip(workspace, python, *installing, *pip_arguments)
        if done.status != 0:
            raise CannotJudge(f"cannot install {folder.name}: {done.output.strip()[-300:]}")

    return cached("releases", name, create, python.version)


def _pip(workspace: Workspace, python: Python, *arguments: object) -> process.Finished:
    # Our own environment need not have pip, and its pip need not run on a later Python.
    home = cached_environment("pip", (), workspace, python)
    command = [home / "bin/python", "-m", "pip", "--disable-pip-version-check", *arguments]
    return process.run(workspace, command, Attempt(_PIP_SECONDS))
