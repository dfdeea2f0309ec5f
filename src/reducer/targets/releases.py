"""A compiler's published releases."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from reducer.runtime.environments import OUR_PYTHON, Python, cached_environment
from reducer.runtime.workspace import Workspace


@dataclass(frozen=True, order=True)
class Release:
    """One release. Releases sort by age."""

    rank: tuple[int, ...]
    version: str = field(compare=False)
    #: Empty for a build that was never published.
    pip_arguments: tuple[str, ...] = field(default=(), compare=False)
    #: The interpreter that it is published for.
    python: Python = field(default=OUR_PYTHON, compare=False)


@dataclass(frozen=True)
class Releases:
    """The releases of one project."""

    #: In lower case, this is its key in `Description.versions`.
    project: str
    #: Lists those of a target, by its name.
    published: Callable[[str, Workspace], list[Release]]
    #: Whether they reject each other's text, so that a module must be written anew for each.
    text_varies: bool = False


def rank_of(version: str) -> tuple[int, ...]:
    """Gives a version's sort key. IREE numbered its releases by date before it began at 2.9."""
    numbers = tuple(map(int, re.findall(r"\d+", re.split(r"[a-z+]", version)[0]))) or (sys.maxsize,)
    return (not 20_000_000 < numbers[0] < 30_000_000, *numbers)


def environment(release: Release, workspace: Workspace) -> Path:
    """Installs a release, once. Raises `CannotJudge` where the release does not install."""
    name = next(word for word in release.pip_arguments if "==" in word)
    return cached_environment(name, release.pip_arguments, workspace, release.python)
