"""Factorisations, solvers, Fourier transforms and batch norms."""

import math
from collections.abc import Iterator

import numpy as np

from reducer.ir import Arrays, Op
from reducer.ir.attributes import Raw
from reducer.ir.data import wide
from reducer.ir.op_model import OpModel, Rounding, UndefinedBehaviour
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.languages.stablehlo.table import MODELS


class _Summing(OpModel):
    """An op whose results are long sums."""

    rounds = Rounding.SUM

    def terms(self, op: Op) -> int:
        return op.operands[0].shape[-1]


@MODELS.register("stablehlo", "cholesky", is_matmul=True)
class Cholesky(_Summing):
    """Factors a positive definite matrix."""

    optional = {"lower": False}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shape(op.result, op.operands[0])
        s.equal(*dims(op.result)[-2:])
        s.keep(*dims(op.result)[-2:])

    def undefined_behaviour(self, op: Op, operands: Arrays, results: Arrays) -> Iterator[UndefinedBehaviour]:
        unused = np.triu(np.ones(op.result.shape, bool), 1)
        if not np.isfinite(wide(results[0])).all():
            yield UndefinedBehaviour("a cholesky of a matrix that is not positive definite")
        elif unused.any():
            yield UndefinedBehaviour(
                "the unused triangle of a cholesky", mask=unused if op.get("lower") else unused.swapaxes(-1, -2)
            )


@MODELS.register("stablehlo", "triangular_solve", is_matmul=True)
class TriangularSolve(_Summing):
    """Solves a triangular system."""

    toward = {"unit_diagonal": False, "lower": True, "transpose_a": Raw("#stablehlo<transpose NO_TRANSPOSE>")}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        a, b = map(dims, op.operands)
        s.same_shape(op.result, op.operands[1])
        s.same_axes(a[:-2], b)
        s.equal(*a[-2:], b[-2 if op["left_side"] else -1])
        s.keep(*a[-2:], *b[-2:])


@MODELS.register("stablehlo", "fft", is_matmul=True)
class Fft(_Summing):
    """A Fourier transform."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        source, result = dims(op.operands[0]), dims(op.result)
        kind = op["fft_type"].text
        signal, spectrum = (result, source) if "IRFFT" in kind else (source, result)
        s.same_axes(signal[:-1], spectrum)
        if "RFFT" in kind:
            s.derive(spectrum[-1], lambda size: size // 2 + 1 if size else 0, signal[-1])
        else:
            s.equal(spectrum[-1], signal[-1])
        for index, dim in enumerate(signal[-len(op["fft_length"]) :]):
            s.mirror("fft_length", index, dim)
            s.keep(dim, spectrum[-1])

    def simpler(self, op: Op) -> Iterator[Op]:
        yield from super().simpler(op)
        if len(op["fft_length"]) > 1:
            yield op.with_attrs(fft_length=op["fft_length"][1:])

    def cost(self, op: Op) -> int:
        return super().cost(op) + len(op["fft_length"])

    def terms(self, op: Op) -> int:
        return math.prod(op["fft_length"])


@MODELS.register("stablehlo", "batch_norm_grad batch_norm_inference batch_norm_training")
class BatchNorm(_Summing):
    """A batch normalisation, or its gradient."""

    names_axes = {"feature_index": 0}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        source = op.operands[0]
        features = dims(source)[op["feature_index"]]
        s.keep(features)
        for value in (*op.operands, *op.results):
            if value.rank == source.rank:
                s.same_shape(value, source)
            else:
                s.same(features, *dims(value))

    def terms(self, op: Op) -> int:
        return op.operands[0].type.size // max(op.operands[1].type.size, 1)
