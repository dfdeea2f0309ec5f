"""Tensors that IREE's calling convention has no type for. They are passed as bytes, with a bitcast inside."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reducer.ir import Form, Module, Op, Type, Value
from reducer.ir.packing import byte_count, fills_its_bytes
from reducer.ir.shape_relations import Relation, Required, dims
from reducer.ir.types import bit_width, is_float, is_packed
from reducer.languages.linalg import scalars
from reducer.languages.linalg.executables import EXECUTABLE
from reducer.languages.linalg.operands import SEGMENTS

#: Every release has it, and it stays outside the dispatches, which are then as they were.
_BITCAST_OP = "flow.tensor.bitcast"


def can_pass(module: Module, type: Type) -> bool:
    """Says whether the entry function can take or give a value of this type. A dispatch's binding holds any."""
    if type.form is not Form.TENSOR or EXECUTABLE in module.attrs:
        return True
    if is_float(type.element):
        return bit_width(type.element) >= 8
    return bool(type.dynamic) or fills_its_bytes(type)


def passing_bytes(module: Module, values: Sequence[Value], ids: Iterator[int]) -> Module:
    """Gives the type of bytes to these arguments and results, if they are packed and fill their bytes."""
    types = {value: type for value in values if (type := _of_bytes(value.type))}
    if not types:
        return module
    body = module.body
    arguments = {value: Value(next(ids), types[value]) for value in body.arguments if value in types}
    returns = {value: Value(next(ids), types[value]) for value in body.returns if value in types}
    before = [op for value, raw in arguments.items() for op in bitcast(raw, value, ids)]
    after = [op for value, raw in returns.items() for op in bitcast(value, raw, ids)]
    return module.with_body(
        replace(
            body,
            arguments=tuple(arguments.get(value, value) for value in body.arguments),
            ops=(*before, *body.ops, *after),
            returns=tuple(returns.get(value, value) for value in body.returns),
        )
    )


def _of_bytes(type: Type) -> Type | None:
    if type.form is not Form.TENSOR or not is_packed(type.element) or not type.rank:
        return None
    if type.rank - 1 not in type.dynamic and fills_its_bytes(row := Type(type.shape[-1:], type.element)):
        return type._replace(shape=(*type.shape[:-1], byte_count(row.shape, row.element)), element="i8")
    return Type((byte_count(type.shape, type.element),), "i8") if not type.dynamic and fills_its_bytes(type) else None


def bitcast(source: Value, result: Value, ids: Iterator[int]) -> list[Op]:
    """Builds the ops that read a tensor's buffer as another type, which has the same dynamic sizes."""
    reads = [scalars.size_of(source, axis, ids) for axis in sorted(source.type.dynamic)]
    sizes = [ops[-1].result for ops in reads]
    cast = Op(next(ids), _BITCAST_OP, (source, *sizes, *sizes), (result,), {SEGMENTS: (1, len(sizes), len(sizes))})
    return [*(op for ops in reads for op in ops), cast]


def whole_bytes(module: Module) -> Iterator[Relation]:
    """Keeps each packed tensor that fills its bytes so. IREE can allocate no other."""
    for value in module.values():
        type = value.type
        if type.is_tensor and is_packed(type.element) and type.rank and fills_its_bytes(type):
            yield Required(tuple(dims(value)), lambda *sizes, type=type: fills_its_bytes(type._replace(shape=sizes)))
