"""Implements the affine ops that compute indices."""

from collections.abc import Callable, Sequence
from operator import add, mul, sub
from typing import Any

import numpy as np

from reducer.interpreter.arithmetic import result_of
from reducer.interpreter.integers import has_wrapped
from reducer.interpreter.machine import Machine, implementation
from reducer.interpreter.values import Cause, Tensor, marked
from reducer.ir import Array, Op, affine
from reducer.languages.linalg.operands import DYNAMIC, SEGMENTS


class _Checked:
    """Does affine arithmetic, which may neither overflow nor divide by what is not positive."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.poisons: list[Array | None] = []

    def __call__(self, operator: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
        left, right = np.asarray(left), np.asarray(right)
        if operator not in (add, sub, mul):
            self.poisons.append(self._machine.fault(right <= 0, Cause.DIVISION))
            return operator(left, np.maximum(right, 1))
        result = operator(left, right)
        self.poisons.append(marked(has_wrapped(result, operator(left.astype(np.float64), right), 64), Cause.OVERFLOW))
        return result


@implementation("affine", "apply min max")
def _affine(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    (map,), arrays, checked = affine.maps_in(op["map"].text), [o.array for o in operands], _Checked(machine)
    dimensions, symbols = arrays[: map.dimensions], arrays[map.dimensions :]
    results = np.broadcast_arrays(*(affine.evaluate(result, dimensions, symbols, checked) for result in map.results))
    return result_of(op, (np.max if op.name == "affine.max" else np.min)(results, axis=0), operands, *checked.poisons)


def _basis(op: Op, given: Sequence[Tensor], count: int) -> tuple[Array | None, list[Array]]:
    """Gives the bound of the outermost position, if there is one, and the sizes of the others."""
    dynamic = iter(given)
    sizes = [next(dynamic).array if size == DYNAMIC else np.array(size) for size in op["static_basis"]]
    return (sizes[0], sizes[1:]) if len(sizes) == count else (None, sizes)


def _beyond(index: Array, bound: Array | None) -> Array | None:
    """Marks where the outer bound does not hold, on which MLIR's canonicalisations rely."""
    return None if bound is None else marked(index >= bound, Cause.BOUNDS)


@implementation("affine", "linearize_index")
def _linearize(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    count, checked = op[SEGMENTS][0], _Checked(machine)
    flat, (bound, sizes) = operands[0].array, _basis(op, operands[count:], count)
    for size, index in zip(sizes, operands[1:count]):
        flat = checked(add, checked(mul, flat, size), index.array)
    return result_of(op, flat, operands, _beyond(operands[0].array, bound), *checked.poisons)


@implementation("affine", "delinearize_index")
def _delinearize(machine: Machine, op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    flat, inner, checked = operands[0].array, [], _Checked(machine)
    bound, sizes = _basis(op, operands[1:], len(op.results))
    for size in reversed(sizes):
        flat, index = checked(np.divmod, flat, size)
        inner.append(index)
    return [
        result_of(op, index, operands, _beyond(flat, bound), *checked.poisons) for index in (flat, *reversed(inner))
    ]
