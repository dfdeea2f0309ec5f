"""Finds the modules of a suite, and the inputs that lie beside each."""

import glob
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from reducer.bundle.storage import read_record
from reducer.errors import BadInput
from reducer.loading.archives import MODULE_SUFFIXES

_SUFFIXES = (*MODULE_SUFFIXES, *(f"{suffix}.gz" for suffix in MODULE_SUFFIXES), ".zip")
#: Inputs, and the files of an XLA dump that are about a module which is taken.
_BELONGING = re.compile(r".*\.(npz|npy|data|onnx_data)|module_\d+\..*")
_OWN_INPUTS = (".npz", ".inputs.npz", "_inputs.npz", "-inputs.npz")
#: A module of such a name is what its folder is about, and gets the folder's inputs.
_MAIN_STEMS = ("module", "model", "repro")


@dataclass(frozen=True)
class Member:
    """One module of a suite, with its inputs."""

    module: Path
    #: One .npz file, or one .npy file for each argument.
    inputs: tuple[Path, ...] = ()

    def digest(self) -> str:
        """Identifies the module's path, its contents and its inputs."""
        hashed = hashlib.sha256(os.fsencode(self.module))
        for path in (self.module, *self.inputs):
            # A file that cannot be read is reported by its own job.
            with suppress(OSError), path.open("rb") as file:
                hashed.update(hashlib.file_digest(file, "sha256").digest())
        return hashed.hexdigest()[:16]


def members(patterns: Sequence[str], output: Path) -> tuple[list[Member], list[Path]]:
    """Finds the modules that paths or patterns name or hold, and the other files in their folders."""
    skipped: list[Path] = []
    found: dict[str, Path] = {}
    for pattern in patterns:
        is_literal = os.path.lexists(pattern)
        paths = [Path(pattern)] if is_literal else [Path(name) for name in sorted(glob.glob(pattern, recursive=True))]
        if not paths:
            raise BadInput(f"{pattern} does not exist, and matches nothing")
        for path in paths:
            for module in _in_folder(path, output) if path.is_dir() else [path]:
                if _is_module(module.name) or (module == path and module.suffix not in (".npz", ".npy")):
                    found.setdefault(os.path.realpath(module), module)
                elif not _BELONGING.fullmatch(module.name):
                    skipped.append(module)
    if not found:
        raise BadInput(f"there is no module ({', '.join(MODULE_SUFFIXES)}) in {', '.join(patterns)}")
    listing = cache(lambda folder: sorted(path.name for path in folder.glob("*")))
    return [Member(path, _inputs_of(path, listing(path.parent))) for path in found.values()], skipped


def _is_module(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def _in_folder(folder: Path, output: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = (name for name in sorted(folders) if not _is_ours(Path(parent, name), output))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _is_ours(folder: Path, output: Path) -> bool:
    with suppress(BadInput):
        return folder.name.startswith(".") or folder.resolve() == output.resolve() or read_record(folder) is not None
    return True


def _inputs_of(module: Path, siblings: list[str]) -> tuple[Path, ...]:
    names = [name for ending in _OWN_INPUTS if (name := module.stem + ending) in siblings][:1]
    if not names and (module.stem in _MAIN_STEMS or sum(map(_is_module, siblings)) == 1):
        numbered = (name for name in siblings if re.fullmatch(r"(arg|input_?)\d+\.npy", name))
        names = ["inputs.npz"] if "inputs.npz" in siblings else sorted(numbered, key=lambda name: (len(name), name))
    return tuple(module.with_name(name) for name in names)
