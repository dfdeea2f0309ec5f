"""Takes tuples apart. Their types are opaque, and hide shapes from the other passes."""

from collections.abc import Iterator

from reducer.ir import Case, Value, edits
from reducer.reduction.passes.base import Edit, PassContext, edit


def tuples(context: PassContext) -> Iterator[Edit]:
    """Take tuples apart."""
    if any(op.name == "stablehlo.tuple" for op in context.module.walk()):
        yield edit("all", without_tuples, context.case)


def without_tuples(case: Case) -> Case:
    """Connects the users of tuples' members to the members themselves."""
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
