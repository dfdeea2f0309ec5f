"""Ops that read or write a part of a tensor."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from reducer.ir import Op, Value
from reducer.ir.axes import Gone, without
from reducer.ir.op_model import Exact, steps_toward
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.languages.linalg.operands import SEGMENTS, Mixed, mixed, with_mixed, with_segment
from reducer.languages.linalg.slice_layout import INSERT_OP, slice_of, with_slice
from reducer.languages.linalg.table import MODELS


@MODELS.register("tensor", "extract_slice insert_slice parallel_insert_slice")
class Sliced(Exact):
    """Addresses a part by offsets, sizes and strides. The offsets follow when the whole shrinks."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        found = slice_of(op)
        if not (found.whole.type.is_tensor and found.part.type.is_tensor):
            s.pin_everything()
            return
        if op.name == INSERT_OP:
            s.same_shape(found.whole, op.result)
        parts = dict(zip(found.axes, dims(found.part)))
        for axis, (whole, size, stride) in enumerate(zip(dims(found.whole), found.sizes, found.strides)):
            if (part := parts.get(axis)) is None:
                continue
            s.drags(whole, part)
            if isinstance(size, Value) and part.size == whole.size:
                s.equal(part, whole)
                s.keep(part, whole)
            elif isinstance(size, Value) or isinstance(stride, Value):
                s.fix(part, whole)
                s.keep(part, whole)
            else:
                s.within(part, whole, stride)
                s.mirror("static_sizes", axis, part)

    def verifier_error(self, op: Op) -> str | None:
        whole, part, *lists = slice_of(op)
        if not (whole.type.is_tensor and part.type.is_tensor):
            return None
        for axis, (limit, offset, size, stride) in enumerate(zip(whole.shape, *lists)):
            are_known = isinstance(offset, int) and isinstance(size, int) and isinstance(stride, int)
            if are_known and size and axis not in whole.type.dynamic and offset + (size - 1) * stride >= limit:
                return f"{op.name} runs past an axis of {limit}"
        return None

    def refit(self, op: Op) -> Op:
        whole, part, offsets, sizes, strides = found = slice_of(op)
        if not (whole.type.is_tensor and part.type.is_tensor):
            return op
        for position, axis in enumerate(found.axes[: part.rank]):
            if position not in part.type.dynamic:
                sizes[axis] = part.shape[position]
        for axis, (offset, size, stride) in enumerate(zip(offsets, sizes, strides)):
            # A dynamic size of 1 may be one that no run has shown.
            is_known = whole.shape[axis] > (axis in whole.type.dynamic)
            if is_known and isinstance(offset, int) and isinstance(size, int) and isinstance(stride, int):
                offsets[axis] = max(min(offset, whole.shape[axis] - 1 - (size - 1) * stride), 0)
        return with_slice(op, offsets, sizes, strides)

    def drop(self, op: Op, gone: Gone) -> Op | None:
        whole, _, *lists = slice_of(op)
        return with_slice(op, *(list(without(entries, gone(whole))) for entries in lists))

    def simpler(self, op: Op) -> Iterator[Op]:
        yield from super().simpler(op)
        _, _, offsets, sizes, strides = slice_of(op)
        yield from (with_slice(op, plainer, sizes, strides) for plainer in mixed_steps(offsets, 0))
        yield from (with_slice(op, offsets, sizes, plainer) for plainer in mixed_steps(strides, 1))

    def cost(self, op: Op) -> int:
        found = slice_of(op)
        return super().cost(op) + mixed_cost(found.offsets, 0) + mixed_cost(found.strides, 1)

    def leading_attribute(self, changed: Sequence[str]) -> str:
        return next(name for name in changed if name != SEGMENTS)


@MODELS.register("iree_tensor_ext", "dispatch.tensor.load dispatch.tensor.store")
class Transfer(Sliced):
    """Moves a tensor between a dispatch and one of its bindings."""

    def refit(self, op: Op) -> Op:
        op = super().refit(op)
        return op if slice_of(op).whole.type.dynamic else with_segment(op, -4, ())

    def constrain(self, op: Op, s: OpConstraints) -> None:
        super().constrain(op, s)
        whole = slice_of(op).whole
        s.keep(*(dims(whole)[axis] for axis in whole.type.dynamic))

    def crossing(self, op: Op) -> int | None:
        return slice_of(op).part.type.size


def mixed_steps(entries: Mixed, plainest: int) -> Iterator[Mixed]:
    """Yields lists that are nearer to the plainest entry: all at once, and then entry by entry."""
    if mixed_cost(entries, plainest):
        yield [plainest] * len(entries)
    for position, entry in enumerate(entries):
        for step in (plainest, plainest + 1) if isinstance(entry, Value) else steps_toward(entry, plainest):
            yield [*entries[:position], step, *entries[position + 1 :]]


def mixed_cost(entries: Mixed, plainest: int) -> int:
    """Says how far a list is from the plainest entry."""
    return sum(2 if isinstance(entry, Value) else abs(entry - plainest) for entry in entries)


@MODELS.register("tensor", "pad")
class Pad(Exact):
    """Surrounds a tensor with what its region gives."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        for source, result, low, high in zip(dims(op.operands[0]), dims(op.result), *_paddings(op)):
            s.along(source, result)
            if isinstance(low, Value) or isinstance(high, Value):
                s.fix(source, result)
                s.keep(source)
            elif low or high:
                s.derive(result, partial(_padded, low + high), source)
            else:
                s.equal(source, result)

    def drop(self, op: Op, gone: Gone) -> Op | None:
        axes, region = gone(op.result), op.regions[0]
        region = replace(region, arguments=without(region.arguments, axes))
        if set(op.regions[0].arguments) & set(region.captured):
            return None
        return replace(_with_paddings(op, *(list(without(side, axes)) for side in _paddings(op))), regions=(region,))

    def simpler(self, op: Op) -> Iterator[Op]:
        yield from super().simpler(op)
        low, high = _paddings(op)
        yield from (_with_paddings(op, plainer, high) for plainer in mixed_steps(low, 0))
        yield from (_with_paddings(op, low, plainer) for plainer in mixed_steps(high, 0))

    def cost(self, op: Op) -> int:
        return super().cost(op) + sum(mixed_cost(side, 0) for side in _paddings(op))


def _padded(padding: int, size: int) -> int:
    return size + padding


def _paddings(op: Op) -> tuple[Mixed, Mixed]:
    return mixed(op, "static_low", 1), mixed(op, "static_high", 2)


def _with_paddings(op: Op, low: Mixed, high: Mixed) -> Op:
    return with_mixed(with_mixed(op, "static_low", 1, low), "static_high", 2, high)
