"""The bundle's folder. It holds a whole bundle or none, and whatever the user has put there.

A new bundle is written to a hidden folder inside, which one rename commits. Its files are then moved up. If we are
killed during those moves, the janitor or the next job finishes them.
"""

import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from reducer.bundle import attachment, issue, seal
from reducer.bundle.attachment import ISSUE, RECORD, ZIP
from reducer.bundle.folders import EARLIER, HIDDEN, claimed, files_in, new_earlier_folder, replace_text
from reducer.bundle.inventory import edited_files, our_files, read_record
from reducer.bundle.record import Record
from reducer.bundle.upgrade import JOURNAL, read_journal
from reducer.confinement import confined, is_inside
from reducer.errors import BadInput
from reducer.runtime.workers.janitor import move_up
from reducer.runtime.workspace import Workspace

OTHER_FAILURES, EVIDENCE = "other-failures", "evidence"
#: The folders that are never in the zip.
_LOCAL_FOLDERS = (f"{OTHER_FAILURES}/", f"{EVIDENCE}/")
WORKAROUND_MODULE = "workaround.mlir"
#: Where our text goes once the user has edited issue.md.
NEW_ISSUE = "issue.new.md"
_COMMITTED = f"{HIDDEN}committed"
#: Writes the local bundle into the first folder, and gives the zip's files. It may make those in the second.
WriteFiles = Callable[[Path, Path], Mapping[str, Path]]


def remove_bundle(folder: Path) -> None:
    """Removes our files from a bundle, and the folder too unless the user has files in it."""
    _remove(folder, our_files(folder) - edited_files(folder))
    with suppress(OSError):
        folder.rmdir()


class Bundle:
    """One job's hold on its output folder. Entering it checks the folder, and refuses a second job."""

    def __init__(self, folder: Path, workspace: Workspace, read_from: Iterable[Path] = ()) -> None:
        self.given, self.folder, self.workspace = folder, folder.resolve(), workspace
        #: Whether the folder holds this job's result, or that of the run which it resumes.
        self.is_saved = False
        #: Tells the user what has become of a file of theirs.
        self.tell: Callable[[str], None] = lambda text: None
        self._claim = ExitStack()
        for path in read_from:
            if path.resolve().is_relative_to(self.folder):
                raise BadInput(f"{path} lies in {folder}, which would be rewritten; choose another folder with -o")

    def __enter__(self) -> Self:
        with ExitStack() as claim:
            claim.enter_context(claimed(self.given))
            self._finish_commit()
            others = [path for path in self.folder.iterdir() if not path.name.startswith((HIDDEN, EARLIER))]
            if read_record(self.folder) is None and others:
                raise BadInput(f"{self.given} is not empty and is not a bundle of ours; choose another folder with -o")
            self.workspace.move_up_at_end(self.folder / _COMMITTED)
            self._claim = claim.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._claim.close()

    def path(self, name: str) -> Path:
        """Gives one of its files. Raises `BadInput` if a link leads out of the folder."""
        return confined(name, self.folder, f"a link in {self.given}")

    @contextmanager
    def clean_copy(self) -> Iterator[Path]:
        """Copies our own files to a scratch folder. Beside the script, a `numpy.py` of someone's would be run."""
        with self.workspace.subfolder() as copy:
            for name in our_files(self.folder) - {ZIP, JOURNAL, WORKAROUND_MODULE}:
                if not name.startswith(_LOCAL_FOLDERS):
                    (copy / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(self.folder / name, copy / name)
            yield copy

    def keep_earlier_run(self) -> None:
        """Goes on from what the folder holds. The journal is written anew, in today's format and in whole lines."""
        lines = read_journal(self.path(JOURNAL))
        replace_text(self.path(JOURNAL), "".join(f"{json.dumps(line)}\n" for line in lines))
        self.is_saved = True

    def append_to_journal(self, entry: Mapping[str, Any]) -> None:
        """Adds a line to the resume journal, once there is one."""
        if self.is_saved:
            with self.path(JOURNAL).open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry) + "\n")

    def save(self, record: Record, published: Record, write_files: WriteFiles, header: Mapping[str, Any]) -> Record:
        """Replaces the bundle, and gives the stored record. `header` starts the journal, and says what was asked."""
        self._finish_commit()
        with self._staging() as staged, self._staging() as scratch:
            attachment.write(published, write_files(staged, scratch), scratch, staged)
            old, edited, kept = our_files(self.folder), edited_files(self.folder), set[str]()
            if self.is_saved:
                kept = {name for name in old if name == JOURNAL or name.startswith(f"{OTHER_FAILURES}/")}
            else:
                (staged / JOURNAL).write_text(json.dumps(header) + "\n", "utf-8")
                if old and (why := self._why_it_must_stay(header, edited)):
                    self._move_aside(old, why)
                edited = set()
            record = self._commit(record, staged, old, edited, kept, is_sealed=True)
        _remove(self.folder, old - {*record["files"], JOURNAL} - edited)
        return record

    def amend(self, changes: Mapping[str, Any]) -> None:
        """Sets fields of the stored record and of the published one, and renders issue.md and the zip again."""
        record: Any = read_record(self.folder)
        old, edited, is_sealed = our_files(self.folder), edited_files(self.folder), seal.holds(record)
        with self._staging() as staged, self._staging() as scratch:
            source, members = scratch, set[str]()
            if ZIP in old:
                with suppress(zipfile.BadZipFile), zipfile.ZipFile(self.folder / ZIP) as archive:
                    archive.extractall(scratch)
                members = files_in(scratch)
            elif "digests" not in record:
                # It is an attachment that has been unzipped.
                source, members = self.folder, old - {JOURNAL, WORKAROUND_MODULE}
                rendered = issue.render(record, {name: source / name for name in members})
                edited = {ISSUE} if ISSUE in old and (source / ISSUE).read_bytes() != rendered.encode() else set()
            published: Any = read_record(source)
            if published and "repro.mlir" in members:
                paths = {name: source / name for name in members if not name.startswith(_LOCAL_FOLDERS)}
                published |= changes
                if changes.get("workaround"):
                    published["workaround"] = {**changes["workaround"], "flags": published["flags"]}
                attachment.write(published, paths, scratch, staged)
            self._commit(record | changes, staged, old, edited, old, is_sealed)

    def _why_it_must_stay(self, header: Mapping[str, Any], edited: set[str]) -> str | None:
        """Says why the old bundle is kept. Only the untouched result of the very same job is replaced."""
        if edited:
            return f"with your edits to {', '.join(sorted(edited))}"
        asked = {}
        with suppress(OSError, ValueError, KeyError, TypeError, BadInput), self.path(JOURNAL).open("rb") as file:
            asked = dict(json.loads(file.readline())["asked"])
        if asked.get("module") != header["asked"]["module"]:
            return "of another module"
        is_alike = all(header["asked"].get(name, value) == value for name, value in asked.items())
        return None if is_alike else "made with other inputs or options"

    def _move_aside(self, names: set[str], why: str) -> None:
        aside = new_earlier_folder(self.folder)
        # The record stays until the new one takes its place, so that the folder is always known to be a bundle.
        shutil.copy2(self.folder / RECORD, aside / RECORD)
        for name in names - {RECORD}:
            os.renames(self.folder / name, aside / name)
        self.tell(f"{self.given} held a bundle {why}; that is now in {self.given / aside.name}")

    def _commit(
        self, record: Record, staged: Path, old: set[str], edited: set[str], kept: set[str], is_sealed: bool
    ) -> Record:
        """Adds the record to the staged files, and moves them into the folder, where `kept` stay as they are."""
        if ISSUE in edited and (staged / ISSUE).exists():
            (staged / ISSUE).rename(staged / NEW_ISSUE)
            kept = kept | {ISSUE}
            self.tell(f"you have edited {self.given / ISSUE}, so it is kept; ours is {NEW_ISSUE}, and is in the zip")
        new = files_in(staged) | {RECORD}
        record = {**record, "files": sorted((new | kept) - {JOURNAL})}
        record.pop("seal", None)
        # An edited file has no digest that fits, and so is known as edited the next time too.
        digests = {name: seal.file_digest(self.folder / name) for name in kept - new - edited - {JOURNAL}}
        digests |= {name: seal.file_digest(staged / name) for name in new - {JOURNAL, RECORD}}
        record["digests"] = dict(sorted({**digests, RECORD: seal.record_digest(record)}.items()))
        if is_sealed and (signed := seal.of(record)):
            record["seal"] = signed
        (staged / RECORD).write_text(json.dumps(record, indent=2) + "\n", "utf-8")
        for name in sorted(new):
            self._make_room(name, is_ours=name in old - edited)
        staged.rename(self.folder / _COMMITTED)
        self.is_saved = True
        move_up(str(self.folder / _COMMITTED))
        return record

    def _make_room(self, name: str, is_ours: bool) -> None:
        """Renames a file or a link of the user's that lies where one of our files or folders is to go."""
        *folders, file = (self.folder / part for part in [*Path(name).parents[-2::-1], Path(name)])
        in_the_way = (path for path in folders if path.is_symlink() or (path.exists() and not path.is_dir()))
        path = next(in_the_way, None if is_ours else file)
        if path and os.path.lexists(path):
            number = 1
            while os.path.lexists(theirs := path.with_name(f"{path.name}.yours-{number}")):
                number += 1
            path.rename(theirs)
            self.tell(f"your {self.given / path.relative_to(self.folder)} is now {theirs.name}")

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix=HIDDEN, dir=self.folder) as name:
            self.workspace.remove_at_end(Path(name))
            yield Path(name)

    def _finish_commit(self) -> None:
        committed = self.folder / _COMMITTED
        targets = (self.folder / Path(place).relative_to(committed) for place, _, _ in os.walk(committed))
        if committed.is_symlink() or not all(is_inside(target, self.folder) for target in targets):
            raise BadInput(f"a link in {self.given} leads out of it; remove {self.given / _COMMITTED}")
        move_up(str(committed))

    def discard(self) -> None:
        """Takes back what was saved, when it has turned out to be no bug of the target's."""
        if self.is_saved:
            _remove(self.folder, our_files(self.folder) - edited_files(self.folder))


def _remove(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (folder / parent).rmdir()
