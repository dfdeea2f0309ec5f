"""What a bundle's folder holds: its record, the files that we wrote, and which of them the user has edited."""

import json
from pathlib import Path
from typing import cast

from reducer.bundle import seal
from reducer.bundle.attachment import ISSUE, RECORD, ZIP
from reducer.bundle.folders import files_in
from reducer.bundle.record import TOOL, Record
from reducer.bundle.upgrade import JOURNAL, upgrade
from reducer.confinement import confined


def read_record(folder: Path) -> Record | None:
    """Reads the result.json of one of our bundles, and gives None for any other folder."""
    try:
        record = json.loads(confined(RECORD, folder, f"a link in {folder}").read_text("utf-8"))
    except (OSError, ValueError):
        return None
    if not isinstance(record, dict) or record.get("tool") != TOOL:
        return None
    return cast(Record, upgrade(RECORD, record, folder))


def our_files(folder: Path) -> set[str]:
    """Lists the files in a bundle that we wrote, by their relative paths."""
    if (record := read_record(folder)) is None:
        return set()
    return files_in(folder) & {*record.get("files", ()), JOURNAL}


def edited_files(folder: Path) -> set[str]:
    """Lists those of our files that are no longer as we wrote them."""
    if (record := read_record(folder)) is None:
        return set()
    digests = {name: seal.file_digest(folder / name) for name in our_files(folder) - {JOURNAL}}
    digests[RECORD] = seal.record_digest(record)
    return {name for name, digest in digests.items() if record.get("digests", {}).get(name) != digest}


def is_trusted(folder: Path) -> bool:
    """Says whether this user's own run wrote a bundle, and all that its repro.sh runs is as it was."""
    record = read_record(folder)
    return record is not None and seal.holds(record) and edited_files(folder) <= {ISSUE, ZIP}
