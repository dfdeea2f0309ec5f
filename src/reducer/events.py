"""How a job tells of its progress, and the notices that it has given."""

from collections.abc import Callable
from typing import NamedTuple, Self


class Events:
    """Receives a job's progress. This base class shows nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def notice(self, text: str) -> None:
        """Tells of something that the user should know."""

    def fact(self, text: str) -> None:
        """Tells what the job uses or has found."""

    def doing(self, activity: str) -> None:
        """Names what the job is busy with."""

    def reached(self, size: str, by_pass: str = "") -> None:
        """Gives the size of the best case so far."""

    def counts_compiles_with(self, count: Callable[[], int]) -> None:
        """Hands over a way to read the number of compiles so far."""


class Notice(NamedTuple):
    """Something that the user should know."""

    text: str
    #: Whether it concerns only the user's own machine, and so stays out of the issue text.
    is_local: bool = False


class Notices:
    """The notices of one job. Each is shown once, and kept for the report."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self._given: list[Notice] = []

    def add(self, text: str, is_local: bool = False) -> None:
        """Shows a notice, unless it has been shown."""
        if text not in self.texts:
            self._given.append(Notice(text, is_local))
            self._events.notice(text)

    @property
    def texts(self) -> list[str]:
        """All of them, in order."""
        return [notice.text for notice in self._given]

    @property
    def public_texts(self) -> list[str]:
        """Those that belong in the issue text."""
        return [notice.text for notice in self._given if not notice.is_local]
