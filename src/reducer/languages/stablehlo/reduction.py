"""Ops that combine or order elements with a scalar region."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from reducer.ir import Array, Arrays, Op, Value, summands
from reducer.ir.axes import without
from reducer.ir.data import wide
from reducer.ir.op_model import Exact, OpModel, Rounding, UndefinedBehaviour
from reducer.ir.shape_relations import OpConstraints, dims, window_count
from reducer.ir.summands import Summands, Window
from reducer.languages.stablehlo import bodies
from reducer.languages.stablehlo.table import MODELS


class _Reduction(OpModel):
    """An op that combines elements by a region, from initial values."""

    is_plain_sum = True

    def without_result(self, op: Op, index: int) -> Op | None:
        positions = [index, len(op.results) + index]
        return bodies.without_result(op, index, positions, positions)

    def static_operands(self, op: Op) -> Iterable[Value]:
        return op.operands[-len(op.results) :]

    def rounding(self, op: Op) -> Rounding:
        return bodies.rounding(op.regions[-1])

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        body = op.regions[-1]
        name = bodies.combiner(body)
        if name in bodies.IDENTITIES:
            is_logical = op.result.type.element == "i1" and name != "xor"
            if bodies.IDENTITIES[name] not in (None, wide(operands[-1]).item()) and not is_logical:
                yield UndefinedBehaviour(f"a reduction whose initial value is not the identity of {name}")
        elif name or not body.ops:
            yield UndefinedBehaviour(f"the order of a reduction by {bodies.op_names(body)}", tuple(range(len(results))))
        else:
            # Taken on trust from the user, but an edit of ours could make the order matter.
            yield UndefinedBehaviour(f"a reduction by {bodies.op_names(body)}", open_results=())


@MODELS.register("stablehlo", "reduce")
class Reduce(_Reduction):
    """Combines along some axes."""

    names_axes = {"dimensions": 0}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shape(*op.operands[: len(op.results)])
        s.same_shape(*op.results)
        s.same_axes(dims(op.result), without(dims(op.operands[0]), op["dimensions"]))

    def terms(self, op: Op) -> int:
        return math.prod(op.operands[0].shape[axis] for axis in op["dimensions"])

    def summands(self, op: Op, operands: Sequence[Array], outputs: Array) -> Summands | None:
        is_sum = bodies.combiner(op.regions[0]) == "add"
        return summands.of_reduction(operands[0], op["dimensions"], outputs) if is_sum else None

    def unordered_axes(self, op: Op) -> Mapping[int, Sequence[int]]:
        return dict.fromkeys(range(len(op.results)), op["dimensions"])


@MODELS.register("stablehlo", "reduce_window")
class ReduceWindow(_Reduction):
    """Combines within sliding windows."""

    optional = {"window_strides": 1, "padding": 0, "window_dilations": 1, "base_dilations": 1}
    toward = {"window_dimensions": 1}
    strides_attribute = "window_strides"
    per_axis = dict.fromkeys((*optional, *toward), 0)

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shape(*op.operands[: len(op.results)])
        s.same_shape(*op.results)
        self.constrain_windows(op, s, op.result)

    def constrain_windows(self, op: Op, s: OpConstraints, windows: Value) -> None:
        """States how many windows there are along each axis."""
        for axis, (source, result) in enumerate(zip(dims(op.operands[0]), dims(windows))):
            stride, padding, dilation, spread = (
                op[name][axis] if name in op.attrs else default for name, default in ReduceWindow.optional.items()
            )
            count = partial(window_count, stride=stride, padding=sum(padding or ()), dilation=dilation, spread=spread)
            window = s.attribute("window_dimensions", axis) if "window_dimensions" in op.attrs else s.number(1)
            # A cumulative sum or maximum has a window as long as its axis, and keeps it.
            if _is_cumulative(op, axis) and 1 < source.size == sum(padding or ()) + 1:
                s.equal(source, window, result)
            else:
                s.derive(result, count, source, window)
            s.along(source, result)

    def refit(self, op: Op) -> Op:
        pairs = (
            tuple(min(amount, size - 1) for amount in pair) if _is_cumulative(op, axis) else pair
            for axis, (pair, size) in enumerate(zip(op.get("padding", ()), op.result.shape))
        )
        return op.with_attrs(padding=tuple(pairs)) if op.get("padding") else op

    def terms(self, op: Op) -> int:
        return math.prod(op.get("window_dimensions", ()))

    def summands(self, op: Op, operands: Sequence[Array], outputs: Array) -> Summands | None:
        if len(op.regions) > 1 or bodies.combiner(op.regions[0]) != "add" or not op.result.rank:
            return None
        strides, paddings, dilations, spreads = (
            op.get(name) or [plain] * op.result.rank for name, plain in self.optional.items()
        )
        windows = list(map(Window, strides, (pair[0] if pair else 0 for pair in paddings), dilations, spreads))
        ones = np.ones((1, 1, *op["window_dimensions"]), operands[0].dtype)
        index = [outputs * 0, outputs * 0, *np.unravel_index(outputs, op.result.shape)]
        return Summands(summands.of_convolution(operands[0][None, None], ones, windows, index).factors[:1])


def _is_cumulative(op: Op, axis: int) -> bool:
    steps = (op[name][axis] for name in ("window_strides", "window_dilations", "base_dilations") if name in op.attrs)
    return (
        op.name == "stablehlo.reduce_window"
        and op.operands[0].shape[axis] == op["window_dimensions"][axis] == op.result.shape[axis]
        and "padding" in op.attrs
        and min(op["padding"][axis]) == 0
        and all(step == 1 for step in steps)
    )


@MODELS.register("stablehlo", "select_and_scatter")
class SelectAndScatter(ReduceWindow):
    """Scatters to the element that each window selects."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shape(op.result, op.operands[0])
        self.constrain_windows(op, s, op.operands[1])

    def without_result(self, op: Op, index: int) -> Op | None:
        return None

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        yield from super().undefined_behaviour(op, operands, results)
        yield UndefinedBehaviour(f"a selection by {bodies.op_names(op.regions[0])}", open_results=())


@MODELS.register("stablehlo", "map")
class Map(OpModel):
    """Applies a region to each element."""

    names_axes = {"dimensions": 0}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shape(op.result, *op.operands)


@MODELS.register("stablehlo", "sort")
class Sort(Exact):
    """Sorts along an axis."""

    optional = {"is_stable": False}
    names_axes = {"dimension": 0}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shape(*op.results, *op.operands)
        s.keep(dims(op.result)[op.get("dimension", -1)])

    def without_result(self, op: Op, index: int) -> Op | None:
        return bodies.without_result(op, index, [index], [2 * index, 2 * index + 1])

    def unordered_axes(self, op: Op) -> Mapping[int, Sequence[int]]:
        axis = op.get("dimension", -1) % op.result.rank
        return {} if op.get("is_stable") else dict.fromkeys(range(len(op.operands)), (axis,))

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        body = op.regions[0]
        used = {value for inner in body.ops for value in inner.operands_and_captures}
        keys = [i for i in range(len(results)) if used & set(body.arguments[2 * i : 2 * i + 2])]
        arrays = [np.moveaxis(wide(result), op.get("dimension", -1), -1) for result in results]
        compares = [inner for inner in body.ops if inner.name == "stablehlo.compare"]
        total = any("TOTALORDER" in str(inner.get("compare_type")) for inner in compares)
        if not compares or (len(body.ops) == 1 and not _is_strict_order(compares[0], body.arguments)):
            yield UndefinedBehaviour("a sort whose comparator is no strict order", tuple(range(len(results))))
        elif len(body.ops) > 1:
            yield UndefinedBehaviour(f"a sort by {bodies.op_names(body)}", open_results=())
        if not total and any(np.isnan(arrays[key]).any() for key in keys):
            yield UndefinedBehaviour("a sort of NaNs without a total order", tuple(range(len(results))))
        if keys and not op.get("is_stable"):
            tied = np.all([arrays[key][..., 1:] == arrays[key][..., :-1] for key in keys], axis=0)
            moved = tuple(i for i, array in enumerate(arrays) if (tied & (array[..., 1:] != array[..., :-1])).any())
            if moved:
                edge = np.zeros((*tied.shape[:-1], 1), bool)
                mask = np.concatenate([tied, edge], -1) | np.concatenate([edge, tied], -1)
                yield UndefinedBehaviour(
                    "ties in an unstable sort", moved, np.moveaxis(mask, -1, op.get("dimension", -1))
                )


def _is_strict_order(compare: Op, arguments: Sequence[Value]) -> bool:
    pairs = [set(arguments[start : start + 2]) for start in range(0, len(arguments), 2)]
    return set(compare.operands) in pairs and compare["comparison_direction"].text.endswith(("LT>", "GT>"))


@MODELS.register("chlo", "top_k")
class TopK(Exact):
    """Takes the largest elements along the last axis."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        (*batch, whole), (*out_batch, part) = dims(op.operands[0]), dims(op.result)
        s.same_shape(*op.results)
        s.same_axes(batch, out_batch)
        s.require(lambda part, whole: part <= whole, part, whole)
        s.keep(part, whole)
        s.mirror("k", 0, part)
