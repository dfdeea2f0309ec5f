"""The bundle's folder. At every moment it holds a whole bundle, or none."""

import ctypes
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from reducer.backends.workspace import Workspace
from reducer.errors import BadInput
from reducer.report import contents
from reducer.report.report import FORMAT, TOOL, Report

JOURNAL = "resume.jsonl"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def read_result(folder: Path) -> dict[str, Any] | None:
    """The result.json of one of our bundles."""
    try:
        result = json.loads((folder / "result.json").read_text("utf-8"))
    except (OSError, ValueError):
        return None
    if not isinstance(result, dict) or result.get("tool") != TOOL:
        return None
    if result.get("format") != FORMAT:
        raise BadInput(f"{folder} is a bundle of format {result.get('format')}, from a newer reduce-repro")
    return result


def replace_text(path: Path, text: str) -> None:
    """At every moment the file is the old one or the new one."""
    (new := path.with_name(f".{path.name}.new")).write_text(text, "utf-8")
    new.replace(path)


class Bundle:
    def __init__(self, folder: Path, workspace: Workspace, read_from: Iterable[Path] = ()) -> None:
        self.given, self.folder, self.workspace = folder, folder.resolve(), workspace
        self.is_saved = False
        self._continues = False
        if self.folder.exists() and not self.folder.is_dir():
            raise BadInput(f"{folder} is a file; choose another folder with -o")
        if self.folder.is_dir() and any(self.folder.iterdir()) and read_result(self.folder) is None:
            raise BadInput(f"{folder} is not empty and is not a bundle of ours; choose another folder with -o")
        for path in read_from:
            if path.resolve().is_relative_to(self.folder):
                raise BadInput(f"{path} lies in {folder}, which would be rewritten; choose another folder with -o")
        existing = next(parent for parent in (self.folder, *self.folder.parents) if parent.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise BadInput(f"cannot write {folder}: {existing} is not a folder that can be written to")

    def result(self) -> dict[str, Any]:
        return read_result(self.folder) or {}

    def keep_earlier_run(self) -> None:
        self._continues = self.is_saved = True
        self._append("\n")

    def append_to_journal(self, entry: Mapping[str, Any]) -> None:
        if self._continues:
            self._append(json.dumps(entry) + "\n")

    def _append(self, text: str) -> None:
        with (self.folder / JOURNAL).open("a", encoding="utf-8") as file:
            file.write(text)

    def save(self, report: Report, journal_header: Mapping[str, Any]) -> None:
        """Writes the new bundle beside the old, then swaps the two."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        # A mount point cannot be swapped, and the user's shell should not be left in a deleted folder.
        in_place = self.folder.is_dir() and (
            os.path.ismount(self.folder)
            or Path.cwd().is_relative_to(self.folder)
            or not os.access(self.folder.parent, os.W_OK)
        )
        scratch = Path(tempfile.mkdtemp(prefix=".reduce-repro-", dir=self.folder if in_place else self.folder.parent))
        self.workspace.remove_at_end(scratch)
        try:
            (staged := scratch / "bundle").mkdir()
            contents.write(report, staged)
            if not self._continues:
                (staged / JOURNAL).write_text(json.dumps(journal_header) + "\n", "utf-8")
            if in_place:
                self._move_in(staged)
            else:
                self._carry_over(staged)
                _swap(staged, self.folder)
            self._continues = self.is_saved = True
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def try_to_save(self, report: Report, journal_header: Mapping[str, Any]) -> None:
        """After an error. If this fails too, the last saved bundle is still whole."""
        with suppress(Exception):
            self.save(report, journal_header)

    def discard(self) -> None:
        """Takes back what was saved, when it has turned out to be no bug of the target's."""
        if self.is_saved:
            for name in (*contents.NAMES, JOURNAL):
                _remove(self.folder / name)
            shutil.rmtree(self.folder / contents.OTHER_FAILURES, ignore_errors=True)
            with suppress(OSError):
                self.folder.rmdir()

    def _stale(self) -> frozenset[str]:
        return contents.NAMES if self._continues else contents.NAMES | {JOURNAL, contents.OTHER_FAILURES}

    def _carry_over(self, staged: Path) -> None:
        def link(source: str, target: str) -> None:
            if not os.path.lexists(target):
                try:
                    os.link(source, target)
                except OSError:
                    shutil.copy2(source, target)

        if self.folder.is_dir():

            def stale(folder: str, names: list[str]) -> Iterable[str]:
                return self._stale() if folder == str(self.folder) else ()

            shutil.copytree(self.folder, staged, symlinks=True, ignore=stale, copy_function=link, dirs_exist_ok=True)

    def _move_in(self, staged: Path) -> None:
        new = sorted((path.name for path in staged.iterdir()), key=lambda name: name == "result.json")
        for name in self._stale().difference(new):
            _remove(self.folder / name)
        for name in new:
            if (staged / name).is_dir():
                _remove(self.folder / name)
            (staged / name).replace(self.folder / name)


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def _swap(new: Path, folder: Path) -> None:
    if folder.exists():
        rename = getattr(ctypes.CDLL(None), "renameat2", None)
        if rename and rename(_AT_FDCWD, os.fsencode(new), _AT_FDCWD, os.fsencode(folder), _RENAME_EXCHANGE) == 0:
            return
        # Without Linux's atomic exchange, there is an instant with no bundle.
        folder.rename(new.with_name("old"))
    new.rename(folder)
