"""Implements constants, selects and bitcasts, and holds what the other scalar ops share."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reducer.interpreter.machine import Machine, implementation
from reducer.interpreter.values import (
    CannotEvaluate,
    Tensor,
    chosen,
    dtype_of,
    joined,
    layout_of,
    settled,
    stored,
    width,
)
from reducer.ir import Array, Op, Type, Value, dense
from reducer.ir.types import DTYPES, is_float, type_named
from reducer.languages.linalg import scalars

#: The comparisons, by the ends of their predicates' names.
ORDERS: dict[str, Callable[..., Any]] = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
}  # fmt: skip


def element_of(value: Value) -> str:
    """Gives the element type of a tensor or a scalar."""
    return layout_of(value.type).element


def as_f64(array: Array) -> Array:
    """Widens floats, real or complex."""
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def result_of(op: Op, values: Any, operands: Sequence[Tensor], *poisons: Array | None) -> Tensor:
    """Stores an op's values, which are undefined where an operand is, and where `poisons` say so."""
    return settled(stored(values, element_of(op.result)), joined([*poisons, *(operand.poison for operand in operands)]))


@implementation("arith", "select")
def _select(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    picked = chosen(operands[0].array, operands[1], operands[2])
    return settled(picked.array, joined([picked.poison, operands[0].poison]))


@implementation("arith", "bitcast")
@implementation("complex", "bitcast")
@implementation("tensor", "bitcast")
@implementation("builtin", "unrealized_conversion_cast")
def _bitcast(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    if width(element_of(op.result)) != width(element_of(op.operands[0])):
        raise CannotEvaluate(f"it has no {op.name} between types of different widths")
    return Tensor(np.asarray(operands[0].array).view(dtype_of(element_of(op.result))), operands[0].undefined_bits)


@implementation("arith", "constant")
@implementation("tosa", "const")
@implementation("torch", "vtensor.literal")
@implementation("util", "unfoldable_constant")
@implementation("flow", "tensor.constant tensor.dynamic_constant")
def _constant(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    if op.data is not None:
        return Tensor(op.data.array)
    if scalars.is_scalar(op.result.type) and (element := element_of(op.result)) in DTYPES and is_float(element):
        # As a Python float, a NaN would lose its payload.
        return Tensor(dense.from_text(f"dense<{op['value'].text.partition(' ')[0]}>", Type((), element)).array)
    if scalars.is_scalar(op.result.type):
        return Tensor(stored(scalars.number_of(replace(op, name=scalars.CONSTANT_OP)), element_of(op.result)))
    text = re.sub(r"(?<=[x<])s(?=i\d+>$)", "", op["value"].text.replace("index>", "i64>"))
    if not text.startswith("dense<") or not (type := type_named(text.rpartition(" : ")[2])).is_tensor:
        raise CannotEvaluate(f"it has no constants of type {op.result.type}")
    return Tensor(dense.from_text(text, type).array)


@implementation("complex", "constant")
def _complex_constant(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    part = element_of(op.result)[len("complex<") : -1]
    words = re.findall(r"(?:\[|, )([^ ,\]]+)", op["value"].text)
    real, imaginary = (scalars.parsed(word, part) for word in words)
    return Tensor(stored(complex(real, imaginary), element_of(op.result)))
