"""What the names in PyTorch's schemas mean, and how a constant argument gets plainer."""

from collections.abc import Iterator
from typing import Any

from reducer.ir import Op, Value
from reducer.ir.op_model import distance, steps_toward
from reducer.languages.torch import calls
from reducer.languages.torch.pytorch import Parameter

#: They name axes.
AXES = frozenset(
    (
        "axis",
        "axis0",
        "axis1",
        "destination",
        "dim",
        "dim0",
        "dim1",
        "dim2",
        "dimension",
        "dims",
        "end_dim",
        "source",
        "start_dim",
    )
)
#: They spell sizes, which are the `sizes` pass's to shrink.
SHAPES = frozenset(("input_sizes", "normalized_shape", "output_size", "shape", "size", "sizes", "split_sizes"))
#: They say where and how a tensor is stored, and change no value.
STORAGE = frozenset(("device", "layout", "memory_format", "pin_memory"))
#: Their plainest value is 1.
_FACTORS = frozenset(("dilation", "groups", "k", "kernel_size", "num_groups", "repeats", "step", "stride"))
_ENUMERATIONS = frozenset(("interpolation_mode", "mode", "padding_mode", "reduction"))
#: A larger number means "to the end".
_LARGEST_SIZE = 1 << 31
#: The numbers of c10::ScalarType.
DTYPE_CODES = {
    "ui8": 0, "i8": 1, "i16": 2, "i32": 3, "i64": 4, "f16": 5, "f32": 6, "f64": 7, "complex<f32>": 9,
    "complex<f64>": 10, "i1": 11, "bf16": 15, "f8E5M2": 23, "f8E4M3FN": 24, "f8E5M2FNUZ": 25, "f8E4M3FNUZ": 26,
}  # fmt: skip


def is_dtype(parameter: Parameter) -> bool:
    """Says whether the parameter is an element type."""
    return "ScalarType" in parameter.type


def entries(argument: Any) -> tuple[Any, ...]:
    """Gives a list's items, or the one argument."""
    return argument if calls.is_list(argument) else (argument,)


def with_entry(op: Op, name: str, index: int, entry: int) -> Op:
    """Sets a number, or one number of a list."""
    old = op[name]
    return op.with_attrs(**{name: (*old[:index], entry, *old[index + 1 :]) if calls.is_list(old) else entry})


def size_like(op: Op) -> Iterator[tuple[str, int]]:
    """Yields the name and the index of each number that may shrink as a size does."""
    for parameter in calls.call_of(op).parameters:
        if parameter.name not in AXES | STORAGE | _ENUMERATIONS and not is_dtype(parameter):
            least = 1 if parameter.name in SHAPES else 2
            for index, entry in enumerate(entries(op.get(parameter.name))):
                if type(entry) is int and least <= entry < _LARGEST_SIZE and not _is_operand_like(op, parameter):
                    yield parameter.name, index


def _is_operand_like(op: Op, parameter: Parameter) -> bool:
    """Says whether a scalar is a term of the arithmetic, and not the end of a range."""
    return "number" in parameter.type and "arange" not in op.name


def _plainest_entry(parameter: Parameter, like: Any) -> Any:
    default = next(iter(entries(parameter.default)), None)
    if default is not None and (type(default) is type(like) or "number" in parameter.type):
        return default
    if isinstance(like, str):
        return like
    is_factor = parameter.name in _FACTORS | SHAPES or "number" in parameter.type or isinstance(like, float)
    return type(like)(is_factor)


def _is_constant(argument: Any) -> bool:
    return not any(item is None or isinstance(item, Value) for item in entries(argument))


def cost(parameter: Parameter, argument: Any) -> int:
    """Says how far an argument is from its plainest."""
    if argument is None or (parameter.has_default and argument == parameter.default):
        return 0 if not parameter.has_default or argument == parameter.default else 1
    is_optional = parameter.type.startswith("Optional")
    if not _is_constant(argument) or is_dtype(parameter) or parameter.name in STORAGE:
        return int(is_optional)
    return is_optional + sum(distance(entry, _plainest_entry(parameter, entry)) for entry in entries(argument))


def plainer(parameter: Parameter, argument: Any) -> Iterator[Any]:
    """Yields plainer values for an argument, boldest first. The op need not be valid with them."""
    if argument is None or not cost(parameter, argument) or parameter.name in SHAPES:
        return
    if parameter.type.startswith("Optional") and parameter.default is None:
        yield None
    if _is_constant(argument) and argument != () and not is_dtype(parameter) and parameter.name not in STORAGE:
        yield from steps_toward(argument, _plainest_entry(parameter, entries(argument)[0]))
