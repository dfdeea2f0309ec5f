"""Implements the constants, aggregates, pointers, memory and calls of LLVM's dialect."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from reducer.interpreter.arithmetic import element_of
from reducer.interpreter.simt import atomics, functions, memory
from reducer.interpreter.simt.attributes import integer, integers, literal, symbols, text_of
from reducer.interpreter.simt.llvm_arithmetic import apply_math, as_unsigned
from reducer.interpreter.simt.llvm_types import POINTER, LlvmType, llvm_type
from reducer.interpreter.simt.machine import Implementation, ThreadMachine, implementation, implementation_of_all
from reducer.interpreter.simt.memory import Buffer, Space
from reducer.interpreter.simt.values import Buffers, Pointer, aligned, bitcast, with_rank
from reducer.interpreter.values import CannotEvaluate, dtype_of, layout_of, signed, stored, width
from reducer.ir import Array, Data, Form, Op, Type, Value, packing

#: The functions of a device library that are no mathematics, by name. Each chip's file adds its own.
DEVICE_FUNCTIONS: dict[str, Implementation] = {}
#: Stands for an operand among the constant indices of a `getelementptr`.
_DYNAMIC_INDEX = -(1 << 31)
#: An address as an integer has the number of its buffer above this many bits.
_OFFSET_BITS = 40
_SHARED_ADDRESS_SPACE, _DWORD = 3, 4
_BYTE = np.dtype(np.uint8)


def _type_of(value: Value) -> LlvmType:
    return llvm_type(value.type.element)


def _zero(type: LlvmType) -> Any:
    if type.layout is None:
        return tuple(_zero(member) for _, member in type.parts())
    shape = (1, *(size or 0 for size in type.layout.sizes))
    if type.layout.element == POINTER:
        return Pointer(None, np.zeros(shape, np.int64))
    return np.zeros(shape, dtype_of(type.layout.element))


@implementation("llvm", "mlir.poison mlir.undef mlir.zero")
def _any_value(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    return _zero(_type_of(op.result))


@implementation("llvm", "mlir.constant")
def _constant(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    if _type_of(op.result).layout is not None:
        return literal(op["value"], layout_of(op.result.type))[None]
    return _as_arrays_of_vectors(_dense(op, "value"), _type_of(op.result))


def _dense(op: Op, name: str) -> Array:
    """Reads dense elements by their own type."""
    return literal(op[name], layout_of(Type((), text_of(op, name).rpartition(" : ")[2], Form.OPAQUE)))


def _as_arrays_of_vectors(array: Array, type: LlvmType) -> Any:
    if type.layout is not None:
        dtype = dtype_of(type.layout.element)
        return (array.view(dtype) if array.itemsize == dtype.itemsize else array.astype(dtype))[None]
    return tuple(_as_arrays_of_vectors(array[index, ...], member) for index, (_, member) in enumerate(type.parts()))


@implementation("llvm", "extractvalue")
def _extract_value(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    value = operands[0]
    for index in op["position"]:
        value = value[index]
    return value


@implementation("llvm", "insertvalue")
def _insert_value(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    return _with_member(operands[0], op["position"], operands[1])


def _with_member(whole: Any, position: Sequence[int], member: Any) -> Any:
    if not position:
        return member
    return (*whole[: position[0]], _with_member(whole[position[0]], position[1:], member), *whole[position[0] + 1 :])


@implementation("llvm", "freeze addrspacecast")
def _handed_on(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    return operands[0]


@implementation("llvm", "fence intr.assume intr.lifetime.start intr.lifetime.end intr.prefetch intr.stackrestore")
@implementation("llvm", "intr.stacksave intr.dbg.value intr.dbg.declare intr.experimental.noalias.scope.decl")
def _no_effect(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    return Pointer(None)


@implementation("llvm", "mlir.addressof")
def _address_of(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Pointer:
    declaration = machine.symbols[name := symbols(op, "global_name")[0]]
    if integer(declaration, "addr_space") == _SHARED_ADDRESS_SPACE:
        size = llvm_type(text_of(declaration, "global_type")).size or machine.interface.dynamic_shared_bytes
        return machine.allocation(name, name, size, Space.SHARED)
    if not text_of(declaration, "value").startswith("dense<"):
        raise CannotEvaluate(f"it does not know the value of @{name}")
    key = f"{machine.interface.kernel} {name}"
    if key not in machine.run.globals:
        machine.run.globals[key] = Buffer.holding(name, packing.to_bytes(Data(_dense(declaration, "value"))))
    return Pointer(machine.run.globals[key])


@implementation("llvm", "alloca")
def _alloca(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Pointer:
    size = int(np.where(machine.active, operands[0], 0).max()) * llvm_type(text_of(op, "elem_type")).size
    return machine.allocation(op.id, "private memory", size, Space.PRIVATE)


@implementation("llvm", "getelementptr")
def _element_pointer(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Pointer:
    pointer: Pointer = operands[0]
    dynamic, type = iter(operands[1:]), llvm_type(text_of(op, "elem_type"))
    for depth, constant in enumerate(integers(op, "rawConstantIndices")):
        index = signed(next(dynamic)) if constant == _DYNAMIC_INDEX else constant
        if depth and type.length is None:
            offset, type = type.members[constant]
            pointer = pointer.plus(offset)
        else:
            type = type.members[0][1] if depth else type
            pointer = pointer.plus(index * type.size)
    return pointer


def as_address(machine: ThreadMachine, pointer: Pointer) -> Array:
    """Gives a pointer as an integer."""
    if pointer.buffer is None:
        return pointer.offset
    if isinstance(pointer.buffer, Buffers):
        raise CannotEvaluate("it has no address of a pointer into different buffers")
    if pointer.buffer not in machine.run.addressed:
        machine.run.addressed.append(pointer.buffer)
    return pointer.offset + ((machine.run.addressed.index(pointer.buffer) + 1) << _OFFSET_BITS)


def _as_pointer(machine: ThreadMachine, address: Array) -> Pointer:
    numbers = (address + (1 << _OFFSET_BITS - 1)) >> _OFFSET_BITS
    number = machine.number(numbers.reshape(len(numbers), -1)[:, 0])
    if not 0 < number <= len(machine.run.addressed):
        return Pointer(None, address)
    return Pointer(machine.run.addressed[number - 1], address - (number << _OFFSET_BITS))


@implementation("llvm", "ptrtoint")
def _to_integer(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    return stored(as_address(machine, operands[0]), element_of(op.result))


@implementation("llvm", "inttoptr")
def _to_pointer(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Pointer:
    return _as_pointer(machine, signed(operands[0]))


def _consecutive(pointer: Pointer, count: int, size: int) -> tuple[Pointer, Array | None]:
    """Points at each element of one access. A range check takes or leaves the elements of a dword together."""
    starts, enabled = np.arange(count)[None] * size, None
    if pointer.window is not None and size < _DWORD and count > 1:
        relative = with_rank((pointer.offset - pointer.window.start) % (1 << 32), 2)
        ends = (relative + np.minimum((starts // _DWORD + 1) * _DWORD, count * size) - 1) % (1 << 32)
        enabled = ends < with_rank(pointer.window.length, 2)
    return pointer.plus(starts), enabled


def _storage(type: LlvmType) -> tuple[int, str]:
    """Says as how many elements of which type a scalar or a vector lies in memory."""
    assert type.layout
    count, element = math.prod(size or 0 for size in type.layout.sizes), type.layout.element
    if element == POINTER:
        return count, "i64"
    return (
        (count, element)
        if width(element) == 8 * dtype_of(element).itemsize
        else (-(-count * width(element) // 8), "i8")
    )


def _loaded(machine: ThreadMachine, pointer: Pointer, type: LlvmType) -> Any:
    if type.layout is None:
        return tuple(_loaded(machine, pointer.plus(offset), member) for offset, member in type.parts())
    (count, held), shape = _storage(type), tuple(size or 0 for size in type.layout.sizes)
    places, enabled = _consecutive(pointer, count, dtype_of(held).itemsize)
    values = memory.load(machine, places, dtype_of(held), enabled)
    if type.layout.element == POINTER:
        return _as_pointer(machine, values.reshape(-1, *shape))
    return bitcast(values, held, type.layout.element, shape)


def store_value(machine: ThreadMachine, pointer: Pointer, value: Any, type: LlvmType) -> None:
    """Stores a value of any type."""
    if type.layout is None:
        for (offset, member), part in zip(type.parts(), value):
            store_value(machine, pointer.plus(offset), part, member)
        return
    (count, held), element = _storage(type), type.layout.element
    if element == POINTER:
        value, element = as_address(machine, value), held
    places, enabled = _consecutive(pointer, count, dtype_of(held).itemsize)
    memory.store(machine, places, bitcast(value, element, held, (count,)), enabled)


@implementation("llvm", "load")
def _load(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    return _loaded(machine, operands[0], _type_of(op.result))


@implementation("llvm", "store")
def _store(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    store_value(machine, operands[1], operands[0], _type_of(op.operands[0]))
    return []


def _masked_places(op: Op, pointer: Pointer, vector: Value) -> Pointer:
    count, element = _storage(_type_of(vector))
    if element != element_of(vector):
        raise CannotEvaluate(f"it has no {op.name} of {vector.type}")
    return pointer if pointer.offset.ndim > 1 else pointer.plus(np.arange(count)[None] * dtype_of(element).itemsize)


@implementation("llvm", "intr.masked.load intr.masked.gather")
def _masked_load(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    pointer, mask, *otherwise = operands
    values = memory.load(machine, _masked_places(op, pointer, op.result), dtype_of(element_of(op.result)), mask)
    return np.where(mask, values, otherwise[0]) if otherwise else values


@implementation("llvm", "intr.masked.store intr.masked.scatter")
def _masked_store(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    memory.store(machine, _masked_places(op, operands[1], op.operands[0]), operands[0], operands[2])
    return []


@implementation("llvm", "intr.memcpy intr.memmove intr.memset")
def _bytes(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    target, source, length = operands
    steps = np.arange(np.where(machine.active, length, 0).max())[None]
    enabled = steps < with_rank(length, 2)
    values = source if op.name.endswith("set") else memory.load(machine, source.plus(steps), _BYTE, enabled)
    memory.store(machine, target.plus(steps), values, enabled)
    return []


@implementation("llvm", "atomicrmw")
def _atomic_update(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    (pointer, term), element = operands, element_of(op.result)
    # In the order of their numbers in the dialect's enum.
    updates: Sequence[Any] = (
        *(lambda old, new: new, np.add, np.subtract, np.bitwise_and, lambda old, new: ~(old & new), np.bitwise_or),
        *(np.bitwise_xor, np.maximum, np.minimum, np.maximum, np.minimum, np.add, np.subtract, np.fmax, np.fmin),
    )
    if (kind := integer(op, "bin_op")) >= len(updates) or term.ndim > 1:
        raise CannotEvaluate(f"it has no llvm.atomicrmw of the kind {kind} on {op.result.type}")
    read = as_unsigned if kind in (9, 10) else lambda array, element: array

    def updated(old: Array) -> Array:
        return np.asarray(updates[kind](*aligned(read(old, element), read(term, element)))).view(old.dtype)

    return atomics.update(machine, pointer, element, updated)


@implementation("llvm", "cmpxchg")
def _compare_and_exchange(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> tuple[Array, Array]:
    pointer, expected, new = operands
    if machine.watch:
        # A loop around it may add floats.
        machine.watch.has_float_atomics = True
    old = atomics.update(machine, pointer, element_of(op.operands[1]), lambda old: np.where(old == expected, new, old))
    return old, old == expected


@implementation("llvm", "call")
def _call(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    if "callee" not in op.attrs:
        raise CannotEvaluate("it has no llvm.call through a pointer")
    if machine.symbols[name := symbols(op, "callee")[0]].regions:
        return functions.call(machine, op, operands)
    return DEVICE_FUNCTIONS[name](machine, op, operands) if name in DEVICE_FUNCTIONS else apply_math(name, op, operands)


@implementation("llvm", "call_intrinsic")
def _call_intrinsic(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    if op["intrin"] not in DEVICE_FUNCTIONS:
        raise CannotEvaluate(f"it has no {op['intrin']}")
    return DEVICE_FUNCTIONS[op["intrin"]](machine, op, operands)


@implementation_of_all(r"llvm\.intr\.\w+")
def _math_intrinsic(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Array:
    return apply_math(re.sub(r".*\.", "", op.name), op, operands)
