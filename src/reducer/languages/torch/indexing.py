"""Ops that take indices. PyTorch refuses one that is out of range, and a compiler need not check."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from reducer.ir import Arrays, Op, Value
from reducer.ir.op_model import IndexRange, Rounding, UndefinedBehaviour
from reducer.ir.shape_relations import OpConstraints
from reducer.languages.torch import calls
from reducer.languages.torch.base import MODELS, AtenModel, arrays_by_name, named_axes

_DUPLICATES = "several writes to one element"


@MODELS.register("torch.aten", "embedding gather index_select take_along_dim")
@MODELS.register("torch.aten", "index_fill put take", counts_from_the_end=True)
@MODELS.register("torch.aten", "index_add index_reduce scatter_add scatter_reduce", accumulates=True)
class AlongAxis(AtenModel):
    """One tensor of indices into one axis of the first operand."""

    counts_from_the_end = accumulates = False

    def index_ranges(self, op: Op) -> Iterator[IndexRange]:
        given, source = calls.arguments(op), op.operands[0]
        if isinstance(index := given.get("index") or given.get("indices"), Value) and source.rank:
            axes = [0] if "weight" in given else named_axes(op)
            size = source.shape[axes[0]] if axes else source.type.size
            yield IndexRange(index, -size if self.counts_from_the_end else 0, size - 1)

    def rounding(self, op: Op) -> Rounding:
        return Rounding.SUM if self.accumulates or "reduce" in op.attrs or op.get("accumulate") else Rounding.NONE

    def terms(self, op: Op) -> int:
        return max(op.operands[1].shape, default=1) + 1


@MODELS.register("torch.aten", "index_copy scatter")
class Scatter(AlongAxis):
    """Overwrites along one axis."""

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        if len(operands) > 2 and "reduce" not in op.attrs and operands[1].ndim and named_axes(op):
            axis = named_axes(op)[0] if operands[1].ndim > 1 else 0
            if (np.diff(np.sort(operands[1], axis), axis=axis) == 0).any():
                yield UndefinedBehaviour(_DUPLICATES)


@MODELS.register("torch.aten", "_index_put_impl _unsafe_index _unsafe_index_put index index_put")
class Subscript(AtenModel):
    """NumPy's advanced indexing: a list with indices, a mask or nothing for each axis."""

    def index_ranges(self, op: Op) -> Iterator[IndexRange]:
        indices, axis = calls.arguments(op).get("indices"), 0
        for index in indices if calls.is_list(indices) else ():
            is_mask = index is not None and index.type.element in ("i1", "ui8")
            if index is not None and not is_mask:
                size = op.operands[0].shape[axis]
                yield IndexRange(index, -size, size - 1)
            axis += index.rank if is_mask else 1

    def rounding(self, op: Op) -> Rounding:
        return Rounding.SUM if op.get("accumulate") else Rounding.NONE

    def terms(self, op: Op) -> int:
        return max(value.type.size for value in op.operands[1:]) + 1

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        given = arrays_by_name(op, operands)
        if "values" not in given or given.get("accumulate") or not calls.is_list(given["indices"]):
            return
        if len(np.unique(given["values"])) > 1:
            writes = np.zeros(results[0].shape, np.int64)
            masked = (
                index != 0 if index is not None and index.dtype == np.uint8 else index for index in given["indices"]
            )
            subscript: Any = tuple(slice(None) if index is None else index for index in masked)
            np.add.at(writes, subscript, 1)
            if (writes > 1).any():
                yield UndefinedBehaviour(_DUPLICATES, mask=writes > 1)


@MODELS.register("torch.aten", "cross_entropy_loss multi_margin_loss nll_loss nll_loss_forward nll_loss_nd")
class Loss(AtenModel):
    """Picks each sample's class."""

    def index_ranges(self, op: Op) -> Iterator[IndexRange]:
        scores, target = op.operands[:2]
        if target.type.element == "i64" and scores.rank:
            classes, ignored = scores.shape[min(scores.rank - 1, 1)], op.get("ignore_index", 0)
            yield IndexRange(target, min(ignored, 0), max(classes - 1, ignored))


@MODELS.register("torch.aten", "max_unpool2d max_unpool3d")
class Unpool(AtenModel):
    """Puts each element back at its flat position in a plane or a volume."""

    def index_ranges(self, op: Op) -> Iterator[IndexRange]:
        if len(op.operands) == 2:
            yield IndexRange(op.operands[1], 0, math.prod(op["output_size"]) - 1)


@MODELS.register("torch.aten", "linalg_ldl_solve linalg_lu_solve lu_solve lu_unpack")
class Pivoted(AtenModel):
    """Takes pivots, which count from 1."""

    def index_ranges(self, op: Op) -> Iterator[IndexRange]:
        for name, pivots in calls.arguments(op).items():
            if name.endswith("pivots") and isinstance(pivots, Value):
                yield IndexRange(pivots, 1, op.operands[0].shape[-2])


@MODELS.register("torch.aten", "bucketize searchsorted")
class Search(AtenModel):
    """A binary search. A part of a permutation is none, so with a `sorter` the sizes stay."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        super().constrain_sizes(op, s)
        if isinstance(sorter := calls.arguments(op).get("sorter"), Value):
            s.pin(sorter)

    def rounding(self, op: Op) -> Rounding:
        return Rounding.NONE


@MODELS.register("torch.aten", "_embedding_bag _embedding_bag_forward_only embedding_bag")
class EmbeddingBag(AtenModel):
    """Sums the rows that each run of indices picks. The offsets say where the runs start, so their sizes stay."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        super().constrain_sizes(op, s)
        s.pin(*op.operands[1:3])

    def index_ranges(self, op: Op) -> Iterator[IndexRange]:
        yield IndexRange(op.operands[1], 0, op.operands[0].shape[0] - 1)
