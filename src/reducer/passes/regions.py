"""Reduces branches, and the insides of regions."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from reducer.dialects.stablehlo.control_flow import CONTROL_FLOW
from reducer.dialects.steering import steering_values
from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.graph import Block, Op, Value
from reducer.passes.base import Edit, Situation, chunks, edit
from reducer.passes.results import without_unused_lanes


def branches(s: Situation) -> Iterator[Edit]:
    """Replace a branch by one of its arms, the one taken first."""
    for op in s.module.body.walk():
        if op.name in CONTROL_FLOW and not op.regions[-1].arguments:
            recorded = s.iterations(op)[:1]
            arms = sorted(op.regions, key=lambda arm: not any(v.id in r for r in recorded for v in arm.defined()))
            for arm in arms:
                yield edit((op.id, op.regions.index(arm)), spliced, s.case, op, arm, ())


def spliced(
    case: Case, op: Op, block: Block, arguments: Iterable[Value], data: dict[Value, Data] | None = None
) -> Case:
    """The case with the block's ops in the place of `op`."""
    module = edits.replace_op(case.module, op, *block.ops)
    replacements = {old.id: new for old, new in (*zip(op.results, block.returns), *zip(block.arguments, arguments))}
    result = case.edited(edits.substitute(module, replacements), data)
    return replace(result, module=edits.in_program_order(result.module))


def bodies(s: Situation) -> Iterator[Edit]:
    """Cut ops out of loop bodies and branch arms. Their first recorded values come in as arguments."""
    steering = steering_values(s.module) if s.runs else set()
    for outer in s.module.body.ops:
        inner = [op for op in tensor_level_ops(outer) if not op.is_constant and op.results]
        inner = [op for op in inner if all(value.type.is_tensor and value.id not in steering for value in op.results)]
        for chunk in [inner] if len(inner) == 1 else chunks(inner, lambda op: op.id):
            yield edit(frozenset(op.id for op in chunk), _cut_inside, s, outer, chunk)


def tensor_level_ops(outer: Op) -> Iterator[Op]:
    """The ops inside a loop or a branch, but not those in the scalar regions of reductions."""
    for region in outer.regions if outer.name in CONTROL_FLOW else ():
        for op in region.ops:
            yield op
            yield from tensor_level_ops(op)


def inner_value(s: Situation, outer: Op, value: Value) -> Data:
    return next((values[value.id] for values in s.iterations(outer) if value.id in values), None) or s.value(value)


def _cut_inside(s: Situation, outer: Op, chunk: list[Op]) -> Case:
    removed = {op.id for op in chunk}
    module = edits.rewrite_ops(s.module, lambda op: [] if op.id in removed else [op])
    data = {value: inner_value(s, outer, value) for op in chunk for value in op.results}
    return without_unused_lanes(s.case.edited(module, data))
