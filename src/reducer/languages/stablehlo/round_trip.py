"""Restores the Shardy ops that an HLO dump spells as custom calls and frontend attributes."""

import re
from dataclasses import replace

from reducer.ir import Module, Op, edits
from reducer.ir.attributes import Int32, Raw, unquoted
from reducer.ir.graph import Attributes
from reducer.languages.stablehlo import sharding
from reducer.languages.stablehlo.collectives import MANUAL

_FRONTEND = "mhlo.frontend_attributes"


def with_shardy_ops(module: Module, partitions: int) -> Module:
    """Gives a module from HLO its number of partitions, its meshes and its manual computations."""
    if partitions == 1 and "meshes" not in _hidden(module.attrs):
        return module
    ids = module.fresh_ids()
    listed = re.findall(r"([\w.]+) = (#sdy\.mesh<[^>]*>)", _hidden(module.attrs).get("meshes", ""))
    meshes = tuple(Op(next(ids), "sdy.mesh", (), (), {"sym_name": name, "mesh": Raw(mesh)}) for name, mesh in listed)
    attrs = {name: value for name, value in module.attrs.items() if name != _FRONTEND}
    module = replace(module, declarations=meshes, attrs={**attrs, sharding.PARTITIONS: Int32(partitions)})
    while end := next((op for op in module.walk() if op.get("call_target_name") == "xla.sdy.LocalToGlobalShape"), None):
        module = _with_manual_computation(module, end)
    module = edits.rewrite_ops(module, lambda op: [_as_constraint(op)])
    arguments = {id: _with_sharding(attrs) for id, attrs in module.entry.argument_attrs.items()}
    return edits.without_dead_symbols(replace(module, entry=replace(module.entry, argument_attrs=arguments)))


def _hidden(attrs: Attributes) -> dict[str, str]:
    text = attrs[_FRONTEND].text if _FRONTEND in attrs else ""
    return {name: unquoted(value) for name, value in re.findall(r'xla\.sdy\.(\w+) = ("[^"]*")', text)}


def _with_sharding(attrs: Attributes) -> Attributes:
    if "sharding" not in (hidden := _hidden(attrs)):
        return attrs
    others = {name: value for name, value in attrs.items() if name not in (_FRONTEND, "mhlo.sharding")}
    return {**others, "sdy.sharding": Raw(hidden["sharding"])}


def _as_constraint(op: Op) -> Op:
    text = _hidden(op.attrs).get("sharding")
    if text is None or op.get("call_target_name") not in ("Sharding", "xla.sdy.FuncResultSharding"):
        return op
    single = "#sdy.sharding" + text.removeprefix("#sdy.sharding_per_value<[").removesuffix("]>")
    return replace(op, name="sdy.sharding_constraint", attrs={"sharding": Raw(single)})


def _with_manual_computation(module: Module, end: Op) -> Module:
    """Joins the call of a body with the custom calls before and after it."""
    ids, producers = module.fresh_ids(), module.producers
    call = producers[end.operands[0].id]
    before = [producers[value.id] for value in call.operands]
    start = next((op if "call_target_name" in op.attrs else producers[op.operands[0].id] for op in before), None)
    function = edits.callee(module, call)
    assert function is not None
    body = replace(edits.copy_block(function.body, (), ids), terminator="sdy.return")
    attrs = {
        "in_shardings": "#sdy.sharding_per_value<[]>",
        **_hidden(start.attrs if start else {}),
        **_hidden(end.attrs),
    }
    is_tuple = not end.result.type.is_tensor
    members = [op for op in module.walk() if is_tuple and op.operands == end.results]
    by_index = {op["index"]: op.result for op in members}
    results = tuple(by_index[index] for index in range(len(body.returns))) if is_tuple else end.results
    kept = {name: Raw(attrs[name]) for name in ("in_shardings", "out_shardings", "manual_axes")}
    manual = Op(end.id, MANUAL, start.operands if start else (), results, kept, (body,), call.location)
    gone = {op.id for op in (call, *before, *members, *([start] if start else []))}
    return edits.rewrite_ops(module, lambda op: [manual] if op.id == end.id else [] if op.id in gone else [op])
