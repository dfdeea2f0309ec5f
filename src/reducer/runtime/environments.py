"""Virtual environments with given packages, each installed on demand and then cached."""

import re
import sys
from pathlib import Path

from reducer.errors import CannotJudge
from reducer.runtime import process
from reducer.runtime.attempt import Attempt
from reducer.runtime.cache import cached
from reducer.runtime.workspace import Workspace

_PIP_SECONDS = 1800


def versions_of_all(packages: tuple[str, ...], workspace: Workspace) -> set[str]:
    """Lists the versions at which all the packages were published."""
    listings = (_pip(workspace, "index", "versions", package).output for package in packages)
    matches = (re.search(r"^Available versions: (.*)", listing, re.MULTILINE) for listing in listings)
    return set.intersection(*(set(match[1].split(", ")) if match else set() for match in matches))


def cached_environment(name: str, pip_arguments: tuple[str, ...], workspace: Workspace) -> Path:
    """Makes an environment once. With nothing to install, it has pip."""

    def create(folder: Path) -> None:
        command = [sys.executable, "-m", "venv", *(["--without-pip"] if pip_arguments else []), folder]
        done = process.run(workspace, command, Attempt(_PIP_SECONDS))
        if done.status == 0 and pip_arguments:
            done = _pip(workspace, "--python", folder / "bin/python", "install", "--only-binary=:all:", *pip_arguments)
        if done.status != 0:
            raise CannotJudge(f"cannot install {folder.name}: {done.output.strip()[-300:]}")

    return cached("releases", name, create)


def _pip(workspace: Workspace, *arguments: object) -> process.Finished:
    # Our own environment need not have pip.
    home = cached_environment("pip", (), workspace)
    command = [home / "bin/python", "-m", "pip", "--disable-pip-version-check", *arguments]
    return process.run(workspace, command, Attempt(_PIP_SECONDS))
