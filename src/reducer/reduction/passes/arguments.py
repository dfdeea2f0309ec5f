"""Moves values between constants and arguments, and lets operands share one."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from reducer.ir import Case, Op, Value, edits
from reducer.reduction.loop_control import loop_control_values
from reducer.reduction.order import static_values
from reducer.reduction.passes.base import Edit, PassContext, all_then_chunks, edit
from reducer.reduction.passes.regions import tensor_level_ops

#: Pairs grow with the square, and only matter once little is left.
_MERGED_AT_MOST = 12


def _loose_constants(context: PassContext) -> list[Op]:
    static = static_values(context.module)
    ops = (op for outer in context.module.body.ops for op in (outer, *tensor_level_ops(context.module, outer)))
    return [op for op in ops if op.data is not None and op.result.id not in static]


def weights(context: PassContext) -> Iterator[Edit]:
    """Turn a model's weights into arguments, so that no later candidate has to spell them out."""
    if heavy := context.case.heavy_constants:
        yield Edit("all", partial(context.case.with_constants_as_arguments, heavy), keeps_values=True)


def constants(context: PassContext) -> Iterator[Edit]:
    """Turn constants into arguments, and arguments that hold a shape or an initial value into constants."""
    for chunk in all_then_chunks(_loose_constants(context), lambda op: op.id):
        promote = partial(context.case.with_constants_as_arguments, chunk)
        yield Edit(frozenset(op.id for op in chunk), promote, keeps_values=True)
    static = static_values(context.module)
    for values in all_then_chunks([v for v in context.module.body.arguments if v.id in static], lambda value: value.id):
        yield Edit(
            frozenset(value.id for value in values), partial(as_constants, context.case, values), keeps_values=True
        )


def fold(context: PassContext) -> Iterator[Edit]:
    """Replace shape arithmetic by its recorded values, so that sizes can shrink."""
    static = static_values(context.module)
    computed = [
        value for op in context.module.body.ops if not op.is_constant for value in op.results if value.id in static
    ]
    for values in all_then_chunks([value for value in computed if context.real_value(value)], lambda value: value.id):
        yield Edit(frozenset(value.id for value in values), partial(_folded, context, values), keeps_values=True)


def _folded(context: PassContext, values: Sequence[Value]) -> Case:
    ids, body = context.module.fresh_ids(), context.module.body
    ops = {
        value.id: context.module.language.build.constant(next(ids), Value(next(ids), value.type), context.value(value))
        for value in values
    }
    module = context.module.with_body(replace(body, ops=(*ops.values(), *body.ops)))
    return context.case.edited(edits.substitute(module, {id: op.result for id, op in ops.items()}))


def as_constants(case: Case, values: Sequence[Value]) -> Case:
    """Turns arguments into constants that hold their data."""
    body, ids = case.module.body, case.module.fresh_ids()
    ops = (case.module.language.build.constant(next(ids), value, case.bound[value.id]) for value in values)
    arguments = tuple(value for value in body.arguments if value not in values)
    return case.edited(case.module.with_body(replace(body, arguments=arguments, ops=(*ops, *body.ops))))


def merge(context: PassContext) -> Iterator[Edit]:
    """Use one argument or constant for two operands of the same type."""
    known = [value for value in context.module.body.defined() if value.id in context.case.known]
    loop_control = loop_control_values(context.module) if context.runs else set()
    static = static_values(context.module)
    for first, second in itertools.combinations(known, 2):
        equal = context.case.known[first.id] == context.case.known[second.id]
        delicate = {first.id, second.id} & (loop_control | static)
        if first.type == second.type and (equal or (not delicate and len(known) <= _MERGED_AT_MOST)):
            yield edit((first.id, second.id), _merged, context, first, second)


def _merged(context: PassContext, first: Value, second: Value) -> Iterator[Case]:
    merged = context.case.edited(edits.substitute(context.module, {second.id: first}))
    yield merged
    if context.runs and context.data_is_cheap and first.id in merged.bound:
        yield merged.with_data({first.id: context.case.known[second.id]})
