"""IREE's ops that give a tensor's buffer another type: reshapes, bitcasts and encodings.

No release's verifier compares the sizes of the two sides.
"""

import math
from collections.abc import Iterable

from reducer.ir import Op, Type, Value
from reducer.ir.op_model import Exact
from reducer.ir.packing import storage_bits
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.ir.types import type_named
from reducer.languages.linalg.models.tensor import keep_dynamic
from reducer.languages.linalg.operands import with_segment
from reducer.languages.linalg.table import MODELS


def _without_encoding(type: Type) -> Type:
    """Reads a tensor type that is opaque to the graph for its encoding."""
    return type if type.is_tensor else type_named(f"{type.element.partition(',')[0]}>")


@MODELS.register("flow", "tensor.reshape")
@MODELS.register("flow", "tensor.bitcast", is_bitcast=True, depends_on_width=True)
@MODELS.register("iree_tensor_ext", "bitcast", is_bitcast=True, depends_on_width=True)
class Bitcast(Exact):
    """Reads the same buffer with another shape, and perhaps another element type."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        source, result = op.operands[0], op.result
        if not (source.type.is_tensor and result.type.is_tensor):
            s.pin_everything()
            return
        left, right = dims(source), dims(result)
        keep_dynamic(s, source, result)
        widths = storage_bits(source.type.element), storage_bits(result.type.element)
        if self.is_bitcast and left and source.rank == result.rank and source.shape[:-1] == result.shape[:-1]:
            # IREE moves such a bitcast through slices and reshapes only while the last axis alone differs.
            s.same_axes(left[:-1], right[:-1])
            left, right = left[-1:], right[-1:]
            s.along(*left, *right)
        if widths[0] == widths[1]:
            s.reshape(left, right)
            return
        units = [s.number(width // math.gcd(*widths)) for width in widths]
        s.fix(*units)
        s.reshape([*left, units[0]], [*right, units[1]])

    def verifier_error(self, op: Op) -> str | None:
        types = [_without_encoding(value.type) for value in (op.operands[0], op.result)]
        if any(type.dynamic or not type.is_tensor for type in types):
            return None
        source, result = (type.size * storage_bits(type.element) for type in types)
        return None if source == result else f"{op.name} makes {result} bits of {source}"

    def fixed_elements(self, op: Op) -> Iterable[Value]:
        source, result = op.operands[0], op.result
        are_tensors = source.type.is_tensor and result.type.is_tensor
        is_one_to_one = are_tensors and storage_bits(source.type.element) == storage_bits(result.type.element)
        return () if is_one_to_one else (source, result)

    def refit(self, op: Op) -> Op:
        for segment, value in ((1, op.operands[0]), (2, op.result)):
            op = op if _without_encoding(value.type).dynamic else with_segment(op, segment, ())
        return op


@MODELS.register("iree_encoding", "set_encoding unset_encoding")
@MODELS.register("flow", "tensor.encode")
class Encode(Exact):
    """Changes how a tensor is laid out. The encoded type is opaque, so the plain one must stay as it is."""

    def verifier_error(self, op: Op) -> str | None:
        source, result = (_without_encoding(value.type) for value in (op.operands[0], op.result))
        if source.is_tensor and result.is_tensor and source.element != result.element:
            return f"{op.name} turns {source.element} into {result.element}"
        return None

    def fixed_elements(self, op: Op) -> Iterable[Value]:
        return op.operands[0], op.result
