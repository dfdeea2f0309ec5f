"""Weights and state behind `util.global` become ordinary constants and arguments."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reducer.errors import BadInput
from reducer.ir import Array, Data, Form, Module, Op, Type, Value, dense, edits, packing
from reducer.ir.attributes import Raw, quoted
from reducer.ir.data import mapped
from reducer.ir.types import is_packed
from reducer.ir.weights import LARGE_MODEL_BYTES
from reducer.languages.functions import GLOBAL_OP

FLAG = "--parameters="
#: IREE tells the format of an archive by these.
ARCHIVE_SUFFIXES = (".irpa", ".gguf", ".safetensors")
_LOAD_OP, _STORE_OP = "util.global.load", "util.global.store"
_TO_TORCH_OP, _FROM_TORCH_OP = "torch_c.from_builtin_tensor", "torch_c.to_builtin_tensor"
_NAMED = re.compile(r'parameter\.named<(?:"([^"]*)"::)?"([^"]*)"')


def with_globals_as_constants(module: Module) -> Module:
    """Reads each global that has its data in the module as a constant. What is last stored becomes one more result.

    Gives the same object if there are none.
    """
    initial = {
        op["sym_name"]: op.get("initial_value")
        for op in module.declarations
        if op.name == GLOBAL_OP and (isinstance(op.get("initial_value"), Data) or _is_uninitialised_state(module, op))
    }
    if not initial:
        return module
    module = edits.inline_calls(module)
    top_level = {op.id for op in module.body.ops}
    if any(op.name == _STORE_OP and op.id not in top_level for op in module.walk()):
        return module
    stored: dict[str, Value] = {}
    replacements: dict[int, Value] = {}

    def forward(op: Op) -> list[Op]:
        source = module.producers.get(op.operands[0].id) if op.name == _TO_TORCH_OP else op
        if source is None or source.name not in (_LOAD_OP, _STORE_OP):
            return [op]
        if (symbol := next(edits.symbols_in(source.attrs))) not in initial:
            return [op]
        if op.name == _STORE_OP:
            cast = module.producers.get(op.operands[0].id)
            stored[symbol] = cast.operands[0] if cast and cast.name == _FROM_TORCH_OP else op.operands[0]
            return []
        if op.result.type.form is not module.language.tensor_form:
            return [op]
        if symbol in stored:
            replacements[op.result.id] = stored[symbol]
            return []
        type = op.result.type
        data = (
            Data(initial[symbol].array.view(type.dtype))
            if initial[symbol]
            else Data.filled(type.shape, type.element, 0)
        )
        return [module.language.build.constant(op.id, op.result, data)]

    body = edits.rewrite_block(module.body, forward)
    body = replace(body, returns=(*body.returns, *(value for value in stored.values() if value not in body.returns)))
    module = edits.substitute(module.with_body(body), replacements)
    return edits.without_dead_symbols(module.with_body(edits.without_dead_ops(module.body)))


def _is_uninitialised_state(module: Module, op: Op) -> bool:
    has_initialiser = any(other.name == "util.initializer" for other in module.declarations)
    is_blank = "initial_value" not in op.attrs or "#util.uninitialized" in str(op["initial_value"])
    return "is_mutable" in op.attrs and is_blank and not has_initialiser and op["type"].text.startswith("tensor<")


def as_arguments(
    module: Module, run_flags: Sequence[str], missing: Callable[[str, Type], Data]
) -> tuple[Module, tuple[Data, ...]]:
    """Turns parameters into the last arguments. `missing` stands in for one when no archive was given."""
    names = {
        op["sym_name"]: (match[1] or "", match[2])
        for op in module.declarations
        if op.name == GLOBAL_OP
        and "is_mutable" not in op.attrs
        and (match := _NAMED.search(str(op.get("initial_value"))))
    }
    if not names:
        return module, ()
    archives = _read_archives([flag.removeprefix(FLAG) for flag in run_flags if flag.startswith(FLAG)])
    module = edits.inline_calls(module)
    arguments: dict[tuple[str, Type], Value] = {}
    replacements: dict[int, Value] = {}

    def symbol_loaded_by(op: Op | None) -> str | None:
        if op and op.name == _TO_TORCH_OP:
            return symbol_loaded_by(module.producers.get(op.operands[0].id))
        return next(edits.symbols_in(op.attrs)) if op and op.name == _LOAD_OP else None

    ids = module.fresh_ids()
    for op in module.walk():
        if (symbol := symbol_loaded_by(op)) is not None and symbol in names:
            replacements[op.result.id] = arguments.setdefault(
                (symbol, op.result.type), Value(next(ids), op.result.type)
            )
    body = edits.without_dead_ops(edits.substitute(module, replacements).body)
    used = {key: value for key, value in arguments.items() if value in body.captured}
    module = module.with_body(replace(body, arguments=(*body.arguments, *used.values())))
    # The bytes of a large model stay in its file, where unpacking would take twice its size in memory.
    is_large = sum(value.type.nbytes for value in used.values() if is_packed(value.type.element)) > LARGE_MODEL_BYTES
    as_bytes = [value for value in used.values() if is_large or not module.language.can_pass(module, value.type)]
    module = module.language.passing_bytes(module, as_bytes, ids)
    contents = {} if archives else packing.narrow_contents(module)

    def data(symbol: str, declared: Type, argument: Value) -> Data:
        type, content = argument.type, contents.get(argument.id)
        if content and (shape := packing.content_shape(type.shape, type.element, content)):
            return packing.bitcast(missing(symbol, Type(shape, content)), type.shape, type.element)
        if not archives:
            return missing(symbol, type)
        try:
            raw = archives[names[symbol]]
            is_raw = is_packed(declared.element)
            return Data(packing.from_bytes(raw, type.shape, type.element)) if is_raw else dense.from_bytes(raw, type)
        except (KeyError, ValueError) as error:
            why = f": {error}" if is_packed(declared.element) and isinstance(error, ValueError) else ""
            raise BadInput(f"the parameter files hold no {'::'.join(names[symbol])} of type {declared}{why}") from None

    added = module.body.arguments[len(body.arguments) :]
    return edits.without_dead_symbols(module), tuple(data(*key, value) for key, value in zip(used, added))


def as_parameters(module: Module, names: Mapping[int, tuple[str, str]]) -> Module:
    """Undoes `as_arguments` for some arguments, given the scope and the key of each by its id."""
    ids = module.fresh_ids()
    declarations: list[Op] = []
    loads: list[Op] = []
    for value in (value for value in module.body.arguments if value.id in names):
        symbol, type = f"parameter{len(declarations)}", value.type._replace(form=Form.TENSOR)
        scope, key = map(quoted, names[value.id])
        attrs = {
            "sym_name": symbol,
            "sym_visibility": "private",
            "type": Raw(str(type)),
            "initial_value": Raw(f"#stream.parameter.named<{scope}::{key}> : {type}"),
        }
        declarations.append(Op(next(ids), GLOBAL_OP, (), (), attrs))
        loaded = value if value.type == type else Value(next(ids), type)
        loads.append(Op(next(ids), _LOAD_OP, (), (loaded,), {"global": Raw(f"@{symbol}")}))
        if loaded != value:
            loads.append(Op(next(ids), _TO_TORCH_OP, (loaded,), (value,)))
    arguments = tuple(value for value in module.body.arguments if value.id not in names)
    body = replace(module.body, arguments=arguments, ops=(*loads, *module.body.ops))
    return replace(module.with_body(body), declarations=(*module.declarations, *declarations))


def entries_of(archive: Path) -> list[tuple[str, Any]]:
    """Lists the keys of a parameter archive with IREE's entries for them. Raises `BadInput`."""
    from iree.runtime import ParameterIndex

    index = ParameterIndex()
    try:
        index.load(str(archive))
    except (RuntimeError, ValueError) as error:
        raise BadInput(f"cannot read the parameter file {archive}: {error}") from None
    return list(index.items())


def _read_archives(specs: Sequence[str]) -> dict[tuple[str, str], Array]:
    found = {}
    for scope, _, path in (spec.rpartition("=") for spec in specs):
        entries = entries_of(Path(path))
        raw = mapped(Path(path))
        for key, entry in entries:
            if entry.is_splat:
                found[scope, key] = np.resize(np.frombuffer(entry.splat_pattern, np.uint8), entry.length)
            else:
                offset = entry.file_storage[1]
                found[scope, key] = raw[offset : offset + entry.length]
    return found
