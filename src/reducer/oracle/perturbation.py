"""Rewrites a module so that it can imitate rounding: each inexact op is multiplied by factors that are arguments."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import ml_dtypes
import numpy as np

from reducer.ir import Array, Block, Data, Module, Op, Type, Value, edits
from reducer.ir.data import wide
from reducer.ir.op_model import OpModel, Rounding
from reducer.ir.summands import Summands
from reducer.ir.types import DTYPES, bit_width, epsilon, is_float, is_inexact, is_mx
from reducer.oracle import exactness, summation
from reducer.oracle.comparison import absolute_error
from reducer.oracle.summation import SumError

#: An op's error in units of its type's epsilon, for types of 32 bits and more, and for narrower ones. The narrow
#: types are computed in f32 and rounded, so their approximations are nearly exact. A short polynomial errs by 1e-5.
_EPSILONS = {Rounding.ONCE: (4, 0.5), Rounding.APPROXIMATE: (100, 1), Rounding.SUM: (4, 0.5)}
#: A stable algorithm gives the exact result for operands that are a little off. This is by how much, in epsilons of f32
#: or f64, for an op whose steps we do not know: a softmax, a transform, an interpolation.
_BACKWARD_EPSILONS = 16
#: Ops of one type share their factors, but only this far apart, so that neighbours never cancel.
_SHARED_FACTORS = 31
#: The terms that are evaluated in a whole module, and the least and the most elements of one sum.
_EVALUATED_TERMS = 1 << 20
_SAMPLED_ELEMENTS = (8, 256)


@dataclass(frozen=True, eq=False)
class Factor:
    """A new argument, and how far from 1 it may be: one number, or one for each element."""

    argument: Value
    amplitude: float | Array
    #: The elements that are denormal, which a target may flush to zero.
    denormal: Array | None = None


@dataclass(frozen=True)
class Arithmetic:
    """What the target may do by design."""

    matmul_epsilon: float = 0
    #: Whether it may flush the denormals of f16 and f8 too. Any target may flush those of f32's range and wider.
    flushes_narrow_denormals: bool = False
    #: The share of a sum that its accumulator may lose.
    largest_sum_error: float = math.inf
    #: The ids of the constants that lose bits as it narrows their type. IREE rounds those towards zero.
    narrowed_constants: frozenset[int] = frozenset()

    def denormals(self, data: Data) -> Array | None:
        """Marks the elements that the target may flush to zero, if there are any."""
        # The MX formats require their denormals.
        if not is_inexact(data.element) or is_mx(data.element):
            return None
        smallest = float(ml_dtypes.finfo(data.array.dtype).smallest_normal)
        if smallest > 1e-30 and not self.flushes_narrow_denormals:
            return None
        size = np.abs(data.array if bit_width(data.element) >= 32 else wide(data.array))
        found = np.asarray((size > 0) & (size < smallest))
        return found if found.any() else None


def quantised_elements(module: Module, ops: Iterable[Op]) -> set[str]:
    """Names the float types that these ops quantise to or from. Their values are exact, and are never widened."""
    fixed = (value.type.element for op in ops for value in module.model(op).fixed_elements(op))
    narrow = {element for element in fixed if element in DTYPES and is_float(element) and bit_width(element) <= 8}
    return narrow | set(filter(is_mx, DTYPES))


class Perturber:
    """Rewrites one module. `values` are the reference's, with those of one iteration for the inside of a loop."""

    def __init__(self, module: Module, values: Mapping[int, Data], arithmetic: Arithmetic) -> None:
        self.module, self.values, self.arithmetic = module, values, arithmetic
        self.build, self.ids = module.language.build, module.fresh_ids()
        self.factors: list[Factor] = []
        #: Whether the language could multiply every value that needs a factor.
        self.is_complete = True
        self._top_level = {op.id for op in module.body.ops}
        self._final_roundings = exactness.final_roundings(module)
        self._quantised = quantised_elements(module, module.walk())
        self._shared: dict[object, list[Value]] = {}
        sums = sum(module.model(op).rounding(op) is Rounding.SUM for op in module.walk())
        self._terms_per_sum = _EVALUATED_TERMS // max(sums, 1)

    def rewritten(self) -> Module:
        """Gives the module with its factors as the last arguments."""
        body = self._block(self.module.body, in_region=False)
        return self.module.with_body(replace(body, arguments=(*body.arguments, *(f.argument for f in self.factors))))

    def _block(self, block: Block, in_region: bool) -> Block:
        return replace(block, ops=tuple(new for op in block.ops for new in self._op(op, in_region)))

    def _op(self, op: Op, in_region: bool) -> list[Op]:
        model = self.module.model(op)
        if op.is_constant:
            return self._constant(op, in_region)
        if model.is_control_flow:
            return [replace(op, regions=tuple(self._block(region, in_region=True) for region in op.regions))]
        constants = (inner for region in op.regions for inner in region.walk() if self._is_narrowed_scalar(inner))
        if inner := {inner.id for inner in (*model.rounded_inside(op), *constants)}:
            rewrite = partial(self._scalar_op, inner)
            op = replace(op, regions=tuple(edits.rewrite_block(region, rewrite) for region in op.regions))
        before: list[Op] = []
        operands = list(op.operands)
        for position, axes in model.unordered_axes(op).items():
            if axes and model.rounding(op) is not Rounding.SUM:
                before.append(self.build.reverse(operands[position], axes, self.ids))
                operands[position] = before[-1].result
        of_operands, of_results = self._amplitudes(op, model)
        inside: dict[int, Value] = {}
        for position, amplitude in of_operands.items():
            if not amplitude or not self._takes_a_factor(value := operands[position], in_region):
                continue
            if value.type.element in self._quantised and (scalar := model.dequantised(op, position)):
                # The operand's own type cannot hold a factor near 1.
                wider = value._replace(type=value.type._replace(element=scalar.type.element))
                inside[position] = self._shared_factor(wider, amplitude, in_region)
            else:
                before.append(self.build.multiply(value, self._shared_factor(value, amplitude, in_region), self.ids))
                operands[position] = before[-1].result
        results, after = list(op.results), []
        quantised = quantised_elements(self.module, Block((), (op,), ()).walk())
        for position, value in enumerate(op.results):
            if (
                of_results is not None
                and value.type.element not in quantised
                and self._takes_a_factor(value, in_region)
            ):
                results[position] = raw = Value(next(self.ids), value.type)
                factor = self._result_factor(op, model, value, of_results, in_region)
                after.append(replace(self.build.multiply(raw, factor, self.ids), results=(value,)))
        op = replace(op, operands=tuple(operands), results=tuple(results))
        for position, factor in inside.items():
            op = model.with_factor(op, position, factor, self.ids)
        return [*before, op, *after]

    def _constant(self, op: Op, in_region: bool) -> list[Op]:
        value = op.result
        if self._is_narrowed_scalar(op):
            return self._scalar_op({op.id}, op)
        if value.id not in self.arithmetic.narrowed_constants or not self._takes_a_factor(value, in_region):
            return [op]
        raw = Value(next(self.ids), value.type)
        product = self.build.multiply(raw, self._shared_factor(value, epsilon(value.type.element), in_region), self.ids)
        return [replace(op, results=(raw,)), replace(product, results=(value,))]

    def _is_narrowed_scalar(self, op: Op) -> bool:
        return op.is_constant and op.data is None and op.result.id in self.arithmetic.narrowed_constants

    def _scalar_op(self, rounded: set[int], op: Op) -> list[Op]:
        """Perturbs a scalar op. One factor serves all elements, as each passes through the op once."""
        if op.id not in rounded:
            return [op]
        element, raw = op.result.type.element, Value(next(self.ids), op.result.type)
        amplitude = epsilon(element) if op.is_constant else _own_error(self.module.model(op).rounding(op), element)
        factor = self._shared_factor(Value(raw.id, Type((), element)), amplitude, in_region=True)
        *first, product = self.build.scale(raw, factor, self.ids)
        return [replace(op, results=(raw,)), *first, replace(product, results=op.results)]

    def _amplitudes(self, op: Op, model: OpModel) -> tuple[dict[int, float], float | None]:
        """Says how far to move each operand, by position; and inexact results, beyond one rounding."""
        rounding = model.rounding(op)
        floats = [position for position, value in enumerate(op.operands) if _is_inexact(value)]
        if rounding is Rounding.NONE or not (floats or any(map(_is_inexact, op.results))):
            return {}, None
        if rounding is Rounding.ONCE:
            return {}, None if self._has_small_whole_numbers(op) or self._rounds_to_nearest(op) else 0
        movable = [position for position in floats if op.operands[position].type.element not in self._quantised]
        if rounding is Rounding.APPROXIMATE:
            # A steep function magnifies the rounding of its own first steps. But a whole number is often meant as
            # one: the exponent of a negative base, the edge of a domain.
            steep = (i for i in movable if i not in model.exact_operands and not self._is_whole(op.operands[i]))
            is_elementwise = all(op.operands[i].type.size <= op.result.type.size for i in floats)
            is_elementwise = is_elementwise and any(op.operands[i].shape == op.result.shape for i in floats)
            return {i: (_rounding if is_elementwise else _backward_error)(op.operands[i]) for i in steep}, 0
        if not floats:
            return {}, 0
        summed = floats[min(model.summed_operand, len(floats) - 1)]
        if (error := self._sum_error(op, model, op.operands[summed])) is None:
            return {}, None
        others = {i: 2 * _rounding(op.operands[i]) for i in floats if model.is_composite}
        if not exactness.is_plain_sum(self.module, op):
            others |= {i: max(others.get(i, 0), _backward_error(op.operands[i])) for i in movable}
        return {**others, summed: max(error.of_terms, others.get(summed, 0))}, error.of_sum

    def _rounds_to_nearest(self, op: Op) -> bool:
        """Says whether an op has only one right result: no compiler can fuse its rounding away, or flush it."""
        data = self.values.get(op.result.id) if op.id in self._final_roundings else None
        return data is not None and self.arithmetic.denormals(data) is None

    def _sum_error(self, op: Op, model: OpModel, summed: Value) -> SumError | None:
        """Samples the error of a sum. Gives None where the op is exact."""
        accumulator = next(filter(_is_inexact, op.results), summed).type.element
        is_f32 = summed.type.element in ("f32", "complex<f32>")
        cut_to = model.operand_epsilon(op, self.arithmetic.matmul_epsilon if is_f32 else 0)
        count, (least, most) = max(model.terms(op), 1), _SAMPLED_ELEMENTS
        rows = min(max(self._terms_per_sum // count, least), most)
        if not op.results[0].type.size or not all(value.type.size for value in op.operands if value.type.is_tensor):
            return None
        if (summands := self._summands(op, model, rows)) is None:
            accumulator = summed.type.element if "complex" in summed.type.element else accumulator
            signed, positive = (
                summation.evaluate(s, accumulator, cut_to) for s in self._stand_ins(summed, rows, count)
            )
            error = SumError(max(signed.of_terms, positive.of_terms), max(signed.of_sum, positive.of_sum))
        elif self._is_exact(op, summands, accumulator, cut_to):
            return None
        else:
            error = summation.evaluate(summands, accumulator, cut_to)
        # The errors that were evaluated are a sample, and can all be zero by luck.
        return SumError(
            max(error.of_terms, epsilon(accumulator) / 2, cut_to / 2),
            min(error.of_sum, self.arithmetic.largest_sum_error),
        )

    def _is_exact(self, op: Op, summands: Summands, accumulator: str, cut_to: float) -> bool:
        is_whole = op.id in self._top_level and all(map(self._is_whole, filter(_is_inexact, op.operands)))
        return is_whole and summation.is_exact(summands, accumulator, cut_to)

    def _summands(self, op: Op, model: OpModel, rows: int) -> Summands | None:
        tensors = [value for value in op.operands if value.type.is_tensor]
        if any(v.id not in self.values or self.values[v.id].shape != v.shape for v in (*tensors, op.result)):
            return None
        size = op.result.type.size
        outputs = np.arange(size)
        if size > rows:
            # The largest are where the terms lean one way, as on the diagonal of a covariance.
            largest = np.argpartition(-np.nan_to_num(np.abs(wide(self.values[op.result.id].array))).ravel(), rows // 4)
            outputs = np.concatenate(
                [largest[: rows // 4], np.random.default_rng(0).integers(0, size, rows - rows // 4)]
            )
        return model.summands(op, [self.values[value.id].array for value in tensors], outputs)

    def _stand_ins(self, summed: Value, rows: int, count: int) -> tuple[Summands, Summands]:
        """Makes terms for an op that does not tell its own: the operand's values, with their signs and without."""
        random = np.random.default_rng(0)
        if summed.id in self.values:
            array = self.values[summed.id].array
            terms = wide(array.flat[random.integers(0, array.size, rows * count)].reshape(rows, count))
        else:
            terms = random.standard_normal((rows, count))
        return Summands([terms]), Summands([np.abs(terms)])

    def _result_factor(self, op: Op, model: OpModel, value: Value, beyond: float, in_region: bool) -> Value:
        element, rounding = value.type.element, model.rounding(op)
        amplitude = max(beyond, _own_error(rounding, element))
        data = self.values.get(value.id)
        if data is None or data.shape != value.shape or (in_region and value.type.dynamic):
            return self._shared_factor(value, amplitude, in_region)
        # Near zero the error is absolute: a denormal has few bits, and tanh or log1p is fitted to a fixed error.
        least_error = float(ml_dtypes.finfo(value.type.dtype).smallest_subnormal) / 2
        if model.has_absolute_error(op):
            least_error = max(least_error, absolute_error(element) / 2)
        if beyond and value == op.result and op.operands[0].id in self.values:
            least_error = max(
                least_error, beyond * model.offset_by_mean(op, self.values[op.operands[0].id].array, data.array)
            )
        size, denormal = np.abs(wide(data.array)), self.arithmetic.denormals(data)
        if denormal is None and not ((size > 0) & (size * amplitude < least_error)).any():
            return self._shared_factor(value, amplitude, in_region)
        with np.errstate(all="ignore"):
            amplitudes = np.where(size > 0, np.clip(least_error / size, amplitude, max(amplitude, 1e30)), amplitude)
        if in_region:
            # Another iteration has other values at these places.
            amplitudes = np.minimum(amplitudes, max(amplitude, epsilon(element) * 16))
        self.factors.append(
            Factor(Value(next(self.ids), value.type.static()), amplitudes, None if in_region else denormal)
        )
        return self.factors[-1].argument

    def _shared_factor(self, value: Value, amplitude: float, in_region: bool) -> Value:
        # Inside a loop a dynamic size may change, so there the factor is a scalar that broadcasts.
        type = value.type.static(() if value.type.dynamic and in_region else value.shape)
        if amplitude < 1 / 8:
            amplitude = 2 ** (math.ceil(2 * math.log2(amplitude)) / 2)
        used = self._shared.setdefault((type, amplitude), [])
        if len(used) >= _SHARED_FACTORS:
            used.append(used[-_SHARED_FACTORS])
        else:
            used.append(Value(next(self.ids), type))
            self.factors.append(Factor(used[-1], amplitude))
        return used[-1]

    def _takes_a_factor(self, value: Value, in_region: bool) -> bool:
        if _is_inexact(value) and not self.build.can_multiply(value, in_region):
            self.is_complete = False
            return False
        return _is_inexact(value)

    def _is_whole(self, value: Value) -> bool:
        if value.id not in self.values:
            return False
        array = self.values[value.id].array
        return all(bool(np.all(part == np.round(part))) for part in map(wide, (array.flat[:16], array)))

    def _has_small_whole_numbers(self, op: Op) -> bool:
        """Says whether an op's types hold its numbers exactly. In a loop, one iteration says nothing of others."""
        tensors = [value for value in (*op.operands, *op.results) if value.type.is_tensor]
        if op.id not in self._top_level or not all(map(self._is_whole, tensors)):
            return False
        peak = max(float(np.abs(wide(self.values[value.id].array)).max(initial=0)) for value in tensors)
        return peak * max(epsilon(value.type.element) for value in tensors if _is_inexact(value)) <= 1


def _is_inexact(value: Value) -> bool:
    return value.type.is_tensor and is_inexact(value.type.element)


def _own_error(rounding: Rounding, element: str) -> float:
    """Gives the relative error of an op's result. No hardware computes in 8 bits, so those are only rounded."""
    if bit_width(element) <= 8:
        return epsilon(element) / 2
    return epsilon(element) * _EPSILONS[rounding][bit_width(element) < 32]


def _rounding(value: Value) -> float:
    """Gives the error of the first steps that an op takes on an operand."""
    element = value.type.element
    return 2 * epsilon(element) if bit_width(element) >= 32 else min(epsilon(element), epsilon("bf16")) / 2


def _backward_error(value: Value) -> float:
    element = value.type.element
    return _BACKWARD_EPSILONS * epsilon(element) if bit_width(element) >= 32 else _rounding(value)
