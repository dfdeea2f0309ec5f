"""Ops that make or rearrange values by their attributes alone."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from reducer.ir import Arrays, Op, Value
from reducer.ir.axes import Gone, disorder, renumbered, without
from reducer.ir.op_model import RESULT, Exact, Relayout, UndefinedBehaviour
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.languages import shared_models
from reducer.languages.stablehlo.table import MODELS


@MODELS.register("chlo", "constant")
@MODELS.register("stablehlo", "constant")
class Constant(Exact):
    """A constant."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        if op.data is None:
            s.pin_everything()


@MODELS.register("stablehlo", "iota")
class Iota(Exact):
    """Counts along an axis."""

    names_axes = {"iota_dimension": RESULT}
    toward = {"iota_dimension": 0}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.keep(dims(op.result)[op["iota_dimension"]])


@MODELS.register("stablehlo", "rng_bit_generator")
class RandomBits(Exact):
    """Draws random bits from a state."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.pin(op.operands[0], op.results[0])

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        yield UndefinedBehaviour("random bits, which differ between implementations", open_results=(0, 1))


@MODELS.register("stablehlo", "reshape")
class Reshape(Exact):
    """Regroups the elements."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.reshape(dims(op.operands[0]), dims(op.result))


@MODELS.register("stablehlo", "broadcast_in_dim")
class BroadcastInDim(Exact):
    """Maps the operand's axes into a larger shape."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        for source, axis in zip(dims(op.operands[0]), op["broadcast_dimensions"]):
            result = dims(op.result)[axis]
            if source.size == 1:
                s.fix(source)
            else:
                s.equal(source, result)
            s.drags(result, source)

    def drop(self, op: Op, gone: Gone) -> Op:
        axes = without(op["broadcast_dimensions"], gone(op.operands[0]))
        return op.with_attrs(broadcast_dimensions=renumbered(axes, gone(op.result)))

    def simpler(self, op: Op) -> Iterator[Op]:
        yield from super().simpler(op)
        adds_only_ones = op.result.type.size == op.operands[0].type.size and not disorder(op["broadcast_dimensions"])
        if adds_only_ones and not op.operands[0].type.dynamic:
            yield replace(op, name="stablehlo.reshape").with_attrs(broadcast_dimensions=None)

    def relayouts(self, op: Op) -> Iterator[Relayout]:
        axes = op["broadcast_dimensions"]
        order = tuple(sorted(range(len(axes)), key=axes.__getitem__))
        yield Relayout(op.with_attrs(broadcast_dimensions=tuple(sorted(axes))), op.operands[0], order)

    def cost(self, op: Op) -> int:
        return super().cost(op) + 1 + disorder(op["broadcast_dimensions"])


@MODELS.register("stablehlo", "broadcast")
class Broadcast(Exact):
    """Adds leading axes."""

    per_axis = {"broadcast_sizes": RESULT}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        added = len(op["broadcast_sizes"])
        for axis, dim in enumerate(dims(op.result)):
            if axis < added:
                s.mirror("broadcast_sizes", axis, dim)
            else:
                s.same(dim, dims(op.operands[0])[axis - added])


@MODELS.register("stablehlo", "transpose")
class Transpose(Exact):
    """Permutes the axes."""

    names_axes = {"permutation": 0}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_axes(dims(op.result), (dims(op.operands[0])[axis] for axis in op["permutation"]))

    def relayouts(self, op: Op) -> Iterator[Relayout]:
        yield Relayout(op.with_attrs(permutation=tuple(range(op.result.rank))), op.operands[0], op["permutation"])

    def cost(self, op: Op) -> int:
        return super().cost(op) + disorder(op["permutation"])


@MODELS.register("stablehlo", "reverse")
class Reverse(Exact):
    """Reverses some axes."""

    names_axes = {"dimensions": 0}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shape(op.result, op.operands[0])

    def simpler(self, op: Op) -> Iterator[Op]:
        yield from super().simpler(op)
        yield from (op.with_attrs(dimensions=without(op["dimensions"], [i])) for i in range(len(op["dimensions"])))

    def cost(self, op: Op) -> int:
        return super().cost(op) + len(op["dimensions"])


MODELS.register("stablehlo", "concatenate", names_axes={"dimension": RESULT})(shared_models.Concatenate)


@MODELS.register("stablehlo", "slice")
class Slice(Exact):
    """Takes a strided part."""

    toward = {"start_indices": 0, "strides": 1}
    per_axis = dict.fromkeys(("start_indices", "limit_indices", "strides"), 0)

    def constrain(self, op: Op, s: OpConstraints) -> None:
        for whole, part, stride in zip(dims(op.operands[0]), dims(op.result), op["strides"]):
            s.along(whole, part)
            s.within(part, whole, stride)

    def refit(self, op: Op) -> Op:
        starts, limits = [], []
        columns = (op["start_indices"], op["limit_indices"], op["strides"], op.operands[0].shape, op.result.shape)
        for start, limit, stride, whole, part in zip(*columns):
            if limit > whole or len(range(start, limit, stride)) != part or start > limit:
                span = max((part - 1) * stride + 1, 0)
                start = min(start, whole - span)
                limit = start + span
            starts.append(start)
            limits.append(limit)
        return op.with_attrs(start_indices=tuple(starts), limit_indices=tuple(limits))


@MODELS.register("stablehlo", "pad")
class Pad(Exact):
    """Adds to the edges and between the elements, or crops."""

    toward = dict.fromkeys(("edge_padding_low", "edge_padding_high", "interior_padding"), 0)
    per_axis = dict.fromkeys(toward, 0)

    def constrain(self, op: Op, s: OpConstraints) -> None:
        for source, result, *amounts in zip(dims(op.operands[0]), dims(op.result), *(op[name] for name in self.toward)):
            s.along(source, result)
            s.derive(result, partial(_padded, *amounts), source)

    def static_operands(self, op: Op) -> Iterable[Value]:
        return op.operands[1:]


def _padded(low: int, high: int, interior: int, size: int) -> int:
    return low + high + size + max(size - 1, 0) * interior
