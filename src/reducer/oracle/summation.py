"""How far the honest ways to compute a sum are from the truth, evaluated on the op's own terms.

A compiler may add the terms in any order, in an accumulator as narrow as the result. An accelerator may first cut the
factors of a matmul to TF32 or bf16. A tree, or a fused multiply-add, only comes masked.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reducer.ir import Array
from reducer.ir.data import cast, wide
from reducer.ir.summands import Summands
from reducer.ir.types import ELEMENTS, bit_width, epsilon

#: So many sums are evaluated at least, by shuffling the terms if there are fewer elements.
_TRIALS = 64
#: Terms of random sign sum to about the root of their squares. Beyond this many times that, they lean one way.
_ONE_SIDED = 3
_VECTOR_LANES = 8


class SumError(NamedTuple):
    """The largest error found, in two parts that a perturbation can imitate."""

    #: As a share of the root of the sum of the terms' squares, and as a share of the sum itself.
    of_terms: float
    of_sum: float


def evaluate(summands: Summands, accumulator: str, operand_epsilon: float) -> SumError:
    """Computes each sum in every honest way, and compares with the sum in f64."""
    with np.errstate(all="ignore"):
        factors = [wide(factor) for factor in summands.factors]
        terms = np.prod(factors, axis=0)
        start = np.zeros(len(terms)) if summands.start is None else wide(summands.start)
        truth, spread = terms.sum(axis=1) + start, np.sqrt((np.abs(terms) ** 2).sum(axis=1))
        is_counted = np.isfinite(truth) & (spread > 0)
        error = np.zeros(len(terms))
        for products in _products(summands, factors, accumulator, operand_epsilon):
            for total in _sums(products, start, accumulator):
                error = np.maximum(error, np.nan_to_num(np.abs(wide(total) - truth), nan=np.inf, posinf=np.inf))
        is_one_sided = np.abs(truth) > _ONE_SIDED * spread
        of_terms = (error / spread)[is_counted & ~is_one_sided]
        of_sum = (error / np.abs(truth))[is_counted & is_one_sided]
    return SumError(float(of_terms.max(initial=0)), float(of_sum.max(initial=0)))


def _products(summands: Summands, factors: list[Array], accumulator: str, operand_epsilon: float) -> Iterator[Array]:
    yield np.prod(factors, axis=0)
    if bit_width(accumulator) < bit_width(ELEMENTS[summands.factors[0].dtype]):
        yield np.prod([wide(cast(factor, accumulator)) for factor in factors], axis=0)
    if operand_epsilon:
        yield from (
            np.prod([_cut(factor, operand_epsilon, to) for factor in factors], axis=0) for to in (np.rint, np.trunc)
        )


def _cut(values: Array, precision: float, to_whole: np.ufunc) -> Array:
    """Gives the values with fewer bits of mantissa."""
    if np.iscomplexobj(values):
        return _cut(values.real, precision, to_whole) + 1j * _cut(values.imag, precision, to_whole)
    mantissa, exponent = np.frexp(values)
    return np.asarray(np.ldexp(to_whole(mantissa * 2 / precision) * precision / 2, exponent))


def _sums(products: Array, start: Array, accumulator: str) -> Iterator[Array]:
    """Sums forward, backward, in vector lanes, in a wide accumulator, and shuffled."""

    def one_by_one(terms: Array) -> Array:
        return np.asarray(np.add.accumulate(terms, axis=1)[:, -1])

    rounded = cast(np.column_stack([start, products]), accumulator)
    yield one_by_one(rounded)
    yield one_by_one(rounded[:, ::-1])
    padded = np.pad(rounded, [(0, 0), (0, -rounded.shape[1] % _VECTOR_LANES)])
    yield one_by_one(one_by_one(padded.reshape(len(padded), -1, _VECTOR_LANES)))
    yield cast(products.sum(axis=1) + start, accumulator)
    random = np.random.default_rng(0)
    for _ in range(-(-_TRIALS // len(rounded))):
        yield one_by_one(rounded[:, random.permutation(rounded.shape[1])])


def is_exact(summands: Summands, accumulator: str, operand_epsilon: float) -> bool:
    """Says whether every way gives the same bits: the factors are whole, and no partial sum outgrows the mantissa."""
    factors = [wide(factor) for factor in summands.factors]
    start = np.zeros(1) if summands.start is None else wide(summands.start)
    if not all(np.array_equal(part, np.round(part)) for part in (*factors, start)):
        return False
    largest_factor = max(float(np.abs(factor).max(initial=0)) for factor in factors)
    largest_sum = float((np.abs(np.prod(factors, axis=0)).sum(axis=1) + np.abs(start)).max(initial=0))
    return largest_sum * epsilon(accumulator) <= 1 and largest_factor * operand_epsilon <= 1
