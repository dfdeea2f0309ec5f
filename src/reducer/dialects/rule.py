"""The base of all rules. A rule overrides only what is true of its op."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, NamedTuple, TypeVar

from reducer.dialects.relations import Sizes, numbers, with_numbers
from reducer.ir.graph import Block, Op, Value
from reducer.ir.types import Array

#: The axes that a value loses.
Gone = Callable[[Value], frozenset[int]]
#: In `names_axes` and `per_axis`: the first result, where a number means that operand.
RESULT = -1
#: In `optional`: an attribute whose default is to be absent.
ABSENT = object()


class Rounding(Enum):
    """How far two correct implementations of an op may be apart."""

    NONE = "none"
    ONCE = "once"
    APPROXIMATE = "approximate"
    SUM = "sum"


@dataclass(frozen=True)
class Hazard:
    """Something in an op's recorded values that a reduction must not walk into."""

    what: str
    #: The results that the spec leaves open. None at all, for behaviour that is defined but invites other bugs.
    open_results: tuple[int, ...] = (0,)
    #: Which of their elements; all, if not given.
    mask: Array | None = None
    #: Whether even a crash is within the rules.
    undefined: bool = False


class IndexRange(NamedTuple):
    """The valid values of an index operand. The bounds are inclusive, and broadcast against it."""

    operand: Value
    low: Any
    high: Any


class Relayout(NamedTuple):
    """The same op in a plainer layout, given that `value` is transposed by `permutation`."""

    op: Op
    value: Value
    permutation: tuple[int, ...]


class Rule:
    #: Attributes that may be left out, with the value (of each entry) that leaving them out means.
    optional: Mapping[str, Any] = {}
    #: Attributes that must be there, with their simplest value (of each entry).
    toward: Mapping[str, Any] = {}
    #: Attributes whose entries are axes of an operand, and attributes with one entry for each axis of one.
    names_axes: Mapping[str, int] = {}
    per_axis: Mapping[str, int] = {}
    #: Whether an index out of range is undefined, rather than clamped or skipped.
    strict_indices = False
    #: Whether the sizes of the results depend on the values of the operands.
    sizes_follow_data = False

    def relate(self, op: Op, s: Sizes) -> None:
        s.pin_everything()

    def complaint(self, op: Op) -> str | None:
        """What the spec forbids and MLIR's verifier lets through."""
        return None

    def refit(self, op: Op) -> Op:
        """Brings the attributes in line with new types, where `Sizes.mirror` cannot."""
        return op

    def drop(self, op: Op, gone: Gone) -> Op | None:
        """The op's attributes and operands once axes are dropped. Its values still have their old types."""
        for table, edit in ((self.names_axes, renumbered), (self.per_axis, without)):
            for name, position in table.items():
                value = op.result if position == RESULT else op.operands[position]
                if name in op.attrs and gone(value):
                    entries = numbers(op, name)
                    entries = tuple(axis % value.rank for axis in entries) if edit is renumbered else entries
                    op = with_numbers(op, name, edit(entries, gone(value)))
        return op.with_attrs(**{name: None for name in self.optional if op.get(name) == ()})

    def defaults(self, op: Op) -> Mapping[str, Any]:
        """`optional`, and the metadata that any op may carry."""
        return {**{name: ABSENT for name in op.attrs if "." in name or name == "result_accuracy"}, **self.optional}

    def simpler(self, op: Op) -> Iterator[Op]:
        """The op with simpler attributes, boldest first. Sizes are refitted afterwards."""
        defaults = self.defaults(op)
        for name, default in {**self.toward, **defaults}.items():
            if name not in op.attrs:
                continue
            if name in defaults:
                yield self.without_attribute(op, name)
            for entries in _steps(numbers(op, name), default) if default is not ABSENT else ():
                if name not in defaults or _distance(entries, default):
                    yield with_numbers(op, name, entries)

    def without_attribute(self, op: Op, name: str) -> Op:
        return op.with_attrs(**{name: None})

    def cost(self, op: Op) -> int:
        """How far the attributes are from their simplest. Whatever `simpler` gives must cost less."""
        defaults = self.defaults(op)
        return len(op.operands) + sum(
            (name in defaults) + (1 if default is ABSENT else _distance(numbers(op, name), default))
            for name, default in {**self.toward, **defaults}.items()
            if name in op.attrs
        )

    def is_idle(self, op: Op, name: str) -> bool:
        """Whether leaving the optional attribute out changes no result."""
        default = self.defaults(op)[name]
        return default is ABSENT or not _distance(numbers(op, name), default)

    def operand_name(self, op: Op, position: int) -> str:
        return f"operand {position}"

    def axis_names(self, op: Op) -> Mapping[Value, Sequence[str]]:
        """What a person would count along each axis: "channels", "rows"."""
        return {}

    def relayouts(self, op: Op) -> Iterator[Relayout]:
        return iter(())

    def without_result(self, op: Op, index: int) -> Op | None:
        """The op less one result that nothing uses, and less whatever only served that."""
        return None

    def first_arguments(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        """For a loop: the arguments of its body's first iteration."""
        return operands

    def arm_taken(self, op: Op, selector: Array) -> Block:
        """For a branch."""
        return op.regions[0]

    def static_operands(self, op: Op) -> Iterable[Value]:
        """Operands that read best as constants."""
        return ()

    def index_ranges(self, op: Op) -> Iterator[IndexRange]:
        return iter(())

    def hazards(self, op: Op, operands: Sequence[Array], results: Sequence[Array]) -> Iterator[Hazard]:
        return iter(())

    def rounding(self, op: Op) -> Rounding:
        return Rounding.APPROXIMATE

    def terms(self, op: Op) -> int:
        """For `Rounding.SUM`: how many numbers go into one result."""
        return 1

    def unordered_axes(self, op: Op) -> Mapping[int, Sequence[int]]:
        """By operand, axes that can be reversed together without changing what the spec allows."""
        return {}


class Exact(Rule):
    """An op that moves or picks values and computes none."""

    def rounding(self, op: Op) -> Rounding:
        return Rounding.NONE


RULES: dict[str, Rule] = {}
_R = TypeVar("_R", bound=type[Rule])


def rule(dialect: str, names: str) -> Callable[[_R], _R]:
    """Registers a rule for the ops of a dialect, named in one string."""

    def register(cls: _R) -> _R:
        RULES.update({f"{dialect}.{name}": cls() for name in names.split()})
        return cls

    return register


def renumbered(axes: Iterable[int], gone: frozenset[int]) -> tuple[int, ...]:
    return tuple(axis - sum(g < axis for g in gone) for axis in axes if axis not in gone)


def without(entries: Iterable[Any], gone: Iterable[int]) -> tuple[Any, ...]:
    positions = set(gone)
    return tuple(entry for position, entry in enumerate(entries) if position not in positions)


def with_fewer_operands(op: Op) -> Iterator[Op]:
    count = len(op.operands)
    halves = [range(count // 2, count), range(count // 2)] if count > 3 else []
    for positions in [*halves, *([position] for position in range(count))] if count > 1 else []:
        yield replace(op, operands=without(op.operands, positions))


def spatial_names(count: int) -> list[str]:
    return ["planes", "rows", "columns"][-count:] if 1 < count <= 3 else ["positions"] * count


def disorder(axes: Sequence[int]) -> int:
    return int(list(axes) != sorted(axes))


def _distance(value: Any, default: Any) -> int:
    if isinstance(value, tuple):
        return sum(_distance(entry, default) for entry in value)
    if type(value) is int and type(default) is int:
        return abs(value - default)
    return int(value != default)


def _steps(value: Any, default: Any) -> Iterator[Any]:
    """Values nearer the default: all the way, then entry by entry."""
    if not _distance(value, default):
        return
    yield _filled(value, default)
    if isinstance(value, tuple):
        for position, entry in enumerate(value):
            for step in _steps(entry, default):
                if _distance(changed := (*value[:position], step, *value[position + 1 :]), default):
                    yield changed
    elif type(value) is int and type(default) is int:
        gap = value - default
        yield from (
            default + step for step in dict.fromkeys((gap // abs(gap), int(gap / 2))) if 0 < abs(step) < abs(gap)
        )


def _filled(value: Any, default: Any) -> Any:
    return tuple(_filled(entry, default) for entry in value) if isinstance(value, tuple) else default
