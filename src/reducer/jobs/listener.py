"""How a job tells of its progress. The base class says nothing."""

from collections.abc import Callable
from typing import Self


class Listener:
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def notice(self, text: str) -> None:
        """Something that the user should know."""

    def fact(self, text: str) -> None:
        """A line of the job's own account: what it uses and what it has found."""

    def doing(self, activity: str) -> None:
        pass

    def reached(self, size: str, by_pass: str = "") -> None:
        pass

    def counts_compiles_with(self, count: Callable[[], int]) -> None:
        pass
