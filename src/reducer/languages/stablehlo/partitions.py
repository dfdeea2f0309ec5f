"""Reduces the partitioning: the number of devices, the mesh and each sharding."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from reducer.ir import Case, Op, Value, edits
from reducer.languages.stablehlo import sharding
from reducer.reduction.passes.base import Edit, PassContext, all_then_chunks, edit


def partitions(context: PassContext) -> Iterator[Edit]:
    """Use fewer partitions, drop shardings, and leave axes whole."""
    module = context.module
    if module.partitions == 1:
        return
    # Per-device code is written for its mesh.
    if not module.language.has_per_device_code(module):
        yield edit("one", context.case.edited, sharding.without_shardings(module))
        for smaller in sharding.on_fewer_partitions(module):
            yield edit((smaller.partitions, *sharding.mesh_sizes(smaller).items()), context.case.edited, smaller)
    constraints = [op for op in module.body.ops if sharding.is_constraint(op)]
    for op in constraints:
        yield edit(("constraint", op.id), _constraint_in_signature, context.case, op)
    shardings = dict(sharding.shardings(module))
    optional = [
        value for value in shardings if all(value != op.result for op in module.walk() if sharding.is_constraint(op))
    ]
    for chunk in all_then_chunks(optional, lambda value: value.id):
        yield edit(tuple(value.id for value in chunk), _edited, context.case, partial(_removed, chunk))
    for value, text in shardings.items():
        for axis, count in enumerate(sharding.tiles(text, sharding.mesh_sizes(module))[: value.rank]):
            if count > 1:
                yield edit(("whole", value.id, axis), _edited, context.case, partial(_whole, value, axis))


def _edited(case: Case, change: sharding.Edit) -> Case:
    return case.edited(sharding.edited(case.module, change))


def _removed(values: list[Value], value: Value, text: str) -> str | None:
    return None if value in values else text


def _whole(chosen: Value, axis: int, value: Value, text: str) -> str:
    return sharding.with_axis_whole(text, axis) if value == chosen else text


def _constraint_in_signature(case: Case, op: Op) -> Case:
    """Gives the constraint's sharding on every argument and result of its type, and the op gone."""
    attrs = (
        {"sdy.sharding": op["sharding"]} if "sharding" in op.attrs else {"mhlo.sharding": op.get("mhlo.sharding", "")}
    )
    module = edits.substitute(case.module, {op.result.id: op.operands[0]})
    entry, body = module.entry, module.body
    on_arguments, on_results = (
        {value.id: attrs for value in values if value.type == op.result.type}
        for values in (body.arguments, body.returns)
    )
    entry = replace(
        entry,
        argument_attrs={**entry.argument_attrs, **on_arguments},
        result_attrs={**entry.result_attrs, **on_results},
    )
    return case.edited(replace(module, entry=entry))
