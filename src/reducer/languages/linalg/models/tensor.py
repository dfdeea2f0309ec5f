"""Ops that make, reshape, join and index tensors and plain buffers."""

import json
from dataclasses import replace

from reducer.ir import Form, Module, Op, Value
from reducer.ir.attributes import Raw
from reducer.ir.axes import Gone, renumbered, without
from reducer.ir.op_model import RESULT, Exact
from reducer.ir.shape_relations import Dim, OpConstraints, dims
from reducer.languages import shared_models
from reducer.languages.linalg import scalars
from reducer.languages.linalg.operands import SEGMENTS, SIZED_AXES, mixed, with_mixed, with_segment
from reducer.languages.linalg.table import MODELS


def keep_dynamic(s: OpConstraints, *values: Value) -> None:
    """Keeps the axes whose sizes are operands."""
    s.keep(*(dims(value)[axis] for value in values for axis in value.type.dynamic))


@MODELS.register("tensor", "empty")
@MODELS.register("memref", "alloc alloca")
@MODELS.register("flow", "tensor.empty tensor.alloca")
class Empty(Exact):
    """A tensor that has a shape and no values yet."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        sizes = dict(zip(sorted(op.result.type.dynamic), op.operands))
        for axis, size in sizes.items():
            if source := _dim_read(s.module, size):
                s.equal(dims(op.result)[axis], source)
        keep_dynamic(s, op.result)

    def refit(self, op: Op) -> Op:
        dynamic = sorted(op.result.type.dynamic)
        if len(dynamic) != len(op.operands):
            sizes = [size for axis, size in zip(op.get(SIZED_AXES, ()), op.operands) if axis in dynamic]
            op = with_segment(op, 0, sizes) if SEGMENTS in op.attrs else replace(op, operands=tuple(sizes))
        return op.with_attrs(**{SIZED_AXES: tuple(dynamic)})


def _dim_read(module: Module, size: Value) -> Dim | None:
    producer = module.producers.get(size.id)
    if producer is None or not module.model(producer).reads_sizes or not producer.operands[0].type.is_tensor:
        return None
    axis = scalars.number_of(module.producers.get(producer.operands[1].id))
    return None if axis is None else dims(producer.operands[0])[int(axis)]


@MODELS.register("tensor", "dim", reads_sizes=True)
@MODELS.register("memref", "dim", reads_sizes=True)
class Size(Exact):
    """Reads one size."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        axis = scalars.number_of(s.module.producers.get(op.operands[1].id))
        s.keep(*dims(op.operands[0])[: None if axis is None else int(axis) + 1])


@MODELS.register("tensor", "cast")
@MODELS.register("tensor", "bitcast", is_bitcast=True, depends_on_width=True)
@MODELS.register("memref", "cast copy dealloc")
@MODELS.register("builtin", "unrealized_conversion_cast")
@MODELS.register("bufferization", "to_tensor to_buffer materialize_in_destination")
class SameShape(Exact):
    """Gives a tensor another type."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        values = op.operands + op.results
        if all(value.type.is_tensor and value.rank == values[0].rank for value in values):
            s.same_shape(*values)
        else:
            s.pin_everything()


@MODELS.register("tensor", "splat")
@MODELS.register("flow", "tensor.splat")
class Splat(Exact):
    """Repeats a scalar."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        keep_dynamic(s, op.result)

    def refit(self, op: Op) -> Op:
        return op if op.result.type.dynamic else with_segment(op, 1, ())


@MODELS.register("tensor", "extract")
@MODELS.register("memref", "load")
@MODELS.register("tensor", "insert", position=1)
@MODELS.register("memref", "store", position=1)
class Element(Exact):
    """Reads or writes the element at the indices that follow the operand at `position`."""

    position = 0

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shape(op.operands[self.position], *(value for value in op.results if value.type.is_tensor))

    def drop(self, op: Op, gone: Gone) -> Op | None:
        indices = (self.position + 1 + axis for axis in gone(op.operands[self.position]))
        return replace(op, operands=without(op.operands, indices))


MODELS.register("tensor", "concat", names_axes={"dim": RESULT})(shared_models.Concatenate)


def reassociation(op: Op) -> list[list[int]]:
    """Gives, for each axis of the collapsed tensor, the axes of the expanded one."""
    groups: list[list[int]] = json.loads(op["reassociation"].text)
    return groups


@MODELS.register("tensor", "collapse_shape expand_shape")
@MODELS.register("memref", "collapse_shape expand_shape")
class Regroup(Exact):
    """Joins neighbouring axes, or splits one."""

    def _sides(self, op: Op) -> tuple[Value, Value]:
        """Gives the collapsed tensor, and the expanded one."""
        return (op.result, op.operands[0]) if "collapse" in op.name else (op.operands[0], op.result)

    def constrain(self, op: Op, s: OpConstraints) -> None:
        collapsed, expanded = self._sides(op)
        if not (collapsed.type.is_tensor and expanded.type.is_tensor):
            s.pin_everything()
            return
        for whole, group in zip(dims(collapsed), reassociation(op)):
            parts = [dims(expanded)[axis] for axis in group]
            if len(parts) == 1:
                s.same(whole, *parts)
                continue
            s.reshape([whole], parts)
            for part in parts:
                s.drags(whole, part)
        keep_dynamic(s, expanded)

    def drop(self, op: Op, gone: Gone) -> Op | None:
        collapsed, expanded = self._sides(op)
        groups = [list(renumbered(group, gone(expanded))) for group in without(reassociation(op), gone(collapsed))]
        if not all(groups):
            return None
        if "static_output_shape" in op.attrs:
            op = op.with_attrs(static_output_shape=without(op["static_output_shape"], gone(expanded)))
        return op.with_attrs(reassociation=Raw(json.dumps(groups)))

    def refit(self, op: Op) -> Op:
        if op.operands[0].type == op.result.type:
            name = "tensor.cast" if op.result.type.form is Form.TENSOR else "memref.cast"
            return replace(op, name=name, operands=op.operands[:1], attrs={})
        if "static_output_shape" not in op.attrs or not op.result.type.is_tensor:
            return op
        old, type = mixed(op, "static_output_shape", 1), op.result.type
        sizes = [old[axis] if axis in type.dynamic else size for axis, size in enumerate(type.shape)]
        return with_mixed(op, "static_output_shape", 1, sizes)
