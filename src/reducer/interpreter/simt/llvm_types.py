"""The sizes and layouts of the types of LLVM's dialect."""

import math
import re
from functools import cache
from typing import NamedTuple

from reducer.interpreter.values import Layout, layout_of, width
from reducer.ir import Form, Type

POINTER = "ptr"
_POINTER_BYTES = 8


class LlvmType(NamedTuple):
    """A struct or an array of `members`, or else a pointer, a scalar or a vector with a `layout`."""

    size: int
    alignment: int
    layout: Layout | None = None
    #: Each member of a struct with its offset. An array lists one, and has a length.
    members: tuple[tuple[int, "LlvmType"], ...] = ()
    length: int | None = None

    def parts(self) -> list[tuple[int, "LlvmType"]]:
        """Lists all members with their offsets."""
        if self.length is None:
            return list(self.members)
        return [(index * self.members[0][1].size, self.members[0][1]) for index in range(self.length)]


@cache
def llvm_type(text: str) -> LlvmType:
    """Reads a type. Raises `CannotEvaluate` for one that holds no values."""
    text = text.removeprefix("!llvm.")
    if text.startswith("ptr"):
        return LlvmType(_POINTER_BYTES, _POINTER_BYTES, Layout((), POINTER))
    if pointers := re.match(r"vec<(\d+) x +ptr", text):
        count = int(pointers[1])
        return LlvmType(count * _POINTER_BYTES, _POINTER_BYTES, Layout((count,), POINTER))
    if array := re.fullmatch(r"array<(\d+) x (.*)>", text):
        member = llvm_type(array[2])
        return LlvmType(int(array[1]) * member.size, member.alignment, None, ((0, member),), int(array[1]))
    if struct := re.fullmatch(r'struct<(?:"[^"]*", )?(packed )?\((.*)\)>', text):
        return _struct([llvm_type(member) for member in _split(struct[2])], bool(struct[1]))
    layout = layout_of(Type((), text, Form.OPAQUE))
    bits = math.prod(size or 0 for size in layout.sizes) * width(layout.element)
    size = 1 << (-(-bits // 8) - 1).bit_length()
    return LlvmType(size, size, layout)


def _struct(members: list[LlvmType], is_packed: bool) -> LlvmType:
    end, placed = 0, []
    for member in members:
        start = end if is_packed else end + -end % member.alignment
        placed.append((start, member))
        end = start + member.size
    alignment = 1 if is_packed else max((member.alignment for member in members), default=1)
    return LlvmType(end + -end % alignment, alignment, None, tuple(placed))


def _split(text: str) -> list[str]:
    """Splits a list of types at the commas that are in no brackets."""
    members: list[str] = []
    for piece in filter(None, text.split(", ")):
        if members and members[-1].count("<") > members[-1].count(">"):
            members[-1] += f", {piece}"
        else:
            members.append(piece)
    return members
