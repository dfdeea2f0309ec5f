"""Our types and ops as ONNX's protos."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from reducer.ir import Data, Form, Op, Type
from reducer.ir.attributes import Raw
from reducer.ir.types import DTYPES, type_named
from reducer.languages.onnx.schemas import schema_of


class NotOnnx(Exception):
    """The module has something that ONNX cannot say."""


def element_code(element: str) -> int:
    """Gives ONNX's number for an element type."""
    return int(onnx.helper.np_dtype_to_tensor_dtype(DTYPES[element]))


def type_proto(type: Type, with_shape: bool = True) -> Any:
    """Converts a type."""
    if type.is_tensor:
        shape = [None if axis in type.dynamic else size for axis, size in enumerate(type.shape)]
        return onnx.helper.make_tensor_type_proto(element_code(type.element), shape if with_shape else None)
    if re.fullmatch(r"!torch\.vtensor<.*,!torch\.str>", type.element):
        return onnx.helper.make_tensor_type_proto(onnx.TensorProto.STRING, None)
    if match := re.fullmatch(r"!torch\.(list|optional)<(.*)>", type.element):
        inner = type_proto(type_named(f"!torch.{match[2]}"), with_shape=False)
        return (onnx.helper.make_sequence_type_proto if match[1] == "list" else onnx.helper.make_optional_type_proto)(
            inner
        )
    return onnx.TypeProto()


def tensor_proto(data: Data, name: str = "") -> Any:
    """Converts data."""
    return onnx.numpy_helper.from_array(np.asarray(data.array, order="C"), name)


def node_proto(op: Op, inputs: Sequence[str], outputs: Sequence[str], domain: str = "") -> Any:
    """Builds an op's node, without its subgraphs."""
    node = onnx.helper.make_node(op.name.removeprefix("onnx."), inputs, outputs, domain=domain or None)
    inline = {value.type.element for value in op.operands if value.type.form is Form.INLINE}
    declared = schema.attributes if (schema := schema_of(op)) else {}
    for name, value in op.attrs.items():
        if isinstance(value, Raw):
            raise NotOnnx(f"the attribute {name} of {op.name} has no ONNX form")
        if name not in inline:
            # An empty list does not say what it is a list of.
            kind = (int(declared[name].type) if name in declared else onnx.AttributeProto.INTS) if value == () else None
            node.attribute.append(onnx.helper.make_attribute(name, _attribute(value), attr_type=kind))
    return node


def _attribute(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="surrogateescape")
    if isinstance(value, Data):
        return tensor_proto(value)
    return list(map(_attribute, value)) if isinstance(value, tuple) else value
