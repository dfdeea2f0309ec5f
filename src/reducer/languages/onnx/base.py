"""The model of any ONNX op: result sizes from shape inference, defaults from the schema."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from reducer.ir import Arrays, Form, Op, Value
from reducer.ir.attributes import numbers, with_numbers
from reducer.ir.axes import Gone, renumbered
from reducer.ir.graph import OMITTED
from reducer.ir.op_model import ABSENT, OpModel, Rounding, UndefinedBehaviour
from reducer.ir.shape_relations import Dim, OpConstraints, dims
from reducer.languages.arithmetic import ends_in_a_logarithm
from reducer.languages.onnx import schemas
from reducer.languages.onnx.inference import Rejected, infer, verifier_error
from reducer.languages.onnx.operands import static_positions
from reducer.languages.onnx.table import MODELS

#: More than any attribute costs, so that a shape is simpler held by the op than fed to it.
_LOOSE_OPERAND_COST = 10_000
#: Without these the result has another rank or type, or the op another meaning.
_NOT_SIMPLIFIED = ("keepdims", "dtype", "num_outputs", "output_dtype", "hidden_size", "direction", "layout")
_PICKS_BY_ORDER = ("Max", "Min", "Clip", "Relu", "TopK", "Hardmax", "Sign", "Unique")


def tensors(op: Op) -> list[Value]:
    """Lists the operands that are tensors."""
    return [value for value in op.operands if value.type.is_tensor]


def operand(op: Op, position: int) -> Value | None:
    """Gives the tensor operand at a position, if there is one."""
    return op.operands[position] if position < len(op.operands) and op.operands[position].type.is_tensor else None


def setting(op: Op, name: str, fallback: Any = None) -> Any:
    """Gives an attribute, or its default at the op's opset."""
    if name in op.attrs:
        return op[name] if isinstance(op[name], int | float | str) else numbers(op, name)[0]
    default = schemas.optional_attributes(op).get(name)
    return fallback if default is None else default


def without_operand(op: Op, position: int) -> Op:
    """Omits an optional operand."""
    operands = [*op.operands[:position], OMITTED, *op.operands[position + 1 :]]
    while operands and operands[-1] == OMITTED:
        operands.pop()
    return replace(op, operands=tuple(operands))


def with_axes_renumbered(op: Op, name: str, value: Value, gone: frozenset[int]) -> Op:
    """Renumbers axes. A negative one stays negative, and a default stays unsaid where it still fits."""
    if (said := numbers(op, name) or (setting(op, name),)) == (None,) or not gone:
        return op
    rank = value.rank - len(gone)
    kept = [axis for axis in said if axis % value.rank not in gone]
    axes = tuple(
        new - rank if old < 0 else new for old, new in zip(kept, renumbered((a % value.rank for a in kept), gone))
    )
    if name in op.attrs:
        return with_numbers(op, name, axes)
    return op if axes == said else op.with_attrs(**{name: axes[0]})


@MODELS.register("onnx", "*")
class OnnxModel(OpModel):
    """Any ONNX op: result sizes from shape inference, defaults from the schema."""

    strict_indices = True

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.pin(*self.static_operands(op))
        try:
            self.constrain_sizes(op, s)
        except (IndexError, KeyError, ValueError, ZeroDivisionError):
            # The importer writes tensors of unknown rank as scalars, and then no model fits.
            s.pin_everything()

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        """States the op's shape constraints, given that its operands have their real ranks."""
        constrain_by_inference(op, s)

    def verifier_error(self, op: Op) -> str | None:
        # MLIR takes any `torch.operator` on trust.
        return verifier_error(op)

    def drop(self, op: Op, gone: Gone) -> Op | None:
        source = next(iter(tensors(op)), op.result)
        has_axis = "axis" in op.attrs or setting(op, "axis") is not None
        return super().drop(with_axes_renumbered(op, "axis", source, gone(source)) if has_axis else op, gone)

    def defaults(self, op: Op) -> Mapping[str, Any]:
        declared = {name: ABSENT if value is None else value for name, value in schemas.optional_attributes(op).items()}
        inline = (name for i, name in static_positions(op).items() if schemas.is_optional(schemas.formal_input(op, i)))
        found = {**declared, **dict.fromkeys(inline, ABSENT), **self.optional}
        return {name: value for name, value in found.items() if name not in _NOT_SIMPLIFIED and name not in self.toward}

    def is_idle(self, op: Op, name: str) -> bool:
        return self.defaults(op)[name] is not ABSENT and super().is_idle(op, name)

    def without_attribute(self, op: Op, name: str) -> Op:
        for position, value in enumerate(op.operands):
            if value.type.form is Form.INLINE and value.type.element == name:
                op = without_operand(op, position)
        return op.with_attrs(**{name: None})

    def simpler(self, op: Op) -> Iterator[Op]:
        yield from super().simpler(op)
        for position, value in enumerate(op.operands):
            if value.id >= 0 and schemas.is_optional(schemas.formal_input(op, position)):
                yield without_operand(op, position)

    def cost(self, op: Op) -> int:
        return (
            super().cost(op) + len(op.operands_and_captures) + _LOOSE_OPERAND_COST * len(list(self.static_operands(op)))
        )

    def without_result(self, op: Op, index: int) -> Op | None:
        schema = schemas.schema_of(op)
        is_last = index == len(op.results) - 1 and schema is not None and 0 < index < len(schema.outputs)
        return replace(op, results=op.results[:-1]) if is_last and schemas.is_optional(schema.outputs[index]) else None

    def static_operands(self, op: Op) -> Iterable[Value]:
        return [op.operands[position] for position in static_positions(op) if op.operands[position].id >= 0]

    def features(self, op: Op) -> Iterator[str]:
        yield from super().features(op)
        yield from (f"the {self.operand_name(op, i)}" for i, value in enumerate(op.operands) if value.id >= 0)

    def operand_name(self, op: Op, position: int) -> str:
        formal = schemas.formal_input(op, position)
        is_bias = formal is not None and schemas.is_optional(formal) and formal.name in ("B", "C")
        return "bias" if is_bias else f"operand {formal.name if formal else position}"

    def has_absolute_error(self, op: Op) -> bool:
        return ends_in_a_logarithm(op) or super().has_absolute_error(op)

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        everything = tuple(range(len(op.results)))
        is_training = op.name == "onnx.Dropout" and len(operands) > 2 and bool(operands[2].all())
        if is_training or op.name.startswith(("onnx.Random", "onnx.Bernoulli", "onnx.Multinomial")):
            yield UndefinedBehaviour("random numbers", everything)
        elif any(word in op.name for word in _PICKS_BY_ORDER) and any(np.any(array != array) for array in operands):
            yield UndefinedBehaviour(f"the place of NaN in the order of {op.name}", everything)


class ExactOnnxModel(OnnxModel):
    """An ONNX op that moves or picks values and computes none."""

    rounds = Rounding.NONE


def constrain_by_inference(op: Op, s: OpConstraints) -> None:
    """Constrains an unknown op. Equal sizes in its operands are taken to be tied, and other ones to be fixed."""
    if op.regions or not tensors(op):
        s.pin_everything()
        return
    source, *others = tensors(op)
    known = dims(source)
    for value in others:
        for dim in dims(value):
            alike = [other for other in known if other.size == dim.size and other.owner != dim.owner]
            from_right = value.rank - dim.axis
            at_right = [other for other in alike if other.owner == source.id and source.rank - other.axis == from_right]
            if alike and dim.size > 1:
                s.equal(dim, (at_right or alike)[0])
            else:
                s.fix(dim)
        known += dims(value)
    results = [value for value in op.results if value.type.is_tensor]
    for value in (*others, *results):
        if value.rank == source.rank:
            for pair in zip(dims(source), dims(value)):
                s.along(*pair)
        elif value.rank:
            s.keep(*dims(source), *dims(value))
    if source.rank and setting(op, "axis") is not None:
        s.keep(dims(source)[setting(op, "axis")])
    for position, value in enumerate(op.results):
        for dim in dims(value):
            size = partial(_inferred_size, op, position, dim.axis)
            if size(*(other.size for other in known)) >= 0:
                s.derive(dim, size, *known)
            elif dim.axis in value.type.dynamic:
                # It depends on the data. The next run will say what it is.
                s.require(partial(_no_more_than_before, dim.size, source.type.size), dim, *dims(source))
            else:
                s.fix(dim, *known)


def _no_more_than_before(size: int, elements: int, result: int, *source: int) -> bool:
    return result <= max(math.prod(source), 1) or size > elements


def _inferred_size(op: Op, position: int, axis: int, *sizes: int) -> int:
    """Infers one size of a result. Gives -1 where the sizes are invalid, or do not settle it."""
    remaining = iter(sizes)
    types = [
        v.type.static(tuple(next(remaining) for _ in v.shape)) if v.type.is_tensor else v.type for v in op.operands
    ]
    try:
        shape = infer(op, types)[position][1]
    except Rejected:
        return -1
    size = shape[axis] if shape is not None and len(shape) == op.results[position].rank else None
    return -1 if size is None else size


def same(s: OpConstraints, left: Iterable[Dim], right: Iterable[Dim]) -> None:
    """Makes two lists of dims the same axes, pair by pair."""
    for pair in zip(left, right, strict=True):
        s.same(*pair)


def per_channel(s: OpConstraints, channels: Dim, values: Iterable[Value]) -> None:
    """Vectors with one entry for each channel, or with one for all."""
    for value in values:
        if value.type.is_tensor and value.rank:
            (dim,) = dims(value)
            if dim.size > 1 or channels.size == 1:
                s.equal(dim, channels)
            else:
                s.fix(dim)
            s.keep(dim, channels)
