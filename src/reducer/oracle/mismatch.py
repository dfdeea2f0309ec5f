"""Compares a case's results with the reference's, and names how they are wrong."""

from collections.abc import Sequence

import numpy as np

from reducer.failure_kind import FailureKind
from reducer.ir import Array, Data
from reducer.ir.data import storable
from reducer.ir.types import DTYPES, bit_width, is_inexact
from reducer.oracle.comparison import Comparison
from reducer.oracle.signature import SMALL, Signature
from reducer.runtime.outcome import Ran


def compared(expected: Sequence[Data], outcome: Ran, allowed: Sequence[Array]) -> list[Comparison]:
    """Pairs each result with the expected one and its allowance."""
    declared = outcome.declared_elements or [data.element for data in outcome.results]
    return [
        Comparison(right, actual, limit, has_wrong_type=not _holds(actual.element, element))
        for right, actual, limit, element in zip(expected, outcome.results, allowed, declared)
    ]


def _holds(given: str, declared: str) -> bool:
    """Says whether an array of one element type can be a result of another."""
    if given == declared:
        return True
    if is_inexact(given) != is_inexact(declared):
        return False
    # A script that writes NumPy's files has no bf16 or i4, and may widen them.
    if storable(np.zeros(0, DTYPES[declared])).dtype != DTYPES[declared]:
        return bit_width(given) > bit_width(declared)
    # Runtimes do not tell signed integers from unsigned ones, or a boolean from a byte.
    return not is_inexact(declared) and DTYPES[given].itemsize == DTYPES[declared].itemsize


def mismatch_signature(comparisons: Sequence[Comparison]) -> Signature:
    """Sums up how results are wrong. A wrong type or shape makes the values beside the point."""
    symptoms = frozenset[str]().union(*(comparison.symptoms for comparison in comparisons))
    if grossest := next((name for name in ("type", "shape") if name in symptoms), None):
        symptoms = frozenset({grossest})
    elif symptoms and all(comparison.is_small for comparison in comparisons):
        symptoms |= {SMALL}
    return Signature(FailureKind.MISMATCH, "run", symptoms=symptoms)
