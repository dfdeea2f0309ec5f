"""Implements the MFMA and WMMA instructions.

The layouts are those of AMD's ISA guides and its Matrix Instruction Calculator. None comes from IREE, whose own
layouts are what is being tested.
"""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from reducer.interpreter.arithmetic import as_f64, element_of
from reducer.interpreter.simt.amd.conversions import small_float
from reducer.interpreter.simt.attributes import integer, keyword, text_of
from reducer.interpreter.simt.llvm_arithmetic import as_unsigned
from reducer.interpreter.simt.machine import ThreadMachine, implementation, implementation_of_all
from reducer.interpreter.simt.matrices import FAMILIES, Fragment, Instruction, multiply_add
from reducer.interpreter.simt.values import bitcast, with_rank
from reducer.interpreter.values import CannotEvaluate, dtype_of, width
from reducer.ir import Array, Op

_CDNA_WAVE = 64
#: What `cbsz` and `blgp` mean in the f8f6f4 instructions, in the order of their numbers.
_FORMATS = ("fp8", "bf8", "fp6", "bf6", "fp4")


@cache
def mfma(m: int, n: int, k: int, wave_size: int, element: str, items: int) -> Instruction:
    """Lays out a CDNA instruction. The accumulator's items say how many blocks it has."""
    blocks = items * _CDNA_WAVE // (m * n)
    if wave_size != _CDNA_WAVE or m != n or (element == "f64" and blocks > 1):
        raise CannotEvaluate(f"it has no MFMA of {blocks} blocks of {m}x{n}x{k} {element} in a wave of {wave_size}")
    block, row, depth = np.indices((blocks, m, k))
    run = k * m * blocks // _CDNA_WAVE
    source = Fragment(row + m * (block + blocks * (depth // run)), depth % run)
    # A lane holds four rows of one column side by side, or one row of f64.
    height, (block, row, column) = 1 if element == "f64" else 4, np.indices((blocks, m, n))
    group = (block * m + row) // height
    groups_in_a_register = _CDNA_WAVE // n
    lanes, items_ = column + n * (group % groups_in_a_register), row % height + height * (group // groups_in_a_register)
    return Instruction(source, source, Fragment(lanes, items_))


@cache
def wmma(m: int, n: int, k: int, wave_size: int, element: str, items: int, upper_half: int = 0) -> Instruction:
    """Lays out an RDNA 3 instruction. The first 16 lanes' operands are repeated in the others."""
    (_, row, depth), rows_in_a_register = np.indices((1, m, k)), wave_size // n
    source = Fragment(row, depth)
    # A result of 16 bits takes half of each register.
    (_, row, column), spacing = np.indices((1, m, n)), items * rows_in_a_register // m
    lanes = column + n * (row % rows_in_a_register)
    return Instruction(source, source, Fragment(lanes, row // rows_in_a_register * spacing + upper_half))


# A virtual MFMA is several along k, and the order of k does not matter where both operands have the same.
FAMILIES |= {"MFMA": mfma, "VMFMA": mfma, "WMMA": wmma, "WMMAR3": wmma}


def _as(op: Op, position: int, array: Array, element: str, count: int) -> Array:
    """Reads the first elements of an operand's registers."""
    held = element_of(op.operands[position])
    total = array[0].size * width(held) // width(element)
    return bitcast(array, held, element, (total,))[:, :count]


def _require_no_broadcast(machine: ThreadMachine, op: Op, controls: Sequence[Array]) -> None:
    is_permuted = text_of(op, "blgp") not in ("", "0") and keyword(op, "blgp") != "none"
    is_negated = any(name.startswith("negate") for name in op.attrs)
    if integer(op, "cbsz") or is_permuted or is_negated or any(map(machine.number, controls)):
        raise CannotEvaluate(f"it has no {op.name} that broadcasts, permutes or negates its operands")


def _run_mfma(machine: ThreadMachine, op: Op, size: Sequence[int], factors: Sequence[Array], start: Array) -> Array:
    element, (m, n, k), (left, right) = element_of(op.result), size, factors
    vectors = with_rank(start, 2)
    instruction = mfma(m, n, k, machine.grid.wave_size, element, vectors.shape[1])
    result = multiply_add(machine.grid, instruction, with_rank(left, 2), with_rank(right, 2), vectors, element)
    return result.reshape(-1, *start.shape[1:])


@implementation_of_all(r"rocdl\.mfma\.[fi]\d\d\.\d+x\d+x\d+\.?(f16|bf16(\.1k)?|f32|f64|i8|[fb][pf]8\.[fb][pf]8)")
def _mfma(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    _require_no_broadcast(machine, op, operands[3:])
    *size, types = re.findall(r"(\d+)x(\d+)x(\d+)\.?(.*?)(?:\.1k)?$", op.name)[0]
    names = [small_float(machine, name) for name in types.split(".")] if "." in types else [types, types]
    left, right = (_as(op, position, operands[position], names[position], _CDNA_WAVE) for position in (0, 1))
    return _run_mfma(machine, op, list(map(int, size)), [left, right], operands[2])


@implementation("amdgpu", "mfma")
def _amdgpu_mfma(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    _require_no_broadcast(machine, op, ())
    return _run_mfma(machine, op, [integer(op, name) for name in "mnk"], operands[:2], operands[2])


@implementation("rocdl", "mfma.scale.f32.16x16x128.f8f6f4 mfma.scale.f32.32x32x64.f8f6f4")
def _scaled_mfma(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    if len(operands) > 5:
        formats, bytes, scales = (operands[3:5], operands[5::2], operands[6::2])
        formats_and_bytes = [machine.number(array) for array in (*formats, *bytes)]
    else:
        scales = operands[3:]
        formats_and_bytes = [_format_number(op, name) for name in ("cbsz", "blgp", "opselA", "opselB")]
    names = [small_float(machine, _FORMATS[number]) for number in formats_and_bytes[:2]]
    factors = [_as(op, position, operands[position], names[position], 32) for position in (0, 1)]
    # LLVM selects the instruction without scales where both are the constant 0.
    if not all(len(scale) == 1 and scale[0] == 0 for scale in scales):
        exponents = (
            bitcast(scale, "i32", "f8E8M0FNU", (4,))[:, byte] for scale, byte in zip(scales, formats_and_bytes[2:])
        )
        factors = _scaled(op, factors, list(exponents))
    elif width(names[0]) != width(names[1]):
        raise CannotEvaluate(f"it has no {op.name} of {' and '.join(names)}")
    size = list(map(int, op.name.split(".")[4].split("x")))
    return _run_mfma(machine, op, size, factors, operands[2])


def _format_number(op: Op, name: str) -> int:
    if isinstance(op[name], int):
        return int(op[name])
    word = keyword(op, name)
    kinds = ("e4m3", "e5m2", "e2m3", "e3m2", "e2m1")
    return next(number for number, kind in enumerate(kinds) if kind in word.lower())


def _scaled(op: Op, factors: Sequence[Array], scales: Sequence[Array]) -> list[Array]:
    # The 32 elements of a lane are one block only in the types of fewer than 8 bits.
    if any(factor.dtype in (dtype_of("f8E4M3FN"), dtype_of("f8E5M2")) for factor in factors):
        raise CannotEvaluate(f"it has no {op.name} that scales floats of 8 bits")
    return [as_f64(factor) * as_f64(scale)[:, None] for factor, scale in zip(factors, scales)]


@implementation("amdgpu", "scaled_mfma")
def _amdgpu_scaled_mfma(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    scales = [with_rank(scale, 2)[:, integer(op, f"scalesIdx{side}")] for scale, side in zip(operands[3:], "AB")]
    return _run_mfma(machine, op, [integer(op, name) for name in "mnk"], _scaled(op, operands[:2], scales), operands[2])


def _run_wmma(
    machine: ThreadMachine, op: Op, left: Array, right: Array, start: Array, element: str, half: int
) -> Array:
    if not machine.interface.chip.startswith("gfx11"):
        raise CannotEvaluate(f"it has no {op.name} for {machine.interface.chip}")
    instruction = wmma(16, 16, 16, machine.grid.wave_size, element, start.shape[1], half)
    return multiply_add(machine.grid, instruction, left, right, start.view(dtype_of(element)), element).view(
        start.dtype
    )


@implementation_of_all(r"rocdl\.wmma\.(f32|f16|bf16)\.16x16x16\.b?f16")
def _wmma_of_floats(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    *_, element, _, source = op.name.split(".")
    half = machine.number(operands[3]) if len(operands) > 3 else integer(op, "opsel")
    left, right = (array.view(dtype_of(source)) for array in operands[:2])
    return _run_wmma(machine, op, left, right, operands[2], element, half)


@implementation("rocdl", "wmma.i32.16x16x16.iu8")
def _wmma_of_bytes(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    if len(operands) > 3:
        *signs, clamps = (machine.number(operands[position]) for position in (0, 2, 5))
        operands = [operands[position] for position in (1, 3, 4)]
    else:
        *signs, clamps = (integer(op, name) for name in ("signA", "signB", "clamp"))
    if clamps:
        raise CannotEvaluate(f"it has no {op.name} that clamps")
    left, right = (bitcast(array, "i32", "i8" if sign else "ui8", (16,)) for array, sign in zip(operands, signs))
    return _run_wmma(machine, op, left, right, operands[2], "i32", 0)


@implementation("amdgpu", "wmma")
def _amdgpu_wmma(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    left, right = (
        as_unsigned(array, "i8") if f"unsigned{side}" in op.attrs else array for array, side in zip(operands, "AB")
    )
    return _run_wmma(machine, op, left, right, operands[2], element_of(op.result), integer(op, "subwordOffset"))
