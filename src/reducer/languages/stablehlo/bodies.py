"""The scalar regions of reductions, scatters and sorts."""

from collections.abc import Sequence
from dataclasses import replace

from reducer.ir import Block, Op, edits
from reducer.ir.axes import without
from reducer.ir.op_model import Rounding
from reducer.languages.stablehlo.table import MODELS

#: The combiners whose order does not matter, and the initial value that they need. None: any will do.
IDENTITIES = {"add": 0, "multiply": 1, "xor": 0, "maximum": None, "minimum": None, "and": None, "or": None}


def combiner(body: Block) -> str | None:
    """Gives the name of the op, if the body is one op on its two arguments."""
    if len(body.ops) == 1 and set(body.ops[0].operands) == set(body.arguments) and body.returns == body.ops[0].results:
        return body.ops[0].name.removeprefix("stablehlo.")
    return None


def op_names(body: Block) -> str:
    """Lists the ops of a body for a person."""
    return ", ".join(op.name.removeprefix("stablehlo.") for op in body.ops if not op.is_constant) or "no op"


def rounding(body: Block) -> Rounding:
    """Says whether combining elements by this body rounds."""
    if any(MODELS.named(op.name).rounding(op) is not Rounding.NONE for op in body.ops):
        return Rounding.SUM
    return Rounding.NONE


def without_result(op: Op, result: int, operands: Sequence[int], arguments: Sequence[int]) -> Op | None:
    """Gives a variadic op less one of its results, unless the body needs that one for the others."""
    body = op.regions[0]
    if op.name != "stablehlo.sort":
        body = edits.without_dead_ops(replace(body, returns=without(body.returns, [result])))
    body = replace(body, arguments=without(body.arguments, arguments))
    if len(op.results) == 1 or set(body.captured) & set(op.regions[0].arguments):
        return None
    return replace(op, operands=without(op.operands, operands), results=without(op.results, [result]), regions=(body,))
