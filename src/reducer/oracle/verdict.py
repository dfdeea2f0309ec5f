"""What the oracle says of one case."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from reducer.errors import CannotJudge
from reducer.failure_kind import FailureKind
from reducer.ir import Data
from reducer.oracle.comparison import Comparison
from reducer.oracle.signature import Signature
from reducer.runtime.outcome import Hazard, Inconclusive


class Opinion(Enum):
    """What a second reference makes of a mismatch."""

    NONE = "none"
    AGREES = "agrees with the reference"
    SIDES_WITH_TARGET = "agrees with the target"
    #: As IREE and XLA do. That is one witness, and not two.
    SHARES_CODE_WITH_TARGET = "agrees with the target, with which it shares code"
    DIFFERS = "differs from both"


@dataclass(frozen=True)
class Failure:
    """How a case fails."""

    signature: Signature
    diagnostics: str = ""
    #: For a mismatch: each result, who gave the expected ones, and who was asked next.
    comparisons: tuple[Comparison, ...] = ()
    reference: str = ""
    second_reference: str = ""
    opinion: Opinion = Opinion.NONE
    #: The names of the ops that get an index out of range.
    out_of_range_ops: frozenset[str] = frozenset()
    #: Undefined and other delicate behaviour, which a candidate may keep but not newly acquire.
    undefined_behaviour: frozenset[str] = frozenset()
    #: Whether some elements differ too that the spec leaves open.
    has_open_elements: bool = False
    #: The narrow type, if summing in that would explain a mismatch, and the language sums in f32.
    narrow_accumulator: str = ""
    #: Whether a loop was too long for all its iterations to be searched for undefined behaviour.
    has_unseen_iterations: bool = False
    hazard: Hazard | None = None
    #: Whether its repeats have given other wrong values.
    values_vary: bool = False
    #: How long it took to judge, with a compile.
    seconds: float = 0

    @property
    def kind(self) -> FailureKind:
        """The kind of failure."""
        return self.signature.kind

    def caused_by(self, hazard: Hazard) -> "Failure":
        """Makes a hazard's kind a part of the signature."""
        return replace(self, signature=replace(self.signature, message=hazard.kind), hazard=hazard)

    @property
    def is_plain_to_see(self) -> bool:
        """Whether some error is so large that nobody would take it for rounding."""
        return any(comparison.is_plain_to_see for comparison in self.comparisons)

    @property
    def actual(self) -> tuple[Data, ...]:
        """The target's results."""
        return tuple(comparison.actual for comparison in self.comparisons)

    @property
    def wrong(self) -> dict[int, tuple[int, ...]]:
        """The first wrong element of each wrong result, by the result's position."""
        return {position: c.first_wrong for position, c in enumerate(self.comparisons) if c.is_wrong}


@dataclass(frozen=True)
class Closeness:
    """How near a passing target came to the reference."""

    reference: str
    #: The largest error, what was allowed at that place, and the place.
    error: float = 0
    bound: float = 0
    place: str = ""
    #: Whether some result's bound is too wide to mean anything.
    is_too_wide: bool = False

    @classmethod
    def of(cls, comparisons: Sequence[Comparison], reference: str) -> "Closeness":
        """Sums up the comparisons of all results."""
        errors = [(*comparison.largest_error, position) for position, comparison in enumerate(comparisons)]
        error, bound, index, position = max(errors, default=(0, 0, (), 0))
        place = f"result {position}{list(index) if index else ''}"
        return cls(reference, error, bound, place, any(c.is_too_wide for c in comparisons))


@dataclass(frozen=True)
class Passed:
    """A case shows no bug."""

    #: Why a difference, if there was one, is not the target's fault.
    tolerated_difference: str = ""
    #: The top-level ops of the flattened case whose results the spec leaves open, if the difference comes from those.
    open_ops: frozenset[int] = frozenset()
    #: Whether what is tolerated is wide enough for a real fault to hide behind it.
    may_mask_faults: bool = False
    #: None where no values were compared.
    closeness: Closeness | None = None
    #: What else was tested and found right.
    also_tested: str = ""
    #: What no generated input has reached.
    not_reached: tuple[str, ...] = ()
    #: Whether each top-level op has been found right on the target's own operands.
    is_checked_by_op: bool = False
    #: The library calls that were cut out, since no reference can run them.
    not_judged: str = ""

    @property
    def is_inconclusive(self) -> bool:
        """Whether a known bug could still be there, behind open behaviour or a wide bound."""
        return bool(self.open_ops) or (self.may_mask_faults and not self.is_checked_by_op)


Verdict = Failure | Passed | Inconclusive


class NoAnswer(CannotJudge):
    """A case could not be judged just now. That says nothing about it."""
