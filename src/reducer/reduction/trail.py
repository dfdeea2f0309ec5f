"""The accepted steps of one search: the one owner of the best case, and the one way back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic

from reducer.ir import Case
from reducer.reduction.interestingness import F, Finding
from reducer.reduction.passes import OP_REMOVAL_PASSES


@dataclass(frozen=True)
class Step(Generic[F]):
    """One accepted reduction."""

    pass_name: str
    finding: Finding[F]
    #: Whether this step and all before it have only removed ops, so that the others are as the user had them.
    is_subgraph: bool


#: Gives a finding back, perhaps with what it has learned of it, or None to reject it.
Check = Callable[[Finding[F]], Finding[F] | None]


class Trail(Generic[F]):
    """The steps from the first finding to the best."""

    def __init__(self, first: Finding[F], on_step: Callable[[Step[F]], None] = lambda step: None) -> None:
        self._steps = [Step("", first, is_subgraph=True)]
        self._on_step = on_step

    @property
    def steps(self) -> Sequence[Step[F]]:
        """All of them, in order."""
        return tuple(self._steps)

    @property
    def best(self) -> Finding[F]:
        """The smallest finding, which may be provisional."""
        return self._steps[-1].finding

    @property
    def confirmed(self) -> Finding[F]:
        """The smallest finding that is not provisional."""
        return next(step.finding for step in reversed(self._steps) if not step.finding.is_provisional)

    @property
    def extracted_subgraph(self) -> Finding[F]:
        """The smallest confirmed finding whose ops are as the user had them."""
        return next(s.finding for s in reversed(self._steps) if s.is_subgraph and not s.finding.is_provisional)

    def add(self, pass_name: str, finding: Finding[F]) -> None:
        """Makes a finding the best one."""
        only_removes = pass_name in OP_REMOVAL_PASSES and _keeps_regions(self.best.case, finding.case)
        self._steps.append(Step(pass_name, finding, self._steps[-1].is_subgraph and only_removes))
        self._on_step(self._steps[-1])

    def rewind_to_last(self, accepts: Check[F]) -> Finding[F] | None:
        """Goes back to the last step that a check accepts, and gives it. If there is none, nothing changes."""
        if (position := self._last_accepted(len(self._steps), accepts)) is None:
            return None
        del self._steps[position + 1 :]
        return self.best

    def confirm_extracted_subgraph(self, confirms: Check[F]) -> None:
        """Confirms the last provisional subgraph that a check accepts, and keeps the steps after it."""
        self._last_accepted(sum(step.is_subgraph for step in self._steps), confirms)

    def _last_accepted(self, count: int, accepts: Check[F]) -> int | None:
        # One by one, since failure is not monotone.
        for position in reversed(range(count)):
            if found := accepts(self._steps[position].finding):
                self._steps[position] = replace(self._steps[position], finding=found)
                return position
        return None


def _keeps_regions(before: Case, after: Case) -> bool:
    """Says whether each op still has its scalar code, such as a reduction's, which is part of its form."""
    counts = {op.id: sum(len(region.ops) for region in op.regions) for op in before.module.walk()}
    inner = (op for op in after.module.walk() if op.regions and not after.module.model(op).is_control_flow)
    return all(counts.get(op.id) in (None, sum(len(region.ops) for region in op.regions)) for op in inner)
