"""Tells a model's weights from its other data. They are never copied, widened or returned all at once."""

from collections.abc import Iterable

from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.graph import Value

#: Below this, copying all of a case's data takes less time than one small compile.
LARGE_MODEL_BYTES = 32 << 20
#: A smaller array is a bias, a scale or a mask, and is handled like any other value.
WEIGHT_BYTES = 64 << 10


def is_weight(data: Data) -> bool:
    """Says whether an array is large enough to count as a weight."""
    return data.array.nbytes >= WEIGHT_BYTES and not data.is_splat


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
    return {id for id, value in derived.items() if value.type.nbytes >= WEIGHT_BYTES}
