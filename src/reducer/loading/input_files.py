"""The files of one list of `--input`s, read as iree-run-module reads them.

`@` starts at the beginning of a file, `+` goes on where the last value from it ended, and `*` takes all that is left.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from reducer.errors import BadInput
from reducer.ir import Array, Shape, npz
from reducer.ir.data import mapped
from reducer.ir.types import is_packed

#: A larger file is mapped and not read. Low, because a model's weights may come as a file each.
_LARGE_FILE_BYTES = 1 << 20


def mapped_if_large(path: Path) -> Array | None:
    """Maps a file's bytes, unless it is small."""
    return mapped(path) if path.is_file() and path.stat().st_size > _LARGE_FILE_BYTES else None


class InputFiles:
    """Knows how far each file has been read."""

    def __init__(self) -> None:
        self._positions: dict[Path, int] = {}

    def _place(self, value: str) -> tuple[Path, int]:
        path = Path(value[1:])
        return path, 0 if value.startswith("@") else self._positions.get(path, 0)

    def arrays(self, value: str) -> Iterator[Array]:
        """Reads from an .npy file, given as `@a.npy`, `+a.npy` or `*a.npy`."""
        path, start = self._place(value)
        raw = mapped_if_large(path)
        with path.open("rb") as file:
            file.seek(start)
            if not value.startswith("*"):
                if start and not file.peek(1):
                    raise BadInput(f"{path} has no array left for --input={value[0]}{path.name}")
                yield npz.read_array(file, path.name, raw)
            while value.startswith("*") and file.peek(1):
                yield npz.read_array(file, path.name, raw)
            self._positions[path] = file.tell()

    def raw(self, value: str, shape: Shape, element: str, count: int) -> Array:
        """Reads the `count` bytes of a tensor from a file, given as `@a.bin` or `+a.bin`."""
        (path, start), type = self._place(value), "x".join([*map(str, shape), element])
        left = path.stat().st_size - start
        # That many are a sign that packed elements were saved one to a byte.
        is_unpacked = is_packed(element) and start == 0 and count < left == math.prod(shape)
        if left < count or is_unpacked:
            raise BadInput(f"{path} has {left:,} bytes{' left' if start else ''}, but {type} takes {count:,}")
        with path.open("rb") as file:
            if file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
                raise BadInput(f"with {type}= before it, the header of {path} is read as data; write @{path}")
        self._positions[path] = start + count
        whole = mapped_if_large(path)
        return np.fromfile(path, np.uint8, count, offset=start) if whole is None else whole[start : start + count]

    def unread(self) -> dict[Path, int]:
        """Counts the bytes that are left, in each file that has some."""
        left = {path: path.stat().st_size - position for path, position in self._positions.items()}
        return {path: count for path, count in left.items() if count}
