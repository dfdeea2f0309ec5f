"""Some bugs need a value to be computed, or to be used, but do not care how."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from reducer.dialects.builders import CHEAP_OPS, cheap_op
from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.data import Data, cast, wide
from reducer.ir.graph import Op, Value
from reducer.passes.base import Edit, Situation, edit


def cheap_ops(s: Situation) -> Iterator[Edit]:
    """Put a negation in the place of a producer, or of a last user."""
    ops = [op for op in s.module.body.ops if not op.is_constant]
    used = {value.id for op in ops for value in op.uses}
    for op in ops:
        if op.name in CHEAP_OPS or len(op.results) != 1 or not op.result.type.is_tensor:
            continue
        if op.result.id in used:
            yield edit((op.id, "producer"), _as_producer, s, op)
        else:
            for value in op.uses:
                if value.type.is_tensor and value.id in s.module.producers and value.id not in s.case.known:
                    yield edit((op.id, value.id), _as_user, s.case, op, value)


def _as_producer(s: Situation, op: Op) -> Case:
    ids = s.module.fresh_ids()
    argument = Value(next(ids), op.result.type)
    cheap = replace(cheap_op(argument, ids), id=op.id, results=op.results, opset=op.opset)
    array = s.value(op.result).array
    negates = cheap.name.endswith(("negate", "Neg"))
    inverse = -wide(array) if negates else np.logical_not(array) if array.dtype == bool else ~wide(array)
    return s.case.edited(edits.replace_op(s.module, op, cheap), {argument: Data(cast(inverse, argument.type.element))})


def _as_user(case: Case, op: Op, value: Value) -> Case:
    cheap = replace(cheap_op(value, case.module.fresh_ids()), id=op.id, opset=op.opset)
    return case.edited(edits.substitute(edits.replace_op(case.module, op, cheap), {op.result.id: cheap.result}))
