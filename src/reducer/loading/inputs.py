"""The user's own inputs: read, and fitted to the entry function's arguments."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from reducer.errors import BadInput
from reducer.ir import Array, Data, Value, npz, packing
from reducer.ir.data import cast, mapped, wide
from reducer.ir.limits import check_tensor_bytes
from reducer.ir.types import COMPLEX_NAMES, DTYPES, ELEMENTS, integer_range, is_inexact, is_integer, is_packed

#: An .npz file, arrays by their names, or one entry for each argument: an array, or text as iree-run-module spells it.
Given = Path | Sequence[Any] | Mapping[str, Any]
ELEMENT_NAMED = {**{name: name for name in DTYPES}, **{short: element for element, short in COMPLEX_NAMES.items()}}
#: A larger file is mapped and not read. Low, because a model's weights may come as a file each.
_LARGE_FILE_BYTES = 1 << 20


def fitted(
    given: Given, arguments: Sequence[Value], notice: Callable[[str], None], names: Sequence[str] = ()
) -> tuple[Data, ...]:
    """Reads the user's inputs, and gives them the arguments' types. Raises `BadInput`."""
    arrays = _arrays(given, arguments, names)
    if len(arrays) != len(arguments):
        raise BadInput(
            f"the function takes {len(arguments)} arguments ({_types(arguments)}), but {len(arrays)} inputs were given"
        )
    return tuple(_fitted(f"arg{i}", array, value, notice) for i, (array, value) in enumerate(zip(arrays, arguments)))


def expected_results(given: Given, results: Sequence[Value], names: Sequence[str] = ()) -> tuple[Data, ...]:
    """Reads the results that the user says are right, and rounds them to the results' types. Raises `BadInput`."""
    arrays = _arrays(given, results, names)
    if len(arrays) != len(results):
        raise BadInput(
            f"the function has {len(results)} results ({_types(results)}), but {len(arrays)} were given as expected"
        )
    arrays = [npz.from_storable(array, value.type) for array, value in zip(arrays, results)]
    for position, (array, value) in enumerate(zip(arrays, results)):
        if array.dtype not in ELEMENTS or not value.type.is_tensor or not value.type.admits(array.shape):
            raise BadInput(
                f"expected result {position} is {array.dtype}{list(array.shape)}, but the function gives {value.type}"
            )
    return tuple(Data(cast(array, value.type.element)) for array, value in zip(arrays, results))


def _types(values: Sequence[Value]) -> str:
    return ", ".join(str(value.type) for value in values[:8]) + (", ..." if len(values) > 8 else "")


def _in_order(arrays: Mapping[str, Any], values: Sequence[Value], names: Sequence[str]) -> list[Array]:
    """Orders arrays by the model's own names, else by number, else by type where no two are alike."""
    if names and set(names) == set(arrays):
        return [np.asarray(arrays[name]) for name in names]
    is_partly_named = bool(set(names) & set(arrays))
    if not is_partly_named and (numbered := npz.in_numbered_order(list(arrays))) is not None:
        numbers = [int(re.sub(r"\D", "", name)) for name in numbered]
        if not numbers or numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1))):
            return [np.asarray(arrays[name]) for name in numbered]
    given = list(map(np.asarray, arrays.values()))
    if len(given) == 1 and not is_partly_named:
        return given
    fitting = [[i for i, array in enumerate(given) if _has_type(array, value)] for value in values]
    if not is_partly_named and sorted(fitting) == [[i] for i in range(len(given))]:
        return [given[found] for (found,) in fitting]
    wanted = ", ".join(names[:20]) or f"arg0 to arg{len(values) - 1}"
    raise BadInput(
        f"cannot tell which array is which: they are called {', '.join(list(arrays)[:20])}, and the model has {wanted}"
    )


def _has_type(array: Array, value: Value) -> bool:
    is_inexact_array = array.dtype.kind in "fcV"
    return (
        value.type.is_tensor and value.type.admits(array.shape) and is_inexact_array == is_inexact(value.type.element)
    )


def _arrays(given: Given, values: Sequence[Value], names: Sequence[str]) -> list[Array]:
    only = given[0] if isinstance(given, Sequence) and len(given) == 1 else None
    if isinstance(given, Sequence) and isinstance(only, str) and re.fullmatch(r"@.*\.npz", only):
        given = Path(given[0][1:])
    try:
        if isinstance(given, Path):
            if given.suffix == ".npy":
                return list(_npy_arrays(given))
            return _in_order(npz.load_named(given, _mapped_if_large(given)), values, names)
        if isinstance(given, Mapping):
            return _in_order(given, values, names)
        return [array for item in given for array in (_spelled(item) if isinstance(item, str) else [np.asarray(item)])]
    except OSError as error:
        raise BadInput(f"cannot read {error.filename}: {error.strerror}") from None


def _fitted(name: str, array: Array, argument: Value, notice: Callable[[str], None]) -> Data:
    type = argument.type
    if not type.is_tensor:
        return Data(np.zeros(0, np.float32))
    array = npz.from_storable(array, type)
    if array.dtype not in ELEMENTS:
        raise BadInput(f"{name} holds {array.dtype}, which is not a type of numbers")
    if not type.admits(array.shape):
        raise BadInput(f"{name} has the shape {list(array.shape)}, but the function takes {type}")
    if array.dtype == type.dtype:
        return Data(array)
    converted = cast(array, type.element)
    same_sign = np.array_equal(wide(converted).real < 0, wide(array).real < 0)
    if not (same_sign and np.array_equal(wide(cast(converted, ELEMENTS[array.dtype])), wide(array), equal_nan=True)):
        raise BadInput(f"{name} is {array.dtype}, but the function takes {type}, and its values do not convert exactly")
    notice(f"{name} is {array.dtype}; it converts exactly to {type.element}")
    return Data(converted)


def _mapped_if_large(path: Path) -> Array | None:
    return mapped(path) if path.is_file() and path.stat().st_size > _LARGE_FILE_BYTES else None


def _npy_arrays(path: Path) -> Iterator[Array]:
    raw = _mapped_if_large(path)
    with path.open("rb") as file:
        while True:
            yield npz.read_array(file, path.name, raw)
            if not file.peek(1):
                return


def _spelled(text: str) -> Iterator[Array]:
    text = text.strip().strip("\"'")
    if text.startswith("@"):
        path = Path(text[1:])
        yield from npz.load(path, _mapped_if_large(path)) if path.suffix == ".npz" else _npy_arrays(path)
        return
    match = re.fullmatch(r"((?:\d+x)*)s?(\w+)(?:=(.*))?", text, re.DOTALL)
    if match is None or match[2] not in ELEMENT_NAMED:
        try:
            yield np.asarray(int(text) if text.lstrip("-").isdigit() else np.float32(text))
        except ValueError:
            raise BadInput(f"cannot read --input={text[:80]}; write @a.npy, 2x3xf32=1 or 4xf32=@a.bin") from None
        return
    shape, element, values = tuple(map(int, match[1].split("x")[:-1])), ELEMENT_NAMED[match[2]], match[3] or "0"
    count = math.prod(shape)
    check_tensor_bytes(count * DTYPES[element].itemsize, f"--input={match[1]}{match[2]}")
    if values.startswith("@"):
        if (size := Path(values[1:]).stat().st_size) != (wanted := packing.byte_count(shape, element)):
            raise BadInput(f"{values[1:]} has {size:,} bytes, but {match[1]}{match[2]} takes {wanted:,}")
        raw = _mapped_if_large(Path(values[1:]))
        yield packing.from_bytes(np.fromfile(values[1:], np.uint8) if raw is None else raw, shape, element)
        return
    if (array := _packed_in_hex(values, shape, element)) is not None:
        yield array
        return
    numbers = _numbers(re.findall(r"[^\s,\[\]]+", values), element)
    if numbers.size not in (1, count):
        raise BadInput(f"--input={text[:80]} has {numbers.size} values, but its shape holds {count}")
    yield np.broadcast_to(numbers.reshape(()), shape) if numbers.size == 1 else numbers.reshape(shape)


def _packed_in_hex(values: str, shape: tuple[int, ...], element: str) -> Array | None:
    """Reads packed elements as iree-run-module does: two hexadecimal digits for each byte, or for all of them."""
    words, count = re.findall(r"[^\s,\[\]]+", values), packing.byte_count(shape, element)
    if is_packed(element) and len(words) in (1, count) and all(re.fullmatch("[0-9a-fA-F]{2}", word) for word in words):
        return packing.from_bytes(
            np.resize(np.frombuffer(bytes.fromhex("".join(words)), np.uint8), count), shape, element
        )
    return None


def _numbers(words: list[str], element: str) -> Array:
    try:
        if is_inexact(element):
            return cast([float(word) for word in words], element)
        whole = [int({"true": "1", "false": "0"}.get(word, word)) for word in words]
    except ValueError as error:
        raise BadInput(
            f"an --input of type {element} has a value that is not one: {str(error).rpartition(': ')[2]}"
        ) from None
    low, high = integer_range(element)
    if outside := [number for number in whole if not low <= number <= high]:
        raise BadInput(f"an --input has the value {outside[0]}, which does not fit {element}")
    return np.array(whole, DTYPES[element] if is_integer(element) else bool)
