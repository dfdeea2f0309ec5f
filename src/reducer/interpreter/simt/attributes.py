"""Reads the attributes of lowered ops, whose spelling differs between dialects and releases."""

import re
from functools import lru_cache
from typing import Any

import numpy as np

from reducer.interpreter.values import CannotEvaluate, Layout, dtype_of, layout_of, stored
from reducer.ir import Array, Form, Op, Type, dense, edits
from reducer.ir.attributes import Raw
from reducer.ir.types import ELEMENTS, is_inexact

_CACHED_CHARACTERS = 1000


def text_of(op: Op, name: str) -> str:
    """Spells an attribute. One that is absent is empty."""
    value = op.get(name, "")
    return value.text if isinstance(value, Raw) else str(value)


def integers(op: Op, name: str) -> tuple[int, ...]:
    """Reads a list of integers, whether it is dense or not."""
    value = op.get(name, ())
    return tuple(value) if isinstance(value, tuple) else _integers_in(text_of(op, name))


def integer(op: Op, name: str, default: int = 0) -> int:
    """Reads an integer of any type."""
    value = op.get(name, default)
    return int(value) if isinstance(value, int) else _integers_in(value.text)[0]


def keyword(op: Op, name: str) -> str:
    """Reads the case of an enum, as in `#gpu.dim<x>` and `#gpu<dim x>`."""
    return str(re.findall(r"\w+", text_of(op, name))[-1])


def symbols(op: Op, name: str) -> list[str]:
    """Reads the parts of a symbol reference."""
    return list(edits.symbols_in({name: op[name]}))


@lru_cache(maxsize=4096)
def _integers_in(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"(?<![\w-])-?\d+\b", text)))


def literal(value: Any, layout: Layout) -> Array:
    """Reads a number or dense elements as an array of this layout."""
    shape = tuple(size or 0 for size in layout.sizes)
    if not isinstance(value, Raw):
        return stored(np.full(shape, value), layout.element)
    return (_literal if len(value.text) > _CACHED_CHARACTERS else _short_literal)(value.text, shape, layout.element)


def _literal(text: str, shape: tuple[int, ...], element: str) -> Array:
    body, _, type = text.rpartition(" : ")
    if not re.match(r"dense<|[-\d]", body):
        raise CannotEvaluate(f"it has no constant {text[:60]}")
    # In LLVM's dialect an index, or a float that LLVM lacks, gives an integer.
    own = layout_of(Type((), type, Form.OPAQUE)).element
    body = body if body.startswith("dense<") else f"dense<{body}>"
    array = dense.from_text(body, Type(shape, ELEMENTS[dtype_of(own)], Form.TENSOR)).array
    return array.view(dtype_of(element)) if is_inexact(own) else stored(array, element)


_short_literal = lru_cache(maxsize=4096)(_literal)
