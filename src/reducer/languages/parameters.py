"""Weights behind `util.global` become ordinary arguments."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from reducer.errors import BadInput
from reducer.ir import dense, edits
from reducer.ir.data import Data
from reducer.ir.graph import Module, Op, Value
from reducer.ir.types import Array, Type

FLAG = "--parameters="
_NAMED = re.compile(r'parameter\.named<(?:"([^"]*)"::)?"([^"]*)"')


def as_arguments(
    module: Module, run_flags: Sequence[str], missing: Callable[[str, Type], Data]
) -> tuple[Module, tuple[Data, ...]]:
    """The new arguments come last. `missing` stands in for a parameter when no archive was given."""
    names = {
        op["sym_name"]: (match[1] or "", match[2])
        for op in module.declarations
        if op.name == "util.global"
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
        if op and op.name == "torch_c.from_builtin_tensor":
            return symbol_loaded_by(module.producers.get(op.operands[0].id))
        return next(edits.symbols_in(op.attrs)) if op and op.name == "util.global.load" else None

    ids = module.fresh_ids()
    for op in module.walk():
        if (symbol := symbol_loaded_by(op)) is not None and symbol in names:
            replacements[op.result.id] = arguments.setdefault(
                (symbol, op.result.type), Value(next(ids), op.result.type)
            )
    body = edits.without_dead_ops(edits.substitute(module, replacements).body)
    used = {key: value for key, value in arguments.items() if value in body.captured}

    def data(symbol: str, type: Type) -> Data:
        if not archives:
            return missing(symbol, type)
        try:
            return dense.from_bytes(archives[names[symbol]], type)
        except (KeyError, ValueError):
            raise BadInput(f"the parameter files hold no {'::'.join(names[symbol])} of type {type}") from None

    module = module.with_body(replace(body, arguments=(*body.arguments, *used.values())))
    return edits.without_dead_symbols(module), tuple(data(*key) for key in used)


def _read_archives(specs: Sequence[str]) -> dict[tuple[str, str], Array]:
    if not specs:
        return {}
    from iree.runtime import ParameterIndex

    found = {}
    for scope, _, path in (spec.rpartition("=") for spec in specs):
        index = ParameterIndex()
        try:
            index.load(path)
        except (RuntimeError, ValueError) as error:
            raise BadInput(f"cannot read the parameter file {path}: {error}") from None
        raw = np.asarray(np.memmap(Path(path), np.uint8, "r"))
        for key, entry in index.items():
            if entry.is_splat:
                found[scope, key] = np.resize(np.frombuffer(entry.splat_pattern, np.uint8), entry.length)
            else:
                offset = entry.file_storage[1]
                found[scope, key] = raw[offset : offset + entry.length]
    return found
