"""What is particular to NVIDIA's GPUs: the launch registers, barriers and shuffles of the nvvm dialect."""

from collections.abc import Sequence
from typing import Any

from reducer.interpreter.arithmetic import element_of
from reducer.interpreter.simt import gpu
from reducer.interpreter.simt.attributes import keyword
from reducer.interpreter.simt.functions import BARRIER_OPS
from reducer.interpreter.simt.machine import ThreadMachine, implementation, implementation_of_all
from reducer.interpreter.values import CannotEvaluate, stored
from reducer.ir import Array, Op

_REGISTERS = {"tid": "thread_id", "ctaid": "block_id", "ntid": "block_dim", "nctaid": "grid_dim"}

BARRIER_OPS |= {"nvvm.barrier0", "nvvm.barrier"}


@implementation_of_all(rf"nvvm\.read\.ptx\.sreg\.({'|'.join(_REGISTERS)})\.[xyz]")
def _register(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    *_, name, axis = op.name.split(".")
    return stored(gpu.launch_register(machine, _REGISTERS[name], "xyz".index(axis)), element_of(op.result))


@implementation("nvvm", "read.ptx.sreg.laneid")
def _lane(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    return stored(machine.grid.lane, element_of(op.result))


@implementation("nvvm", "shfl.sync")
def _shuffle(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Any:
    (_, value, offset, last_lane), kind = operands, keyword(op, "kind")
    if kind == "up" or machine.number(last_lane) >= machine.grid.wave_size:
        raise CannotEvaluate("it has no nvvm.shfl.sync that goes up, or that has segments")
    result, is_valid = gpu.shuffled(machine, "xor" if kind == "bfly" else kind, value, offset, last_lane + 1)
    return (result, is_valid) if "return_value_and_is_valid" in op.attrs else result
