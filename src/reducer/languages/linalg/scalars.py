"""Scalars: their constants, and the casts between their types. To the graph a scalar's type is opaque."""

import re
from collections.abc import Iterator

import numpy as np

from reducer.ir import Form, Op, Type, Value
from reducer.ir.attributes import Raw, encode
from reducer.ir.data import cast
from reducer.ir.types import DTYPES, bit_width, is_float

CONSTANT_OP = "arith.constant"
#: A cast to the same type, which `Linalg.normalised` takes out.
IDLE_CAST = "arith.bitcast"
INDEX = Type((), "index", Form.OPAQUE)


def is_scalar(type: Type) -> bool:
    """Says whether it is a real number, an integer or an index."""
    return not type.is_tensor and re.fullmatch(r"index|[su]?i\d+|b?f\d\w*", type.element) is not None


def number_of(op: Op | None) -> int | float | None:
    """Reads a scalar constant. Gives None for any other op."""
    if op is None or op.name != CONSTANT_OP or not is_scalar(op.result.type):
        return None
    if not isinstance(value := op["value"], Raw):
        return int(value)
    text, _, element = value.text.partition(" : ")
    return parsed(text, element)


def parsed(text: str, element: str) -> int | float:
    """Reads a number as MLIR prints it."""
    if not is_float(element):
        return int(text)
    if text.startswith("0x"):
        return float(np.array(int(text, 16), f"u{DTYPES[element].itemsize}").view(DTYPES[element]))
    return float(cast(float(text), element))


def spelled(number: float, element: str) -> Raw:
    """Spells a number as an attribute of a type."""
    if element == "i1":
        return Raw(encode(bool(number)))
    if not is_float(element):
        limit = 1 << (63 if element == "index" else bit_width(element) - 1)
        return Raw(f"{max(-limit, min(int(np.nan_to_num(number)), limit - 1))} : {element}")
    stored = cast(float(number), element)
    if np.isfinite(stored):
        return Raw(f"{float(stored):.17e} : {element}")
    return Raw(f"0x{int(stored.view(f'u{stored.itemsize}')):X} : {element}")


def constant(number: float, value: Value, id: int) -> Op:
    """Builds the constant that defines a scalar."""
    attribute = bool(number) if value.type.element == "i1" else spelled(number, value.type.element)
    return Op(id, CONSTANT_OP, (), (value,), {"value": attribute}, is_constant=True)


def index_constant(number: int, ids: Iterator[int]) -> Op:
    """Builds a constant of type `index`."""
    return constant(number, Value(next(ids), INDEX), next(ids))


def size_of(tensor: Value, axis: int, ids: Iterator[int]) -> list[Op]:
    """Builds the ops that read one size of a tensor. The last has the size as its result."""
    position = index_constant(axis, ids)
    return [position, Op(next(ids), "tensor.dim", (tensor, position.result), (Value(next(ids), INDEX),))]
