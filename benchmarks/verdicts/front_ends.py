"""Writes one model in each front end. A model is a function of `ops` and its tensors."""

import subprocess
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from iree.compiler.extras import onnx_importer
from iree.compiler.ir import Context, Module
from iree.compiler.tools.binaries import find_tool
from onnx import helper, numpy_helper

from reducer.ir.data import storable
from reducer.ir.types import DTYPES, ELEMENTS, Array
from reducer.languages.stablehlo.jax_function import lowered

Model = Callable[..., Sequence[Any]]


class Jax:
    """Reductions keep their axis, which is the last. Images are NCHW."""

    add, subtract, multiply, divide, maximum = map(
        staticmethod, (jnp.add, jnp.subtract, jnp.multiply, jnp.divide, jnp.maximum)
    )
    matmul, tanh, exp, log, sqrt = map(staticmethod, (jnp.matmul, jnp.tanh, jnp.exp, jnp.log, jnp.sqrt))
    sigmoid, relu, softmax = map(staticmethod, (jax.nn.sigmoid, jax.nn.relu, jax.nn.softmax))

    def constant(self, number, like):
        return jnp.asarray(number, like.dtype)

    def cast(self, x, element):
        return x.astype(DTYPES[element])

    def gelu(self, x):
        return jax.nn.gelu(x)

    def reduce(self, how, x):
        return getattr(jnp, how)(x, -1, keepdims=True)

    def layer_norm(self, x, weight):
        return jax.nn.standardize(x, algorithm="stable") * weight

    def transpose(self, x):
        return x.T

    def convolve(self, x, kernel):
        return jax.lax.conv(x, kernel, (1, 1), "VALID")


class Torch:
    def __init__(self):
        import torch

        self.torch, self.functional = torch, torch.nn.functional

    def __getattr__(self, name):
        return getattr(self.torch, {"subtract": "sub", "multiply": "mul", "divide": "div"}.get(name, name))

    def constant(self, number, like):
        return self.torch.full((), number, dtype=like.dtype)

    def cast(self, x, element):
        return x.to(getattr(self.torch, DTYPES[element].name))

    def gelu(self, x):
        return self.functional.gelu(x)

    def softmax(self, x):
        return x.softmax(-1)

    def reduce(self, how, x):
        return getattr(self.torch, "amax" if how == "max" else how)(x, -1, keepdim=True)

    def layer_norm(self, x, weight):
        return self.functional.layer_norm(x, weight.shape, weight)

    def transpose(self, x):
        return x.permute(1, 0)

    def convolve(self, x, kernel):
        return self.functional.conv2d(x, kernel)


class Onnx:
    """A tensor is its name."""

    _NAMES = {"subtract": "Sub", "multiply": "Mul", "divide": "Div", "maximum": "Max", "matmul": "MatMul"}
    _NAMES |= {"convolve": "Conv", "layer_norm": "LayerNormalization"}

    def __init__(self, dtypes):
        self.nodes, self.dtypes = [], dict(dtypes)

    def __getattr__(self, name):
        return lambda *operands: self._node(self._NAMES.get(name, name.title()), operands)

    def _node(self, name, operands, dtype=None, **attributes):
        self.nodes.append(helper.make_node(name, operands, [result := f"v{len(self.nodes)}"], **attributes))
        self.dtypes[result] = dtype or self.dtypes[operands[0]]
        return result

    def _literal(self, array):
        return self._node("Constant", [], array.dtype, value=numpy_helper.from_array(array))

    def constant(self, number, like):
        return self._literal(np.asarray(number, self.dtypes[like]))

    def cast(self, x, element):
        return self._node("Cast", [x], DTYPES[element], to=helper.np_dtype_to_tensor_dtype(DTYPES[element]))

    def transpose(self, x):
        return self._node("Transpose", [x], perm=[1, 0])

    def reduce(self, how, x):
        return self._node(f"Reduce{how.title()}", [x, self._literal(np.array([-1]))])


def stablehlo(model: Model, inputs: list[Array], platform: str = "cpu") -> str:
    with jax.enable_x64():
        return lowered(lambda *tensors: model(Jax(), *tensors), inputs, platform)[0]


def linalg(model: Model, inputs: list[Array]) -> str:
    """What IREE's input conversion makes of the StableHLO."""
    command = [find_tool("iree-opt"), "--iree-stablehlo-input-transformation-pipeline"]
    return subprocess.check_output(command, input=stablehlo(model, inputs, "iree"), text=True)


def torch(model: Model, inputs: list[Array]) -> str:
    from reducer.languages.torch import engine, fx_import

    tensors = tuple(engine.from_bits(storable(array), array.dtype.name) for array in inputs)
    program = fx_import.exported(lambda *given: tuple(model(Torch(), *given)), tensors, {}, None)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=FutureWarning):
        fx_import.write_module(program, path := Path(folder, "module.mlir"))
        return _as_text(path.read_bytes())


def _as_text(module: bytes) -> str:
    return str(Module.parse(module, Context()))


def torch_onnx(model: Model, inputs: list[Array], is_dynamic: bool = False) -> str:
    """With `is_dynamic`, the first axis of the first input is."""
    names = [f"arg{index}" for index in range(len(inputs))]
    ops = Onnx(zip(names, (array.dtype for array in inputs)))
    results = [helper.make_empty_tensor_value_info(name) for name in model(ops, *names)]
    shapes = [list(array.shape) for array in inputs]
    if is_dynamic:
        shapes[0][0] = "rows"
    arguments = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)
        for name, array, shape in zip(names, inputs, shapes)
    ]
    graph = helper.make_graph(ops.nodes, "main", arguments, results)
    proto = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 22)])
    info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(proto, strict_mode=True, data_prop=True))
    module = info.create_module(context=Context()).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    return module.get_asm()


def stored_in_f8(model: Model, inputs: list[Array]) -> Model:
    """Gives the model that widens its f8 inputs, computes in f32 and rounds its results to f8."""

    def widened(ops, *tensors):
        results = model(ops, *(ops.cast(tensor, "f32") for tensor in tensors))
        return [ops.cast(result, ELEMENTS[inputs[0].dtype]) for result in results]

    return widened


WRITERS = {"stablehlo": stablehlo, "onnx": torch_onnx, "torch": torch, "linalg": linalg}
