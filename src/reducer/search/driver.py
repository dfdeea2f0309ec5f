"""Runs the passes to their common fixed point."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, TypeVar

from reducer.backends.base import Cancellation, Cancelled
from reducer.dialects.order import order
from reducer.ir.case import Case
from reducer.oracle.verdict import NoAnswer
from reducer.passes.base import Edit, Pass, Situation
from reducer.search.gate import Gate
from reducer.search.race import in_order
from reducer.strictness import survivable

#: What a judge knows of a failing case. The search only hands it back.
Evidence = TypeVar("Evidence")


@dataclass(frozen=True)
class Step(Generic[Evidence]):
    case: Case
    evidence: Evidence


class Judge(Protocol[Evidence]):
    def situation(self, best: Step[Evidence]) -> Situation: ...

    def still_fails(
        self, case: Case, best: Step[Evidence], keeps_values: bool, cancellation: Cancellation
    ) -> Step[Evidence] | None: ...


class _Try(NamedTuple):
    position: int
    name: str
    edit: Edit
    #: Its place in the stream.
    number: int


@dataclass
class _Tried(Generic[Evidence]):
    gain: Step[Evidence] | None = None
    rejected: list[str] = field(default_factory=list)


@dataclass
class Search(Generic[Evidence]):
    best: Step[Evidence]
    judge: Judge[Evidence]
    passes: Mapping[str, Pass]
    jobs: int = 1
    deadline: float | None = None
    keep_signature: bool = False
    #: The digests of candidates that are known not to fail.
    rejected: set[str] = field(default_factory=set)
    on_pass: Callable[[str], None] = lambda name: None
    on_gain: Callable[[str, Step[Evidence]], None] = lambda name, step: None
    on_rejected: Callable[[str], None] = lambda digest: None

    def run(self) -> Step[Evidence]:
        """Raises `OutOfTime` at the deadline; `best` holds the result so far."""
        with ThreadPoolExecutor(2 * self.jobs, "try") as executor:
            while self._round(executor):
                pass
        return self.best

    def _round(self, executor: ThreadPoolExecutor) -> bool:
        """Tries each edit once. The passes' edits form one stream, so that workers never wait for a pass to end."""
        tried: set[tuple[str, Hashable]] = set()
        start, gained = 0, False
        while True:
            best, gate = self.best, Gate(self.best.case, self.rejected, self.keep_signature)

            def attempt(
                item: _Try, stop: Cancellation, best: Step[Evidence] = best, gate: Gate = gate
            ) -> _Tried[Evidence]:
                return self._attempt(item, best, gate, stop)

            stream = self._edits(self.judge.situation(best), start, tried)
            for item, result in in_order(
                stream, attempt, lambda r: r.gain is not None, executor, self.jobs, self.deadline
            ):
                self.on_pass(item.name)
                # Only what comes before the winner is remembered, which makes the search the same at any -j.
                self.rejected.update(result.rejected)
                for digest in result.rejected:
                    self.on_rejected(digest)
                if result.gain is None:
                    tried.add((item.name, item.edit.key))
                    continue
                self.rejected.add(best.case.digest)
                self.best, gained = result.gain, True
                self.on_gain(item.name, self.best)
                # Once ops are gone, the earlier and bolder passes may get further.
                start = 0 if order(self.best.case).ops < gate.order.ops and item.name != "ops" else item.position
            if self.best is best:
                return gained

    def _edits(self, situation: Situation, start: int, tried: set[tuple[str, Hashable]]) -> Iterator[_Try]:
        offered = set(tried)
        for position, (name, edits) in list(enumerate(self.passes.items()))[start:]:
            with survivable(f"the pass {name}"):
                for edit in edits(situation):
                    if (name, edit.key) not in offered:
                        offered.add((name, edit.key))
                        yield _Try(position, name, edit, len(offered))

    def _attempt(self, item: _Try, best: Step[Evidence], gate: Gate, cancellation: Cancellation) -> _Tried[Evidence]:
        result: _Tried[Evidence] = _Tried()
        try:
            for candidate in self._admitted(item, gate):
                if candidate.digest not in result.rejected and gate.claim(candidate, item.number):
                    cancellation.check()
                    try:
                        result.gain = self.judge.still_fails(candidate, best, item.edit.keeps_values, cancellation)
                    except NoAnswer:
                        continue
                    if result.gain:
                        break
                    result.rejected.append(candidate.digest)
        except Cancelled:
            pass
        return result

    def _admitted(self, item: _Try, gate: Gate) -> Iterator[Case]:
        with survivable(f"an edit of the pass {item.name}"):
            yield from filter(None, map(gate.admit, item.edit.candidates()))
