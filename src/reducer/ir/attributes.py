"""Attributes as plain Python values, and back.

Integers, booleans, strings and their arrays become Python's own. The fields of StableHLO's dimension numbers
become attributes of the op, so that a rule reads `op["offset_dims"]`. Anything else travels as `Raw` text.
"""

import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from reducer.ir.data import Data
from reducer.ir.graph import Attributes
from reducer.ir.mlir import bindings


@dataclass(frozen=True)
class Raw:
    text: str


@dataclass(frozen=True)
class Struct:
    """Stands where a dimension-numbers attribute stood; its fields are attributes of the op."""

    kind: str


class Int32(int):
    pass


STRUCT_FIELDS = {
    "gather": (
        "offset_dims", "collapsed_slice_dims", "operand_batching_dims", "start_indices_batching_dims",
        "start_index_map", "index_vector_dim",
    ),
    "scatter": (
        "update_window_dims", "inserted_window_dims", "input_batching_dims", "scatter_indices_batching_dims",
        "scatter_dims_to_operand_dims", "index_vector_dim",
    ),
    "dot": (
        "lhs_batching_dimensions", "rhs_batching_dimensions", "lhs_contracting_dimensions",
        "rhs_contracting_dimensions",
    ),
    "conv": (
        "input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions",
        "kernel_input_feature_dimension", "kernel_output_feature_dimension", "kernel_spatial_dimensions",
        "output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions",
    ),
}  # fmt: skip
_NAME_IN_BINDINGS = {"scatter_dims_to_operand_dims": "scattered_dims_to_operand_dims"}
ONNX_PREFIX = "torch.onnx."


@lru_cache(maxsize=4096)
def decode(name: str, text: str) -> Attributes:
    """The entries for the attribute `name` that MLIR prints as `text`."""
    if text in ("true", "false"):
        return {name: text == "true"}
    if match := re.fullmatch(r"(-?\d+) : i(32|64)", text):
        return {name: Int32(match[1]) if match[2] == "32" else int(match[1])}
    if match := re.fullmatch(r"array<i64(?:: (.*))?>", text):
        return {name: tuple(map(int, re.findall(r"-?\d+", match[1] or "")))}
    if text.startswith("array<i1:"):
        return {name: tuple(word == "true" for word in re.findall(r"true|false", text))}
    if match := re.fullmatch(r'"([^"\\]*)"', text):
        return {name: match[1]}
    if name == "padding" and text.endswith("x2xi64>"):
        from reducer.ir.dense import from_attribute

        return {name: tuple(map(tuple, from_attribute(_typed(text)).array.tolist()))}
    if match := re.match(r"#stablehlo\.(gather|scatter|dot|conv)<", text):
        from jaxlib.mlir.dialects import stablehlo

        numbers = getattr(stablehlo, f"{match[1].title()}DimensionNumbers")(_typed(text))
        fields = {field: getattr(numbers, _NAME_IN_BINDINGS.get(field, field)) for field in STRUCT_FIELDS[match[1]]}
        return {name: Struct(match[1]), **{k: v if isinstance(v, int) else tuple(v) for k, v in fields.items()}}
    return {name: Raw(text)}


def _typed(text: str) -> Any:
    ir, context = bindings(iree=False)
    return ir.Attribute.parse(text, context)


def decode_onnx(attribute: Any, ir: Any) -> Any:
    if isinstance(attribute, ir.ArrayAttr):
        items = tuple(decode_onnx(item, ir) for item in attribute)
        return Raw(str(attribute)) if any(isinstance(item, Raw) for item in items) else items
    if isinstance(attribute, ir.IntegerAttr | ir.FloatAttr):
        return attribute.value
    if isinstance(attribute, ir.StringAttr):
        return attribute.value_bytes.decode(errors="surrogateescape")
    return Raw(str(attribute))


def quoted(text: str) -> str:
    escaped = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in _utf8(text))
    return f'"{"".join(escaped)}"'


def unquoted(text: str) -> str:
    """What a symbol's name, quoted or bare, stands for."""
    escape = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")
    raw = escape.sub(lambda m: m[1] if m[1] == b"\\" else bytes.fromhex(m[1].decode()), _utf8(text.strip('"')))
    return raw.decode(errors="surrogateescape")


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def encode(attrs: Attributes, dense: Callable[[Data], str]) -> Iterator[str]:
    """`name = value` for each attribute."""
    fields = {field for value in attrs.values() if isinstance(value, Struct) for field in STRUCT_FIELDS[value.kind]}
    for name in sorted(attrs.keys() - fields):
        value = attrs[name]
        yield f"{quoted(name)} = {dense(value) if isinstance(value, Data) else _spell(value, attrs)}"


def _spell(value: Any, attrs: Attributes) -> str:
    match value:
        case Raw(text):
            return text
        case Struct(kind):
            fields = {name: attrs[name] for name in STRUCT_FIELDS[kind]}
            listed = ", ".join(f"{k} = {v if isinstance(v, int) else list(v)}" for k, v in fields.items())
            return f"#stablehlo.{kind}<{'raw ' if kind == 'conv' else ''}{listed}>"
        case bool():
            return str(value).lower()
        case int():
            return f"{value} : {'i32' if isinstance(value, Int32) else 'i64'}"
        case str():
            return quoted(value)
        case ():
            return "array<i64>"
        case (tuple(), *_):
            return f"dense<{[list(pair) for pair in value]}> : tensor<{len(value)}x2xi64>"
        case (first, *_):
            return f"array<{'i1' if isinstance(first, bool) else 'i64'}: {', '.join(map(str, value)).lower()}>"
    raise TypeError(f"no spelling for the attribute value {value!r}")


def encode_onnx(attrs: Attributes, dense: Callable[[Data], str]) -> Iterator[str]:
    for name, value in sorted(attrs.items()):
        yield f"{quoted(ONNX_PREFIX + name)} = {dense(value) if isinstance(value, Data) else _spell_onnx(value)}"


def _spell_onnx(value: Any) -> str:
    match value:
        case int():
            return f"{value} : si64"
        case float():
            return f"0x{struct.pack('>f', value).hex()} : f32"
        case tuple():
            return f"[{', '.join(map(_spell_onnx, value))}]"
    return _spell(value, {})
