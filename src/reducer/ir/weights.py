"""Which tensors stay in the user's file, and how they get into a module that was imported without them."""

from collections.abc import Mapping
from dataclasses import replace

from reducer.errors import BadInput
from reducer.ir.data import Data
from reducer.ir.graph import Module, Op

#: Up to this, a model's tensors are simply read, and the target is given the importer's own text.
LARGE_MODEL_BYTES = 32 << 20
#: Smaller tensors may be shapes or axes, whose values an importer needs.
_WEIGHT_ELEMENTS = 1024


def left_in_file(tensors: Mapping[str, Data]) -> dict[str, Data]:
    """Chooses the tensors that an importer is not shown. Booleans are, because importers store them their own way."""
    weights = {name: d for name, d in tensors.items() if d.array.size > _WEIGHT_ELEMENTS and d.element != "i1"}
    return weights if sum(data.array.nbytes for data in weights.values()) > LARGE_MODEL_BYTES else {}


def with_arguments_as_constants(module: Module, weights: Mapping[int, Data]) -> Module:
    """Replaces the arguments at some positions by constants. Each stands before its first user, at its location."""
    body, ids = module.body, module.fresh_ids()
    opset = max((op.opset for op in body.ops), default=0)
    pending: dict[int, Op] = {}
    for position, data in weights.items():
        value = body.arguments[position]
        if (value.shape, value.type.element) != (data.shape, data.element):
            raise BadInput(f"a weight of type {value.type} is stored as {data.element}{list(data.shape)}")
        pending[value.id] = replace(module.language.build.constant(next(ids), value, data), opset=opset)
    arguments = tuple(value for value in body.arguments if value.id not in pending)
    ops: list[Op] = []
    for op in body.ops:
        ops += [replace(pending.pop(v.id), location=op.location) for v in op.operands_and_captures if v.id in pending]
        ops.append(op)
    ops += [pending.pop(value.id) for value in body.returns if value.id in pending]
    return module.with_body(replace(body, arguments=arguments, ops=tuple(ops)))
