"""Implements arith's scaling ops, and the conversions to the types of OCP's microscaling (MX) formats.

MLIR defines a scaling op as several steps in the wider type, and hardware does it in one. Where the two differ, the
result is open.
"""

import re
from collections.abc import Sequence
from functools import partial

import ml_dtypes
import numpy as np

from reducer.interpreter import rounding
from reducer.interpreter.arithmetic import as_f64, element_of
from reducer.interpreter.floats import computed
from reducer.interpreter.machine import Machine, implementation
from reducer.interpreter.values import CannotEvaluate, Cause, Tensor, joined, marked, settled, stored, width
from reducer.ir import Array, Module, Op, Value
from reducer.ir.types import DTYPES, MX_SCALE, is_mx

#: Below this a number is a denormal in f32, which any target may flush.
_SMALLEST_NORMAL = 2.0**-126


@implementation("arith", "truncf")
def _truncf(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    element, source = element_of(op.result), operands[0]
    if element == MX_SCALE:
        if op.get("roundingmode") is not None and rounding.MODES[op["roundingmode"]] != "toward_zero":
            raise CannotEvaluate(f"it has no {op.name} to {MX_SCALE} that rounds {rounding.MODES[op['roundingmode']]}")
        return _as_scale(machine, op.operands[0], source)
    result = computed(np.positive, machine, op, operands)
    if is_mx(element) and "fastmath" in op.attrs and re.search("contract|fast>", op["fastmath"].text):
        # A widening that follows may then undo the rounding.
        return settled(result.array, joined([result.poison, marked(_differ(result.array, source.array), Cause.SCALE)]))
    return result


def _as_scale(machine: Machine, value: Value, source: Tensor) -> Tensor:
    """Takes the exponent's bits, as MLIR's lowering does. Its folder rounds to the nearest instead."""
    if element_of(value) == MX_SCALE:
        return source
    if width(element_of(value)) < 16:
        raise CannotEvaluate(f"it has no scales of type {element_of(value)}")
    single = np.asarray(source.array).astype(np.float32)
    scale = np.asarray(single.view(np.uint32) >> 23).astype(np.uint8).view(DTYPES[MX_SCALE])
    is_open = _is_constant(machine.module, value) and _differ(scale, stored(single, MX_SCALE))
    return settled(scale, joined([source.undefined, marked(is_open, Cause.SCALE)]))


def _is_constant(module: Module, value: Value) -> bool:
    """Says whether only constants go into a value, so that a compiler may fold it."""
    read = {inner: outer for op in module.walk() for outer, inner in module.model(op).payload_arguments(op)}
    seen, pending = set(), [value]
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if value.id in module.producers:
            pending += module.producers[value.id].operands_and_captures
        elif value in read:
            pending.append(read[value])
        else:
            return False
    return True


@implementation("arith", "scaling_extf")
def _scaling_extf(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    scale, element = _as_scale(machine, op.operands[1], operands[1]), element_of(op.result)
    source, factor = as_f64(operands[0].array), as_f64(scale.array)
    in_steps = stored(source * as_f64(stored(factor, element)), element)
    may_be_flushed = (source != 0) & (np.minimum(factor, np.abs(source * factor)) < _SMALLEST_NORMAL)
    is_open = _differ(in_steps, stored(source * factor, element)) | may_be_flushed
    return computed(np.multiply, machine, op, [operands[0], scale], marked(is_open, Cause.SCALE))


@implementation("arith", "scaling_truncf")
def _scaling_truncf(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    scale, wider = _as_scale(machine, op.operands[1], operands[1]), partial(stored, element=element_of(op.operands[0]))
    source, divisor = as_f64(operands[0].array), as_f64(scale.array)
    result = computed(np.divide, machine, op, [operands[0], scale])
    in_steps = computed(lambda x, y: as_f64(wider(x / as_f64(wider(y)))), machine, op, [operands[0], scale])
    may_be_flushed = (divisor < _SMALLEST_NORMAL) | ((np.abs(source) < _SMALLEST_NORMAL) & (as_f64(result.array) != 0))
    # OCP's conversion saturates. MLIR's does so only in the types that have no NaN.
    overflows = (np.abs(source / divisor) > float(ml_dtypes.finfo(result.array.dtype).max)) & ~np.isfinite(result.array)
    is_open = _differ(in_steps.array, result.array) | may_be_flushed | overflows
    return settled(result.array, joined([result.poison, marked(is_open, Cause.SCALE)]))


def _differ(first: Array, second: Array) -> Array:
    first, second = as_f64(first), as_f64(second)
    return np.asarray((first != second) & ~(np.isnan(first) & np.isnan(second)))
