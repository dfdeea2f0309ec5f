"""Tensor values, held once and shared by reference between cases."""

import hashlib
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reducer.ir.types import DTYPES, ELEMENTS, Array, Shape, is_complex, is_inexact
from reducer.lazy import cached_property

_CHUNK_BYTES = 1 << 24


class FileSlice(NamedTuple):
    """Where in a file an array's raw bytes lie."""

    path: Path
    offset: int


class _MappedFile(np.memmap[Any, Any]):
    """A mapping that remembers which file it is of, since another may take that file's name."""

    status: os.stat_result


def mapped(path: Path) -> Array:
    """Maps a file's bytes for reading. `Data` that is a view of them knows its `file_slice`."""
    if not (status := path.stat()).st_size:
        return np.zeros(0, np.uint8)
    mapping = _MappedFile(path.absolute(), np.uint8, "r")
    mapping.status = status
    return np.asarray(mapping)


class Data:
    """A read-only array that is equal to, and hashes like, any other with the same bits."""

    def __init__(self, array: Any) -> None:
        self.array: Array = np.asarray(array).view()
        self.array.flags.writeable = False

    @classmethod
    def filled(cls, shape: Shape, element: str, value: float) -> "Data":
        """Makes one value everywhere, which takes no memory."""
        return cls(np.broadcast_to(np.array(value).astype(DTYPES[element]), shape))

    @property
    def shape(self) -> Shape:
        """The array's shape."""
        return tuple(self.array.shape)

    @property
    def element(self) -> str:
        """The element type, as MLIR spells it."""
        return ELEMENTS[self.array.dtype]

    def chunks(self) -> Iterator[bytes]:
        """Yields the raw bytes, a piece at a time, so that large weights are never copied whole."""
        step = _CHUNK_BYTES // self.array.itemsize
        flat = self.array.reshape(-1) if self.array.flags.c_contiguous else self.array.flat
        for start in range(0, self.array.size, step):
            yield flat[start : start + step].tobytes()
        self._release_pages()

    @cached_property
    def _mapping(self) -> "np.memmap[Any, Any] | None":
        """The read-only mapping of a whole file, if the array is a view of one."""
        owner: object = self.array
        while isinstance(owner, np.ndarray) and not isinstance(owner.base, mmap.mmap):
            owner = owner.base
        return owner if isinstance(owner, np.memmap) and owner.mode == "r" else None

    @property
    def file_slice(self) -> FileSlice | None:
        """Where the raw bytes lie, if they are a run of a `mapped` file that is still there."""
        mapping = self._mapping
        if not isinstance(mapping, _MappedFile) or not self.array.flags.c_contiguous:
            return None
        path = Path(str(mapping.filename))
        if not path.exists() or not os.path.samestat(path.stat(), mapping.status):
            return None
        return FileSlice(path, self.array.ctypes.data - mapping.ctypes.data)

    def _release_pages(self) -> None:
        """Lets go of the memory of a mapped file that has been read through."""
        if self._mapping is not None and self.array.nbytes >= _CHUNK_BYTES // 16:
            pages: Any = self._mapping.base
            pages.madvise(mmap.MADV_DONTNEED)

    @cached_property
    def first(self) -> bytes:
        """The bytes of the first element."""
        return self.array.flat[:1].tobytes()

    @cached_property
    def is_splat(self) -> bool:
        """Whether all elements have the same bits."""
        if not any(self.array.strides):
            return self.array.size > 0
        width = self.array.itemsize
        if self.array.size == 0 or self.array.flat[self.array.size - 1 :].tobytes() != self.first:
            return False
        return all(chunk == self.first * (len(chunk) // width) for chunk in self.chunks())

    @cached_property
    def digest(self) -> str:
        """Identifies the shape, the type and the bits."""
        hashed = hashlib.sha256(f"{self.shape}{self.element}".encode())
        for chunk in [self.first] if self.is_splat else self.chunks():
            hashed.update(chunk)
        return hashed.hexdigest()[:24]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Data) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Data({self.array!r})"


def wide(array: Array) -> Array:
    """Gives the same numbers in a type that NumPy can compute with."""
    element = ELEMENTS[array.dtype]
    if is_inexact(element):
        with np.errstate(invalid="ignore"):
            return array.astype(np.complex128 if is_complex(element) else np.float64)
    return array.astype(np.uint64 if element == "ui64" else np.int64)


def cast(array: Any, element: str) -> Array:
    """Converts without a warning. Imaginary parts are dropped."""
    array = np.asarray(array)
    if np.iscomplexobj(array) and not is_complex(element):
        array = array.real
    with np.errstate(all="ignore"):
        return np.asarray(wide(array).astype(DTYPES[element]))


def as_element(data: Data, element: str) -> Data:
    """Converts data to an element type, unless it has that type."""
    return data if data.element == element else Data(cast(data.array, element))


def storable(array: Array) -> Array:
    """Gives an array as an .npz file holds it: a type that NumPy cannot store is its raw bits."""
    return array if array.dtype.type.__module__ == "numpy" else array.view(f"u{array.itemsize}")
