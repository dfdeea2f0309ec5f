"""Matrix products."""

from collections.abc import Sequence

import numpy as np

from reducer.ir import Array, Op, summands
from reducer.ir.op_model import Rounding
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.ir.summands import Summands
from reducer.languages.onnx.base import OnnxModel, operand, setting, tensors
from reducer.languages.onnx.table import MODELS


@MODELS.register("onnx", "MatMul MatMulInteger QLinearMatMul")
class MatMul(OnnxModel):
    """A batched matrix product."""

    rounds = Rounding.SUM
    is_plain_sum = True

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        first, second = op.operands[0], op.operands[3 if op.name == "onnx.QLinearMatMul" else 1]
        left, right, result = dims(first), dims(second), dims(op.result)
        # A vector has no rows, or no columns.
        outer = left[-2:-1] + right[1:][-1:]
        batch = result[: len(result) - len(outer)]
        s.equal(left[-1], right[-2:][0])
        for pair in zip(outer, result[len(batch) :], strict=True):
            s.equal(*pair)
        s.keep(*left[-2:], *right[-2:], *result[len(batch) :])
        s.broadcast([left[:-2], right[:-2]], batch)
        for value in (value for value in tensors(op) if value not in (first, second) and value.type.size > 1):
            s.pin(value, first, second)

    def terms(self, op: Op) -> int:
        return max(op.operands[0].shape[-1:], default=1)

    def summands(self, op: Op, operands: Sequence[Array], outputs: Array) -> Summands | None:
        return summands.of_matmul(operands[0], operands[1], outputs) if op.name == "onnx.MatMul" else None


@MODELS.register("onnx", "Gemm")
class Gemm(MatMul):
    """A matrix product with transposes and a bias."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        (rows, inner), (other, columns) = (
            dims(value)[:: -1 if setting(op, name) else 1] for value, name in zip(op.operands, ("transA", "transB"))
        )
        result = dims(op.result)
        for pair in ((inner, other), (rows, result[0]), (columns, result[1])):
            s.equal(*pair)
            s.keep(*pair)
        if bias := operand(op, 2):
            s.broadcast([result, dims(bias)], result)

    def terms(self, op: Op) -> int:
        return max(op.operands[0].shape, default=1)

    def summands(self, op: Op, operands: Sequence[Array], outputs: Array) -> Summands | None:
        left, right = (array.T if setting(op, name) else array for array, name in zip(operands, ("transA", "transB")))
        start = np.broadcast_to(operands[2], op.result.shape).flat[outputs] if len(operands) > 2 else None
        return summands.of_matmul(left, right, outputs)._replace(start=start)
