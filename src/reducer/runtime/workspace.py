"""The scratch folder and the child processes of one job. Neither outlives it, even after `kill -9`."""

import contextlib
import itertools
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from shutil import rmtree
from typing import Any, Self, TypeVar

from reducer.ir import Data
from reducer.runtime import memory

WORKERS = Path(__file__).parent / "workers"
_T = TypeVar("_T")
#: onnxruntime would report on its use, and a symbolizer would ask these servers about the stack of a crash.
_SEND_NOTHING = {"ORT_DISABLE_TELEMETRY": "1", "DEBUGINFOD_URLS": ""}
#: A path that a shell, a flag file and a list of options all take as it is.
_PLAIN_PATH = re.compile(r"[\w./-]+", re.ASCII)


class Workspace:
    """Workers live in the `warm` workspace, if one is given, so that a batch of jobs starts each engine once."""

    def __init__(self, warm: "Workspace | None" = None) -> None:
        self.warm = warm or self
        #: The limit on the resident memory of one compile or run.
        self.max_memory = memory.default_limit()
        self._shared: dict[Hashable, Any] = {}
        self.folder = Path(tempfile.mkdtemp(prefix="reduce-repro-"))
        self._names = itertools.count()
        self._lock = threading.RLock()
        self._stored: dict[str, Path] = {}
        self._closing = contextlib.ExitStack()
        command = [sys.executable, "-I", "-S", str(WORKERS / "janitor.py")]
        self._janitor = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, bufsize=0)
        self.remove_at_end(self.folder)
        if not _PLAIN_PATH.fullmatch(str(self.folder)):
            self.folder = self._plain_link_to(self.folder)
        self._core_limit = resource.getrlimit(resource.RLIMIT_CORE)
        resource.setrlimit(resource.RLIMIT_CORE, (0, self._core_limit[1]))

    def _plain_link_to(self, folder: Path) -> Path:
        """Gives a folder a second name, since IREE hands its temporary files' paths to a shell unquoted."""
        self.remove_at_end(holder := Path(tempfile.mkdtemp(prefix="reduce-repro-", dir="/tmp")))
        (link := holder / "scratch").symlink_to(folder)
        return link

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._janitor.communicate()
        self._closing.close()
        resource.setrlimit(resource.RLIMIT_CORE, self._core_limit)

    def shared(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """Gives the one object of this key, and makes it the first time."""
        with self._lock:
            if key not in self._shared:
                self._shared[key] = make()
            found: _T = self._shared[key]
            return found

    def at_end(self) -> contextlib.ExitStack:
        """Gives the stack of what is closed with the workspace."""
        return self._closing

    def _tell_janitor(self, order: str, subject: object) -> None:
        assert self._janitor.stdin
        with contextlib.suppress(ValueError, BrokenPipeError):
            self._janitor.stdin.write(f"{order} {os.fsencode(str(subject)).hex()}\n".encode())

    def remove_at_end(self, path: Path) -> None:
        """Has the janitor remove a folder."""
        self._tell_janitor("remove", path)

    def move_up_at_end(self, folder: Path) -> None:
        """Has the janitor finish moving a folder's files into its parent, should we die halfway."""
        self._tell_janitor("move", folder)

    def path(self, suffix: str = "") -> Path:
        """Gives a new path in the scratch folder."""
        return self.folder / f"{next(self._names)}{suffix}"

    @contextlib.contextmanager
    def subfolder(self) -> Iterator[Path]:
        """Gives a new folder for the length of the block."""
        (folder := self.path()).mkdir()
        try:
            yield folder
        finally:
            rmtree(folder, ignore_errors=True)

    def spawn(self, command: Sequence[object], env: Mapping[str, str], **options: Any) -> subprocess.Popen[bytes]:
        """Starts a process in a group of its own. The caller ends it with `reap`."""
        options = {"stdin": subprocess.DEVNULL, "cwd": self.folder, **options}
        variables = {**os.environ, **_SEND_NOTHING, "TMPDIR": str(self.folder), **env}
        process = subprocess.Popen(list(map(str, command)), env=variables, start_new_session=True, **options)
        self._tell_janitor("watch", process.pid)
        return process

    def reap(self, process: subprocess.Popen[bytes]) -> None:
        """Ends a process that `spawn` started, with all its children."""
        kill_group(process.pid)
        process.wait()
        self._tell_janitor("forget", process.pid)

    def file_of(self, data: Data) -> Path:
        """Gives a file with the raw bytes, written once and removed when the data is."""
        with self._lock:
            key = f"{data.digest}-{id(data)}"
            if key not in self._stored:
                path = self.path(".bin")
                with path.open("wb") as file:
                    file.writelines(data.chunks())
                self._stored[key] = path
                weakref.finalize(data, _discard, self._stored, key)
            return self._stored[key]


def _discard(stored: dict[str, Path], key: str) -> None:
    stored.pop(key).unlink(missing_ok=True)


def kill_group(pid: int) -> None:
    """Kills a process group, if it is still there."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
