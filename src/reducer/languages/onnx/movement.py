"""Ops that rearrange values by their attributes and their static operands."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from reducer.ir import Op
from reducer.ir.attributes import numbers, with_numbers
from reducer.ir.axes import Gone, disorder, renumbered, without
from reducer.ir.op_model import RESULT, with_fewer_operands
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.languages.onnx.base import ExactOnnxModel, OnnxModel, operand, same, setting, with_axes_renumbered
from reducer.languages.onnx.table import MODELS


def _listed_axes(op: Op, count: int) -> list[int]:
    """Gives the axes that the entries of the op's other lists are for."""
    return [axis % op.operands[0].rank for axis in numbers(op, "axes")] or list(range(count))


def _without_entries(op: Op, gone: Gone, lists: Sequence[str], pairs: Sequence[str] = ()) -> Op | None:
    """Takes the dropped axes' entries out of lists. `pairs` hold all the starts, then all the ends."""
    source = op.operands[0]
    count = next((len(numbers(op, name)) for name in lists if numbers(op, name)), source.rank)
    axes = _listed_axes(op, count)
    lost = [position for position, axis in enumerate(axes) if axis in gone(source)]
    for name in (name for name in (*lists, *pairs) if numbers(op, name)):
        op = with_numbers(op, name, without(numbers(op, name), lost + [len(axes) + i for i in lost]))
    return with_axes_renumbered(op, "axes", source, gone(source)) if len(lost) < len(axes) else None


def _takes_the_shape(user: Op, producer: Op) -> bool:
    """Says whether an op is a Reshape to the whole shape of another tensor, whose sizes it then follows."""
    is_pair = (user.name, producer.name) == ("onnx.Reshape", "onnx.Shape") and user.operands[1:] == producer.results
    return is_pair and producer.operands[0].shape == user.result.shape


@MODELS.register("onnx", "Reshape")
class Reshape(ExactOnnxModel):
    """Regroups the elements into a given shape."""

    per_axis = {"shape": RESULT}

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        s.reshape(dims(op.operands[0]), dims(op.result))
        if (shape := operand(op, 1)) is None:
            return
        if (producer := s.module.producers.get(shape.id)) and _takes_the_shape(op, producer):
            s.keep(*dims(op.result))
            for pair in zip(dims(producer.operands[0]), dims(op.result)):
                s.equal(*pair)
        else:
            s.spelled_by(shape, dims(op.result))

    def refit(self, op: Op) -> Op:
        if "shape" not in op.attrs or len(numbers(op, "shape")) != op.result.rank:
            return op
        source = op.operands[0].shape
        # 0 copies the operand's size, and -1 takes what is left.
        entries = (
            said if said == -1 or (said == 0 and source[axis : axis + 1] == (size,)) else size
            for axis, (said, size) in enumerate(zip(numbers(op, "shape"), op.result.shape))
        )
        return with_numbers(op, "shape", entries)

    def simpler(self, op: Op) -> Iterator[Op]:
        yield from super().simpler(op)
        if "shape" in op.attrs and not op.result.type.dynamic:
            yield with_numbers(op, "shape", op.result.shape)

    def cost(self, op: Op) -> int:
        return super().cost(op) + sum(size <= 0 for size in numbers(op, "shape"))


@MODELS.register("onnx", "Flatten")
class Flatten(ExactOnnxModel):
    """Regroups the elements into a matrix."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        source, (rows, columns), axis = dims(op.operands[0]), dims(op.result), setting(op, "axis")
        s.product([rows], source[:axis])
        s.product([columns], source[axis:])
        s.keep(rows, columns)

    def drop(self, op: Op, gone: Gone) -> Op | None:
        axis = len(renumbered(range(op.operands[0].rank)[: setting(op, "axis")], gone(op.operands[0])))
        return op if axis == setting(op, "axis") else op.with_attrs(axis=axis)


@MODELS.register("onnx", "Squeeze Unsqueeze")
class Squeeze(ExactOnnxModel):
    """Removes or adds axes of size 1."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        short, long = sorted((op.operands[0], op.result), key=lambda value: value.rank)
        if "axes" not in op.attrs:
            s.reshape(dims(short), dims(long))
            s.keep(*dims(short), *dims(long))
            return
        axes = [axis % long.rank for axis in numbers(op, "axes")]
        s.fix(*(dims(long)[axis] for axis in axes))
        same(s, dims(short), without(dims(long), axes))

    def drop(self, op: Op, gone: Gone) -> Op | None:
        long = max((op.operands[0], op.result), key=lambda value: value.rank)
        op = with_axes_renumbered(op, "axes", long, gone(long))
        return op if numbers(op, "axes") else None


@MODELS.register("onnx", "Transpose")
class Transpose(ExactOnnxModel):
    """Permutes the axes."""

    names_axes = {"perm": 0}

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        source = dims(op.operands[0])
        same(s, dims(op.result), [source[axis] for axis in op["perm"]] if "perm" in op.attrs else source[::-1])

    def drop(self, op: Op, gone: Gone) -> Op | None:
        return op.with_attrs(perm=renumbered(op.get("perm", ()), gone(op.operands[0])) or None)

    def cost(self, op: Op) -> int:
        return super().cost(op) + disorder(op.get("perm", ()))


@MODELS.register("onnx", "Expand")
class Expand(ExactOnnxModel):
    """Broadcasts to a given shape."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        if shape := operand(op, 1):
            wanted = [s.number(dim.size) for dim in dims(op.result)[op.result.rank - shape.shape[0] :]]
            s.spelled_by(shape, dims(op.result)[op.result.rank - shape.shape[0] :])
        else:
            wanted = [s.attribute("shape", index) for index in range(len(numbers(op, "shape")))]
        s.broadcast([wanted, dims(op.operands[0])], dims(op.result))

    def drop(self, op: Op, gone: Gone) -> Op | None:
        shape = numbers(op, "shape")
        lost = [axis - op.result.rank + len(shape) for axis in gone(op.result)]
        return with_numbers(op, "shape", without(shape, lost)) if shape else op


@MODELS.register("onnx", "ConstantOfShape")
class ConstantOfShape(ExactOnnxModel):
    """Fills a given shape."""

    per_axis = {"input": RESULT}

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        if shape := operand(op, 0):
            s.spelled_by(shape, dims(op.result))
        for dim in dims(op.result) if "input" in op.attrs else ():
            s.mirror("input", dim.axis, dim)


@MODELS.register("onnx", "Shape", reads_sizes=True)
@MODELS.register("onnx", "Size")
class Shape(ExactOnnxModel):
    """Gives a tensor's sizes, or their product."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        source = op.operands[0]
        s.pin(op.result)
        s.keep(*dims(source))
        if any(op.result in user.operands and not _takes_the_shape(user, op) for user in s.module.walk()):
            s.fix(*(dim for dim in dims(source) if dim.axis not in source.type.dynamic))


@MODELS.register("onnx", "Tile")
class Tile(ExactOnnxModel):
    """Repeats a tensor."""

    per_axis = {"repeats": 0}

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        for source, result in zip(dims(op.operands[0]), dims(op.result)):
            s.product([result], [source, s.attribute("repeats", source.axis)])
            s.along(source, result)


@MODELS.register("onnx", "Concat")
class Concat(ExactOnnxModel):
    """Joins tensors along an axis."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        s.joined(op.result, op.operands, op["axis"])

    def simpler(self, op: Op) -> Iterator[Op]:
        return with_fewer_operands(op)


@MODELS.register("onnx", "Split")
class Split(ExactOnnxModel):
    """Parts a tensor along an axis."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        axis = setting(op, "axis")
        parts = [dims(value)[axis] for value in op.results]
        s.joined(op.operands[0], op.results, axis)
        if "split" in op.attrs:
            for index, part in enumerate(parts):
                s.mirror("split", index, part)
        elif operand(op, 1):
            s.fix(*parts)
        else:
            # Without sizes, all parts but the last are equal, and the last takes what is left.
            s.equal(*parts[:-1])
            shortfall = parts[0].size - parts[-1].size
            if shortfall:
                s.derive(parts[-1], partial(_sum, -shortfall), parts[0])
            else:
                s.equal(parts[0], parts[-1])


@MODELS.register("onnx", "Slice")
class Slice(ExactOnnxModel):
    """Takes a strided part."""

    optional = {"steps": 1}
    toward = {"starts": 0}
    _LISTS = ("starts", "ends", "steps")

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        if list(self.static_operands(op)):
            s.keep(*dims(op.operands[0]), *dims(op.result))
            for whole, part in zip(dims(op.operands[0]), dims(op.result), strict=True):
                if whole.size == part.size:
                    s.equal(whole, part)
                else:
                    s.fix(whole, part)
            return
        steps = dict(zip(_listed_axes(op, len(numbers(op, "starts"))), self._steps(op)))
        for whole, part in zip(dims(op.operands[0]), dims(op.result), strict=True):
            if whole.axis in steps:
                s.within(part, whole, abs(steps[whole.axis]))
            else:
                s.equal(whole, part)
            s.along(whole, part)

    def _steps(self, op: Op) -> list[int]:
        return [step or 1 for step in numbers(op, "steps") or [1] * len(numbers(op, "starts"))]

    def refit(self, op: Op) -> Op:
        if list(self.static_operands(op)) or op.result.rank != op.operands[0].rank or not op.result.rank:
            return op
        starts, ends = list(numbers(op, "starts")), list(numbers(op, "ends"))
        for index, (axis, step) in enumerate(zip(_listed_axes(op, len(starts)), self._steps(op))):
            whole, part = op.operands[0].shape[axis], op.result.shape[axis]
            taken = range(whole)[starts[index] : ends[index] : step]
            if len(taken) != part:
                span = (part - 1) * abs(step) + 1
                starts[index] = min(taken.start, whole - span) if step > 0 else max(taken.start, span - 1)
                end = starts[index] + (span if step > 0 else -span)
                ends[index] = end if end >= 0 else -whole - 1
        return with_numbers(with_numbers(op, "starts", starts), "ends", ends)

    def drop(self, op: Op, gone: Gone) -> Op | None:
        return _without_entries(op, gone, self._LISTS)

    def simpler(self, op: Op) -> Iterator[Op]:
        yield from super().simpler(op)
        for index in range(count) if (count := len(numbers(op, "axes"))) > 1 else ():
            shorter = op
            for name in (name for name in (*self._LISTS, "axes") if name in op.attrs):
                shorter = with_numbers(shorter, name, without(numbers(op, name), [index]))
            yield shorter


@MODELS.register("onnx", "Pad")
class Pad(ExactOnnxModel):
    """Adds to the edges, or crops them."""

    toward = {"pads": 0}

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        pads, axes = numbers(op, "pads"), _listed_axes(op, op.result.rank)
        for source, result in zip(dims(op.operands[0]), dims(op.result), strict=True):
            amounts = pads[axes.index(source.axis) :: len(axes)] if source.axis in axes else (0, 0)
            s.derive(result, partial(_sum, amounts[0] + amounts[1]), source)
            s.along(source, result)
            if setting(op, "mode") == "reflect":
                s.require(partial(int.__lt__, max(amounts)), source)

    def drop(self, op: Op, gone: Gone) -> Op | None:
        return _without_entries(op, gone, (), ["pads"])


def _sum(*terms: int) -> int:
    return sum(terms)


@MODELS.register("onnx", "Resize Upsample")
class Resize(OnnxModel):
    """Interpolates to other sizes."""

    toward = {"scales": 1.0}

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        axes, scales = _listed_axes(op, op.result.rank), numbers(op, "scales")
        if not scales and not numbers(op, "sizes"):
            s.pin_everything()
            return
        for source, result in zip(dims(op.operands[0]), dims(op.result), strict=True):
            s.along(source, result)
            if source.axis in axes and scales:
                s.derive(result, partial(_scaled, scales[axes.index(source.axis)]), source)
                continue
            if source.axis in axes:
                s.mirror("sizes", axes.index(source.axis), result)
            if source.size == result.size:
                s.equal(source, result)

    def drop(self, op: Op, gone: Gone) -> Op | None:
        return _without_entries(op, gone, ("scales", "sizes"), ["roi"])


def _scaled(scale: float, size: int) -> int:
    return math.floor(size * scale)


@MODELS.register("onnx", "DepthToSpace SpaceToDepth")
class DepthToSpace(ExactOnnxModel):
    """Trades channels for rows and columns, or the reverse."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        source, result = dims(op.operands[0]), dims(op.result)
        deep, wide = (source, result) if op.name == "onnx.DepthToSpace" else (result, source)
        block = s.attribute("blocksize")
        s.equal(deep[0], wide[0])
        s.derive(deep[1], lambda channels, block: channels * block * block, wide[1], block)
        for small, large in zip(deep[2:], wide[2:]):
            s.derive(large, int.__mul__, small, block)
        s.keep(*deep, *wide)
