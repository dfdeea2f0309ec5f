"""Lifts hexadecimal weights out of a module's text before MLIR sees it.

MLIR's Python bindings cannot read a resource's data, and a gigabyte of weights should be held once, on disk.
"""

import binascii
import mmap
import re
from dataclasses import dataclass, field
from pathlib import Path

from reducer.errors import BadInput
from reducer.ir import Array
from reducer.ir.data import mapped

_CHUNK = 1 << 24
_CONSTANT = re.compile(rb"(?:constant\s+|value\s*=\s*|literal\()(dense<)$")
_RESOURCE = re.compile(rb'(?:"([^"\n]*)"|([\w$.-]+))\s*:\s*$')
_ALIGNMENT_BYTES = 4


@dataclass
class Lifted:
    """A module's text, and the data that was taken out of it."""

    text: bytes = b""
    blobs: dict[str, Array] = field(default_factory=dict)


def lift(source: bytes | mmap.mmap, store: Path) -> Lifted:
    """Takes the hexadecimal data out of text, into the file `store`."""
    pieces: list[bytes] = []
    spans: dict[str, tuple[int, int]] = {}
    position, in_resources = 0, False
    with store.open("wb") as file:
        while (start := source.find(b'"0x', position)) >= 0:
            before = source[position:start]
            in_resources = in_resources or re.search(rb"(?m)^\s*(\{-#\s*)?dialect_resources", before) is not None
            match = (_RESOURCE if in_resources else _CONSTANT).search(before[-512:])
            is_in_comment = re.match(
                rb'(?:[^"/]|"[^"]*"|/[^/])*//',
                source[source.rfind(b"\n", max(start - 4096, 0), start) + 1 or max(start - 4096, 0) : start],
            )
            if match is None or is_in_comment:
                pieces.append(before + b'"0x')
                position = start + 3
                continue
            file.write(bytes(-file.tell() % 16))
            offset, position = file.tell(), start + 3 + (2 * _ALIGNMENT_BYTES if in_resources else 0)
            while True:
                quote = source.find(b'"', position, position + _CHUNK)
                digits = source[position : position + _CHUNK if quote < 0 else quote]
                position = position + len(digits) if quote < 0 else quote + 1
                try:
                    file.write(binascii.unhexlify(digits))
                except binascii.Error:
                    line = sum(piece.count(b"\n") for piece in (*pieces, before)) + 1
                    raise BadInput(f"line {line}: the hexadecimal data is damaged or cut short") from None
                if isinstance(source, mmap.mmap):
                    source.madvise(mmap.MADV_DONTNEED)
                if quote >= 0 or not digits:
                    break
            key = (match[1] or match[2]).decode(errors="replace") if in_resources else f"lifted_{len(spans)}"
            spans[key] = offset, file.tell()
            pieces.append(before if in_resources else before[: -len(b"dense<")] + f"dense_resource<{key}".encode())
    text = b"".join([*pieces, source[position:]])
    text = re.sub(rb"(?m)^[ \t]*\{-#.*#-\}", lambda trailer: b"\n" * trailer[0].count(b"\n"), text, flags=re.DOTALL)
    raw = mapped(store)
    return Lifted(text, {key: raw[start:end] for key, (start, end) in spans.items()})
