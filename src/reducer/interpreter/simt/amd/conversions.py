"""Implements the instructions that convert to and from floats of 8 and 4 bits."""

from collections.abc import Sequence

import numpy as np

from reducer.interpreter.arithmetic import as_f64, element_of
from reducer.interpreter.simt.attributes import integer
from reducer.interpreter.simt.machine import ThreadMachine, implementation, implementation_of_all
from reducer.interpreter.simt.values import bitcast, for_as_many_threads, static_shape, with_rank
from reducer.interpreter.values import dtype_of, stored, width
from reducer.ir import Array, Op

_OCP_TYPES = {"fp8": "f8E4M3FN", "bf8": "f8E5M2", "fp6": "f6E2M3FN", "bf6": "f6E3M2FN", "fp4": "f4E2M1FN"}
_CDNA3_TYPES = {"fp8": "f8E4M3FNUZ", "bf8": "f8E5M2FNUZ"}
_SELECTORS = ("byteSel", "wordSel", "srcSelIndex", "srcLoHiSel")


def small_float(machine: ThreadMachine, name: str) -> str:
    """Gives the type that an instruction's name means on this chip."""
    return (_CDNA3_TYPES if machine.interface.chip.startswith("gfx94") else _OCP_TYPES)[name]


def _selector(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> int:
    """Reads which part of a dword an op takes. Older releases have an operand for it."""
    given = [integer(op, name) for name in _SELECTORS if name in op.attrs]
    return given[0] if given else machine.number(operands[-1])


@implementation_of_all(r"rocdl\.cvt\.(scalef32\.)?(f32|pk\.f32|pk\.b?f16)\.(fp8|bf8|fp4)")
def _widen(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    element, shape = small_float(machine, op.name[-3:]), static_shape(op.result)
    parts = bitcast(operands[0], "i32", element, (32 // width(element),)).reshape(len(operands[0]), -1, *shape)
    values = as_f64(parts[:, _selector(machine, op, operands)])
    if "scale" in op.name:
        # Only the scale's exponent counts.
        exponents = (operands[1].view(np.int32) >> 23).astype(np.uint8)
        values = values * with_rank(as_f64(exponents.view(dtype_of("f8E8M0FNU"))), values.ndim)
    return stored(values, element_of(op.result))


def _with_pair(old: Array, pair: Sequence[Array], word: int, element: str) -> Array:
    old, *pair = for_as_many_threads(old, *pair)
    result = old.copy()
    result[:, 2 * word : 2 * word + 2] = stored(np.stack(pair, axis=1), element)
    return result


@implementation("rocdl", "cvt.pk.fp8.f32 cvt.pk.bf8.f32")
def _narrow(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    element = small_float(machine, op.name.split(".")[3])
    old = bitcast(operands[2], "i32", element, (4,))
    return bitcast(_with_pair(old, operands[:2], _selector(machine, op, operands), element), element, "i32", ())


@implementation("amdgpu", "ext_packed_fp8")
def _extend_packed(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    source, shape = with_rank(operands[0], 2).astype(np.float32), static_shape(op.result)
    return np.pad(source, ((0, 0), (0, 4 - source.shape[1]))).reshape(len(source), -1, *shape)[:, integer(op, "index")]


@implementation("amdgpu", "packed_trunc_2xfp8")
def _truncate_packed(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    element = element_of(op.result)
    pair = [array for array in operands if array.ndim == 1]
    old = operands[-1] if operands[-1].ndim > 1 else np.zeros((1, 4), dtype_of(element))
    return _with_pair(old, [pair[0], pair[-1]], integer(op, "wordIndex"), element)
