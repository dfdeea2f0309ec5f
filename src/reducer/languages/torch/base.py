"""The model of any torch op: sizes from meta tensors, and defaults from the schema."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reducer.ir import Array, Arrays, Op, Shape, Type, Value
from reducer.ir.axes import Gone, renumbered, without
from reducer.ir.op_model import ABSENT, ModelTable, OpModel, Rounding, UndefinedBehaviour
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.languages.arithmetic import ends_in_a_logarithm, undefined_conversion
from reducer.languages.torch import calls, parameters
from reducer.languages.torch.parameters import AXES, DTYPE_CODES, SHAPES, STORAGE
from reducer.languages.torch.probing import constrain_by_probing
from reducer.languages.torch.pytorch import Inferred

#: By the name of an op without its overload.
MODELS = ModelTable("reducer.languages.torch", "arithmetic control_flow indexing movement")
#: With one of these false or zero, an op that can draw random numbers draws none.
_RANDOM_SWITCHES = ("dropout", "dropout_p", "train", "training")
_WIDENED = {"f64": "f32", "complex<f64>": "complex<f32>"}


def tensors(op: Op) -> list[Value]:
    """Lists the operands that are tensors."""
    return [value for value in op.operands if value.type.is_tensor]


def arrays_by_name(op: Op, operands: Sequence[Array]) -> dict[str, Any]:
    """Gives the arguments, with each tensor's recorded array in its place."""
    arrays = dict(zip((value.id for value in tensors(op)), operands))

    def resolved(item: Any) -> Any:
        return arrays.get(item.id) if isinstance(item, Value) else item

    return {
        name: tuple(map(resolved, item)) if calls.is_list(item) else resolved(item)
        for name, item in calls.arguments(op).items()
    }


def named_axes(op: Op) -> list[int]:
    """Lists the axes of the first operand that the op's arguments name."""
    rank = max(tensors(op)[0].rank, 1)
    named = (entry for name in AXES & op.attrs.keys() for entry in parameters.entries(op[name]))
    return sorted({axis % rank for axis in named if type(axis) is int})


@MODELS.register("torch", "*")
class AtenModel(OpModel):
    """Any torch op. One of which nothing more is known may be a sum, and may round several times."""

    strict_indices = True
    is_composite = True

    def constrain(self, op: Op, s: OpConstraints) -> None:
        found = calls.infer(op)
        if any(value.type.element.startswith("!torch.list") for value in (*op.operands, *op.results)):
            # The types of its items are written in the list's.
            s.pin_everything()
        elif found.types is None and found.error is None:
            _pin_static_sizes(op, s)
        else:
            self.constrain_sizes(op, s)

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        """States the op's shape constraints, given that PyTorch can be asked about it."""
        if "pointwise" in calls.call_of(op).tags and op.operands and len(op.results) == 1:
            s.broadcast(map(dims, op.operands), dims(op.result))
        else:
            constrain_by_probing(op, s)

    def verifier_error(self, op: Op) -> str | None:
        # MLIR checks next to nothing of a torch op's types.
        found = calls.infer(op)
        if found.error is not None:
            return f"{op.name}: {found.error}"
        return None if _gives(found, [value.type for value in op.results]) else f"{op.name} cannot give its results"

    def refit(self, op: Op) -> Op:
        for parameter in filter(parameters.is_dtype, calls.call_of(op).parameters):
            typed = next((value for value in (*op.results, *op.operands) if value.type.is_tensor), None)
            if type(op.get(parameter.name)) is int and typed and typed.type.element in DTYPE_CODES:
                op = op.with_attrs(**{parameter.name: DTYPE_CODES[typed.type.element]})
        return op

    def drop(self, op: Op, gone: Gone) -> Op | None:
        def lower(value: Value) -> Type:
            return value.type.static(without(value.shape, gone(value))) if value.type.is_tensor else value.type

        types = {value.id: lower(value) for value in op.operands}
        for variant in _lowered_arguments(op, gone):
            found = calls.infer(variant, types)
            if found.types is not None and _gives(found, list(map(lower, op.results))):
                return variant
        return None

    def defaults(self, op: Op) -> Mapping[str, Any]:
        optional = (p.name for p in calls.call_of(op).parameters if p.type.startswith("Optional"))
        return dict.fromkeys(
            (name for name in optional if name in STORAGE and op.get(name) is not calls.OPERAND), ABSENT
        )

    def simpler(self, op: Op) -> Iterator[Op]:
        call, given = calls.call_of(op), calls.arguments(op)
        for parameter in call.parameters if call.pytorch else ():
            for value in () if parameter.name in STORAGE else parameters.plainer(parameter, given[parameter.name]):
                if _may_stand_for(simpler := calls.with_arguments(op, {parameter.name: value}), op):
                    yield simpler

    def cost(self, op: Op) -> int:
        given = calls.arguments(op)
        return len(op.operands) + sum(parameters.cost(p, given[p.name]) for p in calls.call_of(op).parameters if p.type)

    def features(self, op: Op) -> Iterator[str]:
        given = calls.arguments(op)
        for parameter in calls.call_of(op).parameters:
            is_telling = parameter.type and parameter.name not in AXES | SHAPES | STORAGE
            if is_telling and not parameters.is_dtype(parameter) and parameters.cost(parameter, given[parameter.name]):
                yield parameter.name

    def operand_name(self, op: Op, position: int) -> str:
        return [name for name, item in calls.arguments(op).items() for _ in calls.values_in(item)][position]

    def rounding(self, op: Op) -> Rounding:
        tags = calls.call_of(op).tags
        if op.results and op.result.type.element == "!torch.float":
            # PyTorch computes a scalar in f64, and a compiler may not.
            return Rounding.APPROXIMATE
        if "view" in tags or not op.results or not op.result.type.is_tensor:
            return Rounding.NONE
        return Rounding.APPROXIMATE if "pointwise" in tags else Rounding.SUM

    def terms(self, op: Op) -> int:
        if not tensors(op):
            return 1
        source = tensors(op)[0]
        along = math.prod(source.shape[axis] for axis in named_axes(op)) if source.rank else 1
        return max(along, source.type.size // max(op.result.type.size, 1), 2)

    def has_absolute_error(self, op: Op) -> bool:
        return ends_in_a_logarithm(op) or super().has_absolute_error(op)

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        switches = (op.get(name, True) for name in _RANDOM_SWITCHES)
        if "nondeterministic_seeded" in calls.call_of(op).tags and all(switches):
            yield UndefinedBehaviour("random numbers", tuple(range(len(op.results))))
        takes_dtype = any(map(parameters.is_dtype, calls.call_of(op).parameters)) or self.is_conversion
        if takes_dtype and operands and results and operands[0].shape == results[0].shape and "like" not in op.name:
            yield from undefined_conversion(np.asarray(operands[0]), op.result.type.element)


def _gives(found: Inferred, declared: Sequence[Type]) -> bool:
    def fits(inferred: tuple[Shape, str] | None, type: Type) -> bool:
        if inferred is None or not type.is_tensor:
            return True
        # Error bounds are evaluated in f64, where an op that makes floats of integers still gives f32.
        return type.admits(inferred[0]) and inferred[1] in (type.element, _WIDENED.get(type.element))

    return found.types is None or (len(found.types) == len(declared) and all(map(fits, found.types, declared)))


def _may_stand_for(simpler: Op, op: Op) -> bool:
    """Says whether new types fit: sizes may change, but not ranks or elements, and nothing may become empty."""
    found = calls.infer(simpler)
    if found.types is None:
        # With fewer groups, the channels must follow.
        return found.error is None or simpler.get("groups") != op.get("groups")
    return len(found.types) == len(op.results) and all(
        type is None or ((len(type[0]), type[1]) == (v.rank, v.type.element) and (all(type[0]) or not v.type.size))
        for type, v in zip(found.types, op.results)
    )


def _pin_static_sizes(op: Op, s: OpConstraints) -> None:
    """Fixes the static sizes. Where sizes are computed at run time, only the dynamic ones can follow."""
    if calls.call_of(op).pytorch is None:
        s.pin_everything()
        return
    for value in (*op.operands, *op.results):
        s.keep(*dims(value))
        s.fix(*(dim for dim in dims(value) if dim.axis not in value.type.dynamic))


def _lowered_arguments(op: Op, gone: Gone) -> Iterator[Op]:
    """Guesses at the arguments once axes are gone: they may go by the first operand's axes, or by the result's."""
    given = calls.arguments(op)
    for value in (*tensors(op)[:1], *op.results[:1]):
        axes: dict[str, Any] = {}
        for name in AXES & op.attrs.keys():
            if all(type(entry) is int for entry in parameters.entries(given[name])):
                kept = _renumbered(parameters.entries(given[name]), value, gone(value))
                axes[name] = kept if calls.is_list(given[name]) else next(iter(kept), 0)
        per_axis = {
            name: without(item, gone(value))
            for name, item in given.items()
            if name not in axes and calls.is_list(item) and len(item) <= value.rank and not any(
                isinstance(item[axis], Value) for axis in gone(value) if axis < len(item)
            )
        }  # fmt: skip
        # With no axis left to name, a list of axes would mean all of them, or be refused.
        for changes in (axes, axes | per_axis) if () not in axes.values() or "shifts" not in given else ():
            yield replace(op, attrs=calls.with_arguments(op, changes).attrs) if changes else op


def _renumbered(axes: Sequence[int], value: Value, gone: frozenset[int]) -> tuple[int, ...]:
    """Renumbers axes. A negative one stays negative."""
    rank = max(value.rank, 1)
    kept = [axis for axis in axes if axis % rank not in gone]
    lowered = renumbered((axis % rank for axis in kept), gone)
    return tuple(new - (rank - len(gone)) if old < 0 else new for old, new in zip(kept, lowered))
