"""Where the ops that address a part of a tensor keep their operands."""

from typing import NamedTuple

from reducer.ir import Op, Value
from reducer.languages.linalg.operands import Mixed, mixed, with_mixed

LOAD_OP, STORE_OP = "iree_tensor_ext.dispatch.tensor.load", "iree_tensor_ext.dispatch.tensor.store"
EXTRACT_OP, INSERT_OP = "tensor.extract_slice", "tensor.insert_slice"
_READS = (EXTRACT_OP, LOAD_OP)
#: The offsets, the sizes and the strides are the last three groups of operands.
_LISTS = (("static_offsets", -3), ("static_sizes", -2), ("static_strides", -1))


class Slice(NamedTuple):
    """A part of a tensor. The part may lack axes of size 1."""

    whole: Value
    part: Value
    offsets: Mixed
    sizes: Mixed
    strides: Mixed

    @property
    def axes(self) -> list[int]:
        """For each axis of the part, the axis of the whole that it lies along."""
        found: list[int] = []
        for axis, size in enumerate(self.sizes):
            position, can_skip = len(found), len(self.sizes) - axis > self.part.rank - len(found)
            is_next = (
                position < self.part.rank and self.part.shape[position] == 1 and position not in self.part.type.dynamic
            )
            if size != 1 or is_next or not can_skip:
                found.append(axis)
        return found


def slice_of(op: Op) -> Slice:
    """Reads a load, a store, an extraction or an insertion."""
    whole, part = (op.operands[0], op.result) if op.name in _READS else (op.operands[1], op.operands[0])
    return Slice(whole, part, *(mixed(op, name, segment) for name, segment in _LISTS))


def with_slice(op: Op, offsets: Mixed, sizes: Mixed, strides: Mixed) -> Op:
    """Writes the three lists."""
    for (name, segment), entries in zip(_LISTS, (offsets, sizes, strides)):
        op = with_mixed(op, name, segment, entries)
    return op
