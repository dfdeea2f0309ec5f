"""What the search asks of an interestingness test."""

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from reducer.ir.case import Case
from reducer.reduction.passes.base import PassContext
from reducer.runtime.attempt import Cancellation
from reducer.runtime.outcome import Inconclusive

#: What a test knows of a failing case. The search only hands it back.
F = TypeVar("F")


@dataclass(frozen=True)
class Finding(Generic[F]):
    """A case that shows the bug, and how it does."""

    case: Case
    failure: F


@dataclass(frozen=True)
class Uninteresting:
    """A case that does not show the bug."""

    why: str


class Interestingness(Protocol[F]):
    """Decides which candidates still show one bug."""

    #: The digests of the candidates that need not be tried again.
    rejected: set[str]

    def test(
        self, case: Case, best: Finding[F], keeps_values: bool, cancellation: Cancellation
    ) -> Finding[F] | Uninteresting | Inconclusive:
        """Judges a candidate that was made from `best`. With `keeps_values`, its values are as recorded there."""

    def remember(self, digest: str) -> None:
        """Takes note of an uninteresting candidate. Called in the search's order, whatever the number of jobs."""

    def context(self, best: Finding[F]) -> PassContext:
        """Tells the passes what is known of the best case."""
