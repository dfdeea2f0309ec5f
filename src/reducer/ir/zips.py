"""Zip files whose members are read in place, as views of the mapped file."""

import io
import struct
import zipfile
from typing import IO, Any

from reducer.ir.types import Array

#: A member's local header ends with the lengths of the name and the extra field that follow it.
_LOCAL_HEADER = struct.Struct("<4s22xHH")


class _ArrayFile(io.RawIOBase):
    """Reads an array of bytes as a file. `io.BytesIO` would copy it."""

    def __init__(self, raw: Array) -> None:
        self._raw, self._position = raw, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._raw.size)[whence]) < 0:
            raise OSError("an offset points before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        piece = self._raw[self._position : self._position + len(buffer)]
        buffer[: piece.size] = piece.data
        self._position += piece.size
        return piece.size


def as_file(raw: Array) -> IO[bytes]:
    """Opens an array of bytes for reading."""
    return io.BufferedReader(_ArrayFile(raw))


def is_stored(member: zipfile.ZipInfo) -> bool:
    """Says whether a member's bytes lie in the file as they are: neither compressed nor encrypted."""
    return member.compress_type == zipfile.ZIP_STORED and not member.flag_bits & 1


def stored_bytes(raw: Array, member: zipfile.ZipInfo) -> Array:
    """Gives a stored member as a view of its zip file's bytes. Raises `zipfile.BadZipFile`."""
    header = raw[member.header_offset :][: _LOCAL_HEADER.size].tobytes()
    if is_stored(member) and len(header) == _LOCAL_HEADER.size:
        magic, name, extra = _LOCAL_HEADER.unpack(header)
        view = raw[member.header_offset + len(header) + name + extra :][: member.file_size]
        if magic == b"PK\3\4" and view.size == member.file_size:
            return view
    raise zipfile.BadZipFile(f"{member.filename} is not stored whole")
