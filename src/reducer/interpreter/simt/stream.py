"""Implements the host program in the stream dialect. Each op runs at once, so that no timepoint is waited for."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from reducer.interpreter.arithmetic import element_of
from reducer.interpreter.simt import memory, resources
from reducer.interpreter.simt.attributes import integer, integers, literal, symbols, text_of
from reducer.interpreter.simt.elements import storage_bits
from reducer.interpreter.simt.evaluator_ops import handed_on
from reducer.interpreter.simt.launch import launch
from reducer.interpreter.simt.machine import ThreadMachine, implementation
from reducer.interpreter.simt.resources import BufferView
from reducer.interpreter.simt.values import ZERO, Pointer, uniform
from reducer.interpreter.values import CannotEvaluate, InvalidProgram, dtype_of, layout_of
from reducer.ir import Array, Form, Op, Type
from reducer.languages.linalg.operands import segments

#: The bit for writing in a dispatch's `resource_accesses`.
_WRITE_ACCESS = 2
#: Any alignment of a slab's slices will do that is at least a device's.
_SLICE_ALIGNMENT = 256

implementation("stream", "timepoint.await async.barrier async.cast")(handed_on)


def _groups(machine: ThreadMachine, op: Op) -> list[list[Any]]:
    return [machine.read(group) for group in segments(op)]


@implementation(
    "stream", "timepoint.immediate timepoint.join timepoint.import timepoint.export timepoint.chain_external"
)
@implementation("stream", "resource.dealloca resource.retain cmd.flush cmd.invalidate cmd.discard")
@implementation("hal", "element_type encoding_type devices.get device.resolve fence.create fence.join fence.signal")
@implementation("util", "null status.check_ok")
def _no_value(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    return [None] * len(op.results)


@implementation("stream", "timepoint.barrier resource.transients")
def _with_timepoint(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    return [operands[0], None]


@implementation("hal", "fence.await")
def _await_fence(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    return uniform(0, "i32")


@implementation("hal", "buffer_view.dim")
def _dimension(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    return uniform(operands[0].shape[integer(op, "index")])


@implementation("hal", "buffer_view.assert")
def _assert_shape(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    if (wanted := tuple(map(machine.number, operands[3:]))) != operands[0].shape:
        raise InvalidProgram(f"{op['message']} has the sizes {operands[0].shape}, and {wanted} are expected")
    return []


@implementation("cf", "assert")
def _assert(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    if (~operands[0] & machine.active).any():
        raise InvalidProgram(f"an assertion fails: {op['msg']}")
    return []


@implementation("util", "global.load")
def _load_global(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    declaration = machine.symbols[name := symbols(op, "global")[0]]
    if name in machine.run.globals or op.result.type.element.startswith("!"):
        return machine.run.globals.get(name)
    return literal(declaration.get("initial_value", 0), layout_of(op.result.type))[None]


@implementation("util", "global.store")
def _store_global(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    machine.run.globals[symbols(op, "global")[0]] = operands[0]
    return []


@implementation("util", "align")
def _align(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    return operands[0] + -operands[0] % operands[1]


@implementation("util", "range.min range.max")
def _extreme(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    return (np.max if op.name.endswith("max") else np.min)(operands, axis=0)


def _encoded(op: Op, name: str, dynamic: Sequence[Array]) -> tuple[tuple[int, ...], str]:
    if "#" in text_of(op, name):
        raise CannotEvaluate("it does not know the layout of an encoding")
    (sizes, element), given = layout_of(Type((), text_of(op, name), Form.OPAQUE)), iter(dynamic)
    return tuple(int(next(given)[0]) if size is None else size for size in sizes), element


@implementation("stream", "tensor.import")
def _import(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    return operands[0].start


@implementation("stream", "tensor.export")
def _export(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> BufferView:
    return BufferView(operands[0], *_encoded(op, "source_encoding", operands[1:]))


@implementation("stream", "tensor.sizeof")
def _size_of(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    shape, element = _encoded(op, "encoding", operands)
    return uniform(-(-math.prod(shape) * storage_bits(element) // 8))


@implementation("stream", "resource.size")
def _resource_size(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    return uniform(operands[0].buffer.size - operands[0].offset[0])


@implementation("stream", "resource.alloc resource.alloca async.alloca")
def _allocate(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    return [resources.allocated(operands[0]), None]


@implementation("stream", "tensor.empty")
def _empty(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Pointer:
    return resources.allocated(operands[-1])


@implementation("stream", "resource.subview file.constant")
def _subview(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    return operands[0].plus(operands[2])


@implementation("stream", "resource.try_map")
def _map(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    return [uniform(1, "i1"), operands[0].plus(operands[1])]


@implementation("stream", "resource.pack")
def _pack(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    base, sizes = _groups(machine, op)
    *offsets, total = accumulate((size + -size % _SLICE_ALIGNMENT for size in sizes), initial=sum(base, ZERO))
    return [total, *offsets]


@implementation("util", "buffer.constant")
@implementation("stream", "async.constant tensor.constant")
def _constant(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Pointer:
    return resources.constant(text_of(op, "value"))


@implementation("stream", "resource.constants")
def _constants(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    return [*map(resources.holding, resources.constants_in(text_of(op, "values"))), None]


@implementation("stream", "resource.load async.load")
def _load(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    loaded = memory.load(machine, operands[0].plus(operands[2]), dtype_of(element_of(op.result)))
    return np.asarray(loaded.view(np.uint8) != 0) if element_of(op.result) == "i1" else loaded


def _updated(machine: ThreadMachine, target: Pointer, size: Array) -> Pointer:
    """Gives the buffer of a result that is tied to an operand."""
    return target if machine.run.updates_in_place else resources.cloned(target, size)


@implementation("stream", "resource.store async.store")
def _store(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Pointer:
    target = _updated(machine, operands[0], operands[1])
    memory.store(machine, target.plus(operands[2]), operands[3])
    return target


@implementation("stream", "async.splat")
def _splat(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Pointer:
    resources.fill(result := resources.allocated(operands[-1]), operands[-1], operands[-2])
    return result


@implementation("stream", "async.clone async.transfer tensor.clone")
def _clone(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Pointer:
    return resources.cloned(operands[0], operands[-1])


@implementation("stream", "async.slice")
def _slice(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Pointer:
    return resources.cloned(operands[0].plus(operands[2]), operands[-1])


@implementation("stream", "async.fill cmd.fill")
def _fill(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Pointer:
    target = _updated(machine, operands[0], operands[1])
    resources.fill(target.plus(operands[2]), operands[-2], operands[-1])
    return target


@implementation("stream", "async.update async.copy")
def _update(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Pointer:
    target = _updated(machine, operands[0], operands[1])
    source = operands[4].plus(operands[6]) if op.name.endswith("copy") else operands[4]
    resources.copy(source, target.plus(operands[2]), operands[-1])
    return target


@implementation("stream", "cmd.copy")
def _copy(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    resources.copy(operands[0].plus(operands[2]), operands[3].plus(operands[5]), operands[6])
    return []


@implementation("stream", "cmd.execute cmd.serial cmd.concurrent async.execute async.concurrent")
def _execute(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    yielded = machine.run_block(op.regions[0], operands)
    # Each resource is yielded with its size, and the last result may be a timepoint.
    return [*yielded[: len(yielded) // 2], None]


@implementation("stream", "cmd.dispatch")
def _command_dispatch(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    workload, constants, buffers, _, offsets, _ = _groups(machine, op)
    bindings = [buffer.plus(offset) for buffer, offset in zip(buffers, offsets)]
    written = [
        pointer for pointer, access in zip(bindings, integers(op, "resource_accesses")) if access & _WRITE_ACCESS
    ]
    launch(machine, op, workload, [*bindings, *constants], written)
    return []


@implementation("stream", "async.dispatch tensor.dispatch")
def _dispatch(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    workload, given, sizes, *rest = _groups(machine, op)
    is_async = op.name == "stream.async.dispatch"
    offsets, result_sizes = (rest[0], rest[3]) if is_async else ([ZERO] * len(sizes), rest[1])
    positions = [position for position, value in enumerate(given) if isinstance(value, Pointer)]
    ties, results, fresh = integers(op, "tied_operands") or [-1] * len(op.results), [], []
    for tie, size in zip(ties, result_sizes):
        if tie < 0:
            fresh.append(resources.allocated(size))
        else:
            given[tie] = _updated(machine, given[tie], sizes[positions.index(tie)])
        results.append(fresh[-1] if tie < 0 else given[tie])
    for position, offset in zip(positions, offsets):
        given[position] = given[position].plus(offset)
    launch(machine, op, workload, [*given, *fresh])
    return results
