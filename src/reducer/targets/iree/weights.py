"""Hands a large model's weights to iree-run-module without copying them: as parameters, or else through a pipe."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from reducer.ir import Case, Data
from reducer.ir.attributes import quoted
from reducer.ir.types import is_packed
from reducer.ir.verifier import stays_valid
from reducer.ir.weights import are_large, is_weight
from reducer.languages import parameters
from reducer.targets.iree.flags import narrowing, stage_flags


class WithParameters(NamedTuple):
    """A case that loads its weights from the user's archives, and the run flags that name those."""

    case: Case
    run_flags: tuple[str, ...]


def as_parameters(case: Case) -> WithParameters | None:
    """Turns the arguments that are whole entries of an archive into parameters again, if they are large."""
    if stage_flags(case.module) or not are_large(case.inputs):
        return None
    scopes: dict[Path, str] = {}
    names: dict[int, tuple[str, str]] = {}
    narrowed = narrowing(case.flags)
    for value, data in zip(case.module.body.arguments, case.inputs):
        is_stored_as_is = not (value.type.dynamic or data.element in narrowed or is_packed(data.element))
        place = data.file_slice if is_stored_as_is and is_weight(data) else None
        if place and (key := _keys(place.path).get((place.offset, data.array.nbytes))):
            names[value.id] = scopes.setdefault(place.path, f"weights{len(scopes)}"), key
    if not are_large(case.bound[id] for id in names):
        return None
    module = parameters.as_parameters(case.module, names)
    if not stays_valid(module, case.module):
        return None
    inputs = tuple(data for id, data in case.bound.items() if id not in names)
    flags = tuple(f"{parameters.FLAG}{scope}={path}" for path, scope in scopes.items())
    return WithParameters(replace(case, module=module, inputs=inputs), flags)


def _keys(file: Path) -> Mapping[tuple[int, int], str]:
    return _keys_of_version(file, file.stat().st_mtime_ns) if file.suffix in parameters.ARCHIVE_SUFFIXES else {}


@lru_cache(maxsize=64)
def _keys_of_version(archive: Path, modified: int) -> Mapping[tuple[int, int], str]:
    """Gives the key of each entry of an archive, by its offset and its length."""
    # IREE prints a key without escaping it.
    entries = ((key, entry) for key, entry in parameters.entries_of(archive) if quoted(key) == f'"{key}"')
    return {(entry.file_storage[1], entry.length): key for key, entry in entries if not entry.is_splat}


@contextmanager
def piped(arrays: Sequence[Data], pipe: Path) -> Iterator[None]:
    """Writes the arrays' bytes, one after the other, into a new named pipe for the length of the block."""
    os.mkfifo(pipe)
    # With a reader of our own the pipe opens at once, and a write fails once both readers are gone.
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    writer = pipe.open("wb")

    def feed() -> None:
        with suppress(BrokenPipeError), writer:
            for data in arrays:
                writer.writelines(data.chunks())
            writer.flush()
            # A reader that opens the pipe after its last writer has closed it would wait forever.
            has_ended.wait()

    has_ended = threading.Event()
    (feeder := threading.Thread(target=feed, daemon=True)).start()
    try:
        yield
    finally:
        has_ended.set()
        os.close(reader)
        feeder.join()
