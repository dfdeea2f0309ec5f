"""Generated models with one bug planted at a random layer: a real one of the corpus, or an INJECTED fault."""

import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks import harness
from reducer.ir.types import Array
from reducer.languages.stablehlo.jax_function import lowered

#: From the activations and the layer's own arguments to new activations of the same shape.
Layer = tuple[Callable[..., Any], list[Array]]
Random = np.random.Generator


def _weights(random: Random, *shape: int) -> Array:
    return (random.standard_normal(shape) / np.sqrt(np.prod(shape[:-1]))).astype("f4")


def _dense(random: Random, rows: int, width: int) -> Layer:
    return lambda x, w: x + jax.nn.gelu(x @ w), [_weights(random, width, width)]


def _norm(random: Random, rows: int, width: int) -> Layer:
    return lambda x, scale: jax.nn.standardize(x) * (1 + scale / 4), [_weights(random, 1, width)]


def _attention(random: Random, rows: int, width: int) -> Layer:
    return lambda x, w: x + jax.nn.softmax(x @ w @ x.T / width) @ x, [_weights(random, width, width)]


def _gate(random: Random, rows: int, width: int) -> Layer:
    return lambda x, w: x * jax.nn.sigmoid(x @ w) + jnp.tanh(x), [_weights(random, width, 1)]


def _convolution(random: Random, rows: int, width: int) -> Layer:
    def layer(x: Any, kernel: Any) -> Any:
        return x + lax.conv_general_dilated(x[None], kernel, (1,), "SAME", dimension_numbers=("NWC", "WIO", "NWC"))[0]

    return layer, [_weights(random, 3, width, width)]


def _power(random: Random, rows: int, width: int) -> Layer:
    return lambda x, exponent: x + jnp.tanh(x) ** exponent, [np.array(3, "f4")]


def _unclamped_gather(random: Random, rows: int, width: int) -> Layer:
    picks = random.integers(0, rows, rows, np.int32)
    picks[random.integers(rows)] = 2_000_000_000
    return lambda x, picks: x + x.at[picks].get(mode="promise_in_bounds", wrap_negative_indices=False), [picks]


def _batched_scatter(random: Random, rows: int, width: int) -> Layer:
    update = jax.vmap(lambda row, start: lax.dynamic_update_slice(row, row[:2], (start,)))
    return update, [random.integers(0, width - 2, rows, np.int32)]


def _pooling_gradient(random: Random, rows: int, width: int) -> Layer:
    gradient = jax.grad(lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (1, 3), (1, 2), "VALID").sum())
    return lambda x: x + gradient(x), []


def _unsigned_dot(random: Random, rows: int, width: int) -> Layer:
    return lambda x, w: x + x @ w.astype("f4") / (256 * width), [random.integers(0, 256, (width, width), np.uint8)]


def _cropping_window(random: Random, rows: int, width: int) -> Layer:
    def layer(x: Any) -> Any:
        return jnp.concatenate([lax.reduce_window(x, 0.0, lax.add, (1, 1), (1, 1), ((0, 0), (-1, 0))), x[:, :1]], 1)

    return layer, []


def _negative_padding(random: Random, rows: int, width: int) -> Layer:
    def layer(x: Any, kernel: Any) -> Any:
        return lax.conv_general_dilated(x[None], kernel, (1,), ((-1, 1),), dimension_numbers=("NWC", "WIO", "NWC"))[0]

    return layer, [_weights(random, 1, width, width)]


def _sine(random: Random, rows: int, width: int) -> Layer:
    return lambda x: x + jnp.sin(x), []


def _minimum(random: Random, rows: int, width: int) -> Layer:
    return jnp.minimum, [_weights(random, 1, width) + np.float32(1)]


def _injected(op: str, other: str) -> list[str]:
    runner = [sys.executable, str(harness.HERE / "faulty_iree.py"), f"stablehlo.{op}", f"stablehlo.{other}"]
    return ["--runner", shlex.join(runner)]


@dataclass(frozen=True)
class Bug:
    """A layer that fails, where it does, and the ops of its smallest known reproducer."""

    layer: Callable[[Random, int, int], Layer]
    target: list[str]
    floor_ops: int = 1


_IREE, _XLA = ["--target", "cpu", "--chip", "generic"], ["--target", "xla-cpu"]
_HEALTHY = (_dense, _norm, _attention, _gate, _convolution)
BUGS = (
    Bug(_power, _IREE),
    Bug(_unclamped_gather, _IREE),
    Bug(_batched_scatter, _IREE),
    Bug(_pooling_gradient, _IREE, 2),
    Bug(_unsigned_dot, _IREE),
    Bug(_cropping_window, _XLA, 2),
    Bug(_negative_padding, _XLA),
    Bug(_sine, _injected("sine", "cosine")),
    Bug(_minimum, _injected("minimum", "maximum")),
)


def planted(seed: int, parent: Path) -> tuple[str, list[object], int]:
    """Writes the seed's model under `parent`, and gives its name, its arguments and its floor's ops."""
    random, bug = np.random.default_rng(seed), BUGS[seed % len(BUGS)]
    shape = int(random.integers(4, 24)), int(random.integers(8, 48))
    layers = [_HEALTHY[kind](random, *shape) for kind in random.integers(len(_HEALTHY), size=random.integers(6, 16))]
    layers.insert(int(random.integers(len(layers) + 1)), bug.layer(random, *shape))

    def model(x: Any, *weights: Any) -> Any:
        remaining = iter(weights)
        for layer, own in layers:
            x = layer(x, *(next(remaining) for _ in own))
        return x

    given = [random.standard_normal(shape, "f4"), *(array for _, own in layers for array in own)]
    text, inputs = lowered(model, given, "cpu" if bug.target is _XLA else "iree")
    name = f"{seed}{bug.layer.__name__}".replace("_", "-")
    (folder := parent / name).mkdir(parents=True, exist_ok=True)
    (folder / "module.mlir").write_text(text)
    np.savez(folder / "inputs.npz", *inputs)
    return name, [folder / "module.mlir", "--inputs", folder / "inputs.npz", *bug.target], bug.floor_ops
