"""Ops that take a shape as an operand."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from reducer.dialects.relations import Sizes, dims
from reducer.dialects.rule import Exact, Hazard, rule
from reducer.ir.graph import Op, Value
from reducer.ir.types import Array


@rule("stablehlo", "get_dimension_size")
class DimensionSize(Exact):
    names_axes = {"dimension": 0}

    def relate(self, op: Op, s: Sizes) -> None:
        dim = dims(op.operands[0])[op["dimension"]]
        s.keep(dim)
        if dim.axis not in op.operands[0].type.dynamic:
            s.fix(dim)


@rule("stablehlo", "dynamic_iota")
class Shaped(Exact):
    """The last operand is the shape of the result."""

    def relate(self, op: Op, s: Sizes) -> None:
        s.spelled_by(op.operands[-1], dims(op.result))

    def static_operands(self, op: Op) -> Iterable[Value]:
        return op.operands[-1:]

    def simpler(self, op: Op) -> Iterator[Op]:
        yield from super().simpler(op)
        if "dynamic_" in op.name and not any(value.type.dynamic for value in op.operands + op.results):
            static = replace(op, name=op.name.replace("dynamic_", ""), operands=op.operands[:-1])
            yield static.with_attrs(known_expanding_dimensions=None, known_nonexpanding_dimensions=None)


@rule("stablehlo", "dynamic_reshape")
class DynamicReshape(Shaped):
    def relate(self, op: Op, s: Sizes) -> None:
        super().relate(op, s)
        s.reshape(dims(op.operands[0]), dims(op.result))


@rule("stablehlo", "dynamic_broadcast_in_dim")
class DynamicBroadcast(Shaped):
    def relate(self, op: Op, s: Sizes) -> None:
        super().relate(op, s)
        for source, axis in zip(dims(op.operands[0]), op["broadcast_dimensions"]):
            s.keep(source)
            s.fix(source) if source.size == 1 else s.equal(source, dims(op.result)[axis])


@rule("stablehlo", "rng")
class Random(Shaped):
    def hazards(self, op: Op, operands: Sequence[Array], results: Sequence[Array]) -> Iterator[Hazard]:
        yield Hazard("random numbers")


@rule("stablehlo", "dynamic_pad real_dynamic_slice set_dimension_size")
class ResizedByOperands(Exact):
    """Only the run knows these sizes. An axis that the op leaves alone can still shrink if it is dynamic."""

    def relate(self, op: Op, s: Sizes) -> None:
        s.pin(*op.operands[1:])
        for source, result in zip(dims(op.operands[0]), dims(op.result)):
            s.keep(source, result)
            untouched = source.size == result.size and source.axis in op.result.type.dynamic
            s.equal(source, result) if untouched else s.fix(source, result)
