"""A torch op as a call: its scalars, lists and dtypes are attributes, under the names of its schema.

    %2 = torch.aten.conv2d %x, %w, %none, %strides, ...

has the operands (%x, %w), and the attributes `input = OPERAND`, `weight = OPERAND` and `stride = (2, 2)`. An argument
that is `none` has no attribute. So one op counts as one, and a list is never cut off from its user.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeGuard

from reducer.ir import Module, Op, Type, Value, edits
from reducer.ir.attributes import Raw
from reducer.ir.graph import OMITTED
from reducer.languages.torch.pytorch import Inferred, Parameter, PyTorch

#: The attribute that holds the `Call`, and the one that says that MLIR knows the op only as `torch.operator`.
CALL, UNREGISTERED = "call", "is_unregistered"
LIST_OP, UNPACK_OP = "torch.prim.ListConstruct", "torch.prim.ListUnpack"
SCALAR_OPS = tuple(f"torch.constant.{kind}" for kind in ("bool", "int", "float", "str", "device"))
#: Stands for the op's next operand.
OPERAND = Raw("a value")
_UNNAMED = {"torch.prim.If": ("condition",), "torch.prim.Loop": ("max_trip_count", "condition")}


class Device(str):
    """The name of a device."""


@dataclass(frozen=True)
class Call:
    """How an op's attributes and operands make up its arguments."""

    parameters: tuple[Parameter, ...]
    #: By the parameter's name, the type of each list as it was written.
    list_types: tuple[tuple[str, Type], ...] = ()
    #: The type of the one result, where that is a list whose items are our op's results.
    packed_result: Type | None = None
    #: Where PyTorch is installed and knows the op: the op's tags, and whom to ask about it.
    tags: frozenset[str] = frozenset()
    pytorch: PyTorch | None = field(default=None, repr=False, compare=False)


def call_of(op: Op) -> Call:
    """Gives the op's call. One that we have just built has only operands."""
    found: Call = op.get(CALL) or Call(())
    return found


def arguments(op: Op) -> dict[str, Any]:
    """Gives the arguments by name: values, constants, None, and tuples of those."""
    if CALL not in op.attrs:
        return {str(position): None if value == OMITTED else value for position, value in enumerate(op.operands)}
    operands = iter(op.operands)
    return {
        parameter.name: _each(op.get(parameter.name), lambda item: next(operands) if item is OPERAND else item)
        for parameter in call_of(op).parameters
    }


def with_arguments(op: Op, changes: Mapping[str, Any]) -> Op:
    """Sets some arguments, given as `arguments` gives them."""
    given = {**(arguments(op) if call_of(op).parameters and op.attrs.keys() - {CALL} else {}), **changes}
    attrs = {
        name: _each(item, lambda part: OPERAND if isinstance(part, Value) else part) for name, item in given.items()
    }
    return replace(op.with_attrs(**attrs), operands=tuple(v for item in given.values() for v in values_in(item)))


def _each(argument: Any, function: Callable[[Any], Any]) -> Any:
    return tuple(map(function, argument)) if is_list(argument) else function(argument)


def is_list(argument: Any) -> TypeGuard[tuple[Any, ...]]:
    """Says whether an argument is a list. A value is a tuple too."""
    return type(argument) is tuple


def values_in(argument: Any) -> Iterator[Value]:
    """Yields the values in an argument."""
    return (item for item in (argument if is_list(argument) else [argument]) if isinstance(item, Value))


def described(op: Op, describe: Callable[[Value], Any]) -> list[Any]:
    """Lists the arguments as JSON can hold them."""
    return [
        _each(argument, lambda item: describe(item) if isinstance(item, Value) else item)
        for argument in arguments(op).values()
    ]


def infer(op: Op, types: Mapping[int, Type] | None = None) -> Inferred:
    """Asks PyTorch what the op gives, with other types for some operands, by id."""
    pytorch = call_of(op).pytorch
    if pytorch is None or not all(value.type.is_tensor for value in op.operands):
        return Inferred()

    def describe(value: Value) -> dict[str, Any]:
        type = (types or {}).get(value.id, value.type)
        return {"shape": type.shape, "dtype": type.dtype.name}

    return pytorch.infer(op.name, described(op, describe))


def folded(module: Module, pytorch: PyTorch | None) -> Module:
    """Makes calls of the torch ops, and removes the constants and lists that only they read."""
    if not any(_is_unfolded(module, op) for op in module.walk()):
        return module
    blocks = [block for function in module.functions for block in function.body.blocks()]
    uses = Counter(
        v.id for values in (*(op.operands for op in module.walk()), *(b.returns for b in blocks)) for v in values
    )
    unpacking = {op.operands[0].id: op for op in module.walk() if op.name == UNPACK_OP and uses[op.operands[0].id] == 1}
    merged: set[int] = set()

    def fold(op: Op) -> list[Op]:
        if op.id in merged:
            return []
        if not _is_unfolded(module, op):
            return [op]
        op = _as_call(module, op, pytorch)
        if len(op.results) == 1 and (unpack := unpacking.get(op.result.id)):
            merged.add(unpack.id)
            op = replace(op.with_attrs(call=replace(call_of(op), packed_result=op.result.type)), results=unpack.results)
        return [op]

    return _without_unused_arguments(edits.rewrite_ops(module, fold))


def _is_unfolded(module: Module, op: Op) -> bool:
    if not op.name.startswith("torch.") or op.is_constant or op.name in (LIST_OP, UNPACK_OP):
        return False
    if CALL not in op.attrs:
        return not op.attrs.keys() - {UNREGISTERED}
    producers = (module.producers.get(value.id) for value in op.operands)
    return any(producer and producer.name in SCALAR_OPS for producer in producers)


def _as_call(module: Module, op: Op, pytorch: PyTorch | None) -> Op:
    def constant(item: Any) -> Any:
        producer = module.producers.get(item.id) if isinstance(item, Value) else None
        if producer and producer.name == LIST_OP:
            return tuple(map(constant, producer.operands))
        return producer["value"] if producer and producer.name in SCALAR_OPS else None if item == OMITTED else item

    if CALL in op.attrs:
        return with_arguments(op, {name: _each(item, constant) for name, item in arguments(op).items()})
    schema = pytorch.schema(op.name) if pytorch and not op.regions else None
    if schema and len(schema.parameters) >= len(op.operands):
        call = Call(schema.parameters[: len(op.operands)], tags=schema.tags, pytorch=pytorch)
    else:
        known: Sequence[str] = _UNNAMED.get(op.name, ())
        names = [*known, *(f"operand {position}" for position in range(len(known), len(op.operands)))]
        call = Call(tuple(map(Parameter, names)))
    given = {parameter.name: constant(value) for parameter, value in zip(call.parameters, op.operands)}
    lists = tuple((name, value.type) for (name, item), value in zip(given.items(), op.operands) if is_list(item))
    bare = replace(op, attrs={CALL: replace(call, list_types=lists)})
    return with_arguments(bare, given).with_attrs(**op.attrs)


def _without_unused_arguments(module: Module) -> Module:
    # Lists first, since they read the scalars.
    for names in ((LIST_OP,), SCALAR_OPS):
        used = {value.id for op in module.walk() for value in op.operands}
        used |= {
            value.id for function in module.functions for block in function.body.blocks() for value in block.returns
        }
        unused = {op.id for op in module.walk() if op.name in names and op.result.id not in used}
        module = edits.rewrite_ops(module, lambda op, unused=unused: [] if op.id in unused else [op])  # type: ignore[misc]
    return module
