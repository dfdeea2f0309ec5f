"""The user's environment, and the private one that we run in where theirs lacks the libraries that we need.

The package does not require those libraries, or pip would replace the very jax or IREE whose bug is being reported.
This file runs before they are known to be there, so it imports only the standard library.
"""

import hashlib
import importlib.util
import json
import os
import re
import subprocess
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from reducer.errors import CannotJudge
from reducer.runtime.cache import cached

#: The same as pyproject.toml's extra `standalone`.
_REQUIREMENTS = [
    "cachetools>=8.0.5",
    "click>=8.5.1",
    "iree-base-compiler>=3.14.0",
    "iree-base-runtime>=3.14.0",
    "jax>=0.10.2",
    "jaxlib>=0.10.2",
    "ml_dtypes>=0.6.0",
    "numpy>=2.4.6",
    "onnx>=1.24.0",
    "onnxruntime>=1.32.0",
    "psutil>=7.2.2",
    "rich>=15.0.0",
    "scipy>=1.17.1",
]
#: The oldest release of each library that we run on.
LIBRARIES = dict(requirement.split(">=") for requirement in _REQUIREMENTS)
#: Describes the user's environment to the processes of the private one.
_VARIABLE = "REDUCE_REPRO_INSTALLED_IN"
#: Runs whenever the private interpreter starts. Its libraries come first, even before PYTHONPATH. The user's packages
#: come last, which brings reduce-repro itself, and their PyTorch, Dask and Matplotlib.
_PATH_FILE = (
    "import json, os, sys; sys.path[:] = "
    "[{libraries!a}, *sys.path, *json.loads(os.environ.get({variable!r}, '{{}}')).get('path', [])]\n"
)


class Environment(NamedTuple):
    """A Python environment, as its own interpreter sees it."""

    python: str
    prefix: str
    path: list[str]
    has_jax: bool
    #: The folders of the namespace package `iree`.
    iree: list[str]


def running_environment() -> Environment:
    """Describes the environment that this process runs in."""
    iree = importlib.util.find_spec("iree")
    # The first entry is the script's folder or the working folder, and no part of the environment.
    path = [*sys.path[0 if sys.flags.safe_path else 1 :], str(Path(__file__).parents[2])]
    return Environment(
        sys.executable,
        sys.prefix,
        [os.path.abspath(entry) for entry in path if entry],
        importlib.util.find_spec("jax") is not None,
        list(iree.submodule_search_locations or ()) if iree else [],
    )


@cache
def users_environment() -> Environment | None:
    """Gives the environment that we are installed in, if this process runs in the private one instead."""
    described = json.loads(os.environ.get(_VARIABLE, "{}"))
    # Every descendant inherits the variable, whichever interpreter it runs.
    return Environment(**described) if described.pop("private", None) == sys.prefix else None


@cache
def lacking() -> tuple[str, ...]:
    """Names the libraries that this process lacks, or has only in an older release."""
    installed = _installed_versions()
    versions = {name: installed.get(name.replace("-", "_")) for name in LIBRARIES}
    return tuple(
        f"{name} {LIBRARIES[name]}" + (f" (it has {version})" if version else "")
        for name, version in versions.items()
        if version is None or _rank(version) < _rank(LIBRARIES[name])
    )


def is_adequate() -> bool:
    """Says whether the work can be done in this process."""
    return users_environment() is not None or not lacking()


def _installed_versions() -> dict[str, str]:
    # The folders' names say all that is needed. importlib.metadata would add 50 ms to every start.
    versions: dict[str, str] = {}
    for folder in sys.path:
        with suppress(OSError):
            for entry in os.listdir(folder or "."):
                if match := re.fullmatch(r"(\w+)-(\d[^-]*)(?:-.*)?\.(?:dist|egg)-info", entry):
                    versions.setdefault(match[1].lower(), match[2])
    return versions


def _rank(version: str) -> tuple[list[int], bool]:
    """Sort key for versions. A nightly comes before the release that it leads to."""
    release = re.split(r"[^\d.]", version)[0].rstrip(".")
    is_nightly = re.match(r"\.?(a|b|rc|dev)", version.removeprefix(release)) is not None
    return [*map(int, release.split(".")), 0, 0][:3], not is_nightly


def private_command(*arguments: str) -> tuple[list[str], dict[str, str]]:
    """Gives the command and the variables that start the private environment's Python, and installs it once."""
    name = hashlib.sha256(repr((LIBRARIES, _PATH_FILE, sysconfig.get_platform())).encode()).hexdigest()[:12]
    try:
        folder = cached("libraries", name, _install)
    except OSError as error:
        raise _not_installed(f"{error}\nXDG_CACHE_HOME chooses another folder.") from None
    variables = {
        **os.environ,
        _VARIABLE: json.dumps({"private": str(folder), **running_environment()._asdict()}),
        # A user's script that calls a tool by name must find theirs before ours.
        "PATH": os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)]),
    }
    return [str(folder / "bin/python"), "-P", *arguments], variables


def _install(folder: Path) -> None:
    print(
        f"This environment lacks {', '.join(lacking())}.\n"
        f"It stays as it is: pip installs reduce-repro's own libraries, once, in {folder} (about 1.2 GB).",
        file=sys.stderr,
    )
    # The user's settings of pip hold, but for those that would install elsewhere or hold versions back.
    variables = {name: value for name, value in os.environ.items() if name not in ("PIP_TARGET", "PIP_ROOT", _VARIABLE)}
    variables["PIP_CONSTRAINT"] = os.devnull
    pip = [str(folder / "bin/python"), "-I", "-m", "pip", "--disable-pip-version-check", "--quiet", "install"]
    pip += ["--only-binary=:all:", "--no-user", f"--prefix={folder}"]
    pip += [f"{name}=={version}" for name, version in LIBRARIES.items()]
    for command in ([sys.executable, "-I", "-m", "venv", str(folder)], pip):
        done = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
        if done.returncode != 0:
            raise _not_installed((done.stderr or done.stdout).strip()[-600:])
    libraries = sysconfig.get_path("purelib", "venv", {"base": str(folder)})
    Path(libraries, "reduce-repro.pth").write_text(_PATH_FILE.format(libraries=libraries, variable=_VARIABLE))


def _not_installed(cause: str) -> CannotJudge:
    return CannotJudge(
        f"reduce-repro's own libraries could not be installed:\n{cause}\n"
        "If this machine is offline, set PIP_NO_INDEX=1 and PIP_FIND_LINKS to a folder that "
        "`pip download '.[standalone]' --constraint constraints.txt` has filled, in a clone on another machine."
    )
