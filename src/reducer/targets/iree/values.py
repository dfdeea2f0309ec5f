"""Tensors as iree-run-module reads and writes them."""

import re
from pathlib import Path

import numpy as np

from reducer.ir import Array, Data, Shape, Type, packing
from reducer.ir.data import cast, wide
from reducer.ir.types import COMPLEX_NAMES, DTYPES, bit_width, is_complex, is_float, is_packed

_INLINE_ELEMENTS = 64


def spelled_type(data: Data) -> str:
    """Spells a shape and an element type as `2x3xf32`."""
    return "x".join([*map(str, data.shape), COMPLEX_NAMES.get(data.element, data.element)])


def inline(data: Data) -> str | None:
    """Gives the whole `--input` value, if it is short and exact."""
    if data.array.size == 0:
        return spelled_type(data)
    if is_packed(data.element):
        raw = packed(data)
        digits = (raw.array[:1] if raw.is_splat else raw.array[: _INLINE_ELEMENTS + 1]).tobytes().hex(" ")
        return f"{spelled_type(data)}={digits}" if raw.is_splat or raw.array.size <= _INLINE_ELEMENTS else None
    values = data.array.flat[:1] if data.is_splat else data.array.reshape(-1)
    has_decimal_form = not is_complex(data.element) and bit_width(data.element) >= (16 if is_float(data.element) else 8)
    if values.size > _INLINE_ELEMENTS or not has_decimal_form or not np.isfinite(wide(values)).all():
        return None
    exact = cast(values, "f64" if data.element == "f64" else "f32") if is_float(data.element) else wide(values)
    return f"{spelled_type(data)}={' '.join(str(number).removesuffix('.0') for number in exact)}"


def input_flag(data: Data, path: object, reads_on: bool = False) -> str:
    """Spells the flag for an input whose packed bytes lie in a file: at its start, or after the last input's."""
    file = f"{'+' if reads_on else '@'}{path}"
    return f"--input={spelled_type(data)}={file}" if data.array.size else f"--input={spelled_type(data)}"


def packed(data: Data) -> Data:
    """Gives data whose raw bytes are the tensor's buffer."""
    return Data(packing.to_bytes(data)) if is_packed(data.element) else data


def output_suffix(element: str) -> str:
    """Chooses a result's file type. An .npy file also tells the shape, but only holds NumPy's own types."""
    return ".npy" if DTYPES[element].type.__module__ == "numpy" else ".bin"


def read_output(path: Path, type: Type) -> Array:
    """Reads a result that the tool has written."""
    if path.suffix == ".npy":
        array: Array = np.load(path, mmap_mode="r" if path.stat().st_size > 32 << 20 else None)
        # The runtime calls every integer signed, and a boolean a byte.
        same_width = array.dtype.kind in "iub" and array.itemsize == type.dtype.itemsize
        return (array.view("u1") != 0 if type.element == "i1" else array.view(type.dtype)) if same_width else array
    raw = np.fromfile(path, np.uint8)
    if is_packed(type.element) and raw.size == type.size:
        # Up to 3.11 the tool writes a byte for each element, of which the packed ones come first.
        raw = raw[: packing.byte_count(type.shape, type.element)]
    fits = raw.size == packing.byte_count(type.shape, type.element)
    shape = type.shape if fits else (8 * raw.size // packing.storage_bits(type.element),)
    return packing.from_bytes(raw, shape, type.element)


def hides_shape(type: Type) -> bool:
    """Says whether neither a result's type nor its file tells its shape."""
    return output_suffix(type.element) == ".bin" and bool(type.dynamic)


def printed_shapes(output: str) -> dict[int, Shape]:
    """Reads the shapes of the results that the tool has printed, by their positions."""
    found = re.findall(r"^result\[(\d+)\]: hal\.buffer_view\n((?:\d+x)*)", output, re.MULTILINE)
    return {int(position): tuple(map(int, sizes.split("x")[:-1])) for position, sizes in found}


def compiled_elements(binary: Path, function: str) -> tuple[list[str], list[str]] | None:
    """Gives the element types of the arguments and results, as the compiled module declares them."""
    with binary.open("rb") as file:
        head = file.read(8 << 20)
    match = re.search(
        rb"func @" + re.escape(function.encode(errors="surrogateescape")) + rb"\(([^\0]*)\) -> \(([^\0]*)\)\0", head
    )
    if match is None:
        return None
    element = r"%\w+: tensor<(?:[\d?]+x)*(complex<\w+>|\w+)>"
    return re.findall(element, match[1].decode()), re.findall(element, match[2].decode())
