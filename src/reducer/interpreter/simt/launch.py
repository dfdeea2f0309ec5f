"""Launches a kernel, at whatever stage it is: finds its grid, and hands it its bindings and constants."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from reducer.interpreter.arithmetic import element_of
from reducer.interpreter.simt import gpu, llvm, memory, scf
from reducer.interpreter.simt.attributes import integer, integers, symbols, text_of
from reducer.interpreter.simt.elements import storage_bits
from reducer.interpreter.simt.functions import Call
from reducer.interpreter.simt.grid import Extent, Grid
from reducer.interpreter.simt.machine import Interface, ThreadMachine, implementation
from reducer.interpreter.simt.memory import Buffer, Space
from reducer.interpreter.simt.memrefs import view_of_type
from reducer.interpreter.simt.reader import members, symbols_of
from reducer.interpreter.simt.values import MemRef, Pointer, uniform
from reducer.interpreter.values import CannotEvaluate, stored
from reducer.ir import Array, Op
from reducer.languages.linalg.operands import DYNAMIC

_ONE = (1, 1, 1)
#: With more workgroups than this, a launch would not end in any time-out.
_MOST_WORKGROUPS = 1 << 24
_UNRESOLVED_COUNT = re.compile(r"workgroup_count_(from|split)")


class _Hinted(Exception):
    """The kernel has said how many workgroups it wants."""

    def __init__(self, count: Extent) -> None:
        self.count = count


@dataclass(frozen=True)
class Kernel:
    """An entry point of an executable."""

    function: Op
    symbols: dict[str, Op]
    #: The op whose first region counts the workgroups, unless code generation has not decided that yet.
    counter: Op | None
    workgroup_size: Extent
    wave_size: int
    chip: str
    dynamic_shared_bytes: int
    is_for_cpu: bool


@lru_cache(maxsize=256)
def _kernel(executable: Op, name: str) -> Kernel:
    inside = list(members(executable))
    export = next(op for op in inside if "export" in op.name and op["sym_name"] == name)
    own = symbols_of(executable)
    function = own[symbols(export, "function_ref")[0] if "function_ref" in export.attrs else name]
    configs = [
        op for op in inside if op.name == "iree_codegen.dispatch_config" and symbols(op, "function_ref") == [name]
    ]
    config, ops = next(iter(configs), export), [op for block in function.regions for op in block.walk()]
    is_counted = bool(config.regions[0].returns) and not any(
        _UNRESOLVED_COUNT.search(op.name) for op in config.regions[0].ops
    )
    if (
        not is_counted
        and any(op.name == "hal.interface.workgroup.id" for op in ops)
        and not any("count_hint" in op.name for op in ops)
    ):
        raise CannotEvaluate("the kernel asks for its workgroup before their number is known")
    target = next((text_of(op, "target") for op in inside if op.name == "hal.executable.variant"), "")
    info = text_of(function, "translation_info")
    size = integers(config, "workgroup_size") or tuple(
        map(int, _found(r"workgroup_size = \[([\d, ]+)\]", info, "1").split(","))
    )
    choice = _found(r"subgroup_size_choices = \[(\d+)", target, "1")
    wave_size = integer(config, "subgroup_size") or int(_found(r"subgroup_size = (\d+)", info, choice))
    # Threads that cannot be told apart do the same, so in lockstep one stands for all.
    has_threads = function.name != "func.func" or any(
        op.name in gpu.THREAD_ID_OPS or scf.WORKER_MAPPING.search(text_of(op, "mapping")) for op in ops
    )
    return Kernel(
        function,
        own,
        config if is_counted and export.name.startswith("hal") else None,
        (*size, 1, 1)[:3] if has_threads else _ONE,
        wave_size if has_threads else 1,
        _found(r'arch = "(\w+)', target, ""),
        integer(config, "workgroup_local_memory") or integer(export, "workgroup_local_memory"),
        '"llvm-cpu"' in target,
    )


def _found(pattern: str, text: str, default: str) -> str:
    return match[1] if (match := re.search(pattern, text)) else default


def launch(
    host: ThreadMachine, op: Op, workload: Sequence[Array], arguments: Sequence[Any], written: Sequence[Pointer] = ()
) -> None:
    """Runs the kernel that a dispatch op names. `arguments` are its bindings and its constants, in any mix."""
    path = symbols(op, "entry_points")
    kernel = _kernel(host.symbols[path[0]], path[-1])
    bindings = [argument for argument in arguments if isinstance(argument, Pointer)]
    constants = [argument for argument in arguments if not isinstance(argument, Pointer)]
    interface = Interface(path[-1], kernel.chip, bindings, constants, kernel.dynamic_shared_bytes)
    count: Extent = _ONE
    if kernel.counter:
        block = kernel.counter.regions[0]
        devices = [None] * (len(block.arguments) - len(workload))
        count = tuple(map(host.number, host.run_block(block, [*devices, *workload])))
    contended = [pointer.buffer for pointer in written if isinstance(pointer.buffer, Buffer)]
    for buffer in contended:
        buffer.is_contended = True
    try:
        _run_grid(host, kernel, interface, count)
    except _Hinted as hint:
        _run_grid(host, kernel, interface, hint.count)
    for buffer in contended:
        buffer.is_contended, buffer.shadow = False, None


def _run_grid(host: ThreadMachine, kernel: Kernel, interface: Interface, count: Extent) -> None:
    if min(count) < 0 or math.prod(count) > _MOST_WORKGROUPS:
        raise CannotEvaluate(f"{interface.kernel} is launched with {' x '.join(map(str, count))} workgroups")
    schedule = host.watch.schedule if host.watch else None
    if host.watch:
        host.watch.launches += 1
    for grid in _grids(host, Grid(count, kernel.workgroup_size, kernel.wave_size)):
        machine = ThreadMachine(host.run, kernel.symbols, grid, interface)
        machine.op = kernel.function
        early = (grid.wave == schedule.wave) == schedule.is_first if schedule and schedule.wave is not None else None
        Call(machine, kernel.function, is_kernel=True).run(_arguments(machine, kernel), early)


def _grids(host: ThreadMachine, whole: Grid) -> Iterator[Grid]:
    workgroups, watch = np.arange(math.prod(whole.workgroup_count)), host.watch
    if watch and watch.schedule and watch.schedule.launch == watch.launches:
        is_early = (workgroups == watch.schedule.workgroup) == watch.schedule.is_first
        yield from whole.batches(workgroups[is_early])
        workgroups = workgroups[~is_early]
    yield from whole.batches(workgroups)


def _arguments(machine: ThreadMachine, kernel: Kernel) -> Sequence[Any]:
    parameters, interface = kernel.function.regions[0].arguments, machine.interface
    if kernel.function.name != "llvm.func":
        bindings, constants = iter(interface.bindings), iter(interface.constants)
        return [next(bindings if value.type.element == "!stream.binding" else constants) for value in parameters]
    if kernel.is_for_cpu:
        return _library_arguments(machine)
    pointers = sum(value.type.element.startswith("!llvm.ptr") for value in parameters)
    if pointers != len(interface.bindings) or len(parameters) > pointers + len(interface.constants):
        raise CannotEvaluate(f"{interface.kernel} does not take the bindings and the constants of its dispatch")
    return [*interface.bindings, *interface.constants]


def _library_arguments(machine: ThreadMachine) -> list[Pointer]:
    """Builds the structs of IREE's executable_library.h: the environment, the dispatch's state and the workgroup's."""
    grid, interface = machine.grid, machine.interface

    def address(name: str, values: Sequence[Any], dtype: str) -> int:
        return int(
            llvm.as_address(machine, Pointer(Buffer.holding(name, np.array(values, dtype).ravel().view(np.uint8))))[0]
        )

    tables = (
        address("the constants", interface.constants, "i4"),
        address("the bindings", [llvm.as_address(machine, binding) for binding in interface.bindings], "i8"),
        0,
    )
    fields = (
        *grid.workgroup_size,
        len(interface.constants),
        *grid.workgroup_count,
        1,
        len(interface.bindings),
        *tables,
    )
    state = np.array([fields], "u4,u4,u2,u2,u4,u4,u2,u1,u1,u8,u8,u8").view(np.uint8)
    own = machine.allocation("workgroup state", "the workgroup's state", 32, Space.PRIVATE)
    for word in range(8):
        memory.store(machine, own.plus(4 * word), stored(grid.workgroup_id(word) if word < 3 else [0], "i32"))
    return [Pointer(None), Pointer(Buffer.holding("the dispatch's state", state)), own]


@implementation("iree_codegen", "workgroup_count_hint")
def _count_hint(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    given = iter(operands)
    count = (*(machine.number(next(given)) if size == DYNAMIC else size for size in op["static_sizes"]), 1, 1, 1)[:3]
    if count != machine.grid.workgroup_count:
        raise _Hinted(count)
    return []


@implementation("hal", "interface.workgroup.id interface.workgroup.count interface.workgroup.size")
def _workgroup(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    name = {"id": "block_id", "count": "grid_dim", "size": "block_dim"}[op.name.rpartition(".")[2]]
    return gpu.launch_register(machine, name, integer(op, "dimension"))


@implementation("hal", "interface.constant.load")
def _constant(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    return stored(machine.interface.constants[integer(op, "ordinal")], element_of(op.result))


@implementation("hal", "interface.binding.subspan")
@implementation("stream", "binding.subspan")
def _subspan(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> MemRef:
    if "encoding" in op.result.type.element:
        raise CannotEvaluate("it does not know the layout of an encoding")
    if op.name.startswith("stream"):
        binding, offset, *sizes = operands
    else:
        has_offset = op["operandSegmentSizes"][0]
        binding = machine.interface.bindings[integer(op, "binding")]
        offset, sizes = operands[0] if has_offset else uniform(0), list(operands[has_offset:])
    view = view_of_type(op.result, binding, sizes)
    if "offset: " not in op.result.type.element:
        return view._replace(base=binding.plus(offset))
    return view._replace(offset=offset * 8 // storage_bits(view.element))
