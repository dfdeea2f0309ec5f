"""What `onnx.defs` says of an op."""

from functools import cache
from typing import Any

import onnx

from reducer.ir import Op


def schema_of(op: Op) -> Any:
    """Finds an op's schema. Gives None for an op of another domain, or of a later opset."""
    return _schema(op.name.removeprefix("onnx."), op.opset or onnx.defs.onnx_opset_version())


@cache
def _schema(name: str, opset: int) -> Any:
    try:
        return onnx.defs.get_schema(name, opset)
    except onnx.defs.SchemaError:
        return None


def formal_input(op: Op, position: int) -> Any:
    """Gives the schema's account of an operand, if there is a schema."""
    schema = schema_of(op)
    return schema.inputs[min(position, len(schema.inputs) - 1)] if schema and schema.inputs else None


def is_optional(formal: Any) -> bool:
    """Says whether an operand or a result may be left out."""
    return formal is not None and bool(formal.option == onnx.defs.OpSchema.FormalParameterOption.Optional)


def optional_attributes(op: Op) -> dict[str, Any]:
    """Lists optional attributes with their defaults; None where that is no single number or string."""
    return _optional_attributes(op.name.removeprefix("onnx."), op.opset or onnx.defs.onnx_opset_version())


@cache
def _optional_attributes(name: str, opset: int) -> dict[str, Any]:
    schema = _schema(name, opset)
    found: dict[str, Any] = {}
    for attribute in schema.attributes.values() if schema else ():
        if not attribute.required:
            value = onnx.helper.get_attribute_value(attribute.default_value) if attribute.default_value.type else None
            found[attribute.name] = (
                value.decode() if isinstance(value, bytes) else None if isinstance(value, list) else value
            )
    return found
