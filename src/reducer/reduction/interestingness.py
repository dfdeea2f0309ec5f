"""What the search asks of an interestingness test."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from reducer.ir import Case
from reducer.reduction.passes.base import PassContext
from reducer.runtime.attempt import Cancellation

#: What a test knows of a failing case. The search only hands it back.
F = TypeVar("F")


@dataclass(frozen=True)
class Finding(Generic[F]):
    """A case that shows the bug, and how it does."""

    case: Case
    failure: F
    #: Whether only a proxy test has accepted it. It is then never written as a result.
    is_provisional: bool = False


@dataclass(frozen=True)
class Uninteresting:
    """A candidate that need not be tried again."""

    why: str


@dataclass(frozen=True)
class Unknown:
    """No answer. It is evidence of nothing."""

    why: str
    #: Whether the cause may pass, as a lack of memory does; and whether the cause is the time-out.
    is_transient: bool = False
    timed_out: bool = False


class Rejections(Protocol):
    """The digests of the candidates that one test has found uninteresting."""

    def __contains__(self, digest: object) -> bool: ...

    def add(self, digest: str) -> None:
        """Takes note of one. The search calls this in its own order, whatever the number of jobs."""


class Test(Protocol[F]):
    """Decides which candidates still show one bug. It is fixed when it is made, and a variant wraps it."""

    @property
    def rejected(self) -> Rejections:
        """Its own cache."""

    def __call__(
        self, candidate: Case, best: Finding[F], keeps_values: bool, cancellation: Cancellation
    ) -> Finding[F] | Uninteresting | Unknown:
        """Judges a candidate that was made from `best`. With `keeps_values`, its values are as recorded there."""

    def context(self, best: Finding[F]) -> PassContext:
        """Tells the passes what is known of the best case."""


class RealTest(Test[F], Protocol[F]):
    """A test that has the last word."""

    def confirm(self, found: Finding[F], seconds: float) -> Finding[F] | None:
        """Judges a provisional finding in full. Gives None unless it fails within `seconds`."""


class ProxyTest(Test[F], Protocol[F]):
    """A cheaper test, whose findings are provisional."""

    #: Whether a candidate that it rejects cannot have the bug.
    has_no_false_negatives: bool
    #: The names of the passes for whose candidates it is no cheaper. They wait until the others have ended.
    slow_passes: Collection[str]

    def shows(self, best: Finding[F]) -> bool:
        """Says whether it can see the bug in this case."""
