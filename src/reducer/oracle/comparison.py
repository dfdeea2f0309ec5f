"""Compares results element by element."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from reducer.ir import Array, Data
from reducer.ir.data import wide
from reducer.ir.types import epsilon, is_inexact, is_mx
from reducer.lazy import cached_property
from reducer.oracle.exactness import Exactness

#: Relative tolerances of the wide types. That of f32 is under the 5e-4 of a round trip through f16 or TF32.
_RELATIVE = {"f64": 1e-9, "complex<f64>": 1e-9, "f32": 1e-4, "complex<f32>": 1e-4}
#: What is usual for the narrow types, in units of their epsilon.
_NARROW_EPSILONS = 2
#: Near a result of zero an approximation errs by a fixed amount: this many epsilons of f32, or of f64.
_ABSOLUTE_EPSILONS = 4
#: Nobody would take a larger difference, relative and absolute, for rounding.
_PLAIN_TO_SEE = 4e-3


@dataclass(frozen=True)
class Tolerance:
    """The user's own, in the place of ours and of the noise analysis."""

    rtol: float
    atol: float


def allowance(expected: Data, exactness: Exactness, tolerance: Tolerance | None = None) -> Array:
    """Says how far each element may be off before its error bound is evaluated. Its neighbours play no part."""
    if not is_inexact(expected.element) or (tolerance is None and exactness <= Exactness.CONVERTED):
        return np.zeros(expected.shape)
    if tolerance is None and is_mx(expected.element):
        # One step is half of the number, or more.
        return np.zeros(expected.shape)
    size = _magnitude(expected)
    if tolerance:
        return np.asarray(tolerance.atol + tolerance.rtol * size)
    if exactness < Exactness.APPROXIMATED:
        return ulp(expected)
    # An error bound moves a value by a factor, which leaves a zero where it is.
    return np.asarray(
        np.where(
            size == 0,
            absolute_error(expected.element),
            np.maximum(ulp(expected), _RELATIVE.get(expected.element, 0) * size),
        )
    )


def usual_allowance(expected: Data) -> Array:
    """Gives what an `allclose` would let through. It tells small errors from large ones, and excuses none."""
    if not is_inexact(expected.element):
        return np.zeros(expected.shape)
    size = _magnitude(expected)
    relative = _RELATIVE.get(expected.element) or _NARROW_EPSILONS * epsilon(expected.element)
    return np.asarray(relative / 10 * min(size.max(initial=0), 1) + relative * size)


def ulp(data: Data) -> Array:
    """Gives each float's unit in the last place."""
    limits = ml_dtypes.finfo(data.array.dtype)
    _, exponent = np.frexp(np.maximum(_magnitude(data), float(limits.smallest_normal)))
    return np.asarray(np.ldexp(float(limits.eps), exponent - 1))


def absolute_error(element: str) -> float:
    """Gives the error of an approximation near zero. The narrow types are computed in f32."""
    return _ABSOLUTE_EPSILONS * min(epsilon(element), epsilon("f32"))


def _magnitude(data: Data) -> Array:
    size = np.abs(wide(data.array))
    return np.asarray(size if np.isfinite(size).all() else np.where(np.isfinite(size), size, 0))


def distance(actual: Data, expected: Data) -> Array:
    """Measures each element's error: infinite between a finite number and one that is not. NaN equals NaN."""
    if actual.element == expected.element == "f32":
        with np.errstate(all="ignore"):
            # The usual case, at a fifth of the cost.
            if np.isfinite(plain := np.abs(actual.array - expected.array)).all():
                return np.asarray(plain)
    a, e = wide(actual.array), wide(expected.array)
    if not is_inexact(expected.element):
        return np.asarray(np.where(a == e, 0, np.maximum(np.abs(a.astype(float) - e.astype(float)), 1)))
    with np.errstate(all="ignore"):
        same = (a == e) | (np.isnan(a) & np.isnan(e))
        if np.iscomplexobj(e):
            # Which part of a complex infinity is NaN is nowhere laid down.
            same |= ~np.isfinite(a) & ~np.isfinite(e)
        return np.asarray(np.where(same, 0, np.nan_to_num(np.abs(a - e), nan=np.inf, posinf=np.inf)))


@dataclass(frozen=True, eq=False)
class Comparison:
    """One result. An infinite allowance means that the element is no evidence, whatever it holds."""

    expected: Data
    actual: Data
    allowed: Array
    #: Whether the target has given another element type than the module declares.
    has_wrong_type: bool = False

    @property
    def has_wrong_shape(self) -> bool:
        """Whether the shapes differ."""
        return self.expected.shape != self.actual.shape

    @cached_property
    def _distance(self) -> Array:
        return np.zeros(self.expected.shape) if self.has_wrong_shape else distance(self.actual, self.expected)

    @cached_property
    def wrong(self) -> Array:
        """Which elements are further off than is allowed."""
        return np.asarray(self._distance > self.allowed)

    @property
    def wrong_by_a_finite_amount(self) -> Array:
        """Which elements are wrong, and are finite numbers on both sides."""
        return np.asarray(self.wrong & np.isfinite(self._distance))

    @property
    def is_wrong(self) -> bool:
        """Whether the result is evidence of a bug."""
        is_shape_evidence = self.has_wrong_shape and bool(np.isfinite(self.allowed).all())
        return self.has_wrong_type or is_shape_evidence or bool(self.wrong.any())

    @cached_property
    def is_small(self) -> bool:
        """Whether all that is wrong is within `usual_allowance`."""
        if self.has_wrong_type or self.has_wrong_shape:
            return not self.is_wrong
        return not self.is_wrong or not (self.wrong & (self._distance > usual_allowance(self.expected))).any()

    @property
    def symptoms(self) -> frozenset[str]:
        """How it is wrong: "type", "shape", "value", "non-finite", or "finite" in the place of NaN or infinity."""
        if self.has_wrong_type:
            return frozenset({"type"})
        if self.has_wrong_shape:
            return frozenset({"shape"} if self.is_wrong else ())
        near = np.isfinite(self._distance[self.wrong])
        expected, actual = (wide(data.array[self.wrong]) for data in (self.expected, self.actual))
        lost = np.isfinite(actual) & ~np.isfinite(expected)
        shown = {"value": near, "finite": lost, "non-finite": ~near & ~lost}
        return frozenset(name for name, elements in shown.items() if elements.any())

    @cached_property
    def is_plain_to_see(self) -> bool:
        """Whether some error is too large for anyone to take for rounding."""
        gross = self._distance > _PLAIN_TO_SEE * (1 + _magnitude(self.expected))
        is_discrete = self.has_wrong_type or self.has_wrong_shape or not is_inexact(self.expected.element)
        return self.is_wrong and (is_discrete or bool((gross & self.wrong).any()))

    @property
    def excess(self) -> float:
        """The largest error, as a multiple of the largest that is allowed."""
        if self.has_wrong_shape:
            return np.inf
        return float(self._distance.max(initial=0) / (self.allowed.max(initial=0) or 0.5))

    def worst_ratio(self, unit: Array) -> float:
        """Gives the largest ratio of an element's error to its `unit`. Any error is infinitely many times zero."""
        if self.has_wrong_shape:
            return np.inf
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(self._distance / unit, posinf=np.inf).max(initial=0))

    @property
    def largest_distance(self) -> tuple[float, float]:
        """The largest error, finite or not, and that as a share of the largest finite value that is expected."""
        error = np.inf if self.has_wrong_shape else float(self._distance.max(initial=0))
        largest = float(_magnitude(self.expected).max(initial=0))
        return error, error / largest if largest else np.inf if error else 0

    @property
    def first_wrong(self) -> tuple[int, ...]:
        """The index of the first wrong element."""
        return tuple(map(int, np.unravel_index(np.argmax(self.wrong), self.wrong.shape))) if self.wrong.size else ()

    def allowing(self, more: Array) -> "Comparison":
        """Widens the allowance to at least this."""
        return replace(self, allowed=np.asarray(np.maximum(self.allowed, more)))

    def exceeds(self, times: float) -> bool:
        """Says whether some error is more than this many times what is allowed there."""
        return self.has_wrong_shape or bool((self._distance > times * self.allowed).any())

    @property
    def largest_error(self) -> tuple[float, float, tuple[int, ...]]:
        """The largest finite error, what is allowed there, and its index."""
        errors = np.where(np.isfinite(self._distance), self._distance, 0)
        if not errors.size:
            return 0, 0, ()
        index = tuple(map(int, np.unravel_index(np.argmax(errors), errors.shape)))
        return float(errors[index]), float(np.broadcast_to(self.allowed, errors.shape)[index]), index

    @property
    def is_too_wide(self) -> bool:
        """Whether a result of half the size would pass."""
        size = _magnitude(self.expected)
        return bool(size.any()) and not (size / 2 > self.allowed).any()

    def tolerating(self, mask: Array) -> "Comparison":
        """Makes some elements no evidence."""
        return self.allowing(np.where(mask, np.inf, 0))


def any_wrong(comparisons: Iterable[Comparison]) -> bool:
    """Says whether any of the results is wrong."""
    return any(comparison.is_wrong for comparison in comparisons)
