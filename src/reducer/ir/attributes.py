"""MLIR's builtin attributes as plain Python values, and back.

Integers, booleans, strings and their arrays become Python's own. Anything else travels as `Raw` text.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from reducer.ir.data import Data
from reducer.ir.graph import Op


@dataclass(frozen=True)
class Raw:
    """An attribute that is kept as MLIR prints it."""

    text: str


class Int32(int):
    """An integer attribute of type i32. A plain `int` is an i64."""


def decode(attribute: Any, ir: Any) -> Any:
    """Gives the value of an attribute of the bindings `ir`, or None if Python has no such value."""
    if isinstance(attribute, ir.BoolAttr):
        return attribute.value
    if isinstance(attribute, ir.IntegerAttr) and (type := str(attribute.type)) in ("i32", "i64"):
        return Int32(attribute.value) if type == "i32" else attribute.value
    if isinstance(attribute, ir.DenseI64ArrayAttr) or (isinstance(attribute, ir.DenseBoolArrayAttr) and len(attribute)):
        return tuple(attribute)
    if isinstance(attribute, ir.StringAttr) and str(attribute.type) == "none":
        return attribute.value_bytes.decode(errors="surrogateescape")
    return None


def encode(value: Any) -> str:
    """Spells what `decode` gives."""
    match value:
        case Raw(text):
            return text
        case bool():
            return str(value).lower()
        case int():
            return f"{value} : {'i32' if isinstance(value, Int32) else 'i64'}"
        case str():
            return quoted(value)
        case ():
            return "array<i64>"
        case (first, *_):
            return f"array<{'i1' if isinstance(first, bool) else 'i64'}: {', '.join(map(str, value)).lower()}>"
    raise TypeError(f"no spelling for the attribute value {value!r}")


def quoted(text: str) -> str:
    """Spells a string as MLIR does."""
    escaped = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in _utf8(text))
    return f'"{"".join(escaped)}"'


def unquoted(text: str) -> str:
    """Gives what a symbol's name, quoted or bare, stands for."""
    escape = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")
    raw = escape.sub(lambda m: m[1] if m[1] == b"\\" else bytes.fromhex(m[1].decode()), _utf8(text.strip('"')))
    return raw.decode(errors="surrogateescape")


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def numbers(op: Op, name: str) -> tuple[int, ...]:
    """Gives an attribute, or an operand held inline, as a tuple. Empty if it is absent."""
    value = op.get(name, ())
    if isinstance(value, Data):
        return tuple(value.array.reshape(-1).tolist())
    return value if isinstance(value, tuple) else (value,)


def with_numbers(op: Op, name: str, values: Iterable[float]) -> Op:
    """Writes what `numbers` reads, in the form that the attribute had."""
    old, new = op.get(name, ()), tuple(values)
    if isinstance(old, Data):
        return op.with_attrs(**{name: Data(np.array(new, old.array.dtype).reshape((-1,) if old.shape else ()))})
    return op.with_attrs(**{name: new if isinstance(old, tuple) else type(old)(new[0])})
