"""Moves attributes and layouts toward their plainest."""

from collections.abc import Iterator
from dataclasses import replace

from reducer.ir import Case, Data, Op, edits
from reducer.ir.attributes import numbers, with_numbers
from reducer.ir.op_model import Relayout
from reducer.reduction.passes.base import Edit, PassContext, edit
from reducer.reduction.passes.windows import with_data_variants
from reducer.shapes.constraints import ShapeConstraints
from reducer.shapes.solver import Solver

#: Below this many elements, a plain stride reads better than a smaller result.
_LARGE_RESULT = 256


def attributes(context: PassContext) -> Iterator[Edit]:
    """Move each attribute toward its default, with the sizes that follow from it."""
    for op in context.module.walk():
        model = context.module.model(op)
        plainest = op
        for name in model.optional:
            plainest = model.without_attribute(plainest, name) if name in plainest.attrs else plainest
        for simpler in (*([plainest] if plainest is not op else []), *model.simpler(op)):
            changes = tuple((k, simpler.get(k)) for k in op.attrs if simpler.get(k) != op[k])
            for backward in (True, False):
                key = (op.id, changes, tuple(value.id for value in simpler.operands), backward)
                yield edit(key, _refitted, context, op, simpler, backward)


def strides(context: PassContext) -> Iterator[Edit]:
    """Take only the first window along an axis, where the input has had to stay large."""
    for op in context.module.walk():
        name = context.module.model(op).strides_attribute
        if name and name in op.attrs and op.results[0].type.size > _LARGE_RESULT:
            steps, whole = numbers(op, name), max(op.operands[0].shape)
            for axis in range(len(steps)):
                sparser = with_numbers(op, name, (*steps[:axis], whole, *steps[axis + 1 :]))
                yield edit((op.id, axis), _refitted, context, op, sparser, False)


def _refitted(context: PassContext, op: Op, simpler: Op, backward: bool) -> Iterator[Case]:
    constraints = ShapeConstraints(edits.replace_op(context.module, op, simpler), edited=op.id)
    if (solution := Solver(constraints, backward).repair()) is not None:
        yield from (case.edited(case.module) for case in with_data_variants(context, constraints, solution))


def layouts(context: PassContext) -> Iterator[Edit]:
    """Put axes in their plain order, by transposing the data of arguments and constants."""
    uses = [value.id for op in context.module.walk() for value in op.operands]
    for op in context.module.body.ops:
        for relayout in context.module.model(op).relayouts(op):
            value, permutation = relayout.value, relayout.permutation
            is_ours = uses.count(value.id) == (value.id in context.case.known) and value in (*op.results, *op.operands)
            if is_ours and list(permutation) != sorted(permutation) and context.module.partitions == 1:
                yield edit((op.id, value.id), _transposed, context.case, op, relayout)


def _transposed(case: Case, op: Op, relayout: Relayout) -> Case:
    moved, value, permutation = relayout
    type = value.type._replace(
        shape=tuple(value.shape[axis] for axis in permutation),
        dynamic=frozenset(map(permutation.index, value.type.dynamic)),
    )
    result = replace(case, module=edits.retype(edits.replace_op(case.module, op, moved), {value.id: type}))
    data = case.known.get(value.id)
    return result.with_data({value.id: Data(data.array.transpose(permutation))}) if data else result
