"""How far a correct implementation may be from the reference: evaluated, element by element.

The reference runs the module in a wider type, which gives the truth. It then runs it again and again with each op's
own error put in: what `summation` has evaluated for a sum, a rounding for any other op, and denormals flushed. The
bound is the reference's distance from the truth, and a margin over the furthest that any run has moved.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from reducer.ir import Array, Case, Data, Op, Value
from reducer.ir.data import cast, wide
from reducer.ir.op_model import Rounding
from reducer.ir.types import DTYPES, bit_width, epsilon, is_complex, is_float, is_inexact
from reducer.ir.verifier import stays_valid
from reducer.ir.weights import is_weight
from reducer.oracle import exactness, pieces
from reducer.oracle.comparison import Comparison, any_wrong, distance, usual_allowance
from reducer.oracle.exactness import Exactness
from reducer.oracle.perturbation import Arithmetic, Factor, Perturber, quantised_elements
from reducer.shapes.retyping import with_elements_mapped

Run = Callable[[Case], tuple[Data, ...] | None]

#: The perturbations are about twice a typical error, so this is four to nine standard deviations.
_MARGIN = 2
#: Libraries for f32 and f64 give up a few bits for speed. Within the usual tolerance, their margin is this much wider.
_WIDE_MARGIN = 8
#: After the least number of runs, an error this many times its bound is final. A smaller one gets the most.
_LEAST_RUNS, _MOST_RUNS = 6, 48
_DECISIVE = 30
#: A margin on the results does not flip a comparison, so with one there are also pairs of larger, opposite moves.
_PAIRS_WITH_STEPS = 8
_F64_OPS, _F64_ELEMENTS = 1000, 1 << 25
#: In a larger tensor the pattern repeats. A prime, so that it never lines up with an axis.
_PATTERN_LENGTH = 65_521


def within_bounds(
    comparisons: Sequence[Comparison],
    case: Case,
    values: Mapping[int, Data],
    run: Run,
    arithmetic: Arithmetic,
    widest: str,
) -> list[Comparison]:
    """Widens the comparisons to the error bounds. It stops as soon as they are all right, or one is plainly wrong.

    `run` is the reference, and `widest` the widest float type that it is good for.
    """
    perturber = Perturber(case.module, values, arithmetic)
    module = perturber.rewritten()
    denormals = _denormals(case, arithmetic)
    if not perturber.is_complete:
        comparisons = _with_the_usual_tolerance(comparisons, case)
    if not denormals and sum(1 for _ in module.walk()) == sum(1 for _ in case.module.walk()):
        return list(comparisons)
    ones = (Data.filled(f.argument.shape, f.argument.type.element, 1) for f in perturber.factors)
    plain = Case(module, (*case.inputs, *ones), case.flags)
    for wide_case in _widenings(plain, widest):
        if (truth := run(wide_case)) is not None:
            break
    else:
        return _with_the_usual_tolerance(comparisons, case)
    offsets = [_moved(c.expected, data) for c, data in zip(comparisons, truth)]
    reach = [np.zeros(c.expected.shape) for c in comparisons]
    bounded = [c.allowing(offset) for c, offset in zip(comparisons, offsets)]
    for variant, margin, may_stop in _variants(plain, wide_case, perturber.factors, denormals):
        if (results := run(variant)) is not None:
            reach = [
                np.maximum(far, margin * _moved(t, data, far.shape)) for far, t, data in zip(reach, truth, results)
            ]
            bounded = [c.allowing(offset + _with_slack(c, far)) for c, offset, far in zip(comparisons, offsets, reach)]
        if not any_wrong(bounded) or (may_stop and _is_decided(bounded)):
            break
    if not any_wrong(bounded):
        return bounded
    # The bounds are a sample. Beside a plain error, an element that is just beyond its own is not counted as wrong.
    lenient = [c.allowing(np.minimum(_DECISIVE * c.allowed, usual_allowance(c.expected))) for c in bounded]
    return lenient if any_wrong(lenient) else bounded


def _with_the_usual_tolerance(comparisons: Sequence[Comparison], case: Case) -> list[Comparison]:
    """Stands in for bounds that cannot be evaluated."""
    return [
        c.allowing(usual_allowance(c.expected)) if exact >= Exactness.ROUNDED else c
        for c, exact in zip(comparisons, exactness.of_results(case.module))
    ]


def _with_slack(comparison: Comparison, reach: Array) -> Array:
    if bit_width(comparison.expected.element) < 32:
        return reach
    return np.asarray(np.maximum(reach, np.minimum(_WIDE_MARGIN * reach, usual_allowance(comparison.expected))))


def _is_decided(bounded: Sequence[Comparison]) -> bool:
    """Says whether more runs could change no symptom. Beside a NaN, drift must not pass for a wrong value."""
    finite = [c.tolerating(c.wrong & ~c.wrong_by_a_finite_amount) for c in bounded]
    return not any_wrong(finite) or any(c.exceeds(_DECISIVE) for c in finite)


def are_needless(case: Case, comparisons: Sequence[Comparison], arithmetic: Arithmetic) -> bool:
    """Says whether a case is one op that sums nothing, and is wrong only by NaNs. No rounding gives those."""
    ops = [op for op in case.module.walk() if not op.is_constant]
    if len(ops) != 1 or case.module.model(ops[0]).rounding(ops[0]) is Rounding.SUM or _denormals(case, arithmetic):
        return False
    return all(
        not c.has_wrong_shape and np.isnan(wide(c.actual.array[c.wrong])).all() and c.symptoms <= {"non-finite"}
        for c in comparisons
    )


def _denormals(case: Case, arithmetic: Arithmetic) -> dict[int, Array]:
    """Marks the denormals among the inputs and constants, but for the weights of a large model."""
    is_large = pieces.is_too_large(case)
    looked_at = {id: data for id, data in case.known.items() if not (is_large and is_weight(data))}
    return {id: mask for id, data in looked_at.items() if (mask := arithmetic.denormals(data)) is not None}


def _moved(start: Data, end: Data, shape: tuple[int, ...] | None = None) -> Array:
    """Measures how far each element has moved. An integer that moves at all is no evidence."""
    if end.shape != start.shape or shape not in (None, start.shape):
        return np.full(start.shape if shape is None else shape, np.inf)
    step = distance(end, start)
    return step if is_inexact(start.element) else np.where(step > 0, np.inf, 0)


def _widenings(case: Case, widest: str) -> Iterator[Case]:
    """Yields the case in f64, in f32 and as it is. A large model is spared f64, and one with large weights f32 too."""
    module, ops = case.module, list(case.module.walk())
    quantised = quantised_elements(module, ops)
    floats = [element for element in DTYPES if is_float(element) and element not in quantised]
    mappings = [{element: "f32" for element in floats if bit_width(element) < 32}]
    elements = sum(value.type.size for value in module.values())
    if widest == "f64" and len(ops) <= 3 * _F64_OPS and elements <= _F64_ELEMENTS:
        mappings.insert(0, dict.fromkeys(floats, "f64") | {"complex<f32>": "complex<f64>"})
    exact = {v.type.element for op in ops if module.model(op).depends_on_width for v in op.operands + op.results}
    if pieces.is_too_large(case) or any(is_inexact(element) for element in exact - quantised):
        mappings = []
    for mapping in mappings:
        if (wider := with_elements_mapped(case, mapping)) is not case and stays_valid(wider.module, module):
            yield wider
    yield case


def _variants(
    plain: Case, wide_case: Case, factors: Sequence[Factor], denormals: Mapping[int, Array]
) -> Iterator[tuple[Case, float, bool]]:
    """Yields each perturbed case, with its margin and whether enough has been run with it to call an error final."""
    count = len(plain.inputs) - len(factors)
    arguments = wide_case.module.body.arguments[count:]

    def with_factors(base: Case, arrays: Sequence[Array]) -> Case:
        return replace(base, inputs=(*base.inputs[:count], *map(_as_factor, arguments, arrays)))

    def with_moves(patterns: Sequence[Array], scale: float) -> Case:
        # A factor that cannot be widened must still differ from 1.
        amplitudes = (np.maximum(f.amplitude, epsilon(value.type.element)) for f, value in zip(factors, arguments))
        return with_factors(
            wide_case, [1 + scale * amplitude * pattern for amplitude, pattern in zip(amplitudes, patterns)]
        )

    if denormals or any(factor.denormal is not None for factor in factors):
        known = wide_case.known
        flushed = wide_case.with_data(
            {id: Data(cast(np.where(mask, 0, known[id].array), known[id].element)) for id, mask in denormals.items()}
        )
        normal = [np.ones(()) if factor.denormal is None else ~factor.denormal for factor in factors]
        yield with_factors(flushed, normal), _MARGIN, False
    random = np.random.default_rng(0)
    has_steps = any(plain.module.model(op).is_discontinuous(op) for op in plain.module.walk())
    for number in range(1, _MOST_RUNS + 1) if factors else ():
        # In every third run each op errs one way throughout, as a long sum of like terms does.
        patterns = [_pattern(random, value, is_uniform=number % 3 == 0) for value in arguments]
        if number == _LEAST_RUNS and has_steps:
            for _ in range(_PAIRS_WITH_STEPS):
                larger = [_pattern(random, value, is_uniform=False) for value in arguments]
                yield from ((with_moves(larger, scale), 1.5, False) for scale in (_MARGIN, -_MARGIN))
        yield with_moves(patterns, 1), _MARGIN, number >= _LEAST_RUNS


def _pattern(random: np.random.Generator, value: Value, is_uniform: bool) -> Array:
    def draw() -> Array:
        if is_uniform:
            return np.asarray(random.choice([-1.0, 1.0]))
        count = min(value.type.size, _PATTERN_LENGTH)
        return np.resize(random.choice([-1.0, 1.0], count) * random.uniform(0.6, 1, count), value.shape)

    return draw() + 1j * draw() if is_complex(value.type.element) else draw()


def _as_factor(argument: Value, array: Array) -> Data:
    return Data(np.broadcast_to(cast(array, argument.type.element), argument.shape))


def flips_only(case: Case, wrong_results: list[int]) -> bool:
    """Says whether each wrong result is a step taken on a rounded number, where a tiny error looks like a gross one."""
    rounded: set[int] = set()
    stepped: set[int] = set()
    for op in case.module.body.ops:
        if any(value.id in rounded for value in op.operands_and_captures):
            rounded.update(value.id for value in op.results)
            # A loop's integer results are its counters.
            is_step = (model := case.module.model(op)).is_discontinuous(op) and not model.is_loop
            if is_step or all(value.id in stepped or value.id not in rounded for value in op.operands_and_captures):
                stepped.update(value.id for value in op.results)
        elif case.module.model(op).rounding(op) is not Rounding.NONE and _gives_floats(op):
            rounded.update(value.id for value in op.results)
    return all(case.module.body.returns[position].id in stepped for position in wrong_results)


def _gives_floats(op: Op) -> bool:
    return any(value.type.is_tensor and is_inexact(value.type.element) for value in op.results)
