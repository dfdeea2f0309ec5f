"""Types of values, and the NumPy types that hold their elements."""

import math
import re
from collections.abc import Sequence
from enum import Enum
from functools import cache
from typing import Any, NamedTuple, Protocol

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from reducer.ir.mlir import builtin_bindings

Array = NDArray[Any]
Arrays = Sequence[Array]
Shape = tuple[int, ...]

_NUMPY_NAMES = {
    "i1": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
    **{
        f"f{bits}{kind}": f"float{bits}_{kind.lower()}"
        for bits, kinds in {
            4: ["E2M1FN"],
            6: ["E2M3FN", "E3M2FN"],
            8: ["E3M4", "E4M3", "E4M3B11FNUZ", "E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ", "E8M0FNU"],
        }.items()
        for kind in kinds
    },
}
DTYPES: dict[str, np.dtype[Any]] = {
    element: np.dtype(getattr(ml_dtypes, name, name)) for element, name in _NUMPY_NAMES.items()
}
#: What `--input` calls the complex types.
COMPLEX_NAMES = {"complex<f32>": "cf64", "complex<f64>": "cf128"}
ELEMENTS = {dtype: element for element, dtype in DTYPES.items()}
#: A power of two, with no sign and no zero.
MX_SCALE = "f8E8M0FNU"


def is_float(element: str) -> bool:
    """Says whether it is a real floating-point type."""
    return element.startswith(("f", "bf"))


def is_complex(element: str) -> bool:
    """Says whether it is a complex type."""
    return element.startswith("complex")


def is_inexact(element: str) -> bool:
    """Says whether it is a floating-point type, real or complex."""
    return is_float(element) or is_complex(element)


def is_integer(element: str) -> bool:
    """Says whether it is an integer type other than the boolean."""
    return element.startswith(("i", "ui")) and element != "i1"


def is_unsigned(element: str) -> bool:
    """Says whether the type has no sign. A boolean has none."""
    return element == "i1" or element.startswith("ui")


def bit_width(element: str) -> int:
    """Counts the bits of one element."""
    bits = int(re.findall(r"\d+", element)[0])
    return 2 * bits if is_complex(element) else bits


def is_packed(element: str) -> bool:
    """Says whether several elements share a byte in IREE's buffers: those of 2 or 4 bits."""
    return element in DTYPES and bit_width(element) in (2, 4)


def is_mx(element: str) -> bool:
    """Says whether it is a type that only the microscaling (MX) formats have: f4, f6, or that of their scales."""
    return element in (MX_SCALE, "f4E2M1FN", "f6E2M3FN", "f6E3M2FN")


def epsilon(element: str) -> float:
    """Gives the distance from 1 to the next number."""
    return float(ml_dtypes.finfo(DTYPES[element]).eps)


def integer_range(element: str) -> tuple[int, int]:
    """Gives the least and the greatest value."""
    if element == "i1":
        return 0, 1
    limits = ml_dtypes.iinfo(DTYPES[element])
    return int(limits.min), int(limits.max)


class Form(Enum):
    """How a type is spelt."""

    TENSOR = "tensor"
    #: A dialect's own tensor type.
    DIALECT = "dialect"
    #: The same with a rank that its importer did not know, and wrote as zero.
    UNRANKED = "unranked"
    #: Anything else: tokens, tuples, lists. `element` holds the whole spelling.
    OPAQUE = "opaque"
    #: An operand whose constant value is held by the op, as the attribute that `element` names.
    INLINE = "inline"
    #: A buffer with the plain layout.
    MEMREF = "memref"
    #: What a dispatch loads its tensors from, and stores them to.
    READ_ONLY = "readonly"
    WRITE_ONLY = "writeonly"
    READ_WRITE = "readwrite"


BINDING_FORMS = (Form.READ_ONLY, Form.WRITE_ONLY, Form.READ_WRITE)


class Type(NamedTuple):
    """A type. `shape` holds the run-time sizes, also along the `dynamic` axes, which are written `?`."""

    shape: Shape
    element: str
    form: Form = Form.TENSOR
    dynamic: frozenset[int] = frozenset()

    @property
    def is_tensor(self) -> bool:
        """Whether its values are arrays."""
        return self.form not in (Form.OPAQUE, Form.INLINE)

    @property
    def rank(self) -> int:
        """Its number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """Its number of elements."""
        return math.prod(self.shape) if self.is_tensor else 0

    @property
    def nbytes(self) -> int:
        """The size of its elements as NumPy holds them."""
        return self.size * self.dtype.itemsize if self.is_tensor else 0

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of its elements."""
        return DTYPES[self.element]

    def admits(self, shape: Shape) -> bool:
        """Says whether an array of this shape is a value of the type."""
        return self.form is Form.UNRANKED or (
            len(shape) == self.rank
            and all(axis in self.dynamic or shape[axis] == size for axis, size in enumerate(self.shape))
        )

    def static(self, shape: Shape | None = None) -> "Type":
        """Gives the type with no dynamic axes, and with another shape if one is given."""
        form = Form.DIALECT if self.form is Form.UNRANKED else self.form
        return Type(self.shape if shape is None else shape, self.element, form)

    def __str__(self) -> str:
        return _spell(self)


class DialectTypes(Protocol):
    """Prints and parses the types that are not built into MLIR. Each method gives None for a type of others."""

    def spell(self, type: Type) -> str | None:
        """Gives a type's text."""

    def parse(self, text: str) -> Type | None:
        """Reads a type's text."""


#: The languages add theirs.
DIALECT_TYPES: list[DialectTypes] = []


def spelled_sizes(type: Type) -> list[str]:
    """Spells each size, with `?` for a dynamic one."""
    return ["?" if axis in type.dynamic else str(size) for axis, size in enumerate(type.shape)]


def shaped_type(sizes: list[str], element: str, form: Form) -> Type | None:
    """Makes a type of spelt sizes, if NumPy holds its elements. A dynamic size is 1 until a run says otherwise."""
    dynamic = frozenset(axis for axis, size in enumerate(sizes) if size == "?")
    shape = tuple(1 if size == "?" else int(size) for size in sizes)
    return Type(shape, element, form, dynamic) if element in DTYPES else None


@cache
def _spell(type: Type) -> str:
    if type.form in (Form.TENSOR, Form.MEMREF):
        return f"{type.form.value}<{'x'.join([*spelled_sizes(type), type.element])}>"
    return next(filter(None, (dialect.spell(type) for dialect in DIALECT_TYPES)), type.element)


@cache
def type_named(text: str) -> Type:
    """Reads the type that MLIR prints as `text`."""
    of_dialects = (dialect.parse(text) for dialect in DIALECT_TYPES)
    return next(filter(None, of_dialects), None) or _builtin_type(text) or Type((), text, Form.OPAQUE)


def _builtin_type(text: str) -> Type | None:
    """Reads a ranked tensor with no encoding, or a buffer with the plain layout in the default memory space."""
    ir, context = builtin_bindings()
    try:
        type = ir.Type.parse(text, context)
    except ir.MLIRError:
        return None
    if isinstance(type, ir.RankedTensorType) and type.encoding is None:
        form = Form.TENSOR
    elif isinstance(type, ir.MemRefType) and type == ir.MemRefType.get(
        type.shape, type.element_type, loc=ir.Location.unknown(context)
    ):
        form = Form.MEMREF
    else:
        return None
    sizes = ["?" if type.is_dynamic_dim(axis) else str(size) for axis, size in enumerate(type.shape)]
    return shaped_type(sizes, str(type.element_type), form)
