"""Tries things in parallel, with the answer that trying them one by one would give."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass
from typing import Generic, TypeVar

from reducer.runtime.attempt import Cancellation

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class OutOfTime(Exception):
    """The deadline has passed."""


@dataclass
class _Entry(Generic[_Item, _Result]):
    """A try that has been started."""

    item: _Item
    cancellation: Cancellation
    future: Future[_Result]


def in_order(
    items: Iterable[_Item],
    attempt: Callable[[_Item, Cancellation], _Result],
    wins: Callable[[_Result], bool],
    executor: Executor,
    jobs: int,
    deadline: float | None = None,
) -> Iterator[tuple[_Item, _Result]]:
    """Yields each item with its result, up to the first that wins. Tries that it has overtaken are cancelled."""
    waiting = iter(items)
    entries: list[_Entry[_Item, _Result]] = []
    closed = False
    try:
        while True:
            while entries and entries[0].future.done():
                entry = entries.pop(0)
                yield entry.item, entry.future.result()
                if wins(entry.future.result()):
                    return
            for position, entry in enumerate(entries):
                if entry.future.done() and (entry.future.exception() or wins(entry.future.result())):
                    closed = True
                    for overtaken in entries[position + 1 :]:
                        overtaken.cancellation.request()
                    break
            running = [entry.future for entry in entries if not entry.future.done()]
            if deadline is not None and time.monotonic() >= deadline:
                raise OutOfTime
            if not closed and len(running) < jobs:
                try:
                    item = next(waiting)
                except StopIteration:
                    closed = True
                else:
                    cancellation = Cancellation()
                    entries.append(_Entry(item, cancellation, executor.submit(attempt, item, cancellation)))
            elif not entries:
                return
            elif not entries[0].future.done():
                wait(running, deadline and deadline - time.monotonic(), FIRST_COMPLETED)
    finally:
        for entry in entries:
            entry.cancellation.request()
