"""Flattens a module: calls and tuples hide ops and shapes from the other passes."""

from collections.abc import Iterator
from dataclasses import replace

from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.graph import Value
from reducer.passes.base import Edit, Situation, all_then_chunks, edit


def inline(s: Situation) -> Iterator[Edit]:
    """Inline calls and composites."""
    calls = [op for op in s.module.body.walk() if edits.callee(s.module, op)]
    for chunk in all_then_chunks(calls, lambda op: op.id):
        ids = frozenset(op.id for op in chunk)
        yield edit(ids, _inlined, s.case, ids)


def _inlined(case: Case, ids: frozenset[int]) -> Case:
    inlined = case.edited(edits.inline_calls(case.module, lambda op: op.id in ids))
    return replace(inlined, module=edits.in_program_order(inlined.module))


def tuples(s: Situation) -> Iterator[Edit]:
    """Take tuples apart."""
    if any(op.name == "stablehlo.tuple" for op in s.module.walk()):
        yield edit("all", without_tuples, s.case)


def without_tuples(case: Case) -> Case:
    producers = case.module.producers
    replacements: dict[int, Value] = {}

    def members(value: Value) -> tuple[Value, ...] | None:
        producer = producers.get(replacements.get(value.id, value).id)
        return producer.operands if producer and producer.name == "stablehlo.tuple" else None

    def flat(value: Value) -> Iterator[Value]:
        inner = members(value)
        yield from [value] if inner is None else (leaf for member in inner for leaf in flat(member))

    for op in case.module.walk():
        if op.name == "stablehlo.get_tuple_element" and (inner := members(op.operands[0])):
            replacements[op.result.id] = replacements.get(inner[op["index"]].id, inner[op["index"]])
    module = edits.returning(case.module, (leaf for value in case.module.body.returns for leaf in flat(value)))
    return case.edited(edits.substitute(module, replacements))
