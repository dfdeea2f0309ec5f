"""The host's buffers: their constants, and the copies and fills that the stream dialect makes of them."""

import re
from typing import NamedTuple

import numpy as np

from reducer.interpreter.simt.attributes import literal
from reducer.interpreter.simt.memory import Buffer
from reducer.interpreter.simt.values import Pointer
from reducer.interpreter.values import CannotEvaluate, layout_of
from reducer.ir import Array, Data, Form, Shape, Type, packing
from reducer.ir.attributes import Raw

_CONSTANT = re.compile(r"dense\w*<[^>]*> : ((?:tensor|vector)<(?:complex<\w+>|[^<>])*>)|#util\.(byte_pattern|uninit)")


class BufferView(NamedTuple):
    """An argument or a result of the program."""

    start: Pointer
    shape: Shape
    element: str


def allocated(size: Array) -> Pointer:
    """Makes a buffer that nothing has written."""
    return Pointer(Buffer(f"a buffer of {int(size[0])} bytes", int(size[0])))


def holding(content: Array, name: str = "a constant") -> Pointer:
    """Makes a buffer of these bytes."""
    return Pointer(Buffer.holding(name, content))


def span(pointer: Pointer, length: int) -> tuple[Array, Array]:
    """Gives views of a buffer's bytes, and of the marks on those that are unwritten."""
    start, buffer = int(pointer.offset[0]), pointer.buffer
    if not isinstance(buffer, Buffer) or start < 0 or start + length > buffer.size:
        raise CannotEvaluate("the host program goes beyond the end of a buffer")
    return buffer.bytes[start : start + length], buffer.unwritten[start : start + length]


def copy(source: Pointer, target: Pointer, length: Array) -> None:
    """Copies bytes, which stay unwritten if they were."""
    for new, old in zip(span(source, int(length[0])), span(target, int(length[0]))):
        old[...] = new


def cloned(source: Pointer, length: Array) -> Pointer:
    """Copies bytes into a new buffer."""
    copy(source, result := allocated(length), length)
    return result


def fill(target: Pointer, length: Array, pattern: Array) -> None:
    """Repeats a scalar's bytes."""
    content, unwritten = span(target, int(length[0]))
    content[...], unwritten[...] = np.resize(np.ascontiguousarray(pattern).view(np.uint8), content.size), 0


def constants_in(text: str) -> list[Array]:
    """Gives the bytes of each constant in an attribute."""
    if "parameter.named" in text:
        raise CannotEvaluate("it has no parameters")
    found = []
    for match in _CONSTANT.finditer(text):
        if match[1] is None or "#" in match[1]:
            raise CannotEvaluate(f"it has no constant {match[0][-60:]}")
        found.append(packing.to_bytes(Data(literal(Raw(match[0]), layout_of(Type((), match[1], Form.OPAQUE))))))
    return found


def constant(text: str) -> Pointer:
    """Makes a buffer of a constant, or of a composite's constants one after the other."""
    content = np.concatenate([np.zeros(0, np.uint8), *constants_in(text)])
    composite = re.match(r"#util\.composite<(\d+)xi8", text)
    if not content.size or (composite and int(composite[1]) != content.size):
        raise CannotEvaluate(f"it does not know the bytes of the constant {text[:60]}")
    return holding(content)
