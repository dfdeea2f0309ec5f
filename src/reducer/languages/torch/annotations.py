"""Symbolic shapes and mutable arguments, held beside the graph so that they keep no value alive.

Each is one attribute of its function, which the `metadata` pass may drop. An entry lapses when its value is gone or
has another type.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from reducer.ir import Block, Form, Function, Op, Type, Value, affine, edits
from reducer.ir.affine import AffineMap
from reducer.ir.attributes import Raw
from reducer.ir.graph import Attributes
from reducer.ir.printer import NO_OWNER
from reducer.ir.shape_relations import Derived, Dim, Relation, Required, dims
from reducer.ir.types import type_named

SYMBOLIC_SHAPES, MUTATIONS = "symbolic shapes", "mutable arguments"
_SYMBOL_OP, _BIND_OP = "torch.symbolic_int", "torch.bind_symbolic_shape"
_READ_OP, _WRITE_OP = "torch.copy.to_vtensor", "torch.overwrite.tensor.contents"
_MUTABLE, _IMMUTABLE = "!torch.tensor<", "!torch.vtensor<"
#: Far below the printer's own temporary ids.
_FIRST_ID = -(1 << 40)


@dataclass(frozen=True)
class _Binding:
    """The sizes of one value, as expressions in some symbols. A symbol is the attributes of its op."""

    type: Type
    symbols: tuple[Attributes, ...]
    sizes: AffineMap

    def holds_for(self, value: Value) -> bool:
        return (
            self.type.dynamic == value.type.dynamic and self.type.rank == value.rank and self.type.admits(value.shape)
        )


def taken_out(function: Function) -> Function:
    """Moves a function's annotations out of its body. What is written to an argument becomes one more result."""
    return _without_mutation(_without_bindings(function))


def _without_bindings(function: Function) -> Function:
    symbols = {op.result.id: op.attrs for op in function.body.ops if op.name == _SYMBOL_OP}
    bindings = {
        op.operands[0].id: _Binding(
            op.operands[0].type,
            tuple(symbols[value.id] for value in op.operands[1:]),
            affine.maps_in(op["shape_expressions"].text)[0],
        )
        for op in function.body.ops
        if op.name == _BIND_OP
    }
    if not symbols:
        return function
    body = edits.rewrite_block(function.body, lambda op: [] if op.name == _BIND_OP else [op])
    used = {value.id for op in body.walk() for value in op.operands}
    ops = tuple(op for op in body.ops if op.name != _SYMBOL_OP or op.result.id in used)
    return replace(function, body=replace(body, ops=ops), attrs={**function.attrs, SYMBOLIC_SHAPES: bindings})


def _without_mutation(function: Function) -> Function:
    body = function.body
    tensors = (value for value in body.arguments if value.type.element.startswith(_MUTABLE))
    current = {v.id: Value(v.id, type_named(v.type.element.replace(_MUTABLE, _IMMUTABLE))) for v in tensors}
    users = [op for op in body.ops if any(value.id in current for value in op.operands_and_captures)]
    if not current or any(op.name not in (_READ_OP, _WRITE_OP) for op in users):
        return function
    arguments, replacements = tuple(current.get(value.id, value) for value in body.arguments), {}
    for op in users:
        if op.name == _READ_OP:
            replacements[op.result.id] = current[op.operands[0].id]
        else:
            current[op.operands[1].id] = replacements.get(op.operands[0].id, op.operands[0])
    written = {id: value for id, value in current.items() if value.id != id}
    block = Block(arguments, tuple(op for op in body.ops if op not in users), body.returns)
    block = edits.map_block(block, lambda value: replacements.get(value.id, value))
    block = replace(block, returns=(*block.returns, *(v for v in written.values() if v not in block.returns)))
    attrs = {**function.attrs, MUTATIONS: {id: value.id for id, value in current.items()}}
    if SYMBOLIC_SHAPES in attrs:
        attrs[SYMBOLIC_SHAPES] = {
            replacements[id].id if id in replacements else id: binding for id, binding in attrs[SYMBOLIC_SHAPES].items()
        }
    return replace(function, body=block, attrs=attrs)


def put_back(function: Function) -> Function:
    """Writes the annotations that still hold as ops."""
    attrs = {name: value for name, value in function.attrs.items() if name not in (SYMBOLIC_SHAPES, MUTATIONS)}
    ids = itertools.count(_FIRST_ID, -1)
    function = _with_mutation(_with_bindings(function, ids), ids)
    return replace(function, attrs=attrs)


def _bindings(function: Function) -> dict[Value, _Binding]:
    table: Mapping[int, _Binding] = function.attrs.get(SYMBOLIC_SHAPES, {})
    return {v: table[v.id] for v in function.body.defined() if v.id in table and table[v.id].holds_for(v)}


def _with_bindings(function: Function, ids: Iterator[int]) -> Function:
    if not (bindings := _bindings(function)):
        return function
    named = {attrs["symbol_name"]: attrs for binding in bindings.values() for attrs in binding.symbols}
    symbols = {
        name: Op(NO_OWNER, _SYMBOL_OP, (), (Value(next(ids), type_named("!torch.int")),), attrs)
        for name, attrs in named.items()
    }

    def binding_ops(values: tuple[Value, ...]) -> Iterator[Op]:
        for value in (value for value in values if value in bindings):
            operands = (value, *(symbols[attrs["symbol_name"]].result for attrs in bindings[value].symbols))
            yield Op(NO_OWNER, _BIND_OP, operands, (), {"shape_expressions": Raw(str(bindings[value].sizes))})

    body = function.body
    ops = (new for op in body.ops for new in (op, *binding_ops(op.results)))
    return replace(function, body=replace(body, ops=(*symbols.values(), *binding_ops(body.arguments), *ops)))


def _with_mutation(function: Function, ids: Iterator[int]) -> Function:
    body, written = function.body, function.attrs.get(MUTATIONS, {})
    defined = {value.id: value for value in body.defined()}
    mutable = {
        value: Value(next(ids), Type((), str(value.type).replace(_IMMUTABLE, _MUTABLE), Form.OPAQUE))
        for value in body.arguments
        if written.get(value.id) in defined and str(defined[written[value.id]].type) == str(value.type)
    }
    reads = (Op(NO_OWNER, _READ_OP, (new,), (old,)) for old, new in mutable.items())
    changed = ((old, new) for old, new in mutable.items() if written[old.id] != old.id)
    writes = (Op(NO_OWNER, _WRITE_OP, (defined[written[old.id]], new), ()) for old, new in changed)
    arguments = tuple(mutable.get(value, value) for value in body.arguments)
    return replace(function, body=replace(body, arguments=arguments, ops=(*reads, *body.ops, *writes)))


def symbolic_constraints(function: Function) -> Iterator[Relation]:
    """Yields what the symbolic shapes promise of the sizes."""
    bindings = _bindings(function)
    sizes = [
        (binding.symbols, expression, dim)
        for value, binding in bindings.items()
        for expression, dim in zip(binding.sizes.results, dims(value))
        if dim.axis in value.type.dynamic
    ]
    holders: dict[str, Dim] = {}
    for symbols, expression, dim in sizes:
        if (number := affine.plain(expression)) is not None and symbols[number]["symbol_name"] not in holders:
            holders[symbols[number]["symbol_name"]] = dim
            yield Required((dim,), partial(_is_in_range, symbols[number]))
    for symbols, expression, dim in sizes:
        found = [holders.get(attrs["symbol_name"]) for attrs in symbols]
        if None in found:
            yield Required((dim,), dim.size.__eq__)
        elif dim not in found:
            yield Derived((dim, *filter(None, found)), partial(_size, expression))


def _is_in_range(symbol: Attributes, size: int) -> bool:
    return bool(symbol["min_val"] <= size <= symbol["max_val"])


def _size(expression: str, *symbols: int) -> int:
    return int(affine.evaluate(expression, (), symbols))


def broken_promise(function: Function) -> str | None:
    """Says so if the arguments' sizes are not among those that the function was exported for."""
    of_arguments = replace(function, body=replace(function.body, ops=()))
    for relation in symbolic_constraints(of_arguments):
        if not relation.holds([dim.size for dim in relation.dims]):
            dim = relation.dims[0]
            position = [value.id for value in function.body.arguments].index(dim.owner)
            return f"the module was not exported for a size of {dim.size} along axis {dim.axis} of arg{position}"
    return None
