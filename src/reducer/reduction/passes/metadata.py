"""Drops what says nothing about the computation."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from reducer.ir import Case, Function, Module, Op, edits
from reducer.ir.graph import Attributes
from reducer.reduction.passes.base import Edit, PassContext, all_then_chunks, edit

_ENTRY_NAME = "the entry function's name"


def metadata(context: PassContext) -> Iterator[Edit]:
    """Drop metadata, and attributes that only spell out their default."""
    names = sorted(set(_droppable(context.module)))
    for chunk in all_then_chunks(names, names.index):
        yield edit(tuple(chunk), _without, context.case, set(chunk))


def _idle(module: Module, op: Op) -> list[str]:
    model = module.model(op)
    return [name for name in model.defaults(op) if name in op.attrs and model.is_idle(op, name)]


def _droppable(module: Module) -> Iterator[str]:
    found = [*module.attrs, *module.entry.attrs, *(name for op in module.walk() for name in _idle(module, op))]
    found += (name for op in module.declarations for name in op.attrs if "." in name)
    for function in module.functions:
        found += (
            name for table in (function.argument_attrs, function.result_attrs) for a in table.values() for name in a
        )
    needed = module.language.needed_attributes(module)
    yield from (name for name in found if name not in needed)
    if all(function.name != "main" for function in module.functions):
        yield _ENTRY_NAME


def _without(case: Case, names: set[str]) -> Case:
    def kept(attrs: Attributes) -> Attributes:
        return {name: value for name, value in attrs.items() if name not in names}

    def table(attrs: Mapping[int, Attributes]) -> dict[int, Attributes]:
        return {id: kept(entries) for id, entries in attrs.items()}

    def plain_function(function: Function) -> Function:
        return replace(
            function, argument_attrs=table(function.argument_attrs), result_attrs=table(function.result_attrs)
        )

    def plain_op(op: Op) -> list[Op]:
        for name in names.intersection(_idle(case.module, op)):
            op = case.module.model(op).without_attribute(op, name)
        return [op]

    module = edits.rewrite_ops(case.module, plain_op)
    entry, *helpers = map(plain_function, module.functions)
    entry = replace(entry, name="main" if _ENTRY_NAME in names else entry.name, attrs=kept(entry.attrs))
    dropped = dict.fromkeys(name for name in names if "." in name)
    declarations = tuple(op.with_attrs(**dropped) for op in module.declarations)
    return case.edited(
        replace(module, entry=entry, helpers=tuple(helpers), declarations=declarations, attrs=kept(module.attrs))
    )
