"""Folds the terms of a reduction all at once, where their order is free."""

import math
from collections.abc import Sequence

import numpy as np

from reducer.interpreter.arithmetic import as_f64, element_of
from reducer.interpreter.floats import fast_math_flags, ruled_out
from reducer.interpreter.values import Cause, Tensor, joined, marked, settled, signed, stored, unsigned
from reducer.ir import Array, Op, Shape
from reducer.ir.types import is_float
from reducer.languages.linalg import structure
from reducer.languages.linalg.structure import Combiner

_FOLDS: dict[str, np.ufunc] = {
    "addf": np.add, "addi": np.add, "mulf": np.multiply, "muli": np.multiply, "maximumf": np.maximum,
    "minimumf": np.minimum, "maxnumf": np.fmax, "minnumf": np.fmin, "maxsi": np.maximum, "minsi": np.minimum,
    "maxui": np.maximum, "minui": np.minimum, "andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor,
}  # fmt: skip
_Loops = tuple[int, ...]


def combiner(op: Op, output: int) -> Combiner | None:
    """Finds the ops that `folded` can stand in for. One that may overflow or has a rounding mode must run itself."""
    found = structure.combiner(op, output)
    if found is None or _must_run(found.op):
        return None
    return found._replace(product=None) if found.product and _must_run(found.product) else found


def _must_run(op: Op) -> bool:
    return "overflowFlags" in op.attrs or bool(op.get("roundingmode"))


def folded(combiner: Combiner, start: Tensor, operands: Sequence[Tensor], loops: _Loops, shape: Shape) -> Tensor:
    """Folds terms into `start` along some loops of a tile. `operands` are the terms, or their two factors."""
    name, element = combiner.op.name.partition(".")[2], element_of(combiner.term)

    def widened(array: Array) -> Array:
        if is_float(element):
            # The product quiets a signalling NaN, which np.fmax would not pass over.
            wide = as_f64(array) * 1 if "num" in name else as_f64(array)
        else:
            wide = unsigned(array, element) if name.endswith("ui") else signed(array)
        return wide.reshape(wide.shape or (1,) * len(shape))

    first, arrays, fold = widened(start.array), [widened(operand.array) for operand in operands], _FOLDS[name]
    if combiner.product:
        total = _sum_of_products(arrays, loops, shape)
    else:
        total = fold.reduce(_spanning(arrays[0], loops, shape), axis=loops, keepdims=True)
    values, poisons = fold(first, total), [operand.poison for operand in operands]
    if is_float(element) and name != "mulf" and (values == 0).any():
        is_negative, is_open = _signs_of_zeros(name, first, arrays, loops, shape)
        values = np.where(values == 0, np.where(is_negative, -0.0, 0.0), values)
        poisons.append(marked(is_open & (values == 0), Cause.EITHER_SIGN))
    result = stored(values, element)
    if is_float(element):
        flags = fast_math_flags(combiner.op) | fast_math_flags(combiner.product or combiner.op)
        poisons += (ruled_out(flags, [array]) for array in (first, *arrays, result))
        poisons.append(marked(np.isnan(result) | ("nsz" in flags), Cause.EITHER_SIGN))
    causes = (found.max(axis=loops if found.shape else None, keepdims=True) for found in poisons if found is not None)
    return settled(result, joined([start.poison, *causes]))


def _spanning(array: Array, loops: _Loops, shape: Shape) -> Array:
    """Repeats an array along the reduced loops that do not index it."""
    return np.broadcast_to(array, [shape[loop] if loop in loops else size for loop, size in enumerate(array.shape)])


def _sum_of_products(factors: Sequence[Array], loops: _Loops, shape: Shape) -> Array:
    left, right = factors
    lacks = [[array.shape[loop] < shape[loop] for loop in loops] for array in factors]
    if any(map(all, zip(*lacks))):
        left = _spanning(left, loops, shape)
    # einsum takes a factor out of a sum that does not index it, which is wrong for an infinity.
    if np.any(lacks) and not all(np.isfinite(array).all() for array in factors):
        left, right = (_spanning(array, loops, shape) for array in factors)
    result = [1 if loop in loops else max(sizes) for loop, sizes in enumerate(zip(left.shape, right.shape))]
    axes = [[loop for loop, size in enumerate(sizes) if size > 1] for sizes in (left.shape, right.shape, result)]
    total = np.einsum(left.squeeze(), axes[0], right.squeeze(), axes[1], axes[2], optimize=True)
    return np.asarray(total).reshape(result)


def _signs_of_zeros(
    name: str, first: Array, arrays: Sequence[Array], loops: _Loops, shape: Shape
) -> tuple[Array, Array]:
    """Says, of the results that are zero, which are negative and which may have either sign. NumPy keeps no rule."""
    never = np.array(False)
    if name == "addf":
        # A sum is -0.0 only if all its terms are.
        if not (is_negative := np.signbit(first) & (first == 0)).any():
            return never, never
        signs = [np.copysign(1, array) for array in arrays]
        total = _sum_of_products([*signs, np.ones((1,) * len(shape))][:2], loops, shape)
        return is_negative & (total == -math.prod(shape[loop] for loop in loops)), never
    has_positive, has_negative = (
        ((arrays[0] == 0) & (np.signbit(arrays[0]) == sign)).any(loops, keepdims=True)
        | ((first == 0) & (np.signbit(first) == sign))
        for sign in (False, True)
    )
    return has_negative if "min" in name else ~has_positive, has_positive & has_negative & ("num" in name)
