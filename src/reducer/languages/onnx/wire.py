"""Parses an .onnx file but for its large tensors, which protobuf's own parser would copy."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from reducer.errors import BadInput
from reducer.ir import Array

#: The location that stands for the model's own file. No file can have this name.
OWN_FILE = "\0"
#: A smaller field is copied as it is, without a look inside.
_LARGE_FIELD_BYTES = 1 << 12
_TENSOR = onnx.TensorProto
#: Protobuf's wire types.
_VARINT, _FIXED64, _LENGTH_DELIMITED, _FIXED32 = 0, 1, 2, 5


def parsed(raw: Array, name: str) -> Any:
    """Gives the model, in which each large `raw_data` has become external data in `OWN_FILE`. Raises `BadInput`."""
    try:
        return onnx.ModelProto.FromString(_rewritten(raw.data, 0, raw.size, onnx.ModelProto.DESCRIPTOR))
    except (DecodeError, IndexError, RecursionError):
        raise BadInput(f"cannot import {name}: it is not a whole ONNX model") from None


def _rewritten(raw: memoryview, start: int, end: int, descriptor: Any) -> bytes:
    pieces: list[bytes | memoryview] = []
    fields = list(_fields(raw, start, end))
    is_external = any(field.number == _TENSOR.DATA_LOCATION_FIELD_NUMBER and raw[field.data] for field in fields)
    external = b""
    for field in fields:
        known = descriptor.fields_by_number.get(field.number) if field.end - field.data > _LARGE_FIELD_BYTES else None
        if known and known.message_type:
            nested = _rewritten(raw, field.data, field.end, known.message_type)
            pieces += [_varint(field.number << 3 | _LENGTH_DELIMITED), _varint(len(nested)), nested]
        elif known and known.name == "raw_data" and not is_external:
            entries = {"location": OWN_FILE, "offset": field.data, "length": field.end - field.data}
            listed = [{"key": key, "value": str(value)} for key, value in entries.items()]
            external = _TENSOR(data_location=_TENSOR.EXTERNAL, external_data=listed).SerializeToString()
        else:
            pieces.append(raw[field.start : field.end])
    # Of two values for a field, the last counts.
    return b"".join([*pieces, external])


class _Field(NamedTuple):
    """Where a field of a serialised message starts, where its data does, and where it ends."""

    number: int
    start: int
    data: int
    end: int


def _fields(raw: memoryview, position: int, end: int) -> Iterator[_Field]:
    while position < end:
        tag, data = _read_varint(raw, position)
        if tag & 7 == _LENGTH_DELIMITED:
            length, data = _read_varint(raw, data)
        elif tag & 7 == _VARINT:
            length = _read_varint(raw, data)[1] - data
        else:
            length = {_FIXED64: 8, _FIXED32: 4}.get(tag & 7, end)
        if data + length > end or tag >> 3 == 0:
            raise DecodeError
        yield _Field(tag >> 3, position, data, data + length)
        position = data + length


def _read_varint(raw: memoryview, position: int) -> tuple[int, int]:
    """Gives the number, and the position after it."""
    number = 0
    for index in range(10):
        number |= (raw[position + index] & 0x7F) << 7 * index
        if raw[position + index] < 0x80:
            return number, position + index + 1
    raise DecodeError


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
