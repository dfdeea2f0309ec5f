"""How a target shows a failure without reduce-repro: the one source of repro.sh and of the issue's commands."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reducer.ir.data import Data, storable
from reducer.runtime import machine


class Expected(NamedTuple):
    """A right result, and the largest error that one of its elements may have."""

    data: Data
    tolerance: float


@dataclass(frozen=True)
class Reproducer:
    """Lines of POSIX shell. They run in the bundle's folder, and may use `$work` and the functions of repro.sh."""

    #: What comes before the command that should fail, the command, and what comes after it.
    before: Sequence[str]
    command: str
    after: Sequence[str] = ()
    #: For a mismatch: the files that the command writes, as arguments of compare.py. None where it compares them
    #: itself. Python is looked for beside the tool `python_beside`.
    results: str | None = None
    python_beside: str = "python3"
    #: A condition that holds if the command has failed in the right phase.
    is_in_phase: str | None = None
    #: The commands for the issue text, and whether they need more of the bundle than repro.mlir.
    pasteable: str = "sh repro.sh"
    needs_attachment: bool = True
    #: More files for the bundle, by their relative paths. An array is written as .npy, or else as its raw bytes.
    files: Mapping[str, str | Data] = field(default_factory=dict)
    #: The same with placeholders, if these lines hold a command of the user's.
    published: "Reproducer | None" = None


def write_file(path: Path, content: str | Data) -> None:
    """Writes one of a reproducer's files: text, an .npy file, or an array's raw bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, "utf-8", errors="surrogateescape")
    elif path.suffix == ".npy":
        np.save(path, storable(content.array))
    else:
        with path.open("wb") as file:
            file.writelines(content.chunks())


def exports(env: Mapping[str, str]) -> list[str]:
    """Spells the commands that set those of the variables that are published. repro.sh sees to the others."""
    return [export(name, value) for name, value in machine.portable(env).items()]


def export(name: str, value: str) -> str:
    """Spells the command that sets a variable."""
    return f"export {shlex.quote(f'{name}={value}')}"


def path_with(first: Iterable[Path] = (), last: Iterable[Path] = ()) -> str:
    """Builds a PATH of our own with the folders of these tools before and after it."""
    return os.pathsep.join(
        [*(str(t.parent) for t in first), os.environ.get("PATH", ""), *(str(t.parent) for t in last)]
    )
