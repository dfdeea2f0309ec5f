"""The tensors in what `torch.save` writes, found without unpickling it.

`pickletools` decodes the opcodes, and they are followed only as far as they spell containers and plain tensors. A name
in the pickle stays a string: nothing is imported, looked up or called.
"""

import math
import pickletools
import zipfile
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from reducer.ir import Array, limits, zips
from reducer.ir.types import DTYPES

_STORAGE_ELEMENTS = {
    **{"Bool": "i1", "Byte": "ui8", "Char": "i8", "Short": "i16", "Int": "i32", "Long": "i64"},
    **{"BFloat16": "bf16", "Half": "f16", "Float": "f32", "Double": "f64"},
    **{"ComplexFloat": "complex<f32>", "ComplexDouble": "complex<f64>"},
}
#: Newer types have no storage class, and are named as in NumPy.
_DTYPE_NAMED = {
    **{f"torch.{name}Storage": DTYPES[element] for name, element in _STORAGE_ELEMENTS.items()},
    **{f"torch.{dtype.name}": dtype for dtype in DTYPES.values()},
}
_LITERALS = frozenset(
    "BININT BININT1 BININT2 LONG1 BINFLOAT BINUNICODE SHORT_BINUNICODE BINBYTES SHORT_BINBYTES NONE".split()
)
_TUPLE_LENGTHS = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


class NeedsPickle(Exception):
    """The data is more than containers and plain tensors. The message says what it holds."""


class _Name(NamedTuple):
    """A class or a function that the pickle names."""

    text: str


class _Storage(NamedTuple):
    """A storage's bytes, and the name of its class."""

    raw: Array
    name: _Name


def strided(raw: Array, dtype: np.dtype[Any], offset: int, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """Gives a tensor as a view of its storage. The offset and the strides count elements. Raises ValueError."""
    if len(shape) != len(strides) or not all(type(n) is int and n >= 0 for n in (offset, *shape, *strides)):
        raise ValueError("a tensor's sizes or strides are not valid")
    limits.check_tensor_bytes(math.prod(shape) * dtype.itemsize, f"a tensor of shape {list(shape)}")
    if 0 in shape:
        return np.zeros(shape, dtype)
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides))
    if (last + 1) * dtype.itemsize > raw.size:
        raise ValueError(f"a tensor of shape {list(shape)} lies past the end of its data")
    return np.ndarray(shape, dtype, raw, offset * dtype.itemsize, [stride * dtype.itemsize for stride in strides])


def read(raw: Array) -> Any:
    """Gives the saved containers, with views of `raw` for their tensors. Raises `NeedsPickle` or ValueError."""
    try:
        with zipfile.ZipFile(zips.as_file(raw)) as archive:
            members = {info.filename.partition("/")[2]: zips.stored_bytes(raw, info) for info in archive.infolist()}
        if "byteorder" in members and members["byteorder"].tobytes() != b"little":
            raise ValueError("it was saved on a big-endian machine")
        return _value(members["data.pkl"].tobytes(), members)
    except (zipfile.BadZipFile, LookupError, TypeError, AttributeError, OverflowError):
        raise ValueError("it is not as torch.save writes it") from None


def _value(pickled: bytes, members: dict[str, Array]) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def pop_from(start: int) -> list[Any]:
        items, stack[start:] = stack[start:], []
        return items

    for opcode, argument, _ in pickletools.genops(pickled):
        match opcode.name:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case name if name in _LITERALS:
                stack.append(argument)
            case "NEWTRUE" | "NEWFALSE":
                stack.append(opcode.name == "NEWTRUE")
            case "MARK":
                marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT":
                memo[argument] = stack[-1]
            case "MEMOIZE":
                memo[len(memo)] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case name if name in _TUPLE_LENGTHS:
                stack.append(tuple(pop_from(len(stack) - _TUPLE_LENGTHS[name])))
            case "TUPLE":
                stack.append(tuple(pop_from(marks.pop())))
            case "EMPTY_LIST":
                stack.append([])
            case "EMPTY_DICT":
                stack.append({})
            case "APPEND" | "APPENDS":
                items = pop_from(-1 if opcode.name == "APPEND" else marks.pop())
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = pop_from(-2 if opcode.name == "SETITEM" else marks.pop())
                if not all(isinstance(key, str | int | float | None) for key in items[::2]):
                    raise NeedsPickle("a dictionary whose keys are not strings or numbers")
                stack[-1].update(zip(items[::2], items[1::2]))
            case "GLOBAL":
                stack.append(_Name(str(argument).replace(" ", ".")))
            case "STACK_GLOBAL":
                stack.append(_Name(".".join(pop_from(-2))))
            case "BINPERSID":
                _, storage_class, key, *_ = stack.pop()
                stack.append(_Storage(members[f"data/{key}"], storage_class))
            case "REDUCE":
                stack.append(_called(*pop_from(-2)))
            case "NEWOBJ":
                # Only a named tuple has its items as the arguments of `__new__`.
                class_name, fields = pop_from(-2)
                if not fields:
                    raise NeedsPickle(f"an object of the class {class_name.text}")
                stack.append(tuple(fields))
            case "BUILD" if isinstance(stack[-2], dict):
                # The attributes of a state dict, which are no tensors.
                stack.pop()
            case name:
                raise NeedsPickle(f"an object that pickle builds with {name}")
    return stack[-1]


def _called(function: _Name, arguments: tuple[Any, ...]) -> Any:
    """Gives what a call stands for, if it is one of those that plain tensors are saved with."""
    match function.text, arguments:
        case "collections.OrderedDict", ():
            return {}
        case "torch._utils._rebuild_parameter" | "torch._utils._rebuild_parameter_with_state", (np.ndarray(), *_):
            return arguments[0]
        # A further argument would say that the tensor is lazily conjugated or negated.
        case "torch._utils._rebuild_tensor_v2", (_Storage(raw, name), offset, shape, strides, _, _):
            return strided(raw, _DTYPE_NAMED[name.text], offset, shape, strides)
        case "torch._utils._rebuild_tensor_v3", (_Storage(raw, _), offset, shape, strides, _, _, _Name(dtype)):
            return strided(raw, _DTYPE_NAMED[dtype], offset, shape, strides)
    raise NeedsPickle(f"a call of {function.text}")
