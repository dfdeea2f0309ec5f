"""Reduces branches, and the insides of regions."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from reducer.ir import Block, Case, Data, Module, Op, Value, edits
from reducer.reduction.loop_control import loop_control_values
from reducer.reduction.passes.base import Edit, PassContext, chunks, edit
from reducer.reduction.passes.results import without_unused_results


def branches(context: PassContext) -> Iterator[Edit]:
    """Replace a branch by one of its arms, the one taken first."""
    for op in context.module.body.walk():
        if context.module.model(op).is_branch:
            recorded = context.iterations(op)[:1]
            arms = sorted(op.regions, key=lambda arm: not any(v.id in r for r in recorded for v in arm.defined()))
            for arm in arms:
                yield edit((op.id, op.regions.index(arm)), spliced, context.case, op, arm, ())


def spliced(
    case: Case, op: Op, block: Block, arguments: Iterable[Value], data: dict[Value, Data] | None = None
) -> Case:
    """Gives the case with the block's ops in the place of `op`."""
    module = edits.replace_op(case.module, op, *block.ops)
    replacements = {old.id: new for old, new in (*zip(op.results, block.returns), *zip(block.arguments, arguments))}
    result = case.edited(edits.substitute(module, replacements), data)
    return replace(result, module=edits.in_program_order(result.module))


def bodies(context: PassContext) -> Iterator[Edit]:
    """Cut ops out of loop bodies and branch arms. Their first recorded values come in as arguments."""
    loop_control = loop_control_values(context.module) if context.runs else set()
    for outer in context.module.body.ops:
        inner = [op for op in tensor_level_ops(context.module, outer) if not op.is_constant and op.results]
        inner = [
            op for op in inner if all(value.type.is_tensor and value.id not in loop_control for value in op.results)
        ]
        for chunk in [inner] if len(inner) == 1 else chunks(inner, lambda op: op.id):
            yield edit(frozenset(op.id for op in chunk), _cut_inside, context, outer, chunk)


def tensor_level_ops(module: Module, outer: Op) -> Iterator[Op]:
    """Yields the ops inside a loop or a branch, but not those in the scalar regions of reductions."""
    for region in outer.regions if module.model(outer).is_control_flow else ():
        for op in region.ops:
            yield op
            yield from tensor_level_ops(module, op)


def inner_value(context: PassContext, outer: Op, value: Value) -> Data:
    """Gives the first recorded data of a value inside a loop or a branch."""
    return next(
        (values[value.id] for values in context.iterations(outer) if value.id in values), None
    ) or context.value(value)


def _cut_inside(context: PassContext, outer: Op, chunk: list[Op]) -> Case:
    removed = {op.id for op in chunk}
    module = edits.rewrite_ops(context.module, lambda op: [] if op.id in removed else [op])
    data = {value: inner_value(context, outer, value) for op in chunk for value in op.results}
    return without_unused_results(context.case.edited(module, data))
