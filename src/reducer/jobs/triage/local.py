"""Runs tasks in processes on this machine. A module that brings its process down costs only its own answer."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection

from reducer.jobs.triage.summary import Answer
from reducer.jobs.triage.tasks import Task, perform, unjudged


class Local:
    """One executor of one process for each job, because the death of a process breaks its whole executor."""

    def __init__(self, processes: int) -> None:
        self.width = processes
        # Closing our end tells every process to end, as our own death does.
        self._their_end, self._lifeline = multiprocessing.Pipe(duplex=False)
        self._executors = [self._executor() for _ in range(processes)]

    def _executor(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _end_with, (self._their_end,))

    def run(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Answer]]:
        """Yields each task with its answer, as they finish."""
        waiting, idle = list(reversed(tasks)), list(reversed(range(self.width)))
        running: dict[Future[Answer], tuple[Task, int]] = {}
        while waiting or running:
            while waiting and idle:
                task, slot = waiting.pop(), idle.pop()
                running[self._executors[slot].submit(perform, task)] = task, slot
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task, slot = running.pop(future)
                idle.append(slot)
                if isinstance(future.exception(), BrokenProcessPool):
                    self._executors[slot] = self._executor()
                    yield task, unjudged("the process that worked on it died")
                else:
                    yield task, future.result()

    def close(self) -> None:
        """Ends the processes. Each job's janitor clears up after it."""
        self._lifeline.close()
        for executor in self._executors:
            executor.shutdown()


def _end_with(lifeline: Connection) -> None:
    def watch() -> None:
        lifeline.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
