"""Moves values between constants and arguments, and lets operands share one."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from reducer.dialects.order import static_values
from reducer.dialects.steering import steering_values
from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.graph import Op, Value
from reducer.passes.base import Edit, Situation, all_then_chunks, edit
from reducer.passes.regions import tensor_level_ops

#: Pairs grow with the square, and only matter once little is left.
_MERGED_AT_MOST = 12


def _loose_constants(s: Situation) -> list[Op]:
    static = static_values(s.module)
    ops = (op for outer in s.module.body.ops for op in (outer, *tensor_level_ops(outer)))
    return [op for op in ops if op.data is not None and op.result.id not in static]


def weights(s: Situation) -> Iterator[Edit]:
    """Turn a model's weights into arguments, so that no later candidate has to spell them out."""
    if heavy := s.case.heavy_constants:
        yield Edit("all", partial(s.case.with_constants_as_arguments, heavy), keeps_values=True)


def constants(s: Situation) -> Iterator[Edit]:
    """Turn constants into arguments, and arguments that hold a shape or an initial value into constants."""
    for chunk in all_then_chunks(_loose_constants(s), lambda op: op.id):
        yield Edit(
            frozenset(op.id for op in chunk), partial(s.case.with_constants_as_arguments, chunk), keeps_values=True
        )
    static = static_values(s.module)
    for values in all_then_chunks([v for v in s.module.body.arguments if v.id in static], lambda value: value.id):
        yield Edit(frozenset(value.id for value in values), partial(as_constants, s.case, values), keeps_values=True)


def fold(s: Situation) -> Iterator[Edit]:
    """Replace shape arithmetic by its recorded values, so that sizes can shrink."""
    static = static_values(s.module)
    computed = [value for op in s.module.body.ops if not op.is_constant for value in op.results if value.id in static]
    for values in all_then_chunks([value for value in computed if s.real_value(value)], lambda value: value.id):
        yield Edit(frozenset(value.id for value in values), partial(_folded, s, values), keeps_values=True)


def _folded(s: Situation, values: Sequence[Value]) -> Case:
    ids, body = s.module.fresh_ids(), s.module.body
    ops = {value.id: edits.constant(next(ids), Value(next(ids), value.type), s.value(value)) for value in values}
    module = s.module.with_body(replace(body, ops=(*ops.values(), *body.ops)))
    return s.case.edited(edits.substitute(module, {id: op.result for id, op in ops.items()}))


def as_constants(case: Case, values: Sequence[Value]) -> Case:
    body, ids = case.module.body, case.module.fresh_ids()
    ops = (edits.constant(next(ids), value, case.bound[value.id]) for value in values)
    arguments = tuple(value for value in body.arguments if value not in values)
    return case.edited(case.module.with_body(replace(body, arguments=arguments, ops=(*ops, *body.ops))))


def merge(s: Situation) -> Iterator[Edit]:
    """Use one argument or constant for two operands of the same type."""
    known = [value for value in s.module.body.defined() if value.id in s.case.known]
    steering = steering_values(s.module) if s.runs else set()
    static = static_values(s.module)
    for first, second in itertools.combinations(known, 2):
        equal = s.case.known[first.id] == s.case.known[second.id]
        delicate = {first.id, second.id} & (steering | static)
        if first.type == second.type and (equal or (not delicate and len(known) <= _MERGED_AT_MOST)):
            yield edit((first.id, second.id), _merged, s, first, second)


def _merged(s: Situation, first: Value, second: Value) -> Iterator[Case]:
    merged = s.case.edited(edits.substitute(s.module, {second.id: first}))
    yield merged
    if s.runs and s.data_is_cheap and first.id in merged.bound:
        yield merged.with_data({first.id: s.case.known[second.id]})
