"""Edits that need to know nothing of what an op means."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from reducer.ir.attributes import Raw, unquoted
from reducer.ir.graph import Attributes, Block, Function, Module, Op, Value
from reducer.ir.types import Type

ValueMap = Callable[[Value], Value]


def map_block(block: Block, use: ValueMap, define: ValueMap = lambda value: value) -> Block:
    """Passes every use of a value through `use`, and every definition through `define`."""
    arguments = tuple(map(define, block.arguments))
    ops = tuple(_map_op(op, use, define) for op in block.ops)
    return Block(arguments, ops, tuple(map(use, block.returns)), block.terminator)


def _map_op(op: Op, use: ValueMap, define: ValueMap) -> Op:
    operands = tuple(map(use, op.operands))
    regions = tuple(map_block(region, use, define) for region in op.regions)
    results = tuple(map(define, op.results))
    if not regions and operands == op.operands and results == op.results:
        return op
    return Op(op.id, op.name, operands, results, op.attrs, regions, op.location, op.opset, op.is_constant)


def reading(op: Op, replacements: Mapping[int, Value]) -> Op:
    """Gives the op with other values, by id, in the place of some that it uses."""
    return _map_op(op, lambda value: replacements.get(value.id, value), lambda value: value)


def map_bodies(module: Module, edit: Callable[[Block], Block]) -> Module:
    """Edits the body of every function."""
    entry, *helpers = (replace(function, body=edit(function.body)) for function in module.functions)
    return replace(module, entry=entry, helpers=tuple(helpers))


def substitute(module: Module, replacements: Mapping[int, Value]) -> Module:
    """Redirects the uses of each value, by its id, to another value."""

    def use(value: Value) -> Value:
        while value.id in replacements:
            value = replacements[value.id]
        return value

    edited = map_bodies(module, lambda body: map_block(body, use))
    attrs = module.entry.result_attrs
    moved = {use(value).id: attrs[value.id] for value in module.body.returns if value.id in attrs}
    return replace(edited, entry=replace(edited.entry, result_attrs=moved))


def retype(module: Module, types: Mapping[int, Type]) -> Module:
    """Gives other types to some values, by id."""

    def typed(value: Value) -> Value:
        return Value(value.id, types[value.id]) if value.id in types else value

    return map_bodies(module, lambda body: map_block(body, typed, typed))


def rewrite_block(block: Block, rewrite: Callable[[Op], Iterable[Op]]) -> Block:
    """Puts what `rewrite` gives in the place of each op of a block, inner ops first."""
    ops: list[Op] = []
    for op in block.ops:
        regions = tuple(rewrite_block(region, rewrite) for region in op.regions)
        ops += rewrite(replace(op, regions=regions) if regions else op)
    return replace(block, ops=tuple(ops))


def rewrite_ops(module: Module, rewrite: Callable[[Op], Iterable[Op]]) -> Module:
    """Puts what `rewrite` gives in the place of every op, inner ops first."""
    return map_bodies(module, lambda body: rewrite_block(body, rewrite))


def replace_op(module: Module, old: Op, *new: Op) -> Module:
    """Puts other ops in the place of one."""
    return rewrite_ops(module, lambda op: new if op.id == old.id else [op])


def returning(module: Module, values: Iterable[Value]) -> Module:
    """Makes the entry function return these values."""
    return module.with_body(replace(module.body, returns=tuple(values)))


def copy_block(block: Block, arguments: Iterable[Value], ids: Iterator[int]) -> Block:
    """Gives the block's ops under fresh ids, reading `arguments` for its own."""
    renamed = {old.id: new for old, new in zip(block.arguments, arguments)}

    def define(value: Value) -> Value:
        return renamed.setdefault(value.id, Value(next(ids), value.type))

    copied = map_block(block, lambda value: renamed.get(value.id, value), define)
    return rewrite_block(copied, lambda op: [replace(op, id=next(ids))])


def in_program_order(module: Module) -> Module:
    """Gives the ops new ids that rise through the program. Passes split a program by its ids."""
    ids = module.fresh_ids()
    return rewrite_ops(module, lambda op: [replace(op, id=next(ids))])


def without_dead_ops(block: Block) -> Block:
    """Removes the ops whose results nothing uses."""
    live = {value.id for value in block.returns}
    ops = []
    for op in reversed(block.ops):
        if not op.results or any(result.id in live for result in op.results):
            if op.regions:
                op = replace(op, regions=tuple(map(without_dead_ops, op.regions)))
            live.update(value.id for value in op.operands_and_captures)
            ops.append(op)
    return replace(block, ops=tuple(reversed(ops)))


def symbols_in(attrs: Attributes) -> Iterator[str]:
    """Yields the symbols that attributes refer to."""
    for value in attrs.values():
        if isinstance(value, Raw) and "@" in value.text:
            yield from (unquoted(name) for name in re.findall(r'@("[^"]*"|[\w$.]+)', value.text))


def _symbols_of(function: Function) -> Iterator[str]:
    body = function.body
    for values, table in ((body.arguments, function.argument_attrs), (body.returns, function.result_attrs)):
        for value in values:
            yield from symbols_in(table.get(value.id, {}))
    for op in body.walk():
        yield from symbols_in(op.attrs)


def without_dead_symbols(module: Module) -> Module:
    """Removes the functions and declarations that the entry function does not reach."""
    if not module.helpers and not module.declarations:
        return module
    helpers = {function.name: function for function in module.helpers}
    live: set[str] = set()
    pending = [*_symbols_of(module.entry), *symbols_in(module.attrs)]
    while pending:
        if (name := pending.pop()) not in live:
            live.add(name)
            pending += _symbols_of(helpers[name]) if name in helpers else ()
    called = tuple(function for function in module.helpers if function.name in live)
    declarations = tuple(op for op in module.declarations if op.get("sym_name") in (None, *live))
    return replace(module, helpers=called, declarations=declarations)


def with_entry_named_main(module: Module) -> Module:
    """Renames the entry function, as XLA and the interpreter want it."""
    if module.entry.name == "main":
        return module
    module = without_dead_symbols(module)
    if any(function.name == "main" for function in module.helpers):
        module = inline_calls(module)
    attrs = {name: value for name, value in module.entry.attrs.items() if name != "sym_visibility"}
    return replace(module, entry=replace(module.entry, name="main", attrs=attrs))


def callee(module: Module, op: Op) -> Function | None:
    """Gives the function that a call or a composite stands for."""
    attribute = module.model(op).callee_attribute
    if attribute is None:
        return None
    name = next(symbols_in({attribute: op[attribute]}))
    return next((function for function in module.helpers if function.name == name), None)


def inline_calls(module: Module, wanted: Callable[[Op], bool] = lambda op: True) -> Module:
    """Inlines the wanted calls, and the calls that this brings in. A recursive call stays."""
    ids = module.fresh_ids()
    replacements: dict[int, Value] = {}

    def expand(op: Op, within: tuple[str, ...] = ()) -> Iterable[Op]:
        function = callee(module, op) if within or wanted(op) else None
        if function is None or function.name in within:
            return [op]
        body = copy_block(function.body, op.operands, ids)
        replacements.update(zip((result.id for result in op.results), body.returns))
        return rewrite_block(body, lambda inner: expand(inner, (*within, function.name))).ops

    return without_dead_symbols(substitute(module.with_body(rewrite_block(module.body, expand)), replacements))
