"""Runs tasks in processes on this machine. A module that brings its process down costs only its own answer."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from reducer.backends.workspace import Workspace
from reducer.triage.tasks import Answer, Task, perform, unjudged


class Local:
    def __init__(self, processes: int) -> None:
        self.width = processes
        self._processes: dict[Connection, multiprocessing.process.BaseProcess] = {}

    def run(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Answer]]:
        """Each task with its answer, as they finish."""
        waiting = list(reversed(tasks))
        running: dict[Connection, Task] = {}
        while waiting or running:
            while waiting and len(running) < self.width:
                idle = next((pipe for pipe in self._processes if pipe not in running), None) or self._start()
                running[idle] = waiting.pop()
                with suppress(OSError):
                    idle.send(running[idle])
            ready = wait(list(running))
            for pipe in [pipe for pipe in running if pipe in ready]:
                try:
                    answer = pipe.recv()
                except (EOFError, OSError):
                    answer = unjudged(f"the process that worked on it died (exit status {self._stop(pipe)})")
                yield running.pop(pipe), answer

    def _start(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        with theirs:
            self._processes[ours] = process = context.Process(target=_serve, args=[theirs], daemon=True)
            process.start()
        return ours

    def _stop(self, pipe: Connection) -> int | None:
        # Each job's janitor clears up after it, and a bundle is whole at every moment.
        process = self._processes.pop(pipe)
        process.kill()
        process.join()
        pipe.close()
        return process.exitcode

    def close(self) -> None:
        for pipe in list(self._processes):
            self._stop(pipe)


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with Workspace() as warm, suppress(EOFError, ConnectionError):
        while True:
            pipe.send(perform(pipe.recv(), warm))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
