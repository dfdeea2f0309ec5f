"""The language in which a model says how the sizes of one op hang together."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reducer.ir.attributes import numbers
from reducer.ir.graph import Module, Op, Value


class Dim(NamedTuple):
    """One axis of one value, or a number of an op's own (then `owner` is the op's id)."""

    owner: int
    axis: int
    size: int


@dataclass(frozen=True)
class Derived:
    """`dims[0] == function(*dims[1:])`"""

    dims: tuple[Dim, ...]
    function: Callable[..., int]

    def holds(self, sizes: Sequence[int]) -> bool:
        """Says whether the relation holds for these sizes of its dims."""
        return sizes[0] == self.function(*sizes[1:])


@dataclass(frozen=True)
class Product:
    """The first `left` dims multiply to what the others do."""

    dims: tuple[Dim, ...]
    left: int

    def holds(self, sizes: Sequence[int]) -> bool:
        """Says whether the relation holds for these sizes of its dims."""
        return math.prod(sizes[: self.left]) == math.prod(sizes[self.left :])


@dataclass(frozen=True)
class Required:
    """A predicate on the sizes of some dims."""

    dims: tuple[Dim, ...]
    predicate: Callable[..., bool]

    def holds(self, sizes: Sequence[int]) -> bool:
        """Says whether the relation holds for these sizes of its dims."""
        return self.predicate(*sizes)


Relation = Derived | Product | Required


def dims(value: Value) -> list[Dim]:
    """Lists the axes of a value."""
    return [Dim(value.id, axis, size) for axis, size in enumerate(value.shape)]


@dataclass
class OpConstraints:
    """What one op says. A dim that nothing is said of may shrink, and may be dropped once its size is 1."""

    module: Module
    op: Op
    equal_groups: list[Sequence[Dim]] = field(default_factory=list)
    axis_groups: list[Sequence[Dim]] = field(default_factory=list)
    dragged: list[tuple[Dim, Dim]] = field(default_factory=list)
    fixed: list[Dim] = field(default_factory=list)
    kept: list[Dim] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    own: list[Dim] = field(default_factory=list)
    #: Numbers that are written back: to an entry of an attribute, and to the data of an operand.
    attribute_dims: list[tuple[str, int, Dim]] = field(default_factory=list)
    shape_operands: list[tuple[Value, Sequence[Dim]]] = field(default_factory=list)

    def equal(self, *group: Dim) -> None:
        """Gives the dims one size."""
        self.equal_groups.append(group)

    def along(self, *group: Dim) -> None:
        """Makes the dims one axis, so that they are dropped together."""
        self.axis_groups.append(group)

    def same(self, *group: Dim) -> None:
        """Makes the dims one axis of one size."""
        self.equal(*group)
        self.along(*group)

    def same_shapes(self, *lists: Iterable[Value]) -> None:
        """Gives one shape to the values at each position of these lists."""
        for values in zip(*lists):
            self.same_shape(*values)

    def same_shape(self, *values: Value) -> None:
        """Makes the values' axes the same, one by one."""
        for group in zip(*map(dims, values), strict=True):
            self.same(*group)

    def same_axes(self, *lists: Iterable[Dim]) -> None:
        """Makes the dims at each position of these lists the same, as far as the shortest goes."""
        for group in zip(*lists):
            self.same(*group)

    def drags(self, dim: Dim, other: Dim) -> None:
        """Has dropping `dim` drop `other` too, though `other` may go alone."""
        self.dragged.append((dim, other))

    def fix(self, *group: Dim) -> None:
        """Keeps the dims' sizes."""
        self.fixed += group

    def keep(self, *group: Dim) -> None:
        """Keeps the dims from being dropped."""
        self.kept += group

    def pin(self, *values: Value) -> None:
        """Leaves the values' shapes as they are."""
        for value in values:
            self.fix(*dims(value))
            self.keep(*dims(value))

    def pin_everything(self) -> None:
        """Leaves all of the op's shapes as they are."""
        self.pin(*self.op.operands, *self.op.results)
        for region in self.op.regions:
            self.pin(*region.arguments, *region.returns)

    def derive(self, result: Dim, function: Callable[..., int], *inputs: Dim) -> None:
        """Makes a size a function of others."""
        self.relations.append(Derived((result, *inputs), function))

    def product(self, left: Sequence[Dim], right: Sequence[Dim]) -> None:
        """Makes two groups of sizes multiply to the same."""
        self.relations.append(Product((*left, *right), len(left)))

    def require(self, predicate: Callable[..., bool], *group: Dim) -> None:
        """Requires a predicate. Where it breaks, the first of the dims that can repair it gives way."""
        self.relations.append(Required(group, predicate))

    def within(self, part: Dim, whole: Dim, stride: int = 1) -> None:
        """Makes `part` a window on an axis. One that covers the axis goes on covering it."""
        if part.size == whole.size and stride == 1:
            self.equal(part, whole)
        else:
            self.require(lambda part, whole: (part - 1) * stride < whole, part, whole)

    def number(self, size: int) -> Dim:
        """Makes a number that shrinks like a size but belongs to no value."""
        self.own.append(Dim(self.op.id, len(self.own), size))
        return self.own[-1]

    def attribute(self, name: str, index: int = 0) -> Dim:
        """Makes an entry of an attribute a number that shrinks."""
        dim = self.number(numbers(self.op, name)[index])
        self.attribute_dims.append((name, index, dim))
        return dim

    def mirror(self, name: str, index: int, dim: Dim) -> None:
        """Has an entry of an attribute repeat a size."""
        self.attribute_dims.append((name, index, dim))

    def spelled_by(self, operand: Value, group: Sequence[Dim]) -> None:
        """Makes the operand's elements these sizes. If it is computed, only dynamic sizes can follow."""
        self.pin(operand)
        self.keep(*group)
        producer = self.module.producers.get(operand.id)
        if operand in self.module.body.arguments or (producer is not None and producer.data is not None):
            self.shape_operands.append((operand, group))
        else:
            dynamic = {(value.id, axis) for value in self.op.results for axis in value.type.dynamic}
            self.fix(*(dim for dim in group if dim[:2] not in dynamic))

    def reshape(self, source: Sequence[Dim], result: Sequence[Dim]) -> None:
        """Ties the shortest runs of dims that hold as many elements on both sides."""
        self.fix(*(dim for dim in (*source, *result) if dim.size <= 1))
        if any(dim.size == 0 for dim in source):
            return
        left, right = ([dim for dim in side if dim.size > 1] for side in (source, result))
        taken: tuple[list[Dim], list[Dim]] = ([], [])
        while left or right:
            a, b = (math.prod(dim.size for dim in side) for side in taken)
            side = 0 if left and (a <= b or not right) else 1
            taken[side].append((left, right)[side].pop(0))
            if len({math.prod(dim.size for dim in side) for side in taken}) == 1 or not (left or right):
                one_to_one = len(taken[0]) == len(taken[1]) == 1
                if one_to_one:
                    self.equal(*taken[0], *taken[1])
                else:
                    self.product(*taken)
                taken = ([], [])

    def grouped(self, groups: Dim, whole: Dim, part: Dim, divided: Dim) -> None:
        """Makes `whole` `groups` times `part`, and has `groups` divide `divided`."""
        self.product([whole], [groups, part])
        self.product([divided], [groups, self.number(divided.size // max(groups.size, 1))])

    def joined(self, whole: Value, parts: Sequence[Value], joined_axis: int) -> None:
        """Makes a value the concatenation of others."""
        for axis, (dim, *pieces) in enumerate(zip(dims(whole), *map(dims, parts))):
            if axis == joined_axis % whole.rank:
                self.derive(dim, lambda *sizes: sum(sizes), *pieces)
                self.keep(dim, *pieces)
            else:
                self.same(dim, *pieces)

    def broadcast(self, operands: Iterable[Sequence[Dim]], result: Sequence[Dim]) -> None:
        """States NumPy's broadcasting: aligned at the right, with a size of 1 stretching."""
        sides = sorted(operands, key=len, reverse=True)
        for back, out in enumerate(reversed(result), 1):
            column = [side[-back] for side in sides if len(side) >= back]
            for position, dim in enumerate(column):
                if dim.size == out.size or dim.size != 1:
                    self.equal(dim, out)
                else:
                    self.fix(dim)
                if position and len(sides[position]) == back:
                    self.drags(out, dim)
                else:
                    self.along(dim, out)
            if all(dim.size != out.size for dim in column):
                self.fix(out)

    def is_true(self) -> bool:
        """Says whether the present sizes satisfy what was said."""
        return all(len({dim.size for dim in group}) <= 1 for group in self.equal_groups) and all(
            relation.holds([dim.size for dim in relation.dims]) for relation in self.relations
        )


def window_count(size: int, window: int, stride: int = 1, padding: int = 0, dilation: int = 1, spread: int = 1) -> int:
    """Counts the windows that fit. `dilation` spreads the window, `spread` the input."""
    room = (max(size - 1, 0) * spread + min(size, 1)) + padding - ((window - 1) * dilation + 1)
    return room // stride + 1 if room >= 0 else 0
