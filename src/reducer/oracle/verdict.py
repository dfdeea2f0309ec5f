"""What the oracle says of one case."""

from dataclasses import dataclass
from enum import Enum

from reducer.errors import CannotJudge
from reducer.oracle.comparison import Comparison
from reducer.oracle.signature import Signature


class Opinion(Enum):
    """What a second reference makes of a mismatch."""

    NONE = "none"
    AGREES = "agrees with the reference"
    SIDES_WITH_TARGET = "agrees with the target"
    DIFFERS = "differs from both"


@dataclass(frozen=True)
class Failure:
    signature: Signature
    diagnostics: str = ""
    #: For a mismatch: each result, who gave the expected ones, and who was asked next.
    comparisons: tuple[Comparison, ...] = ()
    reference: str = ""
    second_reference: str = ""
    opinion: Opinion = Opinion.NONE
    #: What a candidate may keep but not newly acquire.
    traits: frozenset[str] = frozenset()
    #: How long it took to judge a candidate.
    seconds: float = 0

    @property
    def kind(self) -> str:
        return self.signature.kind

    @property
    def wrong(self) -> dict[int, tuple[int, ...]]:
        return {position: c.first_wrong for position, c in enumerate(self.comparisons) if c.is_wrong}


@dataclass(frozen=True)
class Passed:
    #: Why a difference, if there was one, is not the target's fault.
    excuse: str = ""
    #: The top-level ops of the flattened case whose results the spec leaves open, if those are the excuse.
    open_ops: frozenset[int] = frozenset()
    #: Whether the excuse is wide enough for a real fault to hide behind it.
    hides_much: bool = False


class NoAnswer(CannotJudge):
    """A case could not be judged just now. That says nothing about it."""
