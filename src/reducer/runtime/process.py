"""Runs one command to its end, its time-out or its cancellation."""

import logging
import shlex
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from reducer.runtime import memory
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Inconclusive, Phase, ToolFailure
from reducer.runtime.shortage import shortage_in
from reducer.runtime.workspace import Workspace, kill_group
from reducer.safe_text import without_colour

#: A compiler can dump a whole model into its diagnostics. Its start and end say what happened.
_KEPT_BYTES = 1 << 18
#: A time-out is extended by at most this many times its length.
_MOST_GRANTED = 3
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finished:
    """How a process ended, and what it printed."""

    #: Negative for a signal, None after a time-out.
    status: int | None
    output: str
    #: The memory limit at which it was killed, if it was.
    exceeded_memory: float | None = None

    def failure(self, phase: Phase) -> ToolFailure | Inconclusive:
        """Classifies an end that was no success."""
        if self.exceeded_memory:
            stopped = f"It was stopped when it held over {memory.spelled(self.exceeded_memory)} of memory."
            return ToolFailure(phase, "out-of-memory", f"{stopped}\n{self.output}".strip())
        if self.status is None:
            return ToolFailure(phase, "hang", self.output)
        if self.status == -signal.SIGKILL:
            return Inconclusive("the process was killed, probably for lack of memory", is_transient=True)
        if line := "the file size limit" if self.status == -signal.SIGXFSZ else shortage_in(self.output):
            return Inconclusive(f"it ran short of memory or disk: {line[:300]}", is_transient=True)
        return ToolFailure(phase, "crash" if self.status < 0 else "error", self.output, max(-self.status, 0))


def run(
    workspace: Workspace,
    command: Sequence[object],
    attempt: Attempt,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    kept_bytes: int = _KEPT_BYTES,
) -> Finished:
    """Runs a command. Raises `Cancelled`."""
    attempt.cancellation.check()
    _log.debug("$ %s", shlex.join(map(str, command)))
    log = workspace.path(".log")
    with log.open("wb") as file:
        process = workspace.spawn(
            command, env or {}, stdout=file, stderr=subprocess.STDOUT, cwd=cwd or workspace.folder
        )
    stop = partial(kill_group, process.pid)
    ended, timed_out = threading.Event(), threading.Event()

    def time_out() -> None:
        granted, wait = 0.0, attempt.timeout
        while not ended.wait(wait):
            # On a busy machine, a compile that is merely slow must not pass for a hang.
            wait = min(_seconds_kept_waiting(process.pid), _MOST_GRANTED * attempt.timeout) - granted
            granted += wait
            if wait < attempt.timeout / 50:
                timed_out.set()
                stop()
                return

    # Popen.wait with a time-out polls, which would add milliseconds to every run.
    threading.Thread(target=time_out, daemon=True).start()
    try:
        limit = attempt.max_memory or workspace.max_memory
        with attempt.cancellation.stopping(stop), memory.watching(process.pid, limit, stop) as watch:
            status = process.wait()
        output = read_log(log, 0, kept_bytes)
        return Finished(
            None if timed_out.is_set() else status, output, limit if watch.has_exceeded and status else None
        )
    finally:
        ended.set()
        workspace.reap(process)
        log.unlink(missing_ok=True)


def _seconds_kept_waiting(pid: int) -> float:
    """Reads for how long the process's busiest thread was ready but had no core. Only Linux tells."""
    # A thread can end between the listing and the reading.
    with suppress(OSError):
        threads = [tuple(map(int, path.read_text().split())) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]
        return max(threads, default=(0, 0))[1] / 1e9
    return 0


def read_log(path: Path, start: int = 0, kept_bytes: int = _KEPT_BYTES) -> str:
    """Reads the start and the end of a log."""
    with path.open("rb") as file:
        file.seek(start)
        head = file.read(kept_bytes)
        file.seek(max(path.stat().st_size - kept_bytes, file.tell()))
        return without_colour((head + file.read()).decode(errors="replace"))
