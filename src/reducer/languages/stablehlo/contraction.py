"""Dots and convolutions."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from reducer.ir import Array, Arrays, Op, Value, summands
from reducer.ir.attributes import numbers, with_numbers
from reducer.ir.axes import Gone, disorder, without
from reducer.ir.op_model import ABSENT, RESULT, OpModel, Relayout, Rounding, UndefinedBehaviour, spatial_names
from reducer.ir.shape_relations import Dim, OpConstraints, dims, window_count
from reducer.ir.summands import Summands, Window
from reducer.ir.types import DTYPES, epsilon
from reducer.languages.stablehlo.table import MODELS

_TF32_EPSILON = 2.0**-10


class Contraction(OpModel):
    """A sum of products."""

    rounds = Rounding.SUM
    is_plain_sum = True
    optional = {"precision_config": ABSENT, "algorithm": ABSENT}

    def operand_epsilon(self, op: Op, of_target: float) -> float:
        if "algorithm" in op.attrs:
            asked = re.findall(r"_type = (\w+)", op["algorithm"].text)
            return max(_TF32_EPSILON if name not in DTYPES else epsilon(name) for name in asked)
        return 0 if "HIGHEST" in str(op.get("precision_config")) else of_target

    def features(self, op: Op) -> Iterator[str]:
        yield from super().features(op)
        yield from (name for name in ("lhs_batching_dimensions", "rhs_batching_dimensions") if op.get(name))
        yield from (name for name in ("feature_group_count", "batch_group_count") if op.get(name, 1) != 1)

    def is_idle(self, op: Op, name: str) -> bool:
        if name in ("precision_config", "algorithm"):
            return name == "precision_config" and "HIGH" not in op[name].text
        return super().is_idle(op, name)


@MODELS.register("stablehlo", "dot")
class Dot(Contraction):
    """A product of vectors or matrices."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        (*rows, inner), (other, *columns) = map(dims, op.operands)
        s.equal(inner, other)
        s.keep(inner, other)
        s.same_axes(dims(op.result), rows + columns)

    def terms(self, op: Op) -> int:
        return op.operands[0].shape[-1]

    def summands(self, op: Op, operands: Sequence[Array], outputs: Array) -> Summands | None:
        return summands.of_matmul(operands[0], operands[1], outputs)


@MODELS.register("stablehlo", "dot_general")
class DotGeneral(Contraction):
    """A product with batching and contracting axes."""

    names_axes = {
        f"{side}_{role}_dimensions": position
        for position, side in enumerate(("lhs", "rhs"))
        for role in ("batching", "contracting")
    }

    def constrain(self, op: Op, s: OpConstraints) -> None:
        (batch, rows, inner), (other_batch, columns, other_inner) = (
            [[dims(value)[axis] for axis in axes] for axes in _roles(op, position)]
            for position, value in enumerate(op.operands)
        )
        for pair in (*zip(batch + inner, other_batch + other_inner), *zip(dims(op.result), batch + rows + columns)):
            s.same(*pair)

    def relayouts(self, op: Op) -> Iterator[Relayout]:
        for position, side in enumerate(("lhs", "rhs")):
            order = _plain_order(op, position)
            names = [name for name in self.names_axes if name.startswith(side)]
            moved = op.with_attrs(**{name: tuple(map(order.index, op[name])) for name in names})
            yield Relayout(moved, op.operands[position], order)

    def cost(self, op: Op) -> int:
        return super().cost(op) + sum(disorder(_plain_order(op, position)) for position in (0, 1))

    def terms(self, op: Op) -> int:
        return math.prod(op.operands[0].shape[axis] for axis in op["lhs_contracting_dimensions"])

    def summands(self, op: Op, operands: Sequence[Array], outputs: Array) -> Summands | None:
        batching, contracting = (
            (op[f"lhs_{role}_dimensions"], op[f"rhs_{role}_dimensions"]) for role in ("batching", "contracting")
        )
        return summands.of_contraction(operands[0], operands[1], batching, contracting, outputs)

    def unordered_axes(self, op: Op) -> Mapping[int, Sequence[int]]:
        return {0: op["lhs_contracting_dimensions"], 1: op["rhs_contracting_dimensions"]}


@MODELS.register("stablehlo", "einsum unary_einsum")
class Einsum(Contraction):
    """A product whose axes are named by letters."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        by_letter = defaultdict(list)
        for letters, value in zip(re.split(",|->", op["einsum_config"]), (*op.operands, op.result), strict=True):
            for letter, dim in zip(letters, dims(value)):
                by_letter[letter].append(dim)
        for group in by_letter.values():
            s.same(*group)
        if "." in op["einsum_config"]:
            s.pin_everything()

    def drop(self, op: Op, gone: Gone) -> Op | None:
        *given, result = (
            "".join(without(letters, gone(value)))
            for letters, value in zip(re.split(",|->", op["einsum_config"]), (*op.operands, op.result))
        )
        return op.with_attrs(einsum_config=f"{','.join(given)}->{result}")

    def terms(self, op: Op) -> int:
        *given, result = re.split(",|->", op["einsum_config"])
        sizes = {
            letter: size for letters, value in zip(given, op.operands) for letter, size in zip(letters, value.shape)
        }
        return math.prod(size for letter, size in sizes.items() if letter not in result)


@MODELS.register("chlo", "ragged_dot")
class RaggedDot(Contraction):
    """In the form that `lax.ragged_dot` gives: [m, k] by [groups, k, n]."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        if [value.rank for value in (*op.operands, op.result)] != [2, 3, 1, 2]:
            s.pin_everything()
            return
        (rows, inner), (groups, other, columns), (counts,), result = map(dims, (*op.operands, op.result))
        for pair in ((inner, other), (groups, counts), (rows, result[0]), (columns, result[1])):
            s.equal(*pair)
            s.keep(*pair)

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        if (operands[2] < 0).any() or operands[2].sum(-1).max(initial=0) > max(operands[0].shape):
            yield UndefinedBehaviour("a ragged dot whose groups do not fit", may_crash=True)

    def terms(self, op: Op) -> int:
        return max(op.operands[0].shape)


def _roles(op: Op, position: int) -> tuple[tuple[int, ...], ...]:
    """Gives the batching, free and contracting axes of an operand."""
    side = ("lhs", "rhs")[position]
    batch, inner = op[f"{side}_batching_dimensions"], op[f"{side}_contracting_dimensions"]
    return batch, without(range(op.operands[position].rank), batch + inner), inner


def _plain_order(op: Op, position: int) -> tuple[int, ...]:
    batch, free, inner = _roles(op, position)
    return batch + inner + free if position else batch + free + inner


#: For the input, the kernel and the result: the attributes that name their axes, in the plain order.
_LAYOUTS = {
    0: ("input_batch_dimension", "input_spatial_dimensions", "input_feature_dimension"),
    1: ("kernel_spatial_dimensions", "kernel_input_feature_dimension", "kernel_output_feature_dimension"),
    RESULT: ("output_batch_dimension", "output_spatial_dimensions", "output_feature_dimension"),
}
_WINDOW = {"window_strides": 1, "padding": 0, "lhs_dilation": 1, "rhs_dilation": 1, "window_reversal": False}


@MODELS.register("stablehlo", "convolution")
class Convolution(Contraction):
    """A convolution in any layout."""

    optional = {**_WINDOW, "precision_config": ABSENT}
    strides_attribute = "window_strides"
    names_axes = {name: position for position, names in _LAYOUTS.items() for name in names}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        ([batch], space, [features]), (window, [inputs], [outputs]), ([out_batch], out_space, [out_features]) = (
            [[dims(_value(op, position))[axis] for axis in numbers(op, name)] for name in names]
            for position, names in _LAYOUTS.items()
        )
        s.keep(batch, features, inputs, outputs, out_batch, out_features)
        s.equal(outputs, out_features)
        _constrain_groups(s, "feature_group_count", features, inputs, outputs)
        _constrain_groups(s, "batch_group_count", batch, out_batch, outputs)
        for axis, (size, taps, result) in enumerate(zip(space, window, out_space)):
            stride, padding, spread, dilation, _ = (
                (op.get(name) or [default] * len(space))[axis] for name, default in _WINDOW.items()
            )
            count = partial(window_count, stride=stride, padding=sum(padding or ()), dilation=dilation, spread=spread)
            s.derive(result, count, size, taps)
            s.along(size, taps, result)

    def drop(self, op: Op, gone: Gone) -> Op | None:
        lost = [i for i, axis in enumerate(op["input_spatial_dimensions"]) if axis in gone(op.operands[0])]
        return super().drop(op.with_attrs(**{name: without(op[name], lost) for name in _WINDOW if op.get(name)}), gone)

    def relayouts(self, op: Op) -> Iterator[Relayout]:
        for position, names in _LAYOUTS.items():
            order, moved = _layout(op, position), op
            for name in names:
                moved = with_numbers(moved, name, map(order.index, numbers(op, name)))
            yield Relayout(moved, _value(op, position), order)

    def axis_names(self, op: Op) -> Mapping[Value, Sequence[str]]:
        space = spatial_names(len(op["input_spatial_dimensions"]))
        plain = {
            0: ["in the batch", *space, "input channels"],
            1: [*(f"kernel {name}" for name in space), "channels in a group", "output channels"],
        }
        return {
            op.operands[position]: [name for _, name in sorted(zip(_layout(op, position), names))]
            for position, names in plain.items()
        }

    def cost(self, op: Op) -> int:
        return super().cost(op) + sum(disorder(_layout(op, position)) for position in _LAYOUTS)

    def terms(self, op: Op) -> int:
        kernel = op.operands[1]
        return kernel.type.size // max(kernel.shape[op["kernel_output_feature_dimension"]], 1)

    def summands(self, op: Op, operands: Sequence[Array], outputs: Array) -> Summands | None:
        if op["batch_group_count"] != 1 or len(operands) > 2:
            return None
        (batch, *space, feature), (*taps, inputs, maps) = _layout(op, 0), _layout(op, 1)
        image, kernel = operands[0].transpose(batch, feature, *space), operands[1].transpose(maps, inputs, *taps)
        strides, paddings, spreads, dilations, reversals = (
            op.get(name) or [plain] * len(space) for name, plain in _WINDOW.items()
        )
        kernel = np.flip(kernel, tuple(2 + axis for axis, is_reversed in enumerate(reversals) if is_reversed))
        windows = list(map(Window, strides, (pair[0] if pair else 0 for pair in paddings), dilations, spreads))
        index, (batch, *space, feature) = np.unravel_index(outputs, op.result.shape), _layout(op, RESULT)
        return summands.of_convolution(image, kernel, windows, [index[axis] for axis in (batch, feature, *space)])


@MODELS.register("stablehlo", "dynamic_conv")
class DynamicConvolution(Convolution):
    """The padding is an operand. Unless it is a constant, the spatial sizes stay."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        producer = s.module.producers.get(op.operands[2].id)
        space = [
            dims(_value(op, i))[axis]
            for i, names in _LAYOUTS.items()
            for name in names
            if "spatial" in name
            for axis in op[name]
        ]
        s.pin(op.operands[2])
        s.keep(*space)
        if producer and producer.data:
            super().constrain(op.with_attrs(padding=producer.data.array.tolist()), s)
        else:
            s.pin_everything()

    def static_operands(self, op: Op) -> Iterable[Value]:
        return op.operands[2:]


def _value(op: Op, position: int) -> Value:
    return op.result if position == RESULT else op.operands[position]


def _layout(op: Op, position: int) -> tuple[int, ...]:
    return tuple(axis for name in _LAYOUTS[position] for axis in numbers(op, name))


def _constrain_groups(s: OpConstraints, name: str, whole: Dim, part: Dim, outputs: Dim) -> None:
    if s.op[name] == 1:
        s.equal(whole, part)
    else:
        s.grouped(s.attribute(name), whole, part, outputs)
