"""Reads every stored file in today's format. All that is known of older formats is here."""

import json
import re
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from reducer.bundle import seal
from reducer.bundle.attachment import RECORD, ZIP
from reducer.bundle.folders import files_in
from reducer.errors import BadInput

JOURNAL, TRIAGE, TRIAGE_JOURNAL = "resume.jsonl", "triage.json", "triage.jsonl"
#: Today's format of each file.
FORMATS = {RECORD: 2, JOURNAL: 2, TRIAGE: 1, TRIAGE_JOURNAL: 1}
#: What release 5ddce14 wrote, which kept no list of its files.
_FIRST_FILES = re.compile(
    r"repro\.(mlir|onnx|onnx\.data|sh|py|zip)|compare\.py|(inputs|expected|actual|allowed|passing-inputs)\.npz"
    r"|passing\.mlir|issue\.md|result\.json|inputs/arg\d+\.(npy|bin)"
    r"|other-failures/[\w-]+-[0-9a-f]{8}/(repro\.mlir|repro\.onnx|repro\.onnx\.data|inputs\.npz|failure\.txt)"
)


def upgrade(name: str, stored: Any, folder: Path) -> Any:
    """Brings what the file `name` in a folder holds to today's format. Raises `BadInput` for any later one.

    A journal is the list of its lines, of which the first has the format.
    """
    with suppress(KeyError, TypeError, AttributeError):
        found = (stored[0] if isinstance(stored, list) else stored)["format"]
        if found in range(1, FORMATS[name] + 1):
            return _FROM_FORMAT_1[name](stored, folder) if found == 1 and name in _FROM_FORMAT_1 else stored
    raise BadInput(f"{folder / name} is damaged, or from a newer reduce-repro")


def read_journal(path: Path) -> list[dict[str, Any]]:
    """Reads a journal's whole lines. A kill, or a full disk, can cut one short."""
    lines = []
    for line in path.read_text("utf-8", errors="replace").splitlines():
        with suppress(ValueError):
            lines.append(json.loads(line))
    return list(upgrade(path.name, lines or [{}], path.parent))


def _record(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    held = dict(stored["held"])
    # Without exact symptoms, "non-finite" stands for both directions.
    broad = [*held["symptoms"], "finite"] if "non-finite" in held["symptoms"] else held["symptoms"]
    held["symptoms"] = held.pop("exact_symptoms", sorted(broad))
    record = {"blame": None, "workaround": None, "machine": {}, "secret_env": [], **stored}
    record |= {"format": FORMATS[RECORD], "held": held}
    if held["signal"] and " < " in held["message"]:
        # The first of two stack frames may be an accessor, which is now left out.
        held["message_starts_with"] = held["message"].partition(" < ")[2]
    if "report" not in stored:
        # Release 5ddce14 read less out of the same diagnostics, and kept names that the compiler made up.
        held["message_starts_with"] = "" if held["signal"] else held["message"].partition('"')[0]
        record["files"] = stored.get("files") or sorted(filter(_FIRST_FILES.fullmatch, files_in(folder)))
        record["identity"] = f"{stored['kind']}: {stored['signature']}" if held["message"] else None
    if ZIP in (ours := set(record["files"]) & files_in(folder)):
        unedited = _like_the_zip(folder, ours)
        record["digests"] = {name: seal.file_digest(folder / name) for name in unedited}
        if RECORD in unedited:
            record["digests"][RECORD] = seal.record_digest(record)
    return record


def _like_the_zip(folder: Path, ours: set[str]) -> set[str]:
    """Lists the files that have not been edited. The zip has a copy of most, and was written after the others."""
    with suppress(zipfile.BadZipFile, zlib.error), zipfile.ZipFile(folder / ZIP) as archive:
        zipped, written = ours & set(archive.namelist()), (folder / ZIP).stat().st_mtime
        sized = (name for name in zipped if archive.getinfo(name).file_size == (folder / name).stat().st_size)
        alike = {name for name in sized if archive.read(name) == (folder / name).read_bytes()}
        return alike | {name for name in ours - zipped if (folder / name).stat().st_mtime <= written}
    return set()


def _journal(lines: list[dict[str, Any]], folder: Path) -> list[dict[str, Any]]:
    """Makes the rejections of format 1's one cache the real test's, for whichever bug is resumed."""
    header, *entries = lines
    upgraded = ({"bug": None, "test": "target", **entry} if "rejected" in entry else entry for entry in entries)
    return [{**header, "format": FORMATS[JOURNAL]}, *upgraded]


_FROM_FORMAT_1: dict[str, Callable[[Any, Path], Any]] = {RECORD: _record, JOURNAL: _journal}
