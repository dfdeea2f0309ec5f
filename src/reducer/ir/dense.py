"""Dense elements attributes to and from arrays."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from reducer.ir.data import Data, cast
from reducer.ir.limits import check_tensor_bytes
from reducer.ir.types import Array, Type, is_complex, is_float, type_named

#: Above this, a constant with one value is not spelt out in memory.
_SMALL_ELEMENTS = 1024


def type_of(attribute: Any) -> Type:
    """Gives the type of a dense attribute."""
    return type_named(re.sub(r"(?<=[<x])si(?=\d)", "i", str(attribute.type)))


def from_attribute(attribute: Any) -> Data:
    """Reads a dense attribute."""
    type = type_of(attribute)
    check_tensor_bytes(type.size * type.dtype.itemsize, f"a constant of type {type}")
    is_large_splat = type.size > _SMALL_ELEMENTS and attribute.is_splat
    if type.dtype.kind in "fiub" and type.dtype.type.__module__ == "numpy" and not is_large_splat:
        try:
            return Data(np.asarray(memoryview(attribute)).copy().view(type.dtype).reshape(type.shape))
        except (TypeError, ValueError, BufferError):
            pass
    return from_text(str(attribute), type)


def from_text(text: str, type: Type) -> Data:
    """Parses a literal, for the element types that the bindings give no buffer for."""
    literal = text.partition("dense<")[2].partition(">")[0]
    if literal.startswith('"'):
        return from_bytes(np.frombuffer(bytes.fromhex(literal[3:-1]), np.uint8), type)
    part = type.element[8:-1] if is_complex(type.element) else type.element
    numbers = [_number(word, part) for word in re.findall(r"[^\s\[\](),]+", literal)]
    return from_bytes(np.frombuffer(b"".join(numbers), np.uint8), type)


def _number(word: str, element: str) -> bytes:
    if word.startswith("0x"):
        return int(word, 16).to_bytes(Type((), element).dtype.itemsize, "little")
    if word in ("true", "false"):
        return bytes([word == "true"])
    return cast(float(word) if is_float(element) else int(word), element).tobytes()


def from_bytes(raw: Array, type: Type) -> Data:
    """Reads raw bytes. Raises ValueError where the length does not fit the type."""
    if type.element == "i1":
        # Older releases pack eight booleans into a byte.
        packed = raw.size == math.ceil(type.size / 8) != type.size and raw.tobytes() != b"\x01"
        raw = np.unpackbits(raw, count=type.size, bitorder="little") if packed else raw & 1
    flat = raw.view(type.dtype)
    return Data(np.broadcast_to(flat.reshape(()), type.shape) if flat.size == 1 else flat.reshape(type.shape))


def literal_pieces(data: Data) -> Iterator[str]:
    """Yields `dense<...>`, in a spelling that every release reads."""
    if data.array.size == 0:
        yield "dense<>"
    elif data.element == "i1":
        yield f"dense<{str((data.array.flat[0] if data.is_splat else data.array).tolist()).lower()}>"
    else:
        yield 'dense<"0x'
        yield from (chunk.hex() for chunk in ([data.first] if data.is_splat else data.chunks()))
        yield '">'
