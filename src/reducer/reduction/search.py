"""Runs the passes to their common fixed point."""

import logging
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, NamedTuple

from reducer.errors import Cancelled
from reducer.ir import Case
from reducer.reduction.gate import Gate
from reducer.reduction.interestingness import F, Finding, Test, Uninteresting
from reducer.reduction.order import order, size
from reducer.reduction.passes.base import Edit, Pass, PassContext
from reducer.reduction.race import in_order
from reducer.reduction.trail import Trail
from reducer.runtime.attempt import Cancellation
from reducer.strictness import survivable

_log = logging.getLogger(__name__)


class _Try(NamedTuple):
    """One edit in the stream."""

    #: Of its pass among the passes.
    position: int
    edit: Edit
    #: Its place in the stream.
    number: int


@dataclass
class _Tried(Generic[F]):
    """What came of one edit."""

    accepted: Finding[F] | None = None
    rejected: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SearchOptions:
    """What the user has said of every search."""

    jobs: int = 1
    deadline: float | None = None
    keep_signature: bool = False
    on_pass: Callable[[str], None] = lambda name: None


def search(trail: Trail[F], test: Test[F], passes: Sequence[Pass], options: SearchOptions) -> None:
    """Adds steps to a trail until no pass gets any further. Raises `OutOfTime` at the deadline."""
    with ThreadPoolExecutor(2 * options.jobs, "try") as executor:
        rounds = _Rounds(trail, test, passes, options)
        while rounds.next(executor):
            pass


@dataclass
class _Rounds(Generic[F]):
    trail: Trail[F]
    test: Test[F]
    passes: Sequence[Pass]
    options: SearchOptions
    #: The digests of earlier best cases. Run-time sizes are only known after a test, so the order alone allows a cycle.
    left_behind: set[str] = field(default_factory=set)

    def next(self, executor: ThreadPoolExecutor) -> bool:
        """Tries each edit once, and says whether any was accepted.

        The passes' edits form one stream, so that workers never wait for a pass to end.
        """
        tried: set[tuple[int, Hashable]] = set()
        start, first, options = 0, self.trail.best, self.options
        while True:
            best = self.trail.best
            gate = Gate(best.case, self._is_rejected, options.keep_signature)
            stream = self._edits(self.test.context(best), start, tried)
            attempt = partial(self._attempt, best, gate)
            for item, result in in_order(stream, attempt, _is_accepted, executor, options.jobs, options.deadline):
                current = self.passes[item.position]
                if result.accepted is None:
                    tried.add((item.position, item.edit.key))
                else:
                    self.left_behind.add(best.case.digest)
                    self.trail.add(current.name, result.accepted)
                    # Once ops are gone, the earlier and bolder passes may get further.
                    has_fewer_ops = order(result.accepted.case).ops < gate.order.ops
                    start = 0 if has_fewer_ops and not current.runs_to_its_end else item.position
                options.on_pass(current.name)
                # Only what comes before the winner is remembered, which makes the search the same at any -j.
                for digest in result.rejected:
                    self.test.rejected.add(digest)
            if self.trail.best is best:
                return best is not first

    def _is_rejected(self, digest: str) -> bool:
        return digest in self.left_behind or digest in self.test.rejected

    def _edits(self, context: PassContext, start: int, tried: set[tuple[int, Hashable]]) -> Iterator[_Try]:
        offered = set(tried)
        for position in range(start, len(self.passes)):
            with survivable(f"the pass {self.passes[position].name}"):
                for edit in self.passes[position].edits(context):
                    if (position, edit.key) not in offered:
                        offered.add((position, edit.key))
                        yield _Try(position, edit, len(offered))

    def _attempt(self, best: Finding[F], gate: Gate, item: _Try, cancellation: Cancellation) -> _Tried[F]:
        result: _Tried[F] = _Tried()
        name = self.passes[item.position].name
        try:
            for candidate in _admitted(name, item.edit, gate):
                if candidate.digest in result.rejected or not gate.claim(candidate, item.number):
                    continue
                cancellation.check()
                answer = self.test(candidate, best, item.edit.keeps_values, cancellation)
                if _log.isEnabledFor(logging.DEBUG):
                    verdict = "interesting"
                    if not isinstance(answer, Finding):
                        verdict = f"{type(answer).__name__.lower()}: {answer.why}"
                    _log.debug("try %s (%s): %s", name, size(candidate), verdict)
                if isinstance(answer, Finding):
                    result.accepted = answer
                    break
                if isinstance(answer, Uninteresting):
                    result.rejected.append(candidate.digest)
        except Cancelled:
            _log.debug("try %s: overtaken", name)
        return result


def _is_accepted(result: _Tried[F]) -> bool:
    return result.accepted is not None


def _admitted(name: str, edit: Edit, gate: Gate) -> Iterator[Case]:
    with survivable(f"an edit of the pass {name}"):
        yield from filter(None, map(gate.admit, edit.candidates()))
