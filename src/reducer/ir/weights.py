"""Tells a large model's weights from its other data. They stay in the user's file, and are never copied whole."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from reducer.errors import BadInput
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.graph import Module, Op, Value

#: Up to this, a model's tensors are simply read and copied, and the target is given the importer's own text.
LARGE_MODEL_BYTES = 32 << 20
#: A smaller tensor is a bias or a scale; or a shape or a list of axes, whose values an importer needs.
_WEIGHT_ELEMENTS = 1024
#: A smaller value costs little to keep, whatever it is computed from.
_DERIVED_BYTES = 64 << 10


def is_weight(data: Data) -> bool:
    """Says whether an array is large enough to count as a weight."""
    return data.array.size > _WEIGHT_ELEMENTS and not data.is_splat


def are_large(arrays: Iterable[Data]) -> bool:
    """Says whether the weights among these arrays are those of a large model."""
    return sum(data.array.nbytes for data in arrays if is_weight(data)) > LARGE_MODEL_BYTES


def has_large_weights(case: Case) -> bool:
    """Says whether a case's inputs and constants are those of a large model."""
    return are_large(case.known.values())


def derived_from_weights(case: Case) -> set[int]:
    """Finds the ids of a large model's values that are only its weights transposed, converted or dequantised."""
    if not has_large_weights(case):
        return set()
    module, derived = case.module, dict[int, Value]()
    for op in module.body.ops:
        model = module.model(op)
        reads_only_those = all(value.id in case.known or value.id in derived for value in op.operands_and_captures)
        if not reads_only_those or op.data is not None or model.is_control_flow:
            continue
        # A product with a weight, and a look-up in one, give activations.
        if model.terms(op) == 1 and not any(model.index_ranges(op)):
            derived.update({value.id: value for value in op.results})
    return {id for id, value in derived.items() if value.type.nbytes >= _DERIVED_BYTES}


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
