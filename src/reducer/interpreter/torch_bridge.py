"""Implements what is left of the torch dialect while it is being lowered: casts, and a few ops on sizes."""

from collections.abc import Sequence

import numpy as np

from reducer.interpreter.machine import Machine, implementation, number
from reducer.interpreter.values import Tensor
from reducer.ir import Op
from reducer.ir.attributes import Raw
from reducer.languages.linalg import scalars


@implementation("torch_c", "to_builtin_tensor from_builtin_tensor to_i64 from_i64 to_f64 from_f64 to_i1 from_i1")
@implementation("torch", "tensor_static_info_cast")
def _handed_on(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    return operands[0]


@implementation("torch", "constant.int constant.float constant.bool")
def _constant(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    value = op["value"]
    return Tensor(np.array(scalars.parsed(*value.text.split(" : ")) if isinstance(value, Raw) else value))


@implementation("torch", "aten.size.int")
def _size(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    return Tensor(np.array(operands[0].shape[number(operands[1])]))


@implementation("torch", "symbolic_int bind_symbolic_shape")
def _annotation(machine: Machine, op: Op, operands: Sequence[Tensor]) -> Tensor:
    return Tensor(np.array(0))
