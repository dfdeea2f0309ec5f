"""Tensors as bytes. Elements of 2 or 4 bits share a byte, the first in its lowest bits, and rows are not padded."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.graph import Module, Value
from reducer.ir.op_model import Rounding
from reducer.ir.types import DTYPES, Array, Shape, Type, bit_width, is_float, is_packed


def storage_bits(element: str) -> int:
    """Counts the bits that an element takes in a buffer. A boolean or an f6 takes a whole byte."""
    return bit_width(element) if is_packed(element) else 8 * DTYPES[element].itemsize


def byte_count(shape: Shape, element: str) -> int:
    """Counts the bytes of a tensor's buffer."""
    return -(-math.prod(shape) * storage_bits(element) // 8)


def fills_its_bytes(type: Type) -> bool:
    """Says whether a tensor ends on a byte's boundary."""
    return type.size * storage_bits(type.element) % 8 == 0


def to_bytes(data: Data) -> Array:
    """Gives a tensor's buffer."""
    raw = np.ascontiguousarray(data.array).reshape(-1).view(np.uint8)
    if not is_packed(data.element):
        return raw
    bits = bit_width(data.element)
    packed = np.zeros(byte_count(data.shape, data.element), np.uint8)
    for position, shift in enumerate(range(0, 8, bits)):
        fields = raw[position :: 8 // bits] & ((1 << bits) - 1)
        packed[: fields.size] |= fields << shift
    return packed


def from_bytes(raw: Array, shape: Shape, element: str) -> Array:
    """Reads a buffer. Raises ValueError where its length does not fit."""
    if raw.size != (wanted := byte_count(shape, element)):
        raise ValueError(f"{raw.size:,} bytes are given, and {wanted:,} are needed")
    if is_packed(element):
        bits = bit_width(element)
        fields = raw[:, None] >> np.arange(0, 8, bits, dtype=np.uint8)
        fields &= (1 << bits) - 1
        raw = fields.reshape(-1)[: math.prod(shape)]
    return raw.view(DTYPES[element]).reshape(shape)


def bitcast(data: Data, shape: Shape, element: str) -> Data:
    """Reads the same buffer as another type."""
    return Data(from_bytes(to_bytes(data), shape, element))


def impassable(module: Module) -> list[Value]:
    """Lists the arguments and results that a compiler refuses for their types."""
    signature = module.body.arguments + module.body.returns
    return [value for value in signature if not module.language.can_pass(module, value.type)]


def passing_bytes(case: Case, values: Sequence[Value], ids: Iterator[int]) -> Case:
    """Passes these arguments and results as bytes, where the language can. Gives the same object if it passes none."""
    module = case.module.language.passing_bytes(case.module, values, ids)
    if module is case.module:
        return case
    inputs = tuple(
        data if new == old else Data(to_bytes(data).view(new.type.dtype).reshape(_byte_shape(data, new.type)))
        for data, old, new in zip(case.inputs, case.module.body.arguments, module.body.arguments)
    )
    return replace(case, module=module, inputs=inputs)


def _byte_shape(data: Data, type: Type) -> Shape:
    return tuple(data.shape[axis] if axis in type.dynamic else size for axis, size in enumerate(type.shape))


def narrow_contents(module: Module) -> dict[int, str]:
    """Finds the integer tensors that only carry narrow floats or packed integers, and gives that type by their ids."""
    module, found = module.language.spelled_out(module), dict[int, str]()
    # Twice, since a payload comes after the op that it belongs to.
    for op in reversed([*module.walk()] * 2):
        model = module.model(op)
        for operand, argument in model.payload_arguments(op):
            if argument.id in found:
                found[operand.id] = found[argument.id]
        if not op.operands or len(op.results) != 1 or op.regions:
            continue
        source, element = op.operands[0], op.result.type.element
        if source.type.element not in DTYPES or element not in DTYPES or is_float(source.type.element):
            continue
        if model.is_bitcast and (is_packed(element) or (is_float(element) and bit_width(element) == 8)):
            found[source.id] = found.get(op.result.id, element)
        elif op.result.id in found and source.type.element == element and model.rounding(op) is Rounding.NONE:
            found[source.id] = found[op.result.id]
    return found


def content_shape(shape: Shape, carrier: str, element: str) -> Shape | None:
    """Gives a shape for the elements that a tensor carries, if each of its own holds a whole number of them."""
    count, rest = divmod(storage_bits(carrier), storage_bits(element))
    return None if rest else (*shape[:-1], math.prod(shape[-1:]) * count)
