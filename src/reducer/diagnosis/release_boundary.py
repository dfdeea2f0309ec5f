"""Finds where a run of bad releases ends, when some releases cannot be judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

Verdict = Literal["bad", "good", "skipped"]
_T = TypeVar("_T")


@dataclass(frozen=True)
class Boundary(Generic[_T]):
    """Where a run of bad releases ends."""

    #: The furthest bad one that was found, the good one beyond it, and the skipped ones between the two.
    bad: _T
    good: _T | None = None
    skipped: tuple[_T, ...] = ()


def boundary(outward: Sequence[_T], judge: Callable[[_T], Verdict]) -> Boundary[_T]:
    """Searches outward from the bad `outward[0]`. Strides grow, as the change is most often near."""
    bad, good = 0, None
    skipped: set[int] = set()

    def visit(index: int) -> None:
        nonlocal bad, good
        verdict = judge(outward[index])
        if verdict == "skipped":
            skipped.add(index)
        bad, good = (index if verdict == "bad" else bad), (index if verdict == "good" else good)

    stride, last = 1, len(outward) - 1
    while good is None and stride // 2 < last:
        visit(min(stride, last))
        stride *= 2
    # With no good one, what lies before the first skipped release is still worth a look.
    while untried := [
        index
        for index in range(bad + 1, good or min((index for index in skipped if index > bad), default=0))
        if index not in skipped
    ]:
        visit(untried[len(untried) // 2])
    if good is None:
        return Boundary(outward[bad])
    return Boundary(outward[bad], outward[good], tuple(outward[bad + 1 : good]))
