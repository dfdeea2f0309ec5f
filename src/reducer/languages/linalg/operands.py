"""Groups of operands, and lists that mix numbers with operands."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from reducer.ir import Op, Value

SEGMENTS = "operandSegmentSizes"
#: What MLIR writes in a list of static numbers where an operand gives the number.
DYNAMIC = -(1 << 63)
#: For an op whose operands are the dynamic sizes of its result: the axes that they are for.
SIZED_AXES = "$sized_axes"
Mixed = list[int | Value]


def segments(op: Op) -> list[tuple[Value, ...]]:
    """Splits the operands into their groups. An op that names none has its first operand, and the rest."""
    sizes = op.get(SEGMENTS, (1, len(op.operands) - 1))
    return [op.operands[end - size : end] for size, end in zip(sizes, accumulate(sizes))]


def with_segment(op: Op, position: int, values: Sequence[Value]) -> Op:
    """Replaces one group of operands."""
    groups = segments(op)
    groups[position] = tuple(values)
    op = replace(op, operands=tuple(value for group in groups for value in group))
    return op.with_attrs(**{SEGMENTS: tuple(map(len, groups))}) if SEGMENTS in op.attrs else op


def mixed(op: Op, name: str, segment: int) -> Mixed:
    """Reads a list of static numbers, with the operands of a group in the places of the dynamic ones."""
    operands = iter(segments(op)[segment])
    return [next(operands) if entry == DYNAMIC else entry for entry in op[name]]


def with_mixed(op: Op, name: str, segment: int, entries: Sequence[int | Value]) -> Op:
    """Writes what `mixed` reads."""
    op = op.with_attrs(**{name: tuple(DYNAMIC if isinstance(entry, Value) else entry for entry in entries)})
    return with_segment(op, segment, [entry for entry in entries if isinstance(entry, Value)])


def shape_attribute(position: int) -> str:
    """Names the attribute that holds a TOSA op's constant shape operand."""
    return f"$shape{position}"
