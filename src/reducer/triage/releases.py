"""The published releases of IREE and of jaxlib, each installed on demand into a cached environment."""

import fcntl
import os
import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

from reducer.backends import process
from reducer.backends.base import Attempt
from reducer.backends.workspace import Workspace
from reducer.errors import BadInput, CannotJudge

_OLDEST_JAXLIB = (0, 4, 23)
#: Older ones were built against NumPy 1, and do not say so.
_FIRST_JAXLIB_FOR_NUMPY_2 = (0, 4, 27)
_JAX_EXTRAS = {"xla-cpu": "", "xla-cuda": "[cuda12]", "xla-tpu": "[tpu]"}
_PIP_SECONDS = 1800


@dataclass(frozen=True, order=True)
class Release:
    rank: tuple[int, ...]
    version: str = field(compare=False)
    #: Empty for a build that was never published.
    pip_arguments: tuple[str, ...] = field(default=(), compare=False)


def rank_of(version: str) -> tuple[int, ...]:
    """IREE numbered its releases by date until it changed its packages' names, and then began at 2.9."""
    numbers = tuple(map(int, re.findall(r"\d+", re.split(r"[a-z+]", version)[0]))) or (sys.maxsize,)
    return (not 20_000_000 < numbers[0] < 30_000_000, *numbers)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "reduce-repro" / "releases"


def published(target: str, workspace: Workspace) -> list[Release]:
    """Oldest first."""
    if not target.startswith("xla-"):
        found = [
            # Only the native tools are used.
            Release(rank_of(version), version, ("--no-deps", *(f"{name}=={version}" for name in names)))
            for names in (("iree-compiler", "iree-runtime"), ("iree-base-compiler", "iree-base-runtime"))
            for version in _versions_of_all(names, workspace)
        ]
    elif target in _JAX_EXTRAS:
        versions = _versions_of_all(("jax", "jaxlib"), workspace)
        found = [_jax(version, target) for version in versions if rank_of(version)[1:] >= _OLDEST_JAXLIB]
    else:
        raise BadInput(f"the releases of {target} do not follow jaxlib's; run repro.sh in each environment instead")
    if not found:
        raise CannotJudge("pip lists no releases; is the package index within reach?")
    return sorted(found)


def _jax(version: str, target: str) -> Release:
    limits = ("numpy<2", "scipy<1.13") if rank_of(version)[1:] < _FIRST_JAXLIB_FOR_NUMPY_2 else ()
    return Release(rank_of(version), version, (f"jax{_JAX_EXTRAS[target]}=={version}", f"jaxlib=={version}", *limits))


def _versions_of_all(packages: tuple[str, ...], workspace: Workspace) -> set[str]:
    listings = (_pip(workspace, "index", "versions", package).output for package in packages)
    matches = (re.search(r"^Available versions: (.*)", listing, re.MULTILINE) for listing in listings)
    return set.intersection(*(set(match[1].split(", ")) if match else set() for match in matches))


def environment(release: Release, workspace: Workspace) -> Path:
    """Raises `CannotJudge` where the release does not install."""
    return cached_environment(next(w for w in release.pip_arguments if "==" in w), release.pip_arguments, workspace)


def cached_environment(name: str, pip_arguments: tuple[str, ...], workspace: Workspace) -> Path:
    """With nothing to install, an environment that has pip."""
    folder = cache_folder() / re.sub(r"[^\w.]+", "-", f"{name}-py{sys.version_info[0]}.{sys.version_info[1]}")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            command = [sys.executable, "-m", "venv", *["--without-pip"] * bool(pip_arguments), folder]
            done = process.run(workspace, command, Attempt(_PIP_SECONDS))
            if done.status == 0 and pip_arguments:
                install = ("install", "--only-binary=:all:", *pip_arguments)
                done = _pip(workspace, "--python", folder / "bin/python", *install)
            if done.status != 0:
                shutil.rmtree(folder, ignore_errors=True)
                raise CannotJudge(f"cannot install {folder.name}: {done.output.strip()[-300:]}")
            (folder / "ready").touch()
    return folder


def _pip(workspace: Workspace, *arguments: object) -> process.Finished:
    # Our own environment need not have pip.
    home = cached_environment("pip", (), workspace)
    command = [home / "bin/python", "-m", "pip", "--disable-pip-version-check", *arguments]
    return process.run(workspace, command, Attempt(_PIP_SECONDS))
