"""The contract between a pass and the search.

A pass looks at a `PassContext` and yields `Edit`s, boldest first. It runs nothing and keeps no state: after each
accepted step the search calls it again, and skips the edits whose keys have already failed in this round.
Every candidate must verify. One that is not smaller in the total order is dropped before it costs anything.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from reducer.ir import Case, Data, Module, Op, Value

Values = Mapping[int, Data]
_T = TypeVar("_T")


@dataclass(frozen=True)
class Edit:
    """One change that a pass proposes."""

    #: Names the edit, and names it still after other edits have been made.
    key: Hashable
    #: Gives the candidate, or several that differ only in their data and so share one compile.
    build: Callable[[], Case | Iterable[Case] | None]
    #: Whether every value that is left is as recorded.
    keeps_values: bool = False

    def candidates(self) -> Iterable[Case]:
        """Builds the candidates."""
        built = self.build()
        return [built] if isinstance(built, Case) else built or ()


def edit(key: Hashable, build: Callable[..., Case | Iterable[Case] | None], *arguments: Any) -> Edit:
    """Makes an edit that calls `build` with these arguments."""
    return Edit(key, partial(build, *arguments))


@dataclass(frozen=True)
class PassContext:
    """The best case so far, and what is known of its failure."""

    case: Case
    #: Whether the failure comes after the compile, so that values matter; and whether it is a mismatch.
    runs: bool = False
    compares: bool = False
    #: Whether the wrong values are NaN or infinite. A new zero would give those for reasons of its own.
    non_finite: bool = False
    #: Whether each accepted candidate costs a long wait, as with a hang.
    accepting_is_slow: bool = False
    #: Whether other data costs no new compile.
    data_is_cheap: bool = True
    #: For a mismatch: one wrong element of each wrong result, by the result's position.
    wrong: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    #: The reference's values at the top level, and in each recorded iteration of a top-level op's regions.
    recorded: Callable[[], Values] = dict
    iterations: Callable[[Op], Sequence[Values]] = lambda op: ()
    #: The ids of top-level ops that are probably at fault.
    suspects: Callable[[], Sequence[int]] = tuple
    #: The values in a top-level loop's body that are probably the first to be wrong.
    suspects_inside: Callable[[Op], Sequence[Value]] = lambda op: ()

    @property
    def module(self) -> Module:
        """The best case's module."""
        return self.case.module

    def real_value(self, value: Value) -> Data | None:
        """Gives a value's data, if it is known or was recorded."""
        return self.case.known.get(value.id) or self.recorded().get(value.id)

    def value(self, value: Value) -> Data:
        """Gives the recorded value. Where nothing ran, any value will do."""
        return self.real_value(value) or Data.filled(value.shape, value.type.element, 1)


@dataclass(frozen=True)
class Pass:
    """A named generator of edits. Its function's docstring is what `--list-passes` shows."""

    name: str
    edits: Callable[[PassContext], Iterator[Edit]]
    #: For a language's own pass: the name of the common pass that it follows.
    after: str | None = None
    #: Whether it goes on after removing ops, where other passes send the search back to the first pass.
    runs_to_its_end: bool = False
    #: Whether preprocessing does its work in advance, and whether preprocessing runs it before any other.
    is_preprocessing: bool = False
    is_first_guess: bool = False


def chunks(items: Sequence[_T], position: Callable[[_T], int]) -> Iterator[list[_T]]:
    """Halves, then quarters, down to single items, the later ones first.

    The cuts fall at fixed positions, so a chunk is the same chunk after others have been removed.
    """
    groups = [sorted(items, key=position)] if len(items) > 1 else []
    while groups:
        finer = []
        for group in groups:
            low, high = position(group[0]), position(group[-1])
            shift = (low ^ high).bit_length() - 1
            boundary = high >> shift << shift
            late = [item for item in group if position(item) >= boundary]
            finer += [late, group[: len(group) - len(late)]]
        yield from finer
        groups = [group for group in finer if len(group) > 1]


def all_then_chunks(items: Sequence[_T], position: Callable[[_T], int]) -> Iterator[list[_T]]:
    """Yields all the items, and then their `chunks`."""
    if items:
        yield list(items)
    yield from chunks(items, position)
