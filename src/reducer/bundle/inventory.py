"""What a bundle's folder holds: its record, the files that we wrote, and which of them the user has edited."""

import hashlib
import json
import os
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import cast

from reducer.bundle import seal
from reducer.bundle.attachment import ISSUE, RECORD, ZIP
from reducer.bundle.record import FORMAT, TOOL, Record
from reducer.confinement import confined
from reducer.errors import BadInput

JOURNAL = "resume.jsonl"
#: What the first release wrote, which kept no list of its files.
_FIRST_RELEASES_FILES = re.compile(
    r"repro\.(mlir|onnx|onnx\.data|sh|py|zip)|compare\.py|(inputs|expected|actual|allowed|passing-inputs)\.npz"
    r"|passing\.mlir|issue\.md|result\.json|resume\.jsonl|inputs/arg\d+\.(npy|bin)"
    r"|other-failures/[\w-]+-[0-9a-f]{8}/(repro\.mlir|repro\.onnx|repro\.onnx\.data|inputs\.npz|failure\.txt)"
)


def read_record(folder: Path) -> Record | None:
    """Reads the result.json of one of our bundles, and gives None for any other folder."""
    try:
        record = json.loads(confined(RECORD, folder, f"a link in {folder}").read_text("utf-8"))
    except (OSError, ValueError):
        return None
    if not isinstance(record, dict) or record.get("tool") != TOOL:
        return None
    if record.get("format") != FORMAT:
        raise BadInput(f"{folder} is a bundle of format {record.get('format')}, from a newer reduce-repro")
    return cast(Record, record)


def files_in(folder: Path) -> set[str]:
    """Lists a folder's files by their relative paths. We write no links, and follow none."""
    paths = (Path(place, name) for place, _, names in os.walk(folder) for name in names)
    return {str(path.relative_to(folder)) for path in paths if path.is_file() and not path.is_symlink()}


def our_files(folder: Path) -> set[str]:
    """Lists the files in a bundle that we wrote, by their relative paths."""
    if (record := read_record(folder)) is None:
        return set()
    present = files_in(folder)
    return (
        present & {*record["files"], JOURNAL}
        if "files" in record
        else set(filter(_FIRST_RELEASES_FILES.fullmatch, present))
    )


def record_digest(record: Record) -> str:
    """Digests a record, less the fields that are made from the rest."""
    fields = {name: value for name, value in record.items() if name not in ("digests", "seal")}
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:32]


def edited_files(folder: Path) -> set[str]:
    """Lists those of our files that are no longer as we wrote them."""
    if (record := read_record(folder)) is None:
        return set()
    ours = our_files(folder) - {JOURNAL}
    if "digests" not in record:
        return _unlike_the_zip(folder, ours)
    return {
        name
        for name in ours
        if record["digests"].get(name) != (record_digest(record) if name == RECORD else seal.file_digest(folder / name))
    }


def _unlike_the_zip(folder: Path, ours: set[str]) -> set[str]:
    """A bundle with no digests has a copy of most files in its zip, and wrote the others before the zip."""
    if ZIP in ours:
        with suppress(zipfile.BadZipFile, zlib.error), zipfile.ZipFile(folder / ZIP) as archive:
            zipped, written = ours & set(archive.namelist()), (folder / ZIP).stat().st_mtime
            unlike = {name for name in zipped if archive.read(name) != (folder / name).read_bytes()}
            return unlike | {name for name in ours - zipped if (folder / name).stat().st_mtime > written}
    return ours


def is_trusted(folder: Path) -> bool:
    """Says whether this user's own run wrote a bundle, and all that its repro.sh runs is as it was."""
    record = read_record(folder)
    return record is not None and seal.holds(record) and edited_files(folder) <= {ISSUE, ZIP}
