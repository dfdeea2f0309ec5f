"""Operands that say what shape the result has. When constant, they are held by the op, like attributes.

So a model reads `axes` in the same way at every opset, and a shape is never cut off from the op that it belongs to.
"""

from dataclasses import replace

import numpy as np

from reducer.ir import Data, Module, Op, edits
from reducer.ir.graph import inline_operand
from reducer.languages.onnx.schemas import formal_input

_STATIC = {
    "ConstantOfShape": "input",
    "CumSum": "axis",
    "OneHot": "depth",
    "Range": "start limit delta",
    "Tile": "repeats",
    "TopK": "K",
    "Trilu": "k",
}
_STATIC_ANYWHERE = frozenset(("axes", "ends", "pads", "roi", "scales", "shape", "sizes", "split", "starts", "steps"))
_CONSTANT_FORMS = {"value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64}


def static_positions(op: Op) -> dict[int, str]:
    """Names, by their positions, the operands that decide the result's shape."""
    own = _STATIC.get(op.name.removeprefix("onnx."), "").split()
    formals = ((position, formal_input(op, position)) for position in range(len(op.operands)))
    return {
        position: f.name for position, f in formals if f is not None and (f.name in own or f.name in _STATIC_ANYWHERE)
    }


def with_static_operands_inline(module: Module) -> Module:
    """Moves constant axes and shapes into their ops. Gives the same object if there are none."""
    if any(op.name == "onnx.Constant" and op.attrs.keys() & _CONSTANT_FORMS.keys() for op in module.walk()):
        module = edits.rewrite_ops(module, _with_tensor_value)
    constants = {op.result.id: op.data for op in module.walk() if op.data is not None}
    inlined: set[int] = set()

    def inline(op: Op) -> list[Op]:
        if op.name.startswith("onnx.") and any(value.id in constants for value in op.operands):
            for position, name in static_positions(op).items():
                if (value := op.operands[position]).id in constants and value.rank <= 1:
                    inlined.add(value.id)
                    operands = (*op.operands[:position], inline_operand(name), *op.operands[position + 1 :])
                    op = replace(op, operands=operands, attrs={**op.attrs, name: constants[value.id]})
        return [op]

    rewritten = edits.rewrite_ops(module, inline)
    if not inlined:
        return module
    blocks = [block for function in rewritten.functions for block in function.body.blocks()]
    inlined -= {v.id for op in rewritten.walk() for v in op.operands} | {
        v.id for block in blocks for v in block.returns
    }
    return edits.rewrite_ops(rewritten, lambda op: [] if op.is_constant and op.result.id in inlined else [op])


def _with_tensor_value(op: Op) -> list[Op]:
    for name, dtype in _CONSTANT_FORMS.items():
        if op.name == "onnx.Constant" and name in op.attrs:
            return [replace(op, attrs={"value": Data(np.array(op[name], dtype))})]
    return [op]
