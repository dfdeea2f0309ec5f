"""Finds the modules of a suite, and the inputs that lie beside each."""

import glob
import hashlib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from reducer.bundle.inventory import read_record
from reducer.confinement import is_inside
from reducer.errors import BadInput
from reducer.loading.archives import MODULE_SUFFIXES, holds_a_module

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
    """Finds the modules that paths or patterns name or hold, and the other files in their folders.

    A file that the user has not named is taken only by its suffix, and never through a link that leaves the suite.
    """
    skipped: list[Path] = []
    found: dict[str, tuple[Path, Path]] = {}
    for pattern in patterns:
        root = _root(pattern)
        for path in _files(pattern, root, output):
            if _is_meant(path, pattern, root):
                found.setdefault(os.path.realpath(path), (path, root))
            elif not _BELONGING.fullmatch(path.name) or (_is_module(path.name) and not _is_file_in(path, root)):
                skipped.append(path)
    if not found:
        has_links = any(map(os.path.islink, skipped))
        hint = "; a link that leaves the folder is followed only if you name it" if has_links else ""
        raise BadInput(f"there is no module ({', '.join(MODULE_SUFFIXES)}) in {', '.join(patterns)}{hint}")
    listing = cache(lambda folder: sorted(path.name for path in folder.glob("*")))
    suite = []
    for module, root in found.values():
        inputs = _inputs_of(module, listing(module.parent))
        # The inputs of a link that the user has named may lie where it leads.
        outside = [p for p in inputs if not _is_file_in(p, root) and not _is_file_in(p, module.resolve().parent)]
        skipped += outside
        suite.append(Member(module, () if outside else inputs))
    return suite, list(dict.fromkeys(skipped))


def _root(pattern: str) -> Path:
    """Gives the deepest folder that the user has spelled out."""
    path = Path(pattern)
    if os.path.lexists(pattern):
        return path if path.is_dir() else path.parent
    return Path(*itertools.takewhile(lambda part: glob.escape(part) == part, path.parts))


def _files(pattern: str, root: Path, output: Path) -> Iterator[Path]:
    names = [pattern] if os.path.lexists(pattern) else sorted(glob.glob(pattern, recursive=True))
    if not names:
        raise BadInput(f"{pattern} does not exist, and matches nothing")
    for path in map(Path, names):
        yield from _in_folder(path, output) if path.is_dir() and is_inside(path, root) else [path]


def _is_meant(path: Path, pattern: str, root: Path) -> bool:
    if path == Path(pattern):
        return path.suffix not in (".npz", ".npy")
    if not _is_file_in(path, root):
        return False
    if path.suffix.lower() == ".zip":
        return holds_a_module(path)
    is_suffix_asked_for = not os.path.lexists(pattern) and pattern.endswith(path.suffix)
    return _is_module(path.name) or (is_suffix_asked_for and path.suffix not in ("", ".npz", ".npy"))


def _is_file_in(path: Path, folder: Path) -> bool:
    return is_inside(path, folder) and os.path.isfile(path)


def _is_module(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def _in_folder(folder: Path, output: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = (name for name in sorted(folders) if not _is_ours(Path(parent, name), output))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _is_ours(folder: Path, output: Path) -> bool:
    if folder.name.startswith(".") or folder.resolve() == output.resolve():
        return True
    with suppress(BadInput):
        return _is_file_in(folder / "result.json", folder) and read_record(folder) is not None
    return True


def _inputs_of(module: Path, siblings: list[str]) -> tuple[Path, ...]:
    names = [name for ending in _OWN_INPUTS if (name := module.stem + ending) in siblings][:1]
    if not names and (module.stem in _MAIN_STEMS or sum(map(_is_module, siblings)) == 1):
        numbered = (name for name in siblings if re.fullmatch(r"(arg|input_?)\d+\.npy", name))
        names = ["inputs.npz"] if "inputs.npz" in siblings else sorted(numbered, key=lambda name: (len(name), name))
    return tuple(module.with_name(name) for name in names)
