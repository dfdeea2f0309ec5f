"""The bundle's folder. It holds a whole bundle or none, and whatever the user has put there.

A new bundle is written to a hidden folder inside, which one rename commits. Its files are then moved up. If we are
killed during those moves, the janitor or the next job finishes them.
"""

import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self, cast

from reducer.bundle import issue
from reducer.bundle.folders import HIDDEN, claimed
from reducer.bundle.record import FORMAT, TOOL, Record
from reducer.errors import BadInput
from reducer.runtime.workers.janitor import move_up
from reducer.runtime.workspace import Workspace
from reducer.safe_text import anonymous

JOURNAL = "resume.jsonl"
OTHER_FAILURES = "other-failures"
#: It is the user's whole module, so it stays out of the zip.
WORKAROUND_MODULE = "workaround.mlir"
_COMMITTED = f"{HIDDEN}committed"
_RENDERED = ("issue.md", "result.json", "repro.zip")
#: What the first release wrote, which kept no list of its files.
_FIRST_RELEASES_FILES = re.compile(
    r"repro\.(mlir|onnx|onnx\.data|sh|py|zip)|compare\.py|(inputs|expected|actual|allowed|passing-inputs)\.npz"
    r"|passing\.mlir|issue\.md|result\.json|resume\.jsonl|inputs/arg\d+\.(npy|bin)"
    r"|other-failures/[\w-]+-[0-9a-f]{8}/(repro\.mlir|repro\.onnx|repro\.onnx\.data|inputs\.npz|failure\.txt)"
)
#: Random floats do not compress, and trying is slow.
_COMPRESSED_BYTES = 32 << 20


def read_record(folder: Path) -> Record | None:
    """Reads the result.json of one of our bundles, and gives None for any other folder."""
    try:
        record = json.loads((folder / "result.json").read_text("utf-8"))
    except (OSError, ValueError):
        return None
    if not isinstance(record, dict) or record.get("tool") != TOOL:
        return None
    if record.get("format") != FORMAT:
        raise BadInput(f"{folder} is a bundle of format {record.get('format')}, from a newer reduce-repro")
    return cast(Record, record)


def our_files(folder: Path) -> set[str]:
    """Lists the files in a bundle that we wrote, by their relative paths."""
    if (record := read_record(folder)) is None:
        return set()
    present = _files_in(folder)
    return (
        present & {*record["files"], JOURNAL}
        if "files" in record
        else set(filter(_FIRST_RELEASES_FILES.fullmatch, present))
    )


def remove_bundle(folder: Path) -> None:
    """Removes our files from a bundle, and the folder too unless the user has files in it."""
    _remove(folder, our_files(folder))
    with suppress(OSError):
        folder.rmdir()


class Bundle:
    """One job's hold on its output folder. Entering it checks the folder, and refuses a second job."""

    def __init__(self, folder: Path, workspace: Workspace, read_from: Iterable[Path] = ()) -> None:
        self.given, self.folder, self.workspace = folder, folder.resolve(), workspace
        #: Whether the folder holds this job's result, or that of the run which it resumes.
        self.is_saved = False
        self._claim = ExitStack()
        for path in read_from:
            if path.resolve().is_relative_to(self.folder):
                raise BadInput(f"{path} lies in {folder}, which would be rewritten; choose another folder with -o")

    def __enter__(self) -> Self:
        with ExitStack() as claim:
            claim.enter_context(claimed(self.given))
            move_up(str(self.folder / _COMMITTED))
            if read_record(self.folder) is None and any(not p.name.startswith(HIDDEN) for p in self.folder.iterdir()):
                raise BadInput(f"{self.given} is not empty and is not a bundle of ours; choose another folder with -o")
            self.workspace.move_up_at_end(self.folder / _COMMITTED)
            self._claim = claim.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._claim.close()

    def keep_earlier_run(self) -> None:
        """Goes on from what the folder holds."""
        self.is_saved = True
        # A kill may have cut the last line short.
        self._append("\n")

    def append_to_journal(self, entry: Mapping[str, Any]) -> None:
        """Adds a line to the resume journal, once there is one."""
        if self.is_saved:
            self._append(json.dumps(entry) + "\n")

    def _append(self, text: str) -> None:
        with (self.folder / JOURNAL).open("a", encoding="utf-8") as file:
            file.write(text)

    def save(self, record: Record, write_files: Callable[[Path], None], journal_header: Mapping[str, Any]) -> Record:
        """Replaces the bundle by the files that `write_files` writes into a folder, and gives the stored record."""
        move_up(str(self.folder / _COMMITTED))
        old = our_files(self.folder)
        kept = {name for name in old if self.is_saved and (name == JOURNAL or name.startswith(f"{OTHER_FAILURES}/"))}
        with self._staging() as name:
            write_files(staged := Path(name))
            record = {**record, "files": sorted({*_files_in(staged), *_RENDERED, *kept} - {JOURNAL})}
            _render(record, staged, staged)
            if not self.is_saved:
                (staged / JOURNAL).write_text(json.dumps(journal_header) + "\n", "utf-8")
            new = _files_in(staged)
            for path in (self.folder / name for name in new - old):
                if path.exists():
                    shutil.move(path, tempfile.mkstemp(prefix=f"{path.name}.yours-", dir=path.parent)[1])
            self._commit(staged)
        _remove(self.folder, old - new - kept)
        return record

    def rewrite(self, record: Record) -> None:
        """Stores a changed record, and renders issue.md and the zip from it again."""
        with self._staging() as name:
            _render(record, self.folder, Path(name))
            self._commit(Path(name))

    def _staging(self) -> tempfile.TemporaryDirectory[str]:
        staging = tempfile.TemporaryDirectory(prefix=HIDDEN, dir=self.folder)
        self.workspace.remove_at_end(Path(staging.name))
        return staging

    def _commit(self, staged: Path) -> None:
        staged.rename(self.folder / _COMMITTED)
        self.is_saved = True
        move_up(str(self.folder / _COMMITTED))

    def discard(self) -> None:
        """Takes back what was saved, when it has turned out to be no bug of the target's."""
        if self.is_saved:
            _remove(self.folder, our_files(self.folder))


def _files_in(folder: Path) -> set[str]:
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def _remove(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (folder / parent).rmdir()


def _render(record: Record, source: Path, staged: Path) -> None:
    """Writes issue.md, result.json and the zip into `staged`. The other files lie in `source`."""
    (staged / "issue.md").write_text(issue.render(record, source), "utf-8")
    (staged / "result.json").write_text(anonymous(json.dumps(record, indent=2)) + "\n", "utf-8")
    names = {*record.get("files", our_files(source))} - {"repro.zip", JOURNAL, WORKAROUND_MODULE}
    paths = {
        name: (staged if name in _RENDERED else source) / name
        for name in sorted(names & (_files_in(source) | {*_RENDERED}))
    }
    write_zip(
        staged / "repro.zip", {name: path for name, path in paths.items() if not name.startswith(f"{OTHER_FAILURES}/")}
    )


def write_zip(target: Path, members: Mapping[str, Path]) -> None:
    """Writes the attachment."""
    with zipfile.ZipFile(target, "w") as archive:
        for name, path in members.items():
            archive.write(
                path, name, zipfile.ZIP_DEFLATED if path.stat().st_size < _COMPRESSED_BYTES else zipfile.ZIP_STORED
            )
