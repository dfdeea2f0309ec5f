"""The names that the user has given to a module's parts, and the module without them."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from itertools import count
from typing import Any

from reducer.ir import Function, Module, Op, edits
from reducer.ir.attributes import Raw, quoted, unquoted
from reducer.ir.graph import Attributes

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_SYMBOL = re.compile(rf"@({_STRING.pattern}|[\w$.]+)")
#: The attributes of a dialect whose strings bear on the computation. Those of any other are labels.
_MEANINGFUL = re.compile(r"sharding|layout|memory_kind|opset")
#: The attributes whose strings are names: a mesh's axes, and a parameter's scope and key.
_NAMING = re.compile(r"#sdy[.<]|parameter\.named<")
#: What frameworks, and we, call things when the user has not named them.
_GENERIC = re.compile(r"main|mesh|name\d+|[a-z]")
#: IREE names a dispatch after its function, and then after its ops and sizes.
_DISPATCH = re.compile(r".*?(?=_dispatch_\d)")


def names_in(module: Module) -> list[str]:
    """Lists the names of symbols, axes and parameters, and the labels, that `anonymised` takes out."""
    entries = (entry for attrs in _dictionaries(module) for entry in attrs.items())
    labels = (text for name, value in entries if _is_label(name, value) for text in _strings(value))
    own = _strings(module.attrs.get("sym_name"))
    return list(dict.fromkeys([*own, *_new_names(module), *labels]))


def strings_in(module: Module) -> list[str]:
    """Lists the free text that is a part of what an op does, such as the target of a custom call."""
    ops = (op for op in module.walk() if not op.is_constant)
    found = (
        value
        for op in ops
        for name, value in op.attrs.items()
        if isinstance(value, str) and not re.search(r"[.$]", name) and name not in module.model(op).defaults(op)
    )
    external = (op["sym_name"] for op in module.declarations if "function_type" in op.attrs)
    return list(dict.fromkeys(filter(None, (*found, *external))))


def anonymised(module: Module, kept: Collection[str] = ()) -> Module:
    """Renames the symbols and drops the labels, but for those in `kept`. Gives the same object if there are none."""
    if not set(names_in(module)) - set(kept):
        return module
    new = {old: name for old, name in _new_names(module).items() if old not in kept}

    def plain(attrs: Attributes) -> Attributes:
        return {
            name: new.get(value, value) if name == "sym_name" else _renamed(value, new)
            for name, value in attrs.items()
            if not _is_label(name, value) or set(_strings(value)) & set(kept)
        }

    def plain_op(op: Op) -> list[Op]:
        return [replace(op, attrs=plain(op.attrs))]

    def plain_function(function: Function) -> Function:
        return Function(
            new.get(function.name, function.name),
            edits.rewrite_block(function.body, plain_op),
            plain(function.attrs),
            {id: plain(attrs) for id, attrs in function.argument_attrs.items()},
            {id: plain(attrs) for id, attrs in function.result_attrs.items()},
        )

    entry, *helpers = map(plain_function, module.functions)
    declarations = tuple(
        replace(op, attrs=plain(op.attrs), regions=tuple(edits.rewrite_block(r, plain_op) for r in op.regions))
        for op in module.declarations
    )
    attrs = plain({name: value for name, value in module.attrs.items() if name != "sym_name" or value in kept})
    return replace(module, entry=entry, helpers=tuple(helpers), declarations=declarations, attrs=attrs)


def _dictionaries(module: Module) -> Iterator[Attributes]:
    yield module.attrs
    for function in module.functions:
        yield function.attrs
        yield from (function.argument_attrs.get(value.id, {}) for value in function.body.arguments)
        yield from (function.result_attrs.get(value.id, {}) for value in function.body.returns)
    yield from (op.attrs for op in (*module.declarations, *module.walk()))


def _strings(value: object) -> list[str]:
    if isinstance(value, Raw):
        return [unquoted(text) for text in _STRING.findall(value.text) if text != '""']
    return [value] if isinstance(value, str) and value else []


def _is_label(name: str, value: object) -> bool:
    if "." not in name or _MEANINGFUL.search(name):
        return False
    return bool(_strings(value)) and not (isinstance(value, Raw) and "#" in _STRING.sub("", value.text))


def _new_names(module: Module) -> dict[str, str]:
    # An external function is found by its name.
    found = [function.name for function in module.functions]
    found += (
        op["sym_name"] for op in module.declarations if "sym_name" in op.attrs and "function_type" not in op.attrs
    )
    for value in (value for attrs in _dictionaries(module) for value in attrs.values()):
        if isinstance(value, Raw):
            found += _strings(value) if _NAMING.search(value.text) else ()
        elif is_dataclass(value):
            found += (getattr(value, part) for part in ("name", "export_name", "function") if hasattr(value, part))
    taken = set(found)
    fresh = (name for number in count() if (name := f"name{number}") not in taken)
    new = {}
    for old in dict.fromkeys(name for name in found if isinstance(name, str)):
        prefix = match[0] if (match := _DISPATCH.match(old)) else old
        if _GENERIC.fullmatch(prefix.removesuffix("$async")):
            continue
        plain = "main" + old.removeprefix(prefix)
        new[old] = plain if (match or old == module.entry.name) and plain not in taken else next(fresh)
        taken.add(new[old])
    return new


def _renamed(value: Any, new: Mapping[str, str]) -> Any:
    if isinstance(value, Raw):
        text = _renamed_in(value.text, new, has_names=bool(_NAMING.search(value.text)))
        return value if text == value.text else Raw(text)
    if not is_dataclass(value) or isinstance(value, type):
        return value
    # What is kept of an executable: its names, and its other ops as text.
    changes: dict[str, Any] = {}
    for field in fields(value):
        part = getattr(value, field.name)
        if isinstance(part, str):
            changes[field.name] = new.get(part) or _renamed_in(part, new, has_names=True)
        elif isinstance(part, tuple) and all(isinstance(text, str) for text in part):
            changes[field.name] = tuple(_renamed_in(text, new, has_names=True) for text in part)
    return replace(value, **changes)


def _renamed_in(text: str, new: Mapping[str, str], has_names: bool) -> str:
    def spelled(match: re.Match[str]) -> str:
        is_symbol = match[1] is not None
        name = new.get(unquoted(match[1] or match[0])) if is_symbol or has_names else None
        return f"{'@' if is_symbol else ''}{quoted(name)}" if name else match[0]

    return re.sub(f"{_SYMBOL.pattern}|{_STRING.pattern}", spelled, text)
