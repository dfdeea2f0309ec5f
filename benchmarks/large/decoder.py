"""Writes a decoder with external bf16 weights, and IREE's real bug in `power` three fifths of the way through."""

import json
import re
import struct
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np

_HEAD = 64


def _dot(activations: Any, weight: Any) -> Any:
    return jnp.dot(activations.astype(jnp.bfloat16), weight, preferred_element_type=jnp.float32)


def _norm(x: Any) -> Any:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)


def model(x: Any, exponent: Any, *weights: Any) -> Any:
    (tokens, width), layers = x.shape, len(weights) // 7
    for layer in range(layers):
        query, key, value, out, gate, up, down = weights[7 * layer : 7 * layer + 7]
        h = _norm(x)
        q, k, v = (_dot(h, w).reshape(tokens, -1, _HEAD).transpose(1, 0, 2) for w in (query, key, value))
        scores = jnp.where(jnp.tri(tokens, dtype=bool), q @ k.transpose(0, 2, 1) / 8, -1e30)
        x = x + _dot((jax.nn.softmax(scores) @ v).transpose(1, 0, 2).reshape(tokens, width), out)
        h = _norm(x)
        g = _dot(h, gate)
        x = x + _dot((jax.lax.pow(g, exponent) if layer == 3 * layers // 5 else jax.nn.silu(g)) * _dot(h, up), down)
    return _norm(x)


def write(layers: int, width: int, tokens: int, folder: Path) -> list[object]:
    """Writes module.mlir, inputs.npz and weights.safetensors, and gives the arguments that name them."""
    shapes = ([(width, width)] * 4 + [(width, 4 * width)] * 2 + [(4 * width, width)]) * layers
    random = np.random.default_rng(0)
    x, exponent = random.standard_normal((tokens, width), np.float32), np.float32(2)
    text = jax.jit(model).lower(x, exponent, *(jax.ShapeDtypeStruct(s, jnp.bfloat16) for s in shapes)).as_text()
    (folder / "module.mlir").write_text(re.sub(r"func\.func public @main.*", _with_parameters, text))
    np.savez(folder / "inputs.npz", arg0=x, arg1=exponent)
    _write_weights(shapes, random.standard_normal(4 * width * width + 4096, np.float32), folder / "weights.safetensors")
    parameters = f"--run-flag=--parameters=model={folder / 'weights.safetensors'}"
    return [folder / "module.mlir", "--inputs", folder / "inputs.npz", parameters]


def _with_parameters(signature: re.Match[str]) -> str:
    weight = r", %arg(\d+): (tensor<\d+x\d+xbf16>)"
    found = re.findall(weight, signature[0])
    declared = (f'util.global private @w{n} = #flow.parameter.named<"model"::"w{n}"> : {t}\n  ' for n, t in found)
    loaded = (f"\n    %arg{n} = util.global.load @w{n} : {t}" for n, t in found)
    return "".join([*declared, re.sub(weight, "", signature[0]), *loaded])


def _write_weights(shapes: list[tuple[int, int]], pool: Any, path: Path) -> None:
    header, start = {}, 0
    for number, (rows, columns) in enumerate(shapes, 2):
        end = start + 2 * rows * columns
        header[f"w{number}"] = {"dtype": "BF16", "shape": (rows, columns), "data_offsets": [start, end]}
        start = end
    encoded = json.dumps(header).encode()
    encoded += b" " * (-(len(encoded) + 8) % 64)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(encoded)) + encoded)
        for number, (rows, columns) in enumerate(shapes):
            values = pool[number : number + rows * columns] / np.float32(rows**0.5)
            file.write(values.astype(ml_dtypes.bfloat16).tobytes())
