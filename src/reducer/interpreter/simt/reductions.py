"""Implements the ops that reduce or contract vectors. A sum of floats is taken in f64, and rounded once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reducer.interpreter.arithmetic import as_f64, element_of
from reducer.interpreter.simt.attributes import integers, keyword
from reducer.interpreter.simt.machine import ThreadMachine, implementation, implementation_named
from reducer.interpreter.simt.values import for_as_many_threads, with_rank
from reducer.interpreter.values import CannotEvaluate, signed, stored, unsigned
from reducer.ir import Array, Op, affine
from reducer.ir.types import is_inexact
from reducer.languages.linalg import structure

#: Of an op inside a `vector.mask`: its mask.
MASK = "$mask"
_FOLDS: dict[str, np.ufunc] = {
    "add": np.add, "mul": np.multiply, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "minsi": np.minimum, "minui": np.minimum, "minimumf": np.minimum, "minnumf": np.fmin,
    "maxsi": np.maximum, "maxui": np.maximum, "maximumf": np.maximum, "maxnumf": np.fmax,
}  # fmt: skip
#: The kinds of the vector dialect, by the ends of the names of LLVM's intrinsics.
_KINDS = {
    **{kind: kind for kind in ("add", "mul", "and", "or", "xor")},
    "fadd": "add", "fmul": "mul", "smin": "minsi", "umin": "minui", "smax": "maxsi", "umax": "maxui",
    "fmin": "minnumf", "fmax": "maxnumf", "fminimum": "minimumf", "fmaximum": "maximumf",
}  # fmt: skip


def widened(array: Array, element: str, kind: str = "add") -> Array:
    """Widens the terms of a reduction to 64 bits."""
    if is_inexact(element):
        return as_f64(array)
    return unsigned(array, element) if kind.endswith("ui") else signed(array)


def folded(
    kind: str, terms: Array, axes: Sequence[int], element: str, start: Array | None = None, mask: Array | None = None
) -> Array:
    """Reduces the terms that a mask enables along some axes, into `start`."""
    fold, terms = _FOLDS[kind], widened(terms, element, kind)
    if mask is not None:
        terms = np.where(mask, terms, _identity(kind, terms.dtype))
    total = fold.reduce(terms, axis=tuple(axes))
    return stored(total if start is None else fold(total, widened(start, element, kind)), element)


def _identity(kind: str, dtype: np.dtype[Any]) -> Array:
    if _FOLDS[kind].identity is not None:
        return np.array(_FOLDS[kind].identity).astype(dtype)
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array(np.nan if "num" in kind else low if kind.startswith("max") else high, dtype)


@implementation("vector", "mask")
def _masked(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> list[Any]:
    (body,) = op.regions
    if len(operands) > 1 or any(not inner.name.startswith(_MASKABLE) for inner in body.ops):
        raise CannotEvaluate(f"it has no vector.mask around {body.ops[0].name}")
    return machine.run_block(replace(body, ops=tuple(inner.with_attrs(**{MASK: operands[0]}) for inner in body.ops)))


_MASKABLE = tuple(
    f"vector.{name}" for name in "transfer_ reduction multi_reduction contract outerproduct gather".split()
)


@implementation("vector", "reduction multi_reduction")
def _reduction(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    dimensions = integers(op, "reduction_dims") if "multi" in op.name else range(operands[0].ndim - 1)
    start, axes = operands[1] if len(operands) > 1 else None, [axis + 1 for axis in dimensions]
    return folded(keyword(op, "kind"), operands[0], axes, element_of(op.result), start, op.get(MASK))


@implementation("llvm", " ".join(f"intr.{family}.reduce.{name}" for family in ("vector", "vp") for name in _KINDS))
def _intrinsic(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    kind, element = _KINDS[op.name.rpartition(".")[2]], element_of(op.result)
    if len(operands) == 1:
        return folded(kind, operands[0], [1], element)
    start, terms, *predicate = operands
    mask = predicate[0] & (np.arange(terms.shape[1]) < with_rank(predicate[1], 2)) if predicate else None
    return folded(kind, terms, [1], element, start, mask)


@implementation("vector", "contract")
def _contract(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    if keyword(op, "kind") != "add":
        raise CannotEvaluate("it has no vector.contract but sums")
    maps, element = affine.maps_in(op["indexing_maps"].text), element_of(op.result)
    # The threads are one more batch dimension.
    axes = [[0, *(loop + 1 for loop in structure.map_loops(map) if loop is not None)] for map in maps]
    left, right = (widened(array, element) for array in for_as_many_threads(*operands[:2]))
    if (mask := op.get(MASK)) is None:
        total = np.einsum(left, axes[0], right, axes[1], axes[2], optimize=True)
    else:
        loops = list(range(mask.ndim))
        products = np.where(mask, np.einsum(left, axes[0], right, axes[1], loops), 0)
        total = np.einsum(products, loops, axes[2])
    return stored(total + widened(operands[2], element), element)


@implementation("vector", "outerproduct")
def _outer_product(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    element = element_of(op.result)
    left, right = (widened(array, element) for array in operands[:2])
    products = left[:, :, None] * right[:, None] if right.ndim > 1 else left * right[:, None]
    if len(operands) == 2:
        return stored(products, element)
    mask = op[MASK][..., None] if MASK in op.attrs else None
    return folded(keyword(op, "kind"), products[..., None], [-1], element, operands[2], mask)


@implementation("vector", "fma")
def _fma(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Any:
    return implementation_named("math.fma")(machine, replace(op, name="math.fma"), operands)
