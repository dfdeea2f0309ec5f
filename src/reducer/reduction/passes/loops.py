"""Reduces loops: to one iteration, to fewer carries, to fewer trips."""

from collections.abc import Iterator
from dataclasses import replace

from reducer.ir import Block, Case, Data, Op, Value, edits
from reducer.ir.op_model import Carry
from reducer.ir.types import is_integer
from reducer.reduction.loop_control import loop_control_values
from reducer.reduction.passes.base import Edit, PassContext, Values, edit
from reducer.reduction.passes.regions import inner_value, spliced
from reducer.reduction.passes.results import without_unused_results

#: Beside the first and the last, this many recorded iterations are tried.
_OTHER_ITERATIONS = 8


def _carrying_loops(context: PassContext) -> list[Op]:
    """Gives the loops whose models say how they carry values, which lets their carries be edited."""
    return [op for op in context.module.body.walk() if context.module.model(op).carries(op)]


def iteration(context: PassContext) -> Iterator[Edit]:
    """Replace a loop by one iteration of its body, with the values recorded there."""
    for op in context.module.body.ops:
        if context.module.model(op).is_loop and all(value.type.is_tensor for value in op.regions[-1].arguments):
            yield edit((op.id, "alone"), _body_alone, context, op)
    for op in _carrying_loops(context):
        starts = [carry.start for carry in context.module.model(op).carries(op)]
        yield edit((op.id, "in place"), spliced, context.case, op, op.regions[-1], starts)


def _body_alone(context: PassContext, op: Op) -> Iterator[Case]:
    body, recorded = op.regions[-1], context.iterations(op)
    inside = Block((), body.ops, tuple(dict.fromkeys(v for v in body.returns if v.id in context.module.producers)))
    constant_ids = context.case.known.keys() - context.case.bound.keys()
    constants = [context.module.producers[value.id] for value in body.captured if value.id in constant_ids]
    incoming = [v for v in (*body.arguments, *body.captured) if all(v != constant.result for constant in constants)]
    module = context.module.with_body(replace(inside, ops=(*constants, *body.ops)))
    # A late iteration often shows what the first, on zeros, does not.
    between = recorded[1:-1][:_OTHER_ITERATIONS] if context.data_is_cheap else []
    chosen: list[Values] = [*recorded[-1:], *recorded[:1], *between] or [{}]
    for values in chosen if inside.returns and all(value.type.is_tensor for value in incoming) else ():
        yield context.case.edited(module, {value: values.get(value.id) or context.value(value) for value in incoming})


def carries(context: PassContext) -> Iterator[Edit]:
    """Let a loop read a value from outside instead of carrying it."""
    loop_control = loop_control_values(context.module) if context.runs else set()
    for op in _carrying_loops(context):
        carried = context.module.model(op).carries(op)
        invariant = [carry for carry in carried if carry.is_invariant]
        others = [[carry] for carry in carried if carry.is_invariant or carry.arguments[-1].id not in loop_control]
        for chosen in [invariant, *others] if invariant else others:
            yield edit(tuple(carry.result.id for carry in chosen), _uncarried, context.case, chosen)


def _uncarried(case: Case, chosen: list[Carry]) -> Case:
    replacements = {argument.id: carry.start for carry in chosen for argument in carry.arguments}
    replacements |= {carry.result.id: carry.start for carry in chosen if carry.is_invariant}
    return without_unused_results(case.edited(edits.substitute(case.module, replacements)))


def yield_inner_value(context: PassContext) -> Iterator[Edit]:
    """Return what an op inside a loop gave in the last iteration, and drop all that comes after."""
    loop_control = loop_control_values(context.module)
    for op in _carrying_loops(context):
        if op in context.module.body.ops:
            inner = [inner for inner in op.regions[-1].ops if inner.results and not inner.is_constant]
            for value in (inner.result for inner in inner):
                if value.type.is_tensor and value.id not in loop_control:
                    yield edit(value.id, _exposed, context, op, value)


def inner_suspects(context: PassContext) -> Iterator[Edit]:
    """Keep of a loop only what leads to the first wrong value inside it."""
    for op in context.module.body.ops:
        for value in context.suspects_inside(op)[:3] if context.module.model(op).carries(op) else ():
            yield edit(value.id, _exposed, context, op, value)


def _exposed(context: PassContext, op: Op, value: Value) -> Case:
    wider = context.module.model(op).with_more_carries(op, [value], context.module.fresh_ids())
    module = edits.returning(edits.replace_op(context.module, op, wider), wider.results[-1:])
    return without_unused_results(context.case.edited(module, {wider.operands[-1]: inner_value(context, op, value)}))


def trips(context: PassContext) -> Iterator[Edit]:
    """Lower the bound that a loop counts up to."""
    bounds = [
        bound for op in context.module.walk() for bound in context.module.model(op).trip_counts(op, context.module)
    ]
    for bound in bounds:
        if (data := context.case.known.get(bound.id)) and is_integer(data.element) and data.array.size == 1:
            now = int(data.array.item())
            for count in sorted(count for count in {1, 2, 3, now // 2} if 0 < count < now):
                yield edit(
                    (bound.id, count), context.case.with_data, {bound.id: Data.filled(data.shape, data.element, count)}
                )
