"""Each kind of TOSA op shrinks to its smallest form, and the evaluator runs that through IREE's lowering."""

import pytest
from support.fake_oracle import has, shrunk
from support.linalg import function
from support.modules import case_of, the_op

from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Ran
from reducer.targets import registry
from reducer.targets.base import Settings

WINDOW = "pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>"

# The op, its tensor operands, its shape operands, its attributes, and its result.
OPS = [
    ("reduce_sum", "4x5x6xf32", [], "axis = 1 : i32", "4x1x6xf32"),
    ("argmax", "4x5x6xf32", [], "axis = 2 : i32", "4x5xi32"),
    ("max_pool2d", "2x6x6x3xf32", [], f"kernel = array<i64: 2, 3>, {WINDOW}", "2x5x4x3xf32"),
    ("transpose", "4x5x6xf32", [], "perms = array<i32: 2, 0, 1>", "6x4x5xf32"),
    ("concat", "4x5xf32 4x2xf32", [], "axis = 1 : i32", "4x7xf32"),
    ("reshape", "4x6xf32", [[2, 2, 6]], "", "2x2x6xf32"),
    ("slice", "8x9xf32", [[2, 1], [3, 4]], "", "3x4xf32"),
    ("tile", "2x3xf32", [[2, 3]], "", "4x9xf32"),
    ("gather", "2x5x3xf32 2x4xi32", [], "", "2x4x3xf32"),
    ("matmul", "2x3x4xf32 2x4x5xf32 1xf32 1xf32", [], "", "2x3x5xf32"),
    ("depthwise_conv2d", "2x6x6x3xf32 2x2x3x2xf32 6xf32 1xf32 1xf32", [],
     f"acc_type = f32, dilation = array<i64: 1, 1>, {WINDOW}", "2x5x5x6xf32"),
]  # fmt: skip


def tosa_case(name, tensors, shapes, attributes, result):
    operands = {f"%t{n}": f"<{type}>" for n, type in enumerate(tensors.split())}
    arguments, lines = ", ".join(f"{use}: {type}" for use, type in operands.items()), []
    for n, shape in enumerate(shapes):
        operands[f"%s{n}"] = type = f"!tosa.shape<{len(shape)}>"
        lines.append(f"%s{n} = tosa.const_shape values(dense<{shape}> : tensor<{len(shape)}xindex>) : () -> {type}")
    lines.append(
        f'%0 = "tosa.{name}"({", ".join(operands)}) {{{attributes}}} : ({", ".join(operands.values())}) -> <{result}>'
    )
    return case_of(function(arguments, "\n".join([*lines, f"return %0 : <{result}>"])))


@pytest.mark.parametrize("row", OPS, ids=[row[0] for row in OPS])
def test_an_op_shrinks_to_single_elements(row):
    op = the_op(shrunk(tosa_case(*row), has(row[0])), row[0])
    assert max(value.type.size for value in op.operands + op.results) == 1


def test_the_evaluator_runs_tosa(warm):
    case = tosa_case(*OPS[0])
    outcome = registry.create(Settings("evaluator"), warm, is_reference=True).execute(case, Attempt(60))
    assert isinstance(outcome, Ran)
    assert outcome.results[0].array == pytest.approx(case.inputs[0].array.sum(1, keepdims=True), abs=1e-5)
