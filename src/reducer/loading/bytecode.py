"""Lifts the resources' data out of MLIR bytecode before MLIR sees it. MLIR's BytecodeFormat.md has the layout."""

from collections.abc import Iterator

from reducer.ir import Array

_STRINGS, _RESOURCES, _RESOURCE_OFFSETS = 0, 5, 6
_IS_ALIGNED = 0x80
_BLOB_KIND = 0


class _Reader:
    """Reads bytecode's primitives in turn. Raises ValueError at the end of the data."""

    def __init__(self, raw: Array) -> None:
        self.raw, self.position = raw, 0

    @property
    def has_more(self) -> bool:
        return self.position < self.raw.size

    def take(self, count: int) -> Array:
        if not 0 <= count <= self.raw.size - self.position:
            raise ValueError("it is damaged or cut short")
        self.position += count
        return self.raw[self.position - count : self.position]

    def byte(self) -> int:
        return int(self.take(1)[0])

    def varint(self) -> int:
        """Reads a number. The zeros at the low end of the first byte count the bytes that follow."""
        if (first := self.byte()) == 0:
            return int.from_bytes(self.take(8).tobytes(), "little")
        length = (first & -first).bit_length()
        return int.from_bytes(bytes([first]) + self.take(length - 1).tobytes(), "little") >> length


def lift(raw: Array) -> tuple[bytes, dict[bytes, Array]]:
    """Gives bytecode that only declares its dialects' blobs, and those by key as views of `raw`. Raises ValueError."""
    reader = _Reader(raw)
    # The magic number, the version, and the producer's name.
    reader.take(4)
    reader.varint()
    while reader.byte():
        pass
    header, sections = raw[: reader.position].tobytes(), dict(_sections(reader))
    if not {_STRINGS, _RESOURCES, _RESOURCE_OFFSETS} <= sections.keys():
        return raw.tobytes(), {}
    offsets, kept, blobs = _without_blobs(sections[_RESOURCE_OFFSETS], sections[_RESOURCES])
    strings = _strings(_Reader(sections[_STRINGS]))
    if max(blobs, default=0) >= len(strings):
        raise ValueError("a resource has no name")
    contents = {id: data.data for id, data in sections.items()} | {_RESOURCE_OFFSETS: offsets, _RESOURCES: kept}
    pieces = (piece for id, data in contents.items() for piece in (bytes([id]), _varint(len(data)), data))
    return b"".join([header, *pieces]), {strings[key]: blob for key, blob in blobs.items()}


def _sections(reader: _Reader) -> Iterator[tuple[int, Array]]:
    while reader.has_more:
        id, length = reader.byte(), reader.varint()
        if id & _IS_ALIGNED:
            alignment = max(reader.varint(), 1)
            reader.take(-reader.position % alignment)
        yield id & ~_IS_ALIGNED, reader.take(length)


def _strings(reader: _Reader) -> list[bytes]:
    lengths = [reader.varint() for _ in range(reader.varint())]
    return [reader.take(length)[:-1].tobytes() for length in reversed(lengths)]


def _without_blobs(offset_section: Array, resource_section: Array) -> tuple[bytes, bytes, dict[int, Array]]:
    """Gives both sections anew, and the blobs by the index of their key. An entry of size 0 declares its resource."""
    offsets, resources = _Reader(offset_section), _Reader(resource_section)
    # The external groups come first. They belong to no dialect, so nothing in the module refers to them.
    external_groups = offsets.varint()
    new_offsets, kept, blobs = bytearray(_varint(0)), bytearray(), {}
    while offsets.has_more:
        provider, count = offsets.varint(), offsets.varint()
        entries = [(offsets.varint(), resources.take(offsets.varint()), offsets.byte()) for _ in range(count)]
        if external_groups:
            external_groups -= 1
            continue
        new_offsets += _varint(provider) + _varint(count)
        for key, data, kind in entries:
            if kind == _BLOB_KIND and data.size:
                blobs[key], data = _blob(_Reader(data)), data[:0]
            new_offsets += _varint(key) + _varint(data.size) + bytes([kind])
            kept += data.tobytes()
    return bytes(new_offsets), bytes(kept), blobs


def _blob(reader: _Reader) -> Array:
    _alignment, size = reader.varint(), reader.varint()
    reader.take(reader.raw.size - reader.position - size)
    return reader.take(size)


def _varint(number: int) -> bytes:
    """Encodes a number in the longest form, which holds any."""
    return b"\0" + number.to_bytes(8, "little")
