"""What the jobs give back to a program. Nothing here is slow to import."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


class Size(NamedTuple):
    """All ops but constants, and the elements of the arguments, results and constants."""

    ops: int
    elements: int

    def __str__(self) -> str:
        return ", ".join(f"{n:,} {noun}" if n == 1 else f"{n:,} {noun}s" for n, noun in zip(self, ("op", "element")))


@dataclass(frozen=True)
class Check:
    """The verdict on a module."""

    failed: bool
    #: One line for a person.
    summary: str
    #: One of the failure kinds, and what identifies the failure. None where the module passes.
    kind: str | None = None
    signature: str | None = None
    diagnostics: str = field(default="", repr=False)
    notices: tuple[str, ...] = ()
    #: Whether the signature alone tells this bug from others, as a message does and "wrong value" does not.
    is_specific: bool = False
    #: Where it passes: the largest error, the bound at that place unless there is none, and whether some result's
    #: bound is too wide to mean anything.
    largest_error: float | None = None
    bound: float | None = None
    is_bound_too_wide: bool = False


@dataclass(frozen=True)
class Result:
    """A finished reduction."""

    bundle: Path
    #: "reduced", or "out-of-time".
    status: str
    kind: str
    signature: str
    #: One line for a person.
    summary: str
    before: Size
    after: Size
    #: The text of repro.mlir, and a NumPy array for each of its arguments.
    module: str = field(repr=False)
    inputs: tuple[Any, ...] = field(repr=False, compare=False)
    #: All of result.json.
    details: Mapping[str, Any] = field(repr=False)

    def __str__(self) -> str:
        return f"{self.module}\n{self.summary}\n{self.before} -> {self.after}, in {self.bundle}"


@dataclass(frozen=True)
class AllBugs:
    """Every distinct bug of one module."""

    folder: Path
    #: One line for a person.
    summary: str
    #: As in triage.json: each has a `bundle`, a `title`, its `places`, its `blame` and its `workaround`.
    bugs: tuple[Mapping[str, Any], ...]
    #: Whether the module passes without the ops that these strike.
    rest_passes: bool
    #: All of triage.json.
    details: Mapping[str, Any] = field(repr=False)
