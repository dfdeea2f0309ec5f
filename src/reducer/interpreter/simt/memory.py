"""Buffers, and the loads and stores of all threads at once."""

from collections.abc import Iterator
from enum import Enum
from typing import TYPE_CHECKING

import numpy as np

from reducer.interpreter.simt.hazards import Conflict, Shadow, Wave
from reducer.interpreter.simt.values import GARBAGE, Buffers, Pointer, aligned, merged, with_rank
from reducer.interpreter.values import CannotEvaluate
from reducer.ir import Array, limits
from reducer.runtime.outcome import Hazard

if TYPE_CHECKING:
    from reducer.interpreter.simt.machine import ThreadMachine

#: As a float it is large and finite, so it shows where a NaN is passed over.
OTHER_GARBAGE = 0x7B
_WIDEST_UNIT = 8


class Space(Enum):
    """Who shares a buffer."""

    GLOBAL = "global"
    SHARED = "shared"
    PRIVATE = "private"


class Buffer:
    """One allocation, with a copy for each workgroup or thread that has its own."""

    def __init__(self, name: str, size: int, space: Space = Space.GLOBAL, copies: int = 1) -> None:
        if not 0 <= size * copies <= limits.TENSOR_BYTES:
            raise CannotEvaluate(f"{name} would take {size * copies:,} bytes")
        self.name, self.size, self.space = name, size, space
        self.stride = (size // _WIDEST_UNIT + 1) * _WIDEST_UNIT
        self.bytes = np.full(self.stride * copies, GARBAGE, np.uint8)
        #: 0xFF for each byte that nothing has written.
        self.unwritten = np.full(self.stride * copies, 0xFF, np.uint8)
        #: Whether the running launch may write it, so that its accesses can race.
        self.is_contended = space is Space.SHARED
        self.shadow: Shadow | None = None

    @classmethod
    def holding(cls, name: str, content: Array) -> "Buffer":
        """Makes a global buffer of these bytes."""
        buffer = cls(name, content.size)
        buffer.bytes[: content.size], buffer.unwritten[: content.size] = content, 0
        return buffer


class _Access:
    """The elements that one op loads or stores, cut into aligned units."""

    def __init__(self, machine: "ThreadMachine", pointer: Pointer, size: int, enabled: Array | None, verb: str) -> None:
        if not isinstance(pointer.buffer, Buffer):
            raise CannotEvaluate(f"{machine.op.name} goes through a pointer that it cannot follow")
        self.machine, self.buffer, self.verb = machine, pointer.buffer, verb
        offsets, masks = pointer.offset, [mask for mask in (machine.mask, enabled) if mask is not None]
        if pointer.window is not None:
            start, length = (with_rank(bound, offsets.ndim) for bound in pointer.window)
            # The hardware's offset has 32 bits.
            relative = (offsets - start) % (1 << 32)
            offsets = start + relative
            masks.append(relative + size <= length)
        threads, offsets, *masks = np.broadcast_arrays(*aligned(machine.grid.threads, offsets, *masks))
        self.shape = offsets.shape
        self.enabled = np.logical_and.reduce(masks) if masks else None
        self.is_outside: Array | None = None
        if offsets.size and (offsets.min() < 0 or offsets.max() + size > self.buffer.size):
            self._leave_out_strays(offsets, size)
        if self.enabled is not None and self.enabled.all():
            self.enabled = None
        offsets, threads = self.chosen(offsets), self.chosen(threads)
        lowest = int(np.bitwise_or.reduce(offsets)) | size | _WIDEST_UNIT
        self.unit = lowest & -lowest
        if self.unit < size:
            offsets = (offsets[:, None] + np.arange(0, size, self.unit)).ravel()
            threads = threads.repeat(size // self.unit)
        self.offsets, self.threads, self.addresses = offsets, threads, offsets
        if self.buffer.space is not Space.GLOBAL:
            copy = threads if self.buffer.space is Space.PRIVATE else machine.grid.workgroup_position[threads]
            self.addresses = offsets + copy * self.buffer.stride
        self.cells = self.addresses // self.unit
        self.data, self.unwritten = (
            array.view(f"u{self.unit}") for array in (self.buffer.bytes, self.buffer.unwritten)
        )

    def chosen(self, array: Array) -> Array:
        """Lists an array's elements that take part."""
        array = np.broadcast_to(with_rank(array, len(self.shape)), self.shape)
        return array.ravel() if self.enabled is None else array[self.enabled]

    def _leave_out_strays(self, offsets: Array, size: int) -> None:
        is_outside = (offsets < 0) | (offsets + size > self.buffer.size)
        self.is_outside = is_outside if self.enabled is None else is_outside & self.enabled
        self.enabled = ~is_outside if self.enabled is None else self.enabled & ~is_outside
        if not self.is_outside.any() or (watch := self.machine.watch) is None:
            return
        what = f"{self.described(offsets[self.is_outside][0])}, which has {self.buffer.size} bytes"
        if self.verb == "reads" and self.buffer.space is not Space.GLOBAL:
            # The hardware does not fault on these, so they count only if their values do.
            watch.unwritten_reads.setdefault(self.machine.op.id, what)
        else:
            watch.fault = watch.fault or Hazard("access out of bounds", what, is_fault=True)

    def described(self, offset: int) -> str:
        """Says what the op does at an offset."""
        return f"{self.machine.place()} {self.verb} byte {offset} of {self.buffer.name}"

    @property
    def shadow(self) -> Shadow | None:
        """The buffer's record of accesses, where races are looked for."""
        if self.machine.watch is None or not self.buffer.is_contended:
            return None
        self.buffer.shadow = self.buffer.shadow or Shadow(self.buffer.bytes.size, self.unit)
        return self.buffer.shadow

    def note(self, conflict: tuple[int, int] | None) -> None:
        """Records what a shadow has found."""
        if conflict is None or (watch := self.machine.watch) is None or self.machine.op.id in watch.conflicts:
            return
        position, other = conflict[0], Wave.of(conflict[1])
        wave = Wave.of(self.machine.stamps[self.threads[position]])
        does = "writes" if self.verb == "reads" else "reads or writes"
        text = f"{self.described(self.offsets[position])} in {wave}, and {other} {does} it with no barrier between"
        watch.conflicts[self.machine.op.id] = Conflict(text, watch.launches, wave, other)


def load(machine: "ThreadMachine", pointer: Pointer, dtype: np.dtype, enabled: Array | None = None) -> Array:
    """Loads one element at each of a pointer's offsets. One that is not enabled is 0."""
    if isinstance(pointer.buffer, Buffers):
        loaded = None
        for own, threads in _by_buffer(pointer, pointer.buffer, enabled):
            loaded = merged(threads, load(machine, own, dtype, threads), loaded)
        return np.asarray(loaded)
    access, watch = _Access(machine, pointer, dtype.itemsize, enabled, "reads"), machine.watch
    units, garbage = access.data[access.cells], GARBAGE
    if watch is not None:
        if machine.op.id in watch.with_other_garbage:
            garbage = OTHER_GARBAGE
        if (unwritten := access.unwritten[access.cells]).any():
            watch.unwritten_reads.setdefault(machine.op.id, access.described(access.offsets[np.argmax(unwritten)]))
            units.view(np.uint8)[unwritten.view(np.uint8) != 0] = garbage
        if shadow := access.shadow:
            access.note(shadow.read(access.addresses, access.unit, machine.stamps[access.threads]))
    if access.enabled is None:
        return units.view(dtype).reshape(access.shape)
    result = np.zeros(access.shape, dtype)
    result[access.enabled] = units.view(dtype)
    if access.is_outside is not None:
        result[access.is_outside] = np.full(dtype.itemsize, garbage, np.uint8).view(dtype)
    return result


def store(machine: "ThreadMachine", pointer: Pointer, values: Array, enabled: Array | None = None) -> None:
    """Stores one element at each of a pointer's offsets."""
    if isinstance(pointer.buffer, Buffers):
        for own, threads in _by_buffer(pointer, pointer.buffer, enabled):
            store(machine, own, values, threads)
        return
    access = _Access(machine, pointer, values.itemsize, enabled, "writes")
    units = np.ascontiguousarray(access.chosen(values)).view(access.data.dtype)
    if shadow := access.shadow:
        stamps = machine.stamps[access.threads]
        changes = (access.data[access.cells] != units) | (access.unwritten[access.cells] != 0)
        access.note(shadow.write(access.addresses, access.unit, stamps, changes))
    access.data[access.cells], access.unwritten[access.cells] = units, 0
    if shadow and (is_lost := access.data[access.cells] != units).any():
        access.note(shadow.overwritten(access.addresses, access.unit, stamps, is_lost))


def _by_buffer(pointer: Pointer, buffers: Buffers, enabled: Array | None) -> Iterator[tuple[Pointer, Array]]:
    for buffer, threads in buffers.masks.items():
        yield (
            pointer._replace(buffer=buffer),
            threads if enabled is None else np.logical_and(*aligned(threads, enabled)),
        )


def atomic_turns(machine: "ThreadMachine", pointer: Pointer, enabled: Array | None = None) -> list[Array]:
    """Splits the elements of an atomic update into masks, in none of which an address comes twice."""
    if not isinstance(pointer.buffer, Buffer):
        raise CannotEvaluate(f"{machine.op.name} goes through a pointer that it cannot follow")
    masks = [mask for mask in (machine.mask, enabled) if mask is not None]
    copies, offsets, *masks = np.broadcast_arrays(*aligned(copy_of(machine, pointer), pointer.offset, *masks))
    left, turns = np.logical_and.reduce([np.ones(offsets.shape, bool), *masks]), []
    while len(positions := np.flatnonzero(left)):
        keys = copies.ravel()[positions] << 40 | offsets.ravel()[positions]
        turn = np.zeros(offsets.shape, bool)
        turn.flat[positions[np.unique(keys, return_index=True)[1]]] = True
        turns.append(turn)
        left = left & ~turn
    return turns


def copy_of(machine: "ThreadMachine", pointer: Pointer) -> Array:
    """Says which copy of a buffer each thread sees."""
    space, grid = pointer.buffer.space if isinstance(pointer.buffer, Buffer) else Space.PRIVATE, machine.grid
    if space is Space.GLOBAL:
        return np.zeros_like(grid.threads)
    return grid.threads if space is Space.PRIVATE else grid.workgroup_position
