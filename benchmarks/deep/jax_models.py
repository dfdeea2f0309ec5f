"""The StableHLO models."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.deep.plan import HEADS, Plan
from reducer.ir import npz
from reducer.ir.data import Data
from reducer.ir.types import DTYPES
from reducer.languages.stablehlo.jax_function import lowered

_IMAGE = ("NHWC", "HWIO", "NHWC")


def faulty_op(plan: Plan) -> str:
    product = "stablehlo.convolution" if plan.family == "convnet" else "stablehlo.dot_general"
    return {
        "scaled-product": product,
        "scaled-activation": "stablehlo.tanh",
        "pow-negative-base": "stablehlo.power",
        "u8-convert-dot": "stablehlo.dot_general",
        "depthwise-window-reversal": "stablehlo.convolution",
    }[plan.bug]


def _norm(x: Any) -> Any:
    wide = x.astype(jnp.float32)
    return (wide * lax.rsqrt(jnp.mean(wide * wide, -1, keepdims=True) + 1e-5)).astype(x.dtype)


def _attention(x: Any, weights: list[Any], is_causal: bool) -> Any:
    q, k, v = ((x @ w).reshape(len(x), HEADS, -1).transpose(1, 0, 2) for w in weights[:3])
    scores = q @ k.transpose(0, 2, 1) / q.shape[-1] ** 0.5
    if is_causal:
        scores = jnp.where(jnp.tri(len(x), dtype=bool), scores, -1e4)
    return (jax.nn.softmax(scores) @ v).transpose(1, 0, 2).reshape(x.shape) @ weights[3]


def _layer(family: str, x: Any, weights: list[Any]) -> Any:
    if family == "convnet":
        hidden = jnp.tanh(lax.conv_general_dilated(_norm(x), weights[0], (1, 1), "SAME", dimension_numbers=_IMAGE))
        return x + lax.conv_general_dilated(hidden, weights[1], (1, 1), "SAME", dimension_numbers=_IMAGE)
    if family == "decoder":
        x = x + _attention(_norm(x), weights, is_causal=True)
        return x + jnp.tanh(_norm(x) @ weights[4]) @ weights[5]
    x = _norm(x + _attention(x, weights, is_causal=False))
    return _norm(x + jnp.tanh(x @ weights[4]) @ weights[5])


def _bug(name: str, x: Any, given: Any) -> Any:
    rows = x.reshape(-1, x.shape[-1])
    if name == "pow-negative-base":
        return lax.pow(jnp.tanh(x), given)
    if name == "u8-convert-dot":
        return (rows.astype("f4") @ given.astype("f4") / (256 * len(given))).astype(x.dtype).reshape(x.shape)
    numbers = ("NWC", "WIO", "NWC")
    mixed = lax.conv_general_dilated(rows[None], given, (1,), "SAME", None, None, numbers, x.shape[-1])
    return mixed.reshape(x.shape)


def write(plan: Plan, has_bug: bool, folder: Path) -> list[object]:
    """Writes the model and its inputs, and gives the arguments that name them."""
    random, dtype, width = np.random.default_rng([plan.seed, 1]), DTYPES[plan.element], plan.width

    def weight(*shape: int) -> Any:
        return (random.standard_normal(shape) / np.sqrt(np.prod(shape[:-1]))).astype(dtype)

    def weights_of(hidden: int) -> list[Any]:
        if plan.family == "convnet":
            return [weight(3, 3, width, hidden), weight(1, 1, hidden, width)]
        return [*(weight(width, width) for _ in range(4)), weight(width, hidden), weight(hidden, width)]

    shape = (1, plan.length, plan.length, width) if plan.family == "convnet" else (plan.length, width)
    x, weights = random.standard_normal(shape).astype(dtype), [weights_of(plan.hidden(n)) for n in range(plan.layers)]
    given = {
        "pow-negative-base": np.array(3, dtype),
        "u8-convert-dot": random.integers(0, 256, (width, width), np.uint8),
        "depthwise-window-reversal": weight(3, 1, width),
    }.get(plan.bug if has_bug else "")

    def model(x: Any, weights: list[list[Any]], given: Any) -> Any:
        for number, own in enumerate(weights):
            x = _layer(plan.family, x, own)
            if number == plan.depth and given is not None:
                x = x + _bug(plan.bug, x, given)
        return x

    text, inputs = lowered(model, (x, weights, given), "iree")
    # JAX has no way to ask for a reversed window.
    text = text.replace("window = {pad = [[1, 1]]}", "window = {pad = [[1, 1]], reverse = [true]}")
    text = text.replace("rhs_dilate = [1], reverse = [false]", "rhs_dilate = [1], reverse = [true]")
    (folder / "module.mlir").write_text(text)
    npz.save(folder / "inputs.npz", "arg", [Data(array) for array in inputs])
    return [folder / "module.mlir", "--inputs", folder / "inputs.npz"]
