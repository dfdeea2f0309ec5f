"""Implements an AMD GPU's launch registers, barriers and range-checked buffers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reducer.interpreter.arithmetic import element_of
from reducer.interpreter.simt import elements, gpu
from reducer.interpreter.simt.functions import BARRIER_OPS
from reducer.interpreter.simt.llvm import DEVICE_FUNCTIONS
from reducer.interpreter.simt.llvm_arithmetic import apply_math
from reducer.interpreter.simt.machine import ThreadMachine, implementation, implementation_of_all
from reducer.interpreter.simt.memrefs import extent_in_bytes
from reducer.interpreter.simt.values import ZERO, MemRef, Pointer, Window
from reducer.interpreter.values import CannotEvaluate, stored, unsigned
from reducer.ir import Array, Op
from reducer.languages.linalg.operands import segments

_REGISTERS = {
    "workitem.id": "thread_id",
    "workgroup.id": "block_id",
    "workgroup.dim": "block_dim",
    "grid.dim": "grid_dim",
}
_LIBRARY_REGISTERS = {
    "local_id": "thread_id",
    "group_id": "block_id",
    "local_size": "block_dim",
    "num_groups": "grid_dim",
}
#: On RDNA, these bits of a buffer resource's flags choose its range check, and this choice is to have none.
_OOB_SELECT_SHIFT, _NO_RANGE_CHECK = 28, 2

BARRIER_OPS |= {"rocdl.barrier", "rocdl.s.barrier"}
implementation("amdgpu", "lds_barrier sched_barrier memory_counter_wait")(gpu.in_lockstep)
# Memory is as if each access were complete at once, and the order of instructions is LLVM's affair.
implementation("rocdl", "s.waitcnt waitcnt sched.barrier sched.group.barrier s.setprio iglp.opt")(gpu.in_lockstep)


def is_rdna(machine: ThreadMachine) -> bool:
    """Says whether the chip is of the graphics line, and not one of the CDNA accelerators."""
    return not machine.interface.chip.startswith("gfx9")


@implementation_of_all(rf"rocdl\.({'|'.join(_REGISTERS)})\.[xyz]")
def _register(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    name, _, axis = op.name.removeprefix("rocdl.").rpartition(".")
    return stored(gpu.launch_register(machine, _REGISTERS[name], "xyz".index(axis)), element_of(op.result))


def _library_register(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    name = _LIBRARY_REGISTERS[op["callee"].text.removeprefix("@__ockl_get_")]
    return stored(gpu.launch_register(machine, name, machine.number(operands[0])), element_of(op.result))


DEVICE_FUNCTIONS |= {f"__ockl_get_{name}": _library_register for name in _LIBRARY_REGISTERS}


@implementation("rocdl", "wavefrontsize wave.id")
def _wave(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    return stored(machine.grid.wave if op.name.endswith("id") else [machine.grid.wave_size], element_of(op.result))


@implementation("rocdl", "make.buffer.rsrc")
def _buffer_resource(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Pointer:
    base, _, length, flags = operands
    if op.result.type.element != "!llvm.ptr<7>":
        raise CannotEvaluate(f"it has no {op.name} that gives {op.result.type}")
    if is_rdna(machine) and machine.number(flags) >> _OOB_SELECT_SHIFT & 3 == _NO_RANGE_CHECK:
        return Pointer(base.buffer, base.offset)
    return Pointer(base.buffer, base.offset, Window(base.offset, unsigned(length, "i32").astype(np.int64)))


@implementation("amdgpu", "fat_raw_buffer_cast")
def _fat_buffer(machine: ThreadMachine, op: Op, operands: Sequence[MemRef]) -> MemRef:
    view, valid = operands[0], machine.read(segments(op)[1])
    if "resetOffset" in op.attrs:
        view = view._replace(base=elements.pointer_to(view, ()), offset=ZERO)
    length = unsigned(valid[0], "i32").astype(np.int64) if valid else extent_in_bytes(view)
    window = Window(view.base.offset, length) if op.get("boundsCheck", True) else None
    return view._replace(base=view.base._replace(window=window))


@implementation("rocdl", "rcp rsq sqrt exp2")
def _math(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    return apply_math(op.name.removeprefix("rocdl."), op, operands)


@implementation("rocdl", "fmed3")
def _median(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    a, b, c = operands
    median = np.fmax(np.fmin(a, b), np.fmin(np.fmax(a, b), c))
    return np.where(np.isnan(a) | np.isnan(b) | np.isnan(c), np.fmin(np.fmin(a, b), c), median)
