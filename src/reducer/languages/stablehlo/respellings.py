"""Other ways to write StableHLO ops, which take a compiler down other paths."""

from collections.abc import Iterator
from dataclasses import replace

from reducer.ir import Data, Op, Value
from reducer.ir.language import Respelling


def _explicit_reversal(op: Op, ids: Iterator[int]) -> list[Op] | None:
    if not any(op.get("window_reversal", ())):
        return None
    image, kernel = op.operands[:2]
    axes = tuple(
        axis for axis, is_reversed in zip(op["kernel_spatial_dimensions"], op["window_reversal"]) if is_reversed
    )
    reverse = Op(next(ids), "stablehlo.reverse", (kernel,), (Value(next(ids), kernel.type),), {"dimensions": axes})
    return [reverse, replace(op.with_attrs(window_reversal=None), operands=(image, reverse.result, *op.operands[2:]))]


def _explicit_padding(op: Op, ids: Iterator[int]) -> list[Op] | None:
    is_convolution = op.name == "stablehlo.convolution"
    if (
        not (is_convolution or (op.name == "stablehlo.reduce_window" and len(op.results) == 1))
        or op.operands[0].type.dynamic
    ):
        return None
    source, spread = op.operands[0], "lhs_dilation" if is_convolution else "base_dilations"
    axes = op["input_spatial_dimensions"] if is_convolution else range(source.rank)
    edges, gaps = dict(zip(axes, op.get("padding", ()))), dict(zip(axes, op.get(spread, ())))
    low, high = (tuple(edges.get(axis, (0, 0))[side] for axis in range(source.rank)) for side in (0, 1))
    interior = tuple(gaps.get(axis, 1) - 1 for axis in range(source.rank))
    if not any((*low, *high, *interior)):
        return None
    zero = Value(next(ids), source.type.static(()))
    constant = Op(
        next(ids), "stablehlo.constant", (), (zero,), {"value": Data.filled((), zero.type.element, 0)}, is_constant=True
    )
    shape = tuple(
        size + max(size - 1, 0) * gap + sum(ends) for size, gap, *ends in zip(source.shape, interior, low, high)
    )
    attrs = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": interior}
    operands = (source, zero if is_convolution else op.operands[1])
    pad = Op(next(ids), "stablehlo.pad", operands, (Value(next(ids), source.type.static(shape)),), attrs)
    # Compilers would fold the padding into the op again.
    barrier = Op(next(ids), "stablehlo.optimization_barrier", pad.results, (Value(next(ids), pad.result.type),))
    plain = replace(op.with_attrs(padding=None, **{spread: None}), operands=(barrier.result, *op.operands[1:]))
    return [constant, pad, barrier, plain]


RESPELLINGS: dict[str, Respelling] = {
    "reverse the kernel with an op of its own": _explicit_reversal,
    "pad with an op of its own": _explicit_padding,
}
