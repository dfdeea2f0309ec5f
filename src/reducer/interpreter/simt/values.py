"""The values of many threads at once.

A scalar or a vector is an array whose first axis is the thread's. That axis has size 1 where all threads agree.
An LLVM struct or array is a tuple.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from reducer.interpreter.values import CannotEvaluate, dtype_of, layout_of, stored, width
from reducer.ir import Array, Shape, Value

if TYPE_CHECKING:
    from reducer.interpreter.simt.memory import Buffer

ZERO, ONE = np.zeros(1, np.int64), np.ones(1, np.int64)
#: Each byte of what nothing has written. As a float it is a NaN, which spreads.
GARBAGE = 0xFF


class Tensors(NamedTuple):
    """A tensor for each thread. Their sizes may differ."""

    distinct: Sequence[Array]
    #: Each thread's position in `distinct`.
    which: Array = ZERO

    @classmethod
    def unstacked(cls, array: Array) -> "Tensors":
        """Takes the threads' tensors from the first axis of an array."""
        return cls([array[thread, ...] for thread in range(len(array))], np.arange(len(array)))

    def stacked(self) -> Array:
        """Undoes `unstacked`."""
        return np.stack(self.distinct)[self.which]

    def of(self, thread: int) -> Array:
        """Gives one thread's tensor."""
        return self.distinct[int(of_thread(self.which, thread))]


class Window(NamedTuple):
    """The bytes that a range-checked pointer reaches. Beyond them a load gives 0, and a store is dropped."""

    start: Array
    length: Array


@dataclass(frozen=True, eq=False)
class Buffers:
    """The buffers of a pointer whose threads point into different ones, each with the mask of its threads."""

    masks: "Mapping[Buffer, Array]"


class Pointer(NamedTuple):
    """A byte of a buffer. In private or shared memory, it is that of the thread's or the workgroup's own copy."""

    buffer: "Buffer | Buffers | None"
    offset: Array = ZERO
    window: Window | None = None

    def plus(self, count: Any) -> "Pointer":
        """Moves it by a number of bytes."""
        return Pointer(self.buffer, np.add(*aligned(self.offset, np.atleast_1d(count))), self.window)


class MemRef(NamedTuple):
    """A strided view. Its offset and strides count elements."""

    base: Pointer
    offset: Array
    sizes: tuple[Array, ...]
    strides: tuple[Array, ...]
    element: str

    @classmethod
    def contiguous(cls, base: Pointer, sizes: Sequence[Array], element: str, offset: Array = ZERO) -> "MemRef":
        """Makes a view in row-major order."""
        strides = tuple(math.prod(sizes[axis + 1 :], start=ONE) for axis in range(len(sizes)))
        return cls(base, offset, tuple(sizes), strides, element)


def uniform(number: Any, element: str = "index") -> Array:
    """Gives all threads one scalar."""
    return stored([number], element)


def of_thread(array: Array, thread: int) -> Array:
    """Gives one thread's scalar or vector."""
    return array[thread if len(array) > 1 else 0, ...]


def with_rank(array: Array, rank: int) -> Array:
    """Appends axes of size 1, so that a thread's scalar goes with each element of its vector."""
    return array.reshape(array.shape + (1,) * (rank - array.ndim)) if array.ndim < rank else array


def aligned(*arrays: Array) -> list[Array]:
    """Gives arrays the same rank by `with_rank`."""
    rank = max(array.ndim for array in arrays)
    return [with_rank(array, rank) for array in arrays]


def for_as_many_threads(*arrays: Array) -> list[Array]:
    """Broadcasts the threads' axis alone."""
    count = max(map(len, arrays))
    return [array if len(array) == count else np.broadcast_to(array, (count, *array.shape[1:])) for array in arrays]


def static_shape(value: Value) -> Shape:
    """Gives the sizes of a vector, or none for a scalar."""
    return tuple(size or 0 for size in layout_of(value.type).sizes)


def garbage(shape: Shape, element: str) -> Array:
    """Makes elements that nothing has written."""
    dtype = dtype_of(element)
    byte = GARBAGE >> max(8 - width(element), 0)
    return np.broadcast_to(np.full(dtype.itemsize, byte, np.uint8).view(dtype).reshape(()), shape)


def differs_in_bits(first: Array, second: Array) -> Array:
    """Says which elements are not the very same."""
    return np.asarray(first.view(f"V{first.itemsize}") != second.view(f"V{second.itemsize}"))


def merged(mask: Array, new: Any, old: Any) -> Any:
    """Gives the threads of a mask one value, and the others another. None stands for any value."""
    if new is old or old is None or new is None:
        return old if new is None else new
    if isinstance(new, np.ndarray):
        if len(new) == len(old) == 1 and new.tobytes() == old.tobytes():
            return new
        return np.where(*aligned(mask, new, old))
    if isinstance(new, Tensors):
        used, which = np.unique(np.where(mask, new.which + len(old.distinct), old.which), return_inverse=True)
        both = [*old.distinct, *new.distinct]
        return Tensors([both[position] for position in used], which)
    if isinstance(new, Pointer) and new.buffer and old.buffer and new.buffer is not old.buffer:
        if (new.window is None) != (old.window is None):
            raise CannotEvaluate("it has no pointer that is range-checked in only some threads")
        buffers = _merged_buffers(mask, new.buffer, old.buffer)
        return Pointer(buffers, merged(mask, new.offset, old.offset), merged(mask, new.window, old.window))
    if isinstance(new, tuple):
        parts = [merged(mask, *pair) for pair in zip(new, old)]
        return tuple(parts) if type(new) is tuple else type(new)(*parts)
    return new


def _merged_buffers(mask: Array, new: "Buffer | Buffers", old: "Buffer | Buffers") -> Buffers:
    masks: dict[Buffer, Array] = {}
    for taken, given in ((mask, new), (~mask, old)):
        for buffer, own in (given.masks if isinstance(given, Buffers) else {given: taken}).items():
            masks[buffer] = masks.get(buffer, False) | (own & taken)
    return Buffers(masks)


def bitcast(array: Array, old: str, new: str, shape: Shape) -> Array:
    """Reads each thread's bits as another type. The first element has the lowest ones."""
    flat, dtype = np.ascontiguousarray(array).reshape(len(array), -1), dtype_of(new)
    if width(old) == 8 * flat.itemsize and width(new) == 8 * dtype.itemsize:
        return flat.view(dtype).reshape(len(array), *shape)
    bits = np.unpackbits(flat[..., None].view(np.uint8), axis=-1, count=width(old), bitorder="little")
    fields = np.zeros((len(array), math.prod(shape), 8 * dtype.itemsize), np.uint8)
    wanted = fields.shape[1] * width(new)
    bits = bits.reshape(len(array), -1)[:, :wanted]
    fields[..., : width(new)] = np.pad(bits, ((0, 0), (0, wanted - bits.shape[1]))).reshape(len(array), -1, width(new))
    result = np.packbits(fields, axis=-1, bitorder="little").view(dtype).reshape(len(array), *shape)
    return stored(result, new) if dtype == np.int64 else result
