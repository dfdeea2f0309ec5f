"""Arrays in .npz files. Nothing is ever unpickled."""

import io
import math
import re
import tokenize
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

from reducer.errors import BadInput
from reducer.ir import zips
from reducer.ir.data import Data, storable
from reducer.ir.limits import check_tensor_bytes
from reducer.ir.types import ELEMENTS, Array, Type

_CHUNK_BYTES = 1 << 22


def save(path: Path, prefix: str, arrays: Sequence[Data]) -> None:
    """Writes an .npz file, byte for byte the same for the same arrays."""
    with zipfile.ZipFile(path, "w") as archive:
        for index, data in enumerate(arrays):
            entry = zipfile.ZipInfo(f"{prefix}{index}.npy")
            entry.compress_type = zipfile.ZIP_DEFLATED if data.is_splat else zipfile.ZIP_STORED
            with archive.open(entry, "w", force_zip64=data.array.nbytes >= 1 << 31) as file:
                header = {"descr": storable(data.array).dtype.str, "fortran_order": False, "shape": data.shape}
                np.lib.format.write_array_header_1_0(file, header)
                file.writelines(data.chunks())


def read_array(file: IO[bytes], name: str, raw: Array | None = None) -> Array:
    """Reads one .npy array. Its header is checked before anything is allocated.

    Given the file's bytes as `raw`, the array is a view of them.
    """
    start = file.tell()
    try:
        version = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        if dtype.hasobject:
            raise BadInput(f"{name} holds Python objects, which are never unpickled; save plain arrays")
        check_tensor_bytes(size := math.prod(shape) * dtype.itemsize, name)
        if raw is None or size <= 0:
            file.seek(start)
            array = np.lib.format.read_array(file, allow_pickle=False)
        else:
            array = raw[file.tell() :][:size].view(dtype).reshape(shape, order="F" if is_fortran else "C")
            file.seek(size, io.SEEK_CUR)
    except (ValueError, EOFError, tokenize.TokenError, SyntaxError) as error:
        raise BadInput(f"{name} is not a whole .npy array: {error}") from None
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def load_named(path: Path, raw: Array | None = None) -> dict[str, Array]:
    """Reads every array, by its name. Given the file's bytes as `raw`, those not compressed are views of them."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = {member.removesuffix(".npy"): member for member in archive.namelist()}
            return {name: _member(archive, member, f"{name} in {path.name}", raw) for name, member in names.items()}
    except FileNotFoundError:
        raise BadInput(f"{path.name} does not exist") from None
    except (zipfile.BadZipFile, IsADirectoryError, zlib.error, EOFError, RuntimeError) as error:
        raise BadInput(f"{path.name} is not a whole .npz file: {error}") from None


def in_numbered_order(names: Sequence[str]) -> list[str] | None:
    """Sorts names that differ only in a number at their end, such as `arg0` or `arr_1`."""
    numbered = [match for name in names if (match := re.fullmatch(r"(\D*)(\d{1,9})", name))]
    if len(numbered) < len(names) or len({match[1] for match in numbered}) > 1:
        return None
    return [match[0] for match in sorted(numbered, key=lambda match: int(match[2]))]


def load(path: Path, raw: Array | None = None) -> list[Array]:
    """Reads the arrays in the order of the numbers in their names, or else as they are stored."""
    arrays = load_named(path, raw)
    return [arrays[name] for name in in_numbered_order(list(arrays)) or arrays]


def _member(archive: zipfile.ZipFile, member: str, name: str, raw: Array | None) -> Array:
    info = archive.getinfo(member)
    with archive.open(info) as file:
        if raw is None or not zips.is_stored(info):
            return read_array(file, name)
        # Reading to the end checks the CRC.
        while file.read(_CHUNK_BYTES):
            pass
    stored = zips.stored_bytes(raw, info)
    return read_array(zips.as_file(stored), name, stored)


def from_storable(array: Array, type: Type) -> Array:
    """Turns raw bits into the type that the signature names."""
    is_exotic = type.is_tensor and type.dtype.type.__module__ != "numpy"
    if is_exotic and array.dtype.kind in "uV" and array.itemsize == type.dtype.itemsize:
        return array.view(type.dtype)
    return array


def load_results(path: Path, types: Sequence[Type]) -> tuple[Data, ...]:
    """Reads one array for each result."""
    arrays = [from_storable(array, type) for array, type in zip(load(path), [*types, *types[-1:]])]
    if len(arrays) != len(types) or any(array.dtype not in ELEMENTS for array in arrays):
        raise BadInput(f"{path.name} does not hold one array of numbers for each of the {len(types)} results")
    return tuple(map(Data, arrays))
