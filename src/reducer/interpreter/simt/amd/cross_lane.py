"""Implements the instructions that move values between lanes, as AMD's ISA guides define them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reducer.interpreter.arithmetic import element_of
from reducer.interpreter.simt import gpu
from reducer.interpreter.simt.amd.device import is_rdna
from reducer.interpreter.simt.attributes import integer, integers, keyword
from reducer.interpreter.simt.machine import ThreadMachine, implementation
from reducer.interpreter.simt.values import merged, uniform
from reducer.interpreter.values import CannotEvaluate, stored, unsigned
from reducer.ir import Array, Op

_ROW = 16
#: The first `dpp_ctrl` of each kind, by the amdgpu dialect's name for it.
_DPP_CONTROLS = {
    "quad_perm": 0, "row_shl": 0x100, "row_shr": 0x110, "row_ror": 0x120, "wave_shl": 0x130, "wave_rol": 0x134,
    "wave_shr": 0x138, "wave_ror": 0x13C, "row_mirror": 0x140, "row_half_mirror": 0x141, "row_bcast_15": 0x142,
    "row_bcast_31": 0x143, "row_share": 0x150, "row_xmask": 0x160,
}  # fmt: skip
_NO_LANE = -1


def _fetched(machine: ThreadMachine, value: Array, source: Array, otherwise: Array) -> Array:
    """Gives the value of another lane, if there is one and it is running."""
    is_there = (source != _NO_LANE) & machine.grid.from_lane(machine.active, source)
    return np.asarray(merged(is_there, machine.grid.from_lane(value, source), otherwise))


def _dpp_source(control: int, lane: Array, size: int) -> Array:
    kind, first = max(((k, first) for k, first in _DPP_CONTROLS.items() if first <= control), key=lambda pair: pair[1])
    count, column, row = control - first, lane % _ROW, lane - lane % _ROW
    sources = {
        "quad_perm": lane - lane % 4 + (control >> 2 * (lane % 4) & 3),
        "row_shl": np.where(column + count < _ROW, lane + count, _NO_LANE),
        "row_shr": np.where(column >= count, lane - count, _NO_LANE),
        "row_ror": row + (column - count) % _ROW,
        "wave_shl": np.where(lane + 1 < size, lane + 1, _NO_LANE),
        "wave_rol": (lane + 1) % size,
        "wave_shr": lane - 1,
        "wave_ror": (lane - 1) % size,
        "row_mirror": lane ^ 15,
        "row_half_mirror": lane ^ 7,
        "row_bcast_15": row - 1,
        "row_bcast_31": np.where(lane >= 32, 31, _NO_LANE),
        "row_share": row + count,
        "row_xmask": lane ^ count,
    }
    return np.asarray(sources[kind])


def _dpp(machine: ThreadMachine, operands: Sequence[Array], control: int, rows: int, banks: int, zeros: bool) -> Array:
    (old, value), lane = operands, machine.grid.lane
    source = _dpp_source(control, lane, machine.grid.wave_size)
    moved = _fetched(machine, value, source, np.zeros_like(old[:1]) if zeros else old)
    return np.asarray(merged(rows >> lane // _ROW & banks >> lane % _ROW // 4 & 1 == 1, moved, old))


@implementation("rocdl", "update.dpp")
def _update_dpp(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return _dpp(machine, operands, op["dppCtrl"], op["rowMask"], op["bankMask"], op["boundCtrl"])


@implementation("amdgpu", "dpp")
def _amdgpu_dpp(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    kind = keyword(op, "kind") if not isinstance(op["kind"], int) else _OLDER_DPP_KINDS[op["kind"]]
    if kind == "quad_perm":
        argument = sum(lane << 2 * position for position, lane in enumerate(integers(op, "permArgument")))
    else:
        argument = integer(op, "permArgument") if kind in ("row_shl", "row_shr", "row_ror") else 0
    masks = integer(op, "row_mask", 15), integer(op, "bank_mask", 15)
    return _dpp(machine, operands, _DPP_CONTROLS[kind] + argument, *masks, op.get("bound_ctrl", False))


#: In the order of their numbers, by which older releases spell them.
_OLDER_DPP_KINDS = """
    quad_perm row_shl row_shr row_ror wave_shl wave_shr wave_ror wave_rol row_mirror row_half_mirror row_bcast_15
    row_bcast_31
""".split()


def _swizzled(machine: ThreadMachine, value: Array, and_mask: int, or_mask: int, xor_mask: int) -> Array:
    lane = machine.grid.lane
    return _fetched(machine, value, lane & 32 | (lane & and_mask | or_mask) ^ xor_mask, np.zeros_like(value[:1]))


@implementation("rocdl", "ds_swizzle")
def _swizzle(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    value, pattern = operands[0], machine.number(operands[1])
    if pattern < 0x8000:
        return _swizzled(machine, value, pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31)
    if pattern >= 0xC000:
        raise CannotEvaluate("it has no rocdl.ds_swizzle that rotates, or that is for an FFT")
    return _fetched(machine, value, _dpp_source(pattern & 0xFF, machine.grid.lane, 0), np.zeros_like(value[:1]))


@implementation("amdgpu", "swizzle_bitmode")
def _swizzle_by_masks(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return _swizzled(machine, operands[0], op["and_mask"], op["or_mask"], op["xor_mask"])


@implementation("rocdl", "ds_bpermute")
def _permute_backward(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    (address, value), lane = operands, machine.grid.lane
    # RDNA permutes each half of a wave of 64 by itself.
    reach = 32 if is_rdna(machine) else machine.grid.wave_size
    return _fetched(machine, value, lane - lane % reach + (address >> 2) % reach, np.zeros_like(value[:1]))


@implementation("rocdl", "permlanex16")
def _permute_across_rows(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    (old, value, low, high), lane = operands, machine.grid.lane
    selectors = np.where(lane % _ROW < 8, low, high).astype(np.int64)
    source = (lane - lane % _ROW ^ _ROW) + (selectors >> 4 * (lane % 8) & 15)
    if op["fi"]:
        return machine.grid.from_lane(value, source)
    return _fetched(machine, value, source, np.zeros_like(old[:1]) if op["boundControl"] else old)


@implementation("rocdl", "permlane16.swap permlane32.swap")
def _swap_rows(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> tuple[Any, Any]:
    """Swaps the odd rows of the first operand with the even rows of the second."""
    (first, second), grid, length = operands, machine.grid, 16 if "16" in op.name else 32
    is_odd, other = grid.lane & length != 0, grid.lane ^ length
    return merged(is_odd, grid.from_lane(second, other), first), merged(is_odd, second, grid.from_lane(first, other))


@implementation("amdgpu", "permlane_swap")
def _amdgpu_swap(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return machine.grid.from_lane(operands[0], machine.grid.lane ^ integer(op, "row_length"))


@implementation("rocdl", "readlane readfirstlane")
def _read_lane(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return machine.grid.from_lane(operands[0], operands[1] if len(operands) > 1 else gpu.first_running_lane(machine))


@implementation("rocdl", "ballot")
@implementation("gpu", "ballot")
def _ballot(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    grid = machine.grid
    bits = grid.by_wave((operands[0] & machine.active).astype(np.int64) << grid.lane)
    return stored(np.repeat(np.bitwise_or.reduce(bits, axis=1), grid.wave_size), element_of(op.result))


@implementation("rocdl", "mbcnt.lo mbcnt.hi")
def _count_lower_lanes(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    lower = np.clip(machine.grid.lane - (32 if op.name.endswith("hi") else 0), 0, 32)
    mask = unsigned(operands[0], "i32").astype(np.int64) & (uniform(1) << lower) - 1
    return stored(np.bitwise_count(mask) + operands[1], "i32")
