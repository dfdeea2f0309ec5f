"""Ops that take a shape as an operand."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from reducer.ir import Arrays, Op, Value
from reducer.ir.op_model import Exact, UndefinedBehaviour
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.languages.stablehlo.table import MODELS


@MODELS.register("stablehlo", "get_dimension_size", reads_sizes=True)
class DimensionSize(Exact):
    """Gives the size of one axis."""

    names_axes = {"dimension": 0}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        dim = dims(op.operands[0])[op["dimension"]]
        s.keep(dim)
        if dim.axis not in op.operands[0].type.dynamic:
            s.fix(dim)


@MODELS.register("stablehlo", "dynamic_iota")
class Shaped(Exact):
    """The last operand is the shape of the result."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.spelled_by(op.operands[-1], dims(op.result))

    def static_operands(self, op: Op) -> Iterable[Value]:
        return op.operands[-1:]

    def simpler(self, op: Op) -> Iterator[Op]:
        yield from super().simpler(op)
        if "dynamic_" in op.name and not any(value.type.dynamic for value in op.operands + op.results):
            static = replace(op, name=op.name.replace("dynamic_", ""), operands=op.operands[:-1])
            yield static.with_attrs(known_expanding_dimensions=None, known_nonexpanding_dimensions=None)


@MODELS.register("stablehlo", "dynamic_reshape")
class DynamicReshape(Shaped):
    """Regroups the elements into a computed shape."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        super().constrain(op, s)
        s.reshape(dims(op.operands[0]), dims(op.result))


@MODELS.register("stablehlo", "dynamic_broadcast_in_dim")
class DynamicBroadcast(Shaped):
    """Broadcasts to a computed shape."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        super().constrain(op, s)
        for source, axis in zip(dims(op.operands[0]), op["broadcast_dimensions"]):
            s.keep(source)
            if source.size == 1:
                s.fix(source)
            else:
                s.equal(source, dims(op.result)[axis])


@MODELS.register("stablehlo", "rng")
class Random(Shaped):
    """Draws random numbers."""

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        yield UndefinedBehaviour("random numbers")


@MODELS.register("stablehlo", "dynamic_pad real_dynamic_slice set_dimension_size")
class ResizedByOperands(Exact):
    """Only the run knows these sizes. An axis that the op leaves alone can still shrink if it is dynamic."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.pin(*op.operands[1:])
        for source, result in zip(dims(op.operands[0]), dims(op.result)):
            s.keep(source, result)
            untouched = source.size == result.size and source.axis in op.result.type.dynamic
            if untouched:
                s.equal(source, result)
            else:
                s.fix(source, result)
