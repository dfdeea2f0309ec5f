"""The Gather and Scatter families. In ONNX, an index out of range is undefined."""

from collections.abc import Iterator

import numpy as np

from reducer.ir import Array, Arrays, Op
from reducer.ir.axes import Gone
from reducer.ir.op_model import IndexRange, Rounding, UndefinedBehaviour
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.languages.onnx.base import ExactOnnxModel, same, setting
from reducer.languages.onnx.table import MODELS


@MODELS.register("onnx", "Compress NonMaxSuppression NonZero Unique")
class Selection(ExactOnnxModel):
    """An op whose data decides how many results it gives."""

    sizes_follow_data = True


class _Indexed(ExactOnnxModel):
    """An op whose second operand indexes its first."""

    def index_ranges(self, op: Op) -> Iterator[IndexRange]:
        for size in op.operands[0].shape[setting(op, "axis") :][:1]:
            yield IndexRange(op.operands[1], -size, size - 1)

    def rounding(self, op: Op) -> Rounding:
        return Rounding.SUM if setting(op, "reduction") in ("add", "mul") else Rounding.NONE

    def terms(self, op: Op) -> int:
        return op.operands[1].type.size

    def targets(self, op: Op, indices: Array) -> Array:
        """Gives one row for each update, saying where it goes."""
        coordinates = np.indices(indices.shape)
        coordinates[setting(op, "axis")] = indices % op.operands[0].shape[setting(op, "axis")]
        return coordinates.reshape(indices.ndim, -1).T

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        if "Scatter" in op.name and setting(op, "reduction", "none") == "none" and operands[1].size:
            targets = self.targets(op, operands[1])
            if len(np.unique(targets, axis=0)) < len(targets):
                yield UndefinedBehaviour("a scatter with duplicate indices")


@MODELS.register("onnx", "Gather")
class Gather(_Indexed):
    """Takes whole slices along one axis."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        data, indices = map(dims, op.operands)
        axis = setting(op, "axis") % len(data)
        s.keep(data[axis])
        same(s, dims(op.result), [*data[:axis], *indices, *data[axis + 1 :]])


@MODELS.register("onnx", "GatherElements Scatter ScatterElements")
class Elements(_Indexed):
    """Reads or writes single elements along one axis."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        data, indices, *updates = op.operands
        axis = setting(op, "axis") % data.rank
        s.same_shape(indices, *(updates or op.results))
        s.same_shape(data, *op.results[: len(updates)])
        for whole, part in zip(dims(data), dims(indices), strict=True):
            s.along(whole, part)
            if whole.axis == axis:
                s.keep(whole)
            else:
                s.within(part, whole)


@MODELS.register("onnx", "GatherND ScatterND")
class ByCoordinates(_Indexed):
    """Reads or writes at index vectors."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        data, (*positions, depth), batch = dims(op.operands[0]), dims(op.operands[1]), setting(op, "batch_dims", 0)
        is_scatter = op.name == "onnx.ScatterND"
        s.fix(depth)
        s.keep(depth, *data[: batch + depth.size])
        same(s, data[:batch], positions[:batch])
        same(s, dims(op.operands[2] if is_scatter else op.result), positions + data[batch + depth.size :])
        if is_scatter:
            s.same_shape(op.operands[0], op.result)

    def drop(self, op: Op, gone: Gone) -> Op | None:
        return op

    def _sizes(self, op: Op) -> Array:
        batch = setting(op, "batch_dims", 0)
        return np.array(op.operands[0].shape[batch : batch + op.operands[1].shape[-1]], np.int64)

    def index_ranges(self, op: Op) -> Iterator[IndexRange]:
        if op.operands[1].rank and (sizes := self._sizes(op)).size == op.operands[1].shape[-1]:
            yield IndexRange(op.operands[1], -sizes, sizes - 1)

    def targets(self, op: Op, indices: Array) -> Array:
        return np.asarray(indices % self._sizes(op)).reshape(-1, indices.shape[-1])
