"""The user's own inputs: read, and fitted to the entry function's arguments."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from reducer.errors import BadInput
from reducer.ir import Array, Data, Type, Value, npz, packing
from reducer.ir.data import cast, wide
from reducer.ir.limits import check_tensor_bytes
from reducer.ir.types import (
    COMPLEX_NAMES,
    DTYPES,
    ELEMENTS,
    bit_width,
    integer_range,
    is_complex,
    is_inexact,
    is_integer,
    is_packed,
)
from reducer.loading.input_files import InputFiles, mapped_if_large

#: An .npz file, arrays by their names, or one entry for each argument: an array, or text as iree-run-module spells it.
Given = Path | Sequence[Any] | Mapping[str, Any]
ELEMENT_NAMED = {**{name: name for name in DTYPES}, **{short: element for element, short in COMPLEX_NAMES.items()}}
_NO_VALUE = ("(null)", "(ignored)")
#: IREE reads integers as C does, so `010` is eight.
_INTEGER = re.compile(r"([-+]?)(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|(\d+))(?:\.0*)?[uUlL]*")
_HEX_FLOAT = re.compile(r"[-+]?0[xX].*")


def fitted(
    given: Given, arguments: Sequence[Value], notice: Callable[[str], None], names: Sequence[str] = ()
) -> tuple[Data, ...]:
    """Reads the user's inputs, and gives them the arguments' types. Raises `BadInput`."""
    arrays = _arrays(given, arguments, names, notice)
    if len(arrays) != len(arguments):
        raise BadInput(
            f"the function takes {len(arguments)} arguments ({_types(arguments)}), but {len(arrays)} inputs were given"
        )
    return tuple(_fitted(f"arg{i}", array, value, notice) for i, (array, value) in enumerate(zip(arrays, arguments)))


def expected_results(given: Given, results: Sequence[Value], names: Sequence[str] = ()) -> tuple[Data | None, ...]:
    """Reads the results that the user says are right, and rounds them to the results' types. Raises `BadInput`.

    One that is ignored is None.
    """
    arrays = _arrays(given, results, names, lambda text: None)
    if len(arrays) != len(results):
        raise BadInput(
            f"the function has {len(results)} results ({_types(results)}), but {len(arrays)} were given as expected"
        )
    return tuple(
        None if array is None else _expected(position, array, value)
        for position, (array, value) in enumerate(zip(arrays, results))
    )


def _expected(position: int, array: Array, result: Value) -> Data:
    type, array = result.type, _from_bits(array, result.type)
    if array.dtype not in ELEMENTS or not type.is_tensor or not type.admits(array.shape):
        raise BadInput(f"expected result {position} is {array.dtype}{list(array.shape)}, but the function gives {type}")
    return Data(cast(array, type.element))


def _from_bits(array: Array, type: Type) -> Array:
    """Gives raw bits, and elements of no stated type, the type that the signature names."""
    is_opaque = array.dtype.type is np.void and type.is_tensor and array.itemsize == type.dtype.itemsize
    return array.view(type.dtype) if is_opaque else npz.from_storable(array, type)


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


def _arrays(
    given: Given, values: Sequence[Value], names: Sequence[str], notice: Callable[[str], None]
) -> Sequence[Array | None]:
    only = given[0] if isinstance(given, Sequence) and len(given) == 1 else None
    if isinstance(given, Sequence) and isinstance(only, str) and re.fullmatch(r"@.*\.npz", only):
        given = Path(given[0][1:])
    try:
        if isinstance(given, Path):
            if given.suffix == ".npy":
                return list(InputFiles().arrays(f"*{given}"))
            return _in_order(npz.load_named(given, mapped_if_large(given)), values, names)
        if isinstance(given, Mapping):
            return _in_order(given, values, names)
        return _listed(given, len(values), notice)
    except OSError as error:
        raise BadInput(f"cannot read {error.filename}: {error.strerror}") from None


def _listed(given: Sequence[Any], count: int, notice: Callable[[str], None]) -> list[Array | None]:
    files, arrays = InputFiles(), list[Array | None]()
    for item in given:
        if not isinstance(item, str):
            arrays.append(np.asarray(item))
        elif (text := item.strip().strip("\"'")) in _NO_VALUE:
            arrays.append(None)
        else:
            # `&` asks for the buffer without its view.
            arrays += _spelled(text.removeprefix("&"), files)
            # Where nothing else could give the values that are missing, `@` takes every array of its file.
            if text.startswith("@") and len(given) < count and not text.endswith(".npz") and not _reads_on(given):
                arrays += files.arrays(f"*{text[1:]}")
    for path, left in files.unread().items():
        notice(f"the last {left:,} bytes of {path.name} are not read")
    return arrays


def _reads_on(given: Sequence[Any]) -> bool:
    return any(isinstance(item, str) and item.strip(" \"'").startswith(("+", "*")) for item in given)


def _fitted(name: str, array: Array | None, argument: Value, notice: Callable[[str], None]) -> Data:
    type = argument.type
    if not type.is_tensor:
        return Data(np.zeros(0, np.float32))
    if array is None:
        raise BadInput(f"{name} is null, but the function takes {type}")
    array = _from_bits(array, type)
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


def _spelled(text: str, files: InputFiles) -> Iterator[Array]:
    if opaque := re.fullmatch(r"((?:\d+x)*)\*(8|16|32|64)(=.*)?", text, re.DOTALL):
        bits = opaque[3] or ""
        if not bits.startswith(("=@", "=+")):
            bits = re.sub(r"\w+", lambda word: _little_endian(word[0], int(opaque[2])), bits)
        yield from (array.view(f"V{array.itemsize}") for array in _spelled(f"{opaque[1]}ui{opaque[2]}{bits}", files))
        return
    if _names_a_file(text, "@+*"):
        path = Path(text[1:])
        yield from npz.load(path, mapped_if_large(path)) if path.suffix == ".npz" else files.arrays(text)
        return
    match = re.fullmatch(r"((?:\d+x)*)s?(\w+)(?:=(.*))?", text, re.DOTALL)
    if match is None or match[2] not in ELEMENT_NAMED:
        try:
            yield np.asarray(_integer(text) if re.fullmatch(r"[-+]?(\d+|0x\w+)", text) else np.float32(_float(text)))
        except ValueError:
            raise BadInput(f"cannot read --input={text[:80]}; write @a.npy, 2x3xf32=1 or 4xf32=@a.bin") from None
        return
    shape, element, values = tuple(map(int, match[1].split("x")[:-1])), ELEMENT_NAMED[match[2]], match[3] or "0"
    count = math.prod(shape)
    check_tensor_bytes(count * DTYPES[element].itemsize, f"--input={match[1]}{match[2]}")
    if _names_a_file(values, "@+"):
        yield packing.from_bytes(files.raw(values, shape, element, packing.byte_count(shape, element)), shape, element)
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
        if is_complex(element) and all(re.fullmatch(f"[0-9a-fA-F]{{{bit_width(element) // 4}}}", w) for w in words):
            return np.frombuffer(bytes.fromhex("".join(words)), DTYPES[element])
        if is_inexact(element):
            return cast(list(map(_float, words)), element)
        whole = [_integer({"true": "1", "false": "0"}.get(word, word)) for word in words]
    except ValueError as error:
        raise BadInput(
            f"an --input of type {element} has a value that is not one: {str(error).rpartition(': ')[2]}"
        ) from None
    low, high = integer_range(element)
    if low < 0 and bit_width(element) >= 8:
        # A signless integer may be written as unsigned.
        whole = [number - 2 * (high + 1) if high < number <= 2 * high + 1 else number for number in whole]
    if outside := [number for number in whole if not low <= number <= high]:
        raise BadInput(f"an --input has the value {outside[0]}, which does not fit {element}")
    return np.array(whole, DTYPES[element] if is_integer(element) else bool)


def _names_a_file(value: str, marks: str) -> bool:
    """Says whether a value starts with one of the marks of a file, and is no list of numbers."""
    return value.startswith(tuple(marks)) and (not re.fullmatch(r"\+[-+\d.e\s,]+", value) or Path(value[1:]).is_file())


def _integer(word: str) -> int:
    if (match := _INTEGER.fullmatch(word)) is None:
        raise ValueError(repr(word))
    digits, base = next((digits, base) for digits, base in zip(match.groups()[1:], (16, 8, 10)) if digits)
    return int(match[1] + digits, base)


def _float(word: str) -> float:
    return float.fromhex(word) if _HEX_FLOAT.fullmatch(word) else float(re.sub(r"(?<=[\d.])[fF]$", "", word))


def _little_endian(digits: str, bits: int) -> str:
    """Spells as a number an element that is given as its bytes."""
    if not re.fullmatch(f"[0-9a-fA-F]{{{bits // 4}}}", digits):
        raise BadInput(
            f"an --input of type *{bits} takes {bits // 4} hexadecimal digits for each value, not {digits[:40]}"
        )
    return str(int.from_bytes(bytes.fromhex(digits), "little"))
