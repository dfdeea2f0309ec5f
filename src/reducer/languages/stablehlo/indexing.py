"""Ops that read or write at positions that an operand gives."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from reducer.ir import Array, Arrays, Op, Value
from reducer.ir.axes import Gone, renumbered, without
from reducer.ir.data import wide
from reducer.ir.op_model import Exact, IndexRange, Rounding, UndefinedBehaviour
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.languages.stablehlo import bodies
from reducer.languages.stablehlo.table import MODELS


@MODELS.register("stablehlo", "dynamic_slice")
class DynamicSlice(Exact):
    """Reads a window at a computed place."""

    per_axis = {"slice_sizes": 0}
    first_index = 1

    def window(self, op: Op) -> Value:
        """Gives the value that has the window's shape."""
        return op.result

    def constrain(self, op: Op, s: OpConstraints) -> None:
        for part, whole in zip(dims(self.window(op)), dims(op.operands[0])):
            s.within(part, whole)
            s.along(part, whole)

    def refit(self, op: Op) -> Op:
        return op.with_attrs(slice_sizes=op.result.shape) if "slice_sizes" in op.attrs else op

    def drop(self, op: Op, gone: Gone) -> Op | None:
        return replace(op, operands=without(op.operands, [self.first_index + axis for axis in gone(op.operands[0])]))

    def index_ranges(self, op: Op) -> Iterator[IndexRange]:
        for index, part, whole in zip(op.operands[self.first_index :], self.window(op).shape, op.operands[0].shape):
            # Where the window covers the axis, every start means 0.
            if part < whole:
                yield IndexRange(index, 0, whole - part)


@MODELS.register("stablehlo", "dynamic_update_slice")
class DynamicUpdateSlice(DynamicSlice):
    """Writes a window at a computed place."""

    first_index = 2

    def window(self, op: Op) -> Value:
        return op.operands[1]

    def constrain(self, op: Op, s: OpConstraints) -> None:
        super().constrain(op, s)
        s.same_shape(op.result, op.operands[0])


@dataclass(frozen=True)
class _Indexing:
    """What gather and scatter share. `windows` is the gather's result, or the scatter's updates."""

    operand: Value
    indices: Value
    windows: Value
    window_dims: tuple[int, ...]
    collapsed: tuple[int, ...]
    operand_batching: tuple[int, ...]
    indices_batching: tuple[int, ...]
    index_map: tuple[int, ...]
    vector_dim: int

    @property
    def window_of(self) -> dict[int, int]:
        """From an axis of the operand to the axis of `windows` that runs along it."""
        return dict(zip(without(range(self.operand.rank), self.collapsed + self.operand_batching), self.window_dims))

    def window_size(self, axis: int) -> int:
        return self.windows.shape[self.window_of[axis]] if axis in self.window_of else 1

    def starts(self, indices: Array) -> Array:
        """Gives the index vectors, along the last axis."""
        values = wide(indices).astype(np.int64)
        return values[..., None] if self.vector_dim == values.ndim else np.moveaxis(values, self.vector_dim, -1)

    def written_positions(self, indices: Array) -> Array:
        """Gives the flat position in the operand of each element of `windows` that is in bounds."""
        starts = self.starts(indices)
        batch_shape, rank = starts.shape[:-1], self.operand.rank
        trailing = (..., *[None] * rank)
        offsets = np.indices([self.window_size(axis) for axis in range(rank)], sparse=True)
        position: Array = np.zeros(batch_shape, np.int64)[trailing]
        inside = position == 0
        for axis, size in enumerate(self.operand.shape):
            along = offsets[axis]
            if axis in self.index_map:
                along = along + starts[..., self.index_map.index(axis)][trailing]
            if axis in self.operand_batching:
                batch = self.indices_batching[self.operand_batching.index(axis)]
                along = along + np.indices(batch_shape)[batch - 1 if batch > self.vector_dim else batch][trailing]
            position, inside = position * size + along, inside & (along >= 0) & (along < size)
        return np.asarray(position[inside])


class _Indexed(Exact):
    """A gather or a scatter."""

    optional = {"indices_are_sorted": False, "unique_indices": False}
    #: The op's names for the window, collapsed, operand batching, indices batching and indexed axes.
    fields: tuple[str, str, str, str, str]

    def values(self, op: Op) -> tuple[Value, Value, Value]:
        raise NotImplementedError

    def view(self, op: Op) -> _Indexing:
        window, collapsed, batching, indices_batching, index_map = (op[name] for name in self.fields)
        return _Indexing(
            *self.values(op), window, collapsed, batching, indices_batching, index_map, op["index_vector_dim"]
        )

    def constrain(self, op: Op, s: OpConstraints) -> None:
        view = self.view(op)
        operand, indices, windows = map(dims, self.values(op))
        for axis, window_axis in view.window_of.items():
            s.within(windows[window_axis], operand[axis])
            s.drags(operand[axis], windows[window_axis])
        s.same_axes(without(indices, [view.vector_dim]), without(windows, view.window_dims))
        for axis, indices_axis in zip(view.operand_batching, view.indices_batching):
            s.same(operand[axis], indices[indices_axis])
        s.keep(*(operand[axis] for axis in view.index_map))
        if view.vector_dim < len(indices):
            s.derive(indices[view.vector_dim], lambda: len(view.index_map))

    def drop(self, op: Op, gone: Gone) -> Op | None:
        view = self.view(op)
        operand, indices, windows = map(gone, self.values(op))
        collapsed = sorted([*view.collapsed, *(axis for axis, window in view.window_of.items() if window in windows)])
        entries = (
            renumbered(view.window_dims, windows),
            renumbered(collapsed, operand),
            renumbered(view.operand_batching, operand),
            renumbered(view.indices_batching, indices),
            renumbered(view.index_map, operand),
        )
        implicit = view.vector_dim in indices
        vector_dim = view.indices.rank - len(indices) if implicit else renumbered([view.vector_dim], indices)[0]
        return op.with_attrs(**dict(zip(self.fields, entries)), index_vector_dim=vector_dim)

    def simpler(self, op: Op) -> Iterator[Op]:
        yield from super().simpler(op)
        _, collapsed, batching, indices_batching, index_map = self.fields
        for position, axis in enumerate(op[batching]):
            unbatched = {name: without(op[name], [position]) for name in (batching, indices_batching)}
            yield op.with_attrs(**unbatched, **{collapsed: tuple(sorted((*op[collapsed], axis)))})
        for position in reversed(range(len(op[index_map]))) if len(op[index_map]) > 1 else ():
            yield op.with_attrs(**{index_map: without(op[index_map], [position])})

    def features(self, op: Op) -> Iterator[str]:
        yield from super().features(op)
        yield from (name for name in self.fields[2:4] if op[name])

    def leading_attribute(self, changed: Sequence[str]) -> str:
        # Taking away a batching dim also makes it a collapsed one.
        return self.fields[2] if self.fields[2] in changed else changed[0]

    def cost(self, op: Op) -> int:
        view = self.view(op)
        return super().cost(op) + len(view.operand_batching) + len(view.index_map)

    def index_ranges(self, op: Op) -> Iterator[IndexRange]:
        view = self.view(op)
        high = np.array([view.operand.shape[axis] - view.window_size(axis) for axis in view.index_map], np.int64)
        shape = [-1 if axis == view.vector_dim else 1 for axis in range(view.indices.rank)]
        if high.size:
            yield IndexRange(view.indices, 0, high.reshape(shape))

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        view = self.view(op)
        if op.get("indices_are_sorted") and view.index_map:
            starts = view.starts(operands[op.operands.index(view.indices)])
            # Each batch is sorted by itself.
            batches = [axis - 1 if axis > view.vector_dim else axis for axis in view.indices_batching]
            starts = np.moveaxis(starts, batches, range(len(batches)))
            for batch in np.ndindex(starts.shape[: len(batches)]):
                if (vectors := starts[batch].reshape(-1, starts.shape[-1]).tolist()) != sorted(vectors):
                    yield UndefinedBehaviour(
                        "a false promise of indices_are_sorted", tuple(range(len(results))), may_crash=True
                    )
                    return


@MODELS.register("stablehlo", "gather")
class Gather(_Indexed):
    """Reads a window at each index vector."""

    fields = (
        "offset_dims", "collapsed_slice_dims", "operand_batching_dims", "start_indices_batching_dims",
        "start_index_map",
    )  # fmt: skip

    def values(self, op: Op) -> tuple[Value, Value, Value]:
        return op.operands[0], op.operands[1], op.result

    def refit(self, op: Op) -> Op:
        view = self.view(op)
        sizes = (min(view.window_size(axis), size) for axis, size in enumerate(view.operand.shape))
        return op.with_attrs(slice_sizes=tuple(sizes))


@MODELS.register("stablehlo", "dynamic_gather")
class DynamicGather(Gather):
    """The slice sizes are an operand."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        super().constrain(op, s)
        window_of = self.view(op).window_of
        axes = range(op.operands[0].rank)
        s.keep(*dims(op.operands[0]))
        s.spelled_by(op.operands[2], [dims(op.result)[window_of[a]] if a in window_of else s.number(1) for a in axes])

    def refit(self, op: Op) -> Op:
        return op

    def static_operands(self, op: Op) -> Iterable[Value]:
        return op.operands[2:]


@MODELS.register("stablehlo", "scatter", summed_operand=-1, is_plain_sum=True)
class Scatter(_Indexed):
    """Combines updates into a window at each index vector."""

    fields = (
        "update_window_dims", "inserted_window_dims", "input_batching_dims", "scatter_indices_batching_dims",
        "scatter_dims_to_operand_dims",
    )  # fmt: skip

    def values(self, op: Op) -> tuple[Value, Value, Value]:
        return op.operands[0], op.operands[len(op.results)], op.operands[-1]

    def constrain(self, op: Op, s: OpConstraints) -> None:
        super().constrain(op, s)
        count = len(op.results)
        s.same_shape(*op.results, *op.operands[:count])
        s.same_shape(*op.operands[count + 1 :])

    def without_result(self, op: Op, index: int) -> Op | None:
        count = len(op.results)
        return bodies.without_result(op, index, [index, count + 1 + index], [index, count + index])

    def rounding(self, op: Op) -> Rounding:
        return bodies.rounding(op.regions[0])

    def terms(self, op: Op) -> int:
        # At most every index vector names the same place.
        view = self.view(op)
        return math.prod(without(view.indices.shape, [view.vector_dim, *view.indices_batching])) + 1

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        yield from super().undefined_behaviour(op, operands, results)
        view, everything = self.view(op), tuple(range(len(results)))
        writes = np.bincount(view.written_positions(operands[len(results)]), minlength=view.operand.type.size)
        if (repeated := writes.reshape(view.operand.shape) > 1).any():
            if op.get("unique_indices"):
                yield UndefinedBehaviour("a false promise of unique_indices", everything, may_crash=True)
            elif bodies.combiner(op.regions[0]) not in (*bodies.IDENTITIES, "subtract"):
                yield UndefinedBehaviour("a scatter with duplicate indices", everything, mask=repeated)


@MODELS.register("stablehlo", "torch_index_select")
class IndexSelect(Exact):
    """Takes slices along one axis."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        (operand, index), axis, batch = map(dims, op.operands), op["dim"] % op.operands[0].rank, op["batch_dims"]
        s.keep(*operand, *index, *dims(op.result))
        selected = [*operand[:axis], *index[batch:], *operand[axis + 1 :]]
        for pair in (*zip(operand[:batch], index), *zip(dims(op.result), selected)):
            s.equal(*pair)
