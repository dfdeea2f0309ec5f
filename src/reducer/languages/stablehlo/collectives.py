"""Code that is written per device: `sdy.manual_computation`, and the ops by which devices talk."""

import re
from collections.abc import Iterator

from reducer.ir import Module, Op, dense
from reducer.ir.op_model import RESULT, Exact, OpModel, Rounding
from reducer.ir.shape_relations import Dim, OpConstraints, dims
from reducer.languages.stablehlo import sharding
from reducer.languages.stablehlo.syntax import parsed
from reducer.languages.stablehlo.table import MODELS

MANUAL = "sdy.manual_computation"


def manual_axes(op: Op, side: str) -> list[list[list[str]]]:
    """Gives, for each value of `side` and each of its dims, the manual mesh axes that cut it, major first."""
    manual = re.findall(r'"[^"]+"', op["manual_axes"].text)
    return [
        [[name for name in axes if name in manual] for axes in of_value]
        for of_value in sharding.axes_per_value(op[side].text)
    ]


def id_table(op: Op, name: str) -> list[list[int]]:
    """Reads replica groups or source-target pairs. A short group is padded with -1."""
    rows = dense.from_attribute(parsed(op[name].text)).array.tolist()
    return [[device for device in row if device >= 0] for row in rows]


def manual_computations(module: Module) -> Iterator[Op]:
    """Yields the ops whose bodies run on each device."""
    return (op for op in module.walk() if op.name == MANUAL)


def _multiple(s: OpConstraints, whole: Dim, part: Dim) -> None:
    """Keeps `whole` the multiple of `part` that it is."""
    if whole.size == part.size:
        s.same(whole, part)
    else:
        count = whole.size // part.size
        s.keep(whole, part)
        s.derive(whole, lambda size: size * count, part)


@MODELS.register("sdy", "manual_computation")
class ManualComputation(Exact):
    """Runs its body on each device's part of the operands."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        (body,) = op.regions
        for whole, part in zip((*op.operands, *op.results), (*body.arguments, *body.returns)):
            # Its shardings name every axis.
            s.keep(*dims(whole))
            for pair in zip(dims(whole), dims(part)):
                _multiple(s, *pair)


@MODELS.register("stablehlo", "collective_broadcast collective_permute")
@MODELS.register("stablehlo", "all_gather", names_axes={"all_gather_dim": RESULT})
class Collective(Exact):
    """Moves values between devices."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        for operand, result in zip(op.operands, op.results):
            s.keep(*(dims(result)[op[name]] for name in self.names_axes))
            for pair in zip(dims(operand), dims(result)):
                _multiple(s, *sorted(pair, key=lambda dim: -dim.size))


@MODELS.register("stablehlo", "all_to_all", names_axes={"split_dimension": RESULT, "concat_dimension": RESULT})
class AllToAll(Collective):
    """Sends one part to each device."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        super().constrain(op, s)
        for operand in op.operands:
            s.require(lambda size: size % op["split_count"] == 0, dims(operand)[op["split_dimension"]])


@MODELS.register("stablehlo", "all_reduce")
@MODELS.register("stablehlo", "reduce_scatter", names_axes={"scatter_dimension": RESULT})
class ReducingCollective(Collective):
    """Combines the devices' values."""

    def rounding(self, op: Op) -> Rounding:
        return Rounding.APPROXIMATE


def is_collective(model: OpModel) -> bool:
    """Says whether devices talk through the op that has this model."""
    return isinstance(model, Collective)
