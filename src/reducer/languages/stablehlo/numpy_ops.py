"""StableHLO's common ops in NumPy, written from the spec: a witness that shares no code with any compiler."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from reducer.ir import Array, Op
from reducer.ir.axes import without
from reducer.ir.data import cast, wide
from reducer.ir.types import is_complex, is_inexact
from reducer.languages.stablehlo import bodies

_OF_ANY_NUMBERS: dict[str, Any] = {
    "abs": np.abs, "add": np.add, "and": np.bitwise_and, "maximum": np.maximum, "minimum": np.minimum,
    "multiply": np.multiply, "negate": np.negative, "or": np.bitwise_or, "sign": np.sign, "subtract": np.subtract,
    "xor": np.bitwise_xor, "remainder": np.fmod, "convert": np.asarray, "select": np.where,
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
}  # fmt: skip
_OF_FLOATS: dict[str, Any] = {
    "atan2": np.arctan2, "cbrt": np.cbrt, "ceil": np.ceil, "cosine": np.cos, "divide": np.divide,
    "exponential": np.exp, "exponential_minus_one": np.expm1, "floor": np.floor, "is_finite": np.isfinite,
    "log": np.log, "log_plus_one": np.log1p, "logistic": lambda x: 1 / (1 + np.exp(-x)), "power": np.power,
    "round_nearest_even": np.rint, "round_nearest_afz": lambda x: np.trunc(x + np.copysign(np.nextafter(0.5, 0), x)),
    "rsqrt": lambda x: 1 / np.sqrt(x), "sine": np.sin, "sqrt": np.sqrt, "tan": np.tan, "tanh": np.tanh,
    "exp2": np.exp2, "log2": np.log2,
}  # fmt: skip
_COMPARISONS: dict[str, Any] = {
    "EQ": np.equal, "NE": np.not_equal, "GE": np.greater_equal, "GT": np.greater, "LE": np.less_equal, "LT": np.less,
}  # fmt: skip


def evaluate(op: Op, operands: Sequence[Array]) -> Array | None:
    """Computes an op's one result in 64 bits, and rounds that. Gives None for an op that it does not know."""
    dialect, _, name = op.name.partition(".")
    if dialect != "stablehlo" or any(is_complex(value.type.element) for value in (*op.operands, *op.results)):
        return None
    arrays = [wide(array) for array in operands]
    with np.errstate(all="ignore"):
        if name in _OF_ANY_NUMBERS:
            result = _OF_ANY_NUMBERS[name](*arrays)
        elif name in _OF_FLOATS and is_inexact(op.operands[0].type.element):
            result = _OF_FLOATS[name](*arrays)
        else:
            result = _WITH_ATTRIBUTES[name](op, *arrays) if name in _WITH_ATTRIBUTES else None
    return None if result is None else cast(result, op.result.type.element)


def _compare(op: Op, left: Array, right: Array) -> Any:
    if "TOTALORDER" in str(op.get("compare_type")):
        return None
    return _COMPARISONS[op["comparison_direction"].text[-3:-1]](left, right)


def _broadcast_in_dim(op: Op, array: Array) -> Array:
    axes = op["broadcast_dimensions"]
    placed = np.expand_dims(array.transpose(np.argsort(axes).astype(int)), without(range(op.result.rank), axes))
    return np.broadcast_to(placed, op.result.shape)


def _window(array: Array, starts: Sequence[Array], sizes: Sequence[int]) -> tuple[slice, ...]:
    clamped = (min(max(int(start), 0), whole - size) for start, whole, size in zip(starts, array.shape, sizes))
    return tuple(slice(start, start + size) for start, size in zip(clamped, sizes))


def _dynamic_update_slice(op: Op, array: Array, update: Array, *starts: Array) -> Array:
    result = array.copy()
    result[_window(array, starts, update.shape)] = update
    return result


def _pad(op: Op, array: Array, padding: Array) -> Array:
    result = np.full(op.result.shape, padding)
    steps = zip(array.shape, op["edge_padding_low"], op["interior_padding"])
    places = [low + np.arange(size) * (interior + 1) for size, low, interior in steps]
    kept = [(place >= 0) & (place < size) for place, size in zip(places, result.shape)]
    result[np.ix_(*(place[keep] for place, keep in zip(places, kept)))] = array[np.ix_(*kept)]
    return result


def _dot_general(op: Op, left: Array, right: Array) -> Any:
    left_axes, right_axes = list(range(left.ndim)), list(range(left.ndim, left.ndim + right.ndim))
    for role in ("batching", "contracting"):
        for of_left, of_right in zip(op[f"lhs_{role}_dimensions"], op[f"rhs_{role}_dimensions"]):
            right_axes[of_right] = of_left
    free = [axis for axis in left_axes + right_axes if (axis in left_axes) != (axis in right_axes)]
    return np.einsum(left, left_axes, right, right_axes, [*op["lhs_batching_dimensions"], *free])


def _reduce(op: Op, array: Array, start: Array) -> Any:
    if (name := bodies.combiner(op.regions[0])) not in bodies.IDENTITIES:
        return None
    return _OF_ANY_NUMBERS[name].reduce(array, op["dimensions"], initial=start.item())


_WITH_ATTRIBUTES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast_in_dim,
    "compare": _compare,
    "concatenate": lambda op, *arrays: np.concatenate(arrays, op["dimension"]),
    "dot_general": _dot_general,
    "dynamic_slice": lambda op, array, *starts: array[_window(array, starts, op["slice_sizes"])],
    "dynamic_update_slice": _dynamic_update_slice,
    "pad": _pad,
    "reduce": _reduce,
    "reshape": lambda op, array: array.reshape(op.result.shape),
    "reverse": lambda op, array: np.flip(array, op["dimensions"]),
    "slice": lambda op, array: array[tuple(map(slice, op["start_indices"], op["limit_indices"], op["strides"]))],
    "transpose": lambda op, array: array.transpose(op["permutation"]),
}
