"""StableHLO's own attributes. The fields of dimension numbers become attributes of the op: `op["offset_dims"]`."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from reducer.ir import dense
from reducer.ir.attributes import Raw
from reducer.ir.graph import Attributes
from reducer.languages.bindings import bindings
from reducer.languages.functions import FunctionPrinter, FunctionReader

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


@dataclass(frozen=True)
class Struct:
    """Stands where a dimension-numbers attribute stood; its fields are attributes of the op."""

    kind: str


class StableHloReader(FunctionReader):
    """Reads dimension numbers and paddings as plain numbers."""

    constant_ops = ("stablehlo.constant",)

    def decode(self, name: str, attribute: Any) -> Attributes:
        text = str(attribute)
        if name == "padding" and text.endswith("x2xi64>"):
            return {name: tuple(map(tuple, dense.from_attribute(attribute).array.tolist()))}
        if match := re.match(r"#stablehlo\.(gather|scatter|dot|conv)<", text):
            return {name: Struct(match[1]), **_fields(match[1], text)}
        return super().decode(name, attribute)


@lru_cache(maxsize=4096)
def _fields(kind: str, text: str) -> Attributes:
    from jaxlib.mlir.dialects import stablehlo

    numbers = getattr(stablehlo, f"{kind.title()}DimensionNumbers")(parsed(text))
    fields = {field: getattr(numbers, _NAME_IN_BINDINGS.get(field, field)) for field in STRUCT_FIELDS[kind]}
    return {name: value if isinstance(value, int) else tuple(value) for name, value in fields.items()}


def parsed(text: str) -> Any:
    """Parses an attribute."""
    ir, context = bindings(iree=False)
    return ir.Attribute.parse(text, context)


class StableHloPrinter(FunctionPrinter):
    """Writes what `StableHloReader` has taken apart."""

    def dictionary(self, attrs: Attributes) -> str:
        joined = dict(attrs)
        for name, value in attrs.items():
            if isinstance(value, Struct):
                fields = {field: joined.pop(field) for field in STRUCT_FIELDS[value.kind]}
                listed = ", ".join(f"{k} = {v if isinstance(v, int) else list(v)}" for k, v in fields.items())
                joined[name] = Raw(f"#stablehlo.{value.kind}<{'raw ' if value.kind == 'conv' else ''}{listed}>")
        return super().dictionary(joined)

    def attribute(self, value: Any) -> str:
        if isinstance(value, tuple) and value and isinstance(value[0], tuple):
            return f"dense<{[list(pair) for pair in value]}> : tensor<{len(value)}x2xi64>"
        return super().attribute(value)
