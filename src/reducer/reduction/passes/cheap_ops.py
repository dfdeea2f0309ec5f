"""Some bugs need a value to be computed, or to be used, but do not care how."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from reducer.ir import Case, Data, Op, Value, edits
from reducer.ir.data import cast, wide
from reducer.ir.types import is_unsigned
from reducer.reduction.passes.base import Edit, PassContext, edit


def cheap_ops(context: PassContext) -> Iterator[Edit]:
    """Put a negation in the place of a producer, or of a last user."""
    build = context.module.language.build
    ops = [op for op in context.module.body.ops if not op.is_constant]
    used = {value.id for op in ops for value in op.operands_and_captures}
    for op in ops:
        if op.name in build.cheap_ops or len(op.results) != 1 or not op.result.type.is_tensor:
            continue
        if op.result.id in used:
            if build.has_cheap_op(op.result):
                yield edit((op.id, "producer"), _as_producer, context, op)
        else:
            for value in op.operands_and_captures:
                is_computed = value.id in context.module.producers and value.id not in context.case.known
                if value.type.is_tensor and build.has_cheap_op(value) and is_computed:
                    yield edit((op.id, value.id), _as_user, context.case, op, value)


def _as_producer(context: PassContext, op: Op) -> Case:
    ids = context.module.fresh_ids()
    argument = Value(next(ids), op.result.type)
    cheap = context.module.language.build.cheap_op(argument, ids)
    module = edits.replace_op(context.module, op, replace(cheap, id=op.id, results=op.results, opset=op.opset))
    return context.case.edited(module, {argument: _cheap_op_of(context.value(op.result))})


def _cheap_op_of(data: Data) -> Data:
    """Builds a cheap op that gives `data`. It is its own inverse, which gives its operand."""
    if data.element == "i1":
        return Data(np.logical_not(data.array))
    return Data(cast(~wide(data.array) if is_unsigned(data.element) else -wide(data.array), data.element))


def _as_user(case: Case, op: Op, value: Value) -> Case:
    cheap = replace(case.module.language.build.cheap_op(value, case.module.fresh_ids()), id=op.id, opset=op.opset)
    return case.edited(edits.substitute(edits.replace_op(case.module, op, cheap), {op.result.id: cheap.result}))
