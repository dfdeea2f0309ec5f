"""Healthy JAX programs of the kinds that people write, drawn from a seed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AbstractMesh, PartitionSpec

from reducer.ir.types import DTYPES, Array
from reducer.languages.stablehlo.jax_function import lowered

ELEMENTS = ("f32", "f16", "bf16")
_Built = tuple[Callable[..., Any], list[Array]]


@dataclass(frozen=True)
class Program:
    """A module with its inputs."""

    family: str
    element: str
    text: str
    inputs: list[Array]


class _Draw:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.element = str(self.random.choice(ELEMENTS))

    def size(self, *choices: int) -> int:
        return int(self.random.choice(choices))

    def normal(self, *shape: int, scale: float = 1) -> Array:
        return (self.random.standard_normal(shape) * scale).astype(DTYPES[self.element])

    def weights(self, *shape: int) -> Array:
        return self.normal(*shape, scale=np.prod(shape[:-1]) ** -0.5)


def _training_step(draw: _Draw) -> _Built:
    batch, width, hidden = draw.size(4, 16), draw.size(8, 33, 128), draw.size(8, 24)

    def loss(weights: Any, x: Any, labels: Any) -> Any:
        logits = jnp.tanh(x @ weights[0]) @ weights[1]
        return -jnp.mean(jnp.sum(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, 5, dtype=x.dtype), -1))

    def step(first: Any, second: Any, x: Any, labels: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)((first, second), x, labels)
        return value, first - gradients[0] / 2, second - gradients[1] / 2

    labels = draw.random.integers(0, 5, batch, np.int32)
    return step, [draw.weights(width, hidden), draw.weights(hidden, 5), draw.normal(batch, width), labels]


def _attention(draw: _Draw) -> _Built:
    length, depth = draw.size(8, 17, 48), draw.size(8, 32)

    def attend(table: Any, tokens: Any, query: Any, key: Any) -> Any:
        x = table[tokens]
        x = x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-3)
        scores = (x @ query) @ (x @ key).T * depth**-0.5
        return jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -1e4)) @ x

    tokens = draw.random.integers(0, 50, length, np.int32)
    return attend, [draw.normal(50, depth), tokens, draw.weights(depth, depth), draw.weights(depth, depth)]


def _convolution(draw: _Draw) -> _Built:
    side, channels, stride = draw.size(6, 9), draw.size(3, 16, 32), draw.size(1, 2)

    def network(x: Any, kernel: Any, head: Any) -> Any:
        y = lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        return jnp.mean(jax.nn.relu(y), (1, 2)) @ head

    return network, [draw.normal(2, side, side, channels), draw.weights(3, 3, channels, 4), draw.weights(4, 3)]


def _scan(draw: _Draw) -> _Built:
    steps, width = draw.size(4, 12, 40), draw.size(4, 16)

    def recur(xs: Any, state: Any, weights: Any) -> Any:
        return lax.scan(lambda h, x: (jnp.tanh(h @ weights + x), jnp.sum(h * x)), state, xs)

    return recur, [draw.normal(steps, width), draw.normal(width), draw.weights(width, width)]


def _sort(draw: _Draw) -> _Built:
    count, width = draw.size(9, 40), draw.size(8, 64)

    def nearest(points: Any, query: Any) -> Any:
        scores = points @ query
        return jnp.sort(scores), jnp.sum(points[jnp.argsort(scores)[-3:]], 0)

    return nearest, [draw.normal(count, width), draw.normal(width, scale=width**-0.5)]


def _solver(draw: _Draw) -> _Built:
    size, is_direct = draw.size(4, 12), draw.element == "f32" and draw.size(0, 1)

    def solve(samples: Any, b: Any) -> Any:
        a = samples.T @ samples + jnp.eye(size, dtype=b.dtype)
        if is_direct:
            return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(a), True), b)
        return lax.fori_loop(0, 8, lambda _, x: x + (b - a @ x) / 4, b)

    return solve, [draw.weights(3 * size, size), draw.normal(size)]


def _long_sums(draw: _Draw) -> _Built:
    terms = draw.size(128, 1024, 4096, 16_384)

    def statistics(x: Any, weights: Any) -> Any:
        return x @ weights, jnp.mean(x * x, -1)

    return statistics, [draw.normal(3, terms), draw.weights(terms, 3)]


def _data_parallel(draw: _Draw) -> _Built:
    rows, width = draw.size(4, 64), draw.size(4, 24)

    def local(x: Any, weights: Any) -> Any:
        return lax.psum(x.T @ jnp.tanh(x @ weights), "d")

    specs = (PartitionSpec("d"), PartitionSpec())
    function = jax.shard_map(local, mesh=AbstractMesh((2,), ("d",)), in_specs=specs, out_specs=PartitionSpec())
    return function, [draw.normal(rows, width), draw.weights(width, 3)]


_FAMILIES = (_training_step, _attention, _convolution, _scan, _sort, _solver, _long_sums, _data_parallel)


def program(seed: int, platform: str = "cpu") -> Program:
    """Draws a program, and lowers it for one of JAX's platforms."""
    draw = _Draw(seed)
    family = _FAMILIES[int(draw.random.integers(len(_FAMILIES)))]
    return Program(family.__name__.lstrip("_"), draw.element, *lowered(*family(draw), platform))
