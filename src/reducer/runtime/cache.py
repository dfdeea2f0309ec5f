"""Virtual environments that are made once and then kept in the user's cache folder."""

import fcntl
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

PYTHON_VERSION = f"{sys.version_info[0]}.{sys.version_info[1]}"


def cached(kind: str, name: str, create: Callable[[Path], None], python_version: str = PYTHON_VERSION) -> Path:
    """Gives the environment of this kind and name. If it is not there, one process has `create` make it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "reduce-repro"
    folder = cache / kind / re.sub(r"[^\w.]+", "-", f"{name}-py{python_version}")
    if _is_ready(folder):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _is_ready(folder):
            shutil.rmtree(folder, ignore_errors=True)
            try:
                create(folder)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            (folder / "ready").touch()
    return folder


def _is_ready(folder: Path) -> bool:
    # Its interpreter is a link to the one that made it, which may have been removed since.
    return (folder / "ready").exists() and (folder / "bin/python").exists()
