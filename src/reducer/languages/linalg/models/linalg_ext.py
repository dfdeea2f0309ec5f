"""The ops of IREE's iree_linalg_ext dialect."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from reducer.ir import Op, Value, affine
from reducer.ir.affine import AffineMap
from reducer.ir.axes import Gone, without
from reducer.ir.op_model import IndexRange, Rounding
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.ir.types import is_float
from reducer.languages.linalg import scalars, structure, tuning
from reducer.languages.linalg.models.structured import Configurable, constrain_by_maps, loops_gone, maps_without
from reducer.languages.linalg.operands import segments
from reducer.languages.linalg.table import MODELS


def _tie_outputs(op: Op, s: OpConstraints) -> None:
    for pair in zip(reversed(op.operands), reversed(op.results)):
        s.same_shape(*pair)


def _mixed_elements(op: Op, values: Sequence[Value]) -> str | None:
    """Names the element types of values that must have one."""
    known = (value for value in values if value.type.is_tensor or scalars.is_scalar(value.type))
    elements = sorted({value.type.element for value in known})
    return f"{op.name} mixes {' and '.join(elements)}" if len(elements) > 1 else None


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


@MODELS.register("iree_linalg_ext", "topk topk_v2")
class TopK(Moving):
    """Keeps the best elements along one axis, with their indices."""

    names_axes = {"dimension": 0}

    def verifier_error(self, op: Op) -> str | None:
        source, best, axis = op.operands[0].type, op.operands[-1].type, op["dimension"]
        is_static = source.is_tensor and best.is_tensor and axis not in source.dynamic | best.dynamic
        if is_static and best.shape[axis] > source.shape[axis]:
            return f"{op.name} keeps {best.shape[axis]} of {source.shape[axis]} elements"
        return None

    def constrain(self, op: Op, s: OpConstraints) -> None:
        count = sum(map(len, segments(op)[2:])) if op.name.endswith("v2") else 2
        inputs, outputs = op.operands[:-count], op.operands[-count:]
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

    def verifier_error(self, op: Op) -> str | None:
        region = op.regions[0]
        return _mixed_elements(op, (op.operands[0], *region.arguments, *(region.returns if "scan" in op.name else ())))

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
        if self._needs_unique_places(op) and _has_room(
            batch, *(dim.size for dim in (*slices[:batch], *indexed[:depth]))
        ):
            s.require(partial(_has_room, batch), *slices[:batch], *indexed[:depth])

    def _needs_unique_places(self, op: Op) -> bool:
        return op.name.endswith("scatter") and op.get("unique_indices", True) is True and len(op.operands) == 3

    def verifier_error(self, op: Op) -> str | None:
        slices, indices, indexed = (op.operands[position].type for position in (self.slices, 1, self.indexed))
        if not (slices.is_tensor and indices.is_tensor and indexed.is_tensor):
            return None
        depth = len(op["dimension_map"])
        batch = slices.rank - (indexed.rank - depth)
        if indices.rank > batch and batch not in indices.dynamic and indices.shape[batch] != depth:
            return f"{op.name} has indices of {indices.shape[batch]} entries for {depth} axes"
        has_room = slices.dynamic or indexed.dynamic or _has_room(batch, *slices.shape[:batch], *indexed.shape[:depth])
        if self._needs_unique_places(op) and not has_room:
            return f"{op.name} has more unique indices than places"
        return _mixed_elements(op, (op.operands[self.slices], op.operands[self.indexed]))

    def index_ranges(self, op: Op) -> Iterator[IndexRange]:
        sizes = np.array([op.operands[self.indexed].shape[axis] for axis in op["dimension_map"]])
        if len(op.operands) == 3:
            yield IndexRange(op.operands[1], 0, sizes - 1 if len(sizes) > 1 else sizes[0] - 1)

    def rounding(self, op: Op) -> Rounding:
        return Rounding.SUM if any(region.ops for region in op.regions) else Rounding.NONE

    def terms(self, op: Op) -> int:
        return op.operands[1].type.size


def _has_room(batch: int, *sizes: int) -> bool:
    """Says whether the first sizes count no more updates than the others count places."""
    return math.prod(sizes[:batch]) <= math.prod(sizes[batch:])


@MODELS.register("iree_linalg_ext", "map_scatter map_store")
class MapStore(Moving):
    """Writes each element to a place of its own, which its region computes."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        # Fewer elements still have distinct places within the output.
        s.keep(*dims(op.operands[0]))
        s.pin(op.operands[1], *op.results)

    def verifier_error(self, op: Op) -> str | None:
        region, source = op.regions[0], op.operands[0].type
        read = set(region.returns)
        for inner in reversed(region.ops):
            if read.intersection(inner.results):
                read.update(inner.operands_and_captures)
        for axis, (size, index) in enumerate(zip(source.shape, region.arguments)):
            if (size > 1 or axis in source.dynamic) and index not in read:
                return f"{op.name} writes all elements along axis {axis} to one place"
        return None


@MODELS.register("iree_linalg_ext", "map_gather map_load")
class MapLoad(Moving):
    """Reads each element from the place that its region computes, or takes the padding where that is outside."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        _tie_outputs(op, s)
        s.pin(op.operands[0])
        s.keep(*dims(op.operands[1]))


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

    def _masks(self, op: Op) -> Sequence[Value]:
        return op.operands[4 : -3 if "online" in op.name else -1]

    def fixed_elements(self, op: Op) -> Iterable[Value]:
        # An i8 mask is a boolean one in storage, and no wider integer is.
        return [mask for mask in self._masks(op) if not is_float(mask.type.element)]

    def verifier_error(self, op: Op) -> str | None:
        for mask in (mask.type for mask in self._masks(op) if mask.type.is_tensor):
            if not is_float(mask.element) and mask.element not in ("i1", "i8"):
                return f"{op.name} has a mask of {mask.element}"
        return _mixed_elements(op, (*op.regions[0].arguments, *op.regions[0].returns))

    def drop(self, op: Op, gone: Gone) -> Op | None:
        maps = self._maps(op)
        shorter = op.with_attrs(indexing_maps=structure.spelled_maps(maps_without(maps, op.operands, gone)))
        return tuning.without_loops(shorter, loops_gone(maps, op.operands, gone), maps[0].dimensions)

    def terms(self, op: Op) -> int:
        return max(op.operands[1].shape)
