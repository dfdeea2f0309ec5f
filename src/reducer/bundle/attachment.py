"""repro.zip and issue.md, which are all that is published."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path

from reducer.bundle import issue
from reducer.bundle.record import Record

ISSUE, RECORD, ZIP = "issue.md", "result.json", "repro.zip"
#: Random floats do not compress, and trying is slow.
_COMPRESSED_BYTES = 32 << 20


def write(record: Record, members: Mapping[str, Path], scratch: Path, folder: Path) -> None:
    """Writes issue.md and the zip into `folder`, from the published record and the published files."""
    record = {**record, "files": sorted({*members, ISSUE, RECORD})}
    text = issue.render(record, members)
    (folder / ISSUE).write_text(text, "utf-8")
    (scratch / RECORD).write_text(json.dumps(record, indent=2) + "\n", "utf-8")
    write_zip(folder / ZIP, {**members, ISSUE: folder / ISSUE, RECORD: scratch / RECORD})


def write_zip(target: Path, members: Mapping[str, Path]) -> None:
    """Writes a zip, with its members in the order of their names."""
    with zipfile.ZipFile(target, "w") as archive:
        for name, path in sorted(members.items()):
            archive.write(
                path, name, zipfile.ZIP_DEFLATED if path.stat().st_size < _COMPRESSED_BYTES else zipfile.ZIP_STORED
            )
