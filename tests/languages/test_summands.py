"""The terms that a model gives for a sum add up to the op's own result, in every language."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support.linalg import function
from support.modules import case_of
from support.onnx_models import imported, loaded, model

from reducer.languages.torch import fx_import
from reducer.oracle.references import References
from reducer.runtime.attempt import Attempt
from reducer.targets.base import Settings, Target


def of_linalg(arguments, op):
    return lambda folder: function(arguments, f"%0 = {op}\nreturn %0 : {op.split()[-1]}")


def of_onnx(graph):
    return lambda folder: imported(model(graph))


def of_torch(computation, *shapes):
    def text(folder):
        fx_import.write_module(
            fx_import.exported(computation, tuple(map(torch.ones, shapes)), {}, None), folder / "m.mlir"
        )
        return (folder / "m.mlir").read_text()

    return text


SUMS = {
    "linalg matmul": of_linalg(
        "%a: <3x4xf32>, %b: <4x5xf32>, %o: <3x5xf32>",
        "linalg.matmul ins(%a, %b : <3x4xf32>, <4x5xf32>) outs(%o : <3x5xf32>) -> <3x5xf32>",
    ),
    "onnx Gemm": of_onnx("(float[4,3] a, float[4,5] b, float[5] c) => (y) { y = Gemm<transA=1>(a, b, c) }"),
    "onnx Conv": of_onnx(
        "(float[2,4,7] x, float[6,2,3] w, float[6] b) => (y) { y = Conv<group=2, strides=[2], pads=[1,2]>(x, w, b) }"
    ),
    "torch sum": of_torch(lambda x: x.sum(1), (3, 4, 5)),
    "torch conv": of_torch(lambda x, w: torch.nn.functional.conv1d(x, w, None, 2, 1, 2), (2, 3, 9), (4, 3, 2)),
}


@pytest.mark.parametrize("name", SUMS)
def test_the_terms_add_up(name, tmp_path, warm):
    text = SUMS[name](tmp_path)
    case = replace(case_of(text), module=loaded(text, warm))
    (op,) = (op for op in case.module.body.ops if not op.is_constant)
    expected = References(Target(Settings("none"), warm)).answer(case, Attempt(60)).results[0].array.ravel()
    operands = [case.known[value.id].array for value in op.operands if value.type.is_tensor]
    terms = case.module.model(op).summands(op, operands, np.arange(expected.size))
    total = np.prod(np.broadcast_arrays(*terms.factors), axis=0).sum(1) + (0 if terms.start is None else terms.start)
    np.testing.assert_allclose(total, expected, rtol=1e-4, atol=1e-5)
    assert case.module.model(op).terms(op) >= terms.factors[0].shape[1]
