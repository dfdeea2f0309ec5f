"""`onnx.shape_inference`, for one op at a time."""

from collections.abc import Sequence
from functools import lru_cache

import onnx

from reducer.ir import Form, Op, Type
from reducer.ir.graph import NONE_TYPE, OMITTED
from reducer.languages.onnx.protos import NotOnnx, element_code, node_proto, tensor_proto, type_proto
from reducer.languages.onnx.schemas import schema_of

#: The code of the element type, and the sizes. None stands for an unknown size, or an unknown rank.
Inferred = tuple[int, tuple[int | None, ...] | None]


class Rejected(Exception):
    """Shape inference finds the op invalid."""


def infer(op: Op, types: Sequence[Type]) -> Sequence[Inferred]:
    """Gives the results for operands of these types. Raises `Rejected` for an invalid op."""
    unknown: list[Inferred] = [(0, None)] * len(op.results)
    if (
        op.regions
        or op.is_constant
        or schema_of(op) is None
        or any(v.type.form is Form.OPAQUE for v in op.operands if v != OMITTED)
    ):
        return unknown
    try:
        attrs = tuple(op.attrs.items())
        return _infer(op.name, op.opset, attrs, tuple(types), tuple(value.type != NONE_TYPE for value in op.results))
    except NotOnnx:
        return unknown


@lru_cache(maxsize=1 << 14)
def _infer(
    name: str, opset: int, attrs: tuple[tuple[str, object], ...], types: tuple[Type, ...], present: tuple[bool, ...]
) -> Sequence[Inferred]:
    op = Op(0, name, tuple(OMITTED._replace(type=type) for type in types), (), dict(attrs), opset=opset)
    inputs = ["" if type == NONE_TYPE else f"in{position}" for position, type in enumerate(types)]
    outputs = [f"out{position}" if is_present or not position else "" for position, is_present in enumerate(present)]
    data = {key: op[type.element] for key, type in zip(inputs, types) if type.form is Form.INLINE}
    typed = {
        key: Type(data[key].shape, data[key].element) if key in data else type
        for key, type in zip(inputs, types)
        if key
    }
    try:
        found = onnx.shape_inference.infer_node_outputs(
            schema_of(op),
            node_proto(op, inputs, outputs),
            {key: type_proto(type, type.form is not Form.UNRANKED) for key, type in typed.items()},
            {key: tensor_proto(array, key) for key, array in data.items()},
            opset_imports=[onnx.helper.make_opsetid("", opset or onnx.defs.onnx_opset_version())],
        )
    except (
        onnx.shape_inference.InferenceError,
        onnx.checker.ValidationError,
        ValueError,
        IndexError,
        RuntimeError,
    ) as error:
        raise Rejected(str(error)) from None
    tensors = (found.get(key, onnx.TypeProto()).tensor_type for key in outputs)
    return [
        (
            t.elem_type,
            tuple(d.dim_value if d.HasField("dim_value") else None for d in t.shape.dim)
            if t.HasField("shape")
            else None,
        )
        for t in tensors
    ]


def verifier_error(op: Op) -> str | None:
    """Says why the op is not valid ONNX, as far as its types tell."""
    try:
        inferred = infer(op, [value.type for value in op.operands])
    except Rejected as error:
        return f"{op.name}: {error}"
    for (element, shape), type in zip(inferred, (value.type for value in op.results)):
        if type.is_tensor:
            sizes = tuple(own if size is None else size for size, own in zip(shape, type.shape)) if shape else ()
            fits = shape is None or type.form is Form.UNRANKED or (len(shape) == type.rank and type.admits(sizes))
            if not fits or element not in (0, element_code(type.element)):
                return f"{op.name} cannot give {type}"
    return None
