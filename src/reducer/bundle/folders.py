"""Output folders and files: claimed before the work starts, and never left half written."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reducer.errors import BadInput

#: The start of the names of our temporary files.
HIDDEN = ".reduce-repro-"
#: The start of the names of the folders that hold what an earlier job wrote.
EARLIER = "earlier-"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Creates an output folder and locks it against other jobs. If it is new and stays empty, it is removed again."""
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is a file; choose another folder with -o")
    try:
        created = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise BadInput(f"cannot write {folder}: {error.strerror}") from None
    try:
        if not os.access(folder, os.W_OK):
            raise BadInput(f"cannot write {folder}: it is not a folder that can be written to")
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            created = []
            raise BadInput(
                f"another run is writing to {folder}; wait for it, or choose another folder with -o"
            ) from None
        except OSError:
            # Some network file systems have no locks.
            pass
        yield
    finally:
        with suppress(OSError):
            for path in created:
                path.rmdir()
        os.close(descriptor)


def new_earlier_folder(parent: Path) -> Path:
    """Creates the next of the numbered folders to which an earlier job's files are moved."""
    number = 1
    while os.path.lexists(folder := parent / f"{EARLIER}{number}"):
        number += 1
    folder.mkdir()
    return folder


def replace_text(path: Path, text: str) -> None:
    """Writes a file so that at every moment it is the old one or the new one."""
    # It may be left over, or be someone's link.
    (new := path.with_name(f"{HIDDEN}{path.name}")).unlink(missing_ok=True)
    new.write_text(text, "utf-8")
    new.replace(path)


def files_in(folder: Path) -> set[str]:
    """Lists a folder's files by their relative paths. We write no links, and follow none."""
    paths = (Path(place, name) for place, _, names in os.walk(folder) for name in names)
    return {str(path.relative_to(folder)) for path in paths if path.is_file() and not path.is_symlink()}
