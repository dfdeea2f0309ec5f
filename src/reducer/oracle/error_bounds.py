"""How far a correct implementation may be from the reference: measured, element by element.

The module is run again with the operands and results of every inexact op perturbed by a few units in the last
place, with its sums taken in reverse, and once in f64. Perturbations come in opposite pairs, so a value that sits on
the edge of a comparison is pushed over it by one of the two.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from reducer.ir.case import Case
from reducer.ir.data import Data, cast, wide
from reducer.ir.graph import Block, Op, Value
from reducer.ir.types import DTYPES, Array, Shape, bit_width, epsilon, is_complex, is_float, is_inexact
from reducer.ir.verifier import verifier_errors
from reducer.languages.op_model import Rounding
from reducer.oracle.comparison import distance
from reducer.shapes.retyping import with_elements_mapped

#: An element is evidence only if the target is this many times further off than any perturbed run.
MARGIN = 4
_PAIRS = 2
#: A step flips only if the perturbations happen to add up, so with one in the module there are more runs.
_PAIRS_WITH_STEPS = 8
#: Perturbations in units of the last place, for types of 32 bits and more, and for narrower ones.
_ULPS = {Rounding.ONCE: (4, 1), Rounding.APPROXIMATE: (16, 1), Rounding.SUM: (4, 1)}
#: Ops of one type share their patterns of perturbations, but only this far apart, so that neighbours never cancel.
_PATTERNS = 31
_F64_OPS, _F64_ELEMENTS = 1000, 1 << 25
#: In a larger tensor the pattern repeats. A prime, so that it never lines up with an axis.
_PATTERN_LENGTH = 65_521


def error_bounds(
    case: Case,
    values: Mapping[int, Data],
    expected: tuple[Data, ...],
    run: Callable[[Case], tuple[Data, ...] | None],
    matmul_epsilon: float = 0,
) -> Iterator[list[Array]]:
    """After each run, the furthest that each element has moved so far."""
    moved = [np.zeros(data.shape) for data in expected]
    for variant in _variants(case, values, matmul_epsilon):
        if (results := run(variant)) is None:
            continue
        for index, (result, data) in enumerate(zip(results, expected)):
            step = distance(result, data) if result.shape == data.shape else np.full(data.shape, np.inf)
            moved[index] = np.maximum(moved[index], step if is_inexact(data.element) else np.where(step > 0, np.inf, 0))
        yield moved


def _variants(case: Case, values: Mapping[int, Data], matmul_epsilon: float) -> Iterator[Case]:
    perturber = _Perturber(case, values, matmul_epsilon)
    body = perturber.block(case.module.body, is_top=True)
    if len(list(body.walk())) == len(list(case.module.body.walk())):
        return
    module = case.module.with_body(replace(body, arguments=(*body.arguments, *perturber.amplitudes)))
    random = np.random.default_rng(0)
    pairs = (
        _PAIRS_WITH_STEPS if any(case.module.model(op).is_discontinuous(op) for op in case.module.walk()) else _PAIRS
    )
    for pair in range(pairs + 1 if perturber.amplitudes else 1):
        # The first pair leans all one way, as rounding errors in a long sum of like terms do.
        patterns = [_pattern(random, value) if pair else np.ones(1) for value in perturber.amplitudes]
        for sign in (1, -1) if perturber.amplitudes else (1,):
            factors = (
                _tiled(cast(1 + sign * amplitude * pattern, value.type.element), value.shape)
                for (value, amplitude), pattern in zip(perturber.amplitudes.items(), patterns)
            )
            yield Case(module, (*case.inputs, *factors), case.flags)
    if perturber.amplitudes and (widened := _widened(case)) is not case and not verifier_errors(widened.module):
        yield widened


def _widened(case: Case) -> Case:
    """The case in f64. That costs much in a large model, so there only the narrow types are widened, to f32."""
    ops = list(case.module.walk())
    if any(case.module.model(op).depends_on_width for op in ops):
        return case
    floats = list(filter(is_float, DTYPES))
    if len(ops) > _F64_OPS or sum(value.type.size for value in case.module.values()) > _F64_ELEMENTS:
        return with_elements_mapped(case, {element: "f32" for element in floats if bit_width(element) < 32})
    return with_elements_mapped(case, dict.fromkeys(floats, "f64") | {"complex<f32>": "complex<f64>"})


def _pattern(random: np.random.Generator, value: Value) -> Array:
    def draw() -> Array:
        count = min(value.type.size, _PATTERN_LENGTH)
        return np.asarray((random.integers(0, 2, count) * 2 - 1) * (0.6 + 0.4 * random.random(count)))

    return draw() + 1j * draw() if is_complex(value.type.element) else draw()


def _tiled(pattern: Array, shape: Shape) -> Data:
    return Data(np.broadcast_to(pattern.reshape(()), shape) if pattern.size == 1 else np.resize(pattern, shape))


class _Perturber:
    """Rewrites a module so that each inexact op is multiplied by factors near 1."""

    def __init__(self, case: Case, values: Mapping[int, Data], matmul_epsilon: float) -> None:
        self.values, self.matmul_epsilon = values, matmul_epsilon
        self.module, self.build = case.module, case.module.language.build
        self.ids = case.module.fresh_ids()
        #: The new arguments that hold the factors, and how far from 1 each is.
        self.amplitudes: dict[Value, float] = {}
        self._factors: dict[object, list[Value]] = {}

    def block(self, block: Block, is_top: bool = False) -> Block:
        return replace(block, ops=tuple(new for op in block.ops for new in self.op(op, is_top)))

    def op(self, op: Op, is_top: bool) -> list[Op]:
        model = self.module.model(op)
        if model.is_control_flow:
            return [replace(op, regions=tuple(map(self.block, op.regions)))]
        before: list[Op] = []
        operands = list(op.operands)
        for position, axes in model.unordered_axes(op).items():
            if axes:
                before.append(self.build.reverse(operands[position], axes, self.ids))
                operands[position] = before[-1].result
        rounding = model.rounding(op)
        if rounding is Rounding.NONE or (rounding is not Rounding.APPROXIMATE and self._is_exact(op, model.terms(op))):
            return [*before, replace(op, operands=tuple(operands))]
        terms = model.terms(op) if rounding is Rounding.SUM else 1
        for position, amplitude in self._operand_perturbations(op, rounding, terms, is_top):
            before.append(
                self.build.multiply(operands[position], self._factor(operands[position], amplitude, is_top), self.ids)
            )
            operands[position] = before[-1].result
        results, after = list(op.results), []
        for position, value in enumerate(op.results):
            if self._can_be_perturbed(value, is_top):
                results[position] = raw = Value(next(self.ids), value.type)
                amplitude = _unit(value) * (_ULPS[rounding][bit_width(value.type.element) < 32] + terms / 16)
                after.append(
                    replace(
                        self.build.multiply(raw, self._factor(value, amplitude, is_top), self.ids), results=(value,)
                    )
                )
        return [*before, replace(op, operands=tuple(operands), results=tuple(results)), *after]

    def _operand_perturbations(
        self, op: Op, rounding: Rounding, terms: int, is_top: bool
    ) -> Iterator[tuple[int, float]]:
        """Cancellation inside a sum, and a steep function, turn a small change of an operand into a large one."""
        model = self.module.model(op)
        positions = [i for i, value in enumerate(op.operands) if self._can_be_perturbed(value, is_top)]
        if rounding is Rounding.APPROXIMATE:
            # A whole number is often meant as one: the exponent of a negative base, the edge of a domain.
            yield from (
                (i, _unit(op.operands[i]))
                for i in positions
                if not self._is_whole(op.operands[i]) and i not in model.exact_operands
            )
        elif rounding is Rounding.SUM and positions:
            position = positions[model.summed_operand]
            unit = max(map(_unit, (op.operands[position], *filter(_is_float_tensor, op.results))))
            is_lowered = op.operands[position].type.element == "f32" and model.may_lower_precision(op)
            yield position, max(unit * max(1, math.sqrt(terms) / 2), 2 * self.matmul_epsilon if is_lowered else 0)

    def _can_be_perturbed(self, value: Value, is_top: bool) -> bool:
        return _is_float_tensor(value) and self.build.can_multiply(value, in_region=not is_top)

    def _factor(self, value: Value, amplitude: float, is_top: bool) -> Value:
        # Inside a loop a dynamic size may change, but ONNX can broadcast a scalar.
        type = value.type.static(() if value.type.dynamic and not is_top else value.shape)
        amplitude = min(2.0 ** math.ceil(math.log2(amplitude) - 0.2), 0.5)
        used = self._factors.setdefault((type, amplitude), [])
        used.append(used[-_PATTERNS] if len(used) >= _PATTERNS else Value(next(self.ids), type))
        self.amplitudes[used[-1]] = amplitude
        return used[-1]

    def _is_whole(self, value: Value) -> bool:
        if value.id not in self.values:
            return False
        array = self.values[value.id].array
        return all(bool(np.all(part == np.round(part))) for part in map(wide, (array.flat[:16], array)))

    def _is_exact(self, op: Op, terms: int) -> bool:
        """Sums and products of small whole numbers come out the same in any order."""
        floats = [value for value in (*op.operands, *op.results) if _is_float_tensor(value)]
        tensors = [value for value in (*op.operands, *op.results) if value.type.is_tensor]
        if not floats or not all(map(self._is_whole, tensors)):
            return not floats
        peaks = [float(np.abs(wide(self.values[value.id].array)).max(initial=1)) for value in tensors]
        bound = max(math.prod(peaks[: len(tensors) - len(op.results)]) * terms, *peaks)
        return bound * max(map(_unit, floats)) <= 1


def _is_float_tensor(value: Value) -> bool:
    return value.type.is_tensor and is_inexact(value.type.element)


def _unit(value: Value) -> float:
    return epsilon(value.type.element)


def flips_only(case: Case, wrong_results: list[int]) -> bool:
    """Whether each wrong result is a step taken on a rounded number, where a tiny error looks like a gross one."""
    rounded: set[int] = set()
    stepped: set[int] = set()
    for op in case.module.body.ops:
        if any(value.id in rounded for value in op.operands_and_captures):
            rounded.update(value.id for value in op.results)
            if case.module.model(op).is_discontinuous(op) or all(
                value.id in stepped or value.id not in rounded for value in op.operands_and_captures
            ):
                stepped.update(value.id for value in op.results)
        elif case.module.model(op).rounding(op) is not Rounding.NONE and any(map(_is_float_tensor, op.results)):
            rounded.update(value.id for value in op.results)
    return all(case.module.body.returns[position].id in stepped for position in wrong_results)
