"""The ops of IREE's iree_linalg_ext dialect."""

from collections.abc import Iterator

import numpy as np

from reducer.ir import Op, affine
from reducer.ir.affine import AffineMap
from reducer.ir.axes import Gone, without
from reducer.ir.op_model import IndexRange, Rounding
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.languages.linalg import scalars, structure, tuning
from reducer.languages.linalg.models.structured import Configurable, constrain_by_maps, loops_gone, maps_without
from reducer.languages.linalg.table import MODELS


def _tie_outputs(op: Op, s: OpConstraints) -> None:
    for pair in zip(reversed(op.operands), reversed(op.results)):
        s.same_shape(*pair)


class Moving(Configurable):
    """Picks or moves values."""

    rounds = Rounding.NONE


@MODELS.register("iree_linalg_ext", "fft")
class Fft(Configurable):
    """One stage of butterflies along the last axis."""

    rounds = Rounding.APPROXIMATE

    def constrain(self, op: Op, s: OpConstraints) -> None:
        inputs, outputs = op.operands[:-2], op.operands[-2:]
        s.pin(*inputs)
        s.same_shape(*outputs, *op.results)
        stage, last = scalars.number_of(s.module.producers.get(inputs[0].id)), dims(outputs[0])[-1]
        least = last.size if stage is None else 1 << int(stage)
        s.require(lambda size: size >= least and size.bit_count() == 1, last)
        s.keep(last)


@MODELS.register("iree_linalg_ext", "sort")
class Sort(Moving):
    """Sorts its operands together along one axis."""

    names_axes = {"dimension": 0}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shape(*op.operands, *op.results)
        s.keep(dims(op.operands[0])[op["dimension"]])


@MODELS.register("iree_linalg_ext", "topk")
class TopK(Moving):
    """Keeps the best elements along one axis, with their indices."""

    names_axes = {"dimension": 0}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        inputs, outputs = op.operands[:-2], op.operands[-2:]
        s.same_shape(*inputs)
        s.same_shape(*outputs, *op.results)
        for axis, (whole, best) in enumerate(zip(dims(inputs[0]), dims(outputs[0]))):
            if axis == op["dimension"]:
                s.within(best, whole)
                s.keep(best, whole)
            else:
                s.same(best, whole)


@MODELS.register("iree_linalg_ext", "scan arg_compare")
class AlongAxis(Configurable):
    """Folds one axis. Its operands have that axis, or lack it."""

    names_axes = {"dimension": 0}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        whole = dims(op.operands[0])
        s.keep(whole[op["dimension"]])
        for value in (value for value in op.operands + op.results if value.type.is_tensor):
            s.same_axes(whole if value.rank == len(whole) else without(whole, [op["dimension"]]), dims(value))

    def rounding(self, op: Op) -> Rounding:
        return Rounding.SUM if op.name.endswith("scan") else Rounding.NONE

    def terms(self, op: Op) -> int:
        return int(op.operands[0].shape[op["dimension"]])


@MODELS.register("iree_linalg_ext", "scatter", slices=0, indexed=-1)
@MODELS.register("iree_linalg_ext", "gather", slices=-1, indexed=0)
class Indexed(Configurable):
    """Moves slices to or from the places that its second operand names."""

    #: The positions of the operand that holds the slices, and of the one that is indexed.
    slices = indexed = 0

    def constrain(self, op: Op, s: OpConstraints) -> None:
        _tie_outputs(op, s)
        slices, indices, indexed = dims(op.operands[self.slices]), dims(op.operands[1]), dims(op.operands[self.indexed])
        depth = len(op["dimension_map"])
        batch = len(slices) - (len(indexed) - depth)
        masks = map(dims, op.operands[2:-1])
        for group in zip(slices[:batch], indices, *masks):
            s.same(*group)
        for part, whole in zip(slices[batch:], indexed[depth:]):
            s.within(part, whole)
            s.along(part, whole)
        s.fix(*indices[batch:])
        s.keep(*indexed[:depth], *indices[batch:], *slices[:1])

    def index_ranges(self, op: Op) -> Iterator[IndexRange]:
        sizes = np.array([op.operands[self.indexed].shape[axis] for axis in op["dimension_map"]])
        if len(op.operands) == 3:
            yield IndexRange(op.operands[1], 0, sizes - 1 if len(sizes) > 1 else sizes[0] - 1)

    def rounding(self, op: Op) -> Rounding:
        return Rounding.SUM if any(region.ops for region in op.regions) else Rounding.NONE

    def terms(self, op: Op) -> int:
        return op.operands[1].type.size


@MODELS.register("iree_linalg_ext", "attention online_attention", is_composite=True)
class Attention(Configurable):
    """Scaled dot-product attention, with an indexing map for each operand."""

    rounds = Rounding.SUM

    def _maps(self, op: Op) -> tuple[AffineMap, ...]:
        return affine.maps_in(op["indexing_maps"].text)

    def constrain(self, op: Op, s: OpConstraints) -> None:
        constrain_by_maps(self._maps(op), op.operands, s)
        _tie_outputs(op, s)
        # Only the batch axes can go.
        batch = set.intersection(*(set(map.results) for map in self._maps(op)[:3]))
        for map, value in zip(self._maps(op), op.operands):
            s.keep(*(dim for expression, dim in zip(map.results, dims(value)) if expression not in batch))

    def drop(self, op: Op, gone: Gone) -> Op | None:
        maps = self._maps(op)
        shorter = op.with_attrs(indexing_maps=structure.spelled_maps(maps_without(maps, op.operands, gone)))
        return tuning.without_loops(shorter, loops_gone(maps, op.operands, gone), maps[0].dimensions)

    def terms(self, op: Op) -> int:
        return max(op.operands[1].shape)
