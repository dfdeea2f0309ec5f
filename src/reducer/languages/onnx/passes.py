"""The passes that only ONNX has."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from reducer.ir import Case, Data, Form, Op, edits
from reducer.ir.graph import inline_operand
from reducer.reduction.passes.base import Edit, Pass, PassContext


def inferred_dims(context: PassContext) -> Iterator[Edit]:
    """Replace the computed shape of a Reshape by a constant one, with -1 for its one dynamic size."""
    for op in context.module.walk():
        is_computed = op.name == "onnx.Reshape" and len(op.operands) == 2 and op.operands[1].type.is_tensor
        if is_computed and op.result.type.form is not Form.UNRANKED and len(op.result.type.dynamic) == 1:
            yield Edit(op.id, partial(_with_constant_shape, context.case, op), keeps_values=True)


def _with_constant_shape(case: Case, op: Op) -> Case:
    sizes = [-1 if axis in op.result.type.dynamic else size for axis, size in enumerate(op.result.shape)]
    constant = replace(op, operands=(op.operands[0], inline_operand("shape")))
    return case.edited(edits.replace_op(case.module, op, constant.with_attrs(shape=Data(np.array(sizes, np.int64)))))


PASSES = (Pass("inferred-dims", inferred_dims, after="fold"),)
