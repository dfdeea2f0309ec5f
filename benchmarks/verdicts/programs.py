"""Healthy programs of the kinds that people write, drawn from a seed: in JAX, and in every front end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AbstractMesh, PartitionSpec

from benchmarks.verdicts import front_ends, models
from benchmarks.verdicts.models import Draw
from reducer.ir.types import Array
from reducer.languages.stablehlo.jax_function import lowered

ELEMENTS = ("f64", "f32", "f16", "bf16", "f8")
_F8 = ("f8E4M3FN", "f8E5M2")
#: Exporting from PyTorch takes a second.
_written: dict[object, str] = {}
_Built = tuple[Callable[..., Any], list[Array]]


@dataclass(frozen=True)
class Program:
    """A module with its inputs."""

    front_end: str
    family: str
    element: str
    text: str
    inputs: list[Array]
    #: Whether the verdict must find inputs of its own. `inputs` then only show that a fault has an effect.
    hides_inputs: bool = False


def _training_step(draw: Draw) -> _Built:
    batch, width, hidden = draw.size(4, 16), draw.size(8, 33, 128), draw.size(8, 24)

    def loss(weights: Any, x: Any, labels: Any) -> Any:
        logits = jnp.tanh(x @ weights[0]) @ weights[1]
        return -jnp.mean(jnp.sum(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, 5, dtype=x.dtype), -1))

    def step(first: Any, second: Any, x: Any, labels: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)((first, second), x, labels)
        return value, first - gradients[0] / 2, second - gradients[1] / 2

    labels = draw.random.integers(0, 5, batch, np.int32)
    return step, [draw.weights(width, hidden), draw.weights(hidden, 5), draw.normal(batch, width), labels]


def _attention(draw: Draw) -> _Built:
    length, depth = draw.size(8, 17, 48), draw.size(8, 32)

    def attend(table: Any, tokens: Any, query: Any, key: Any) -> Any:
        x = table[tokens]
        x = x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-3)
        scores = (x @ query) @ (x @ key).T * depth**-0.5
        return jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -1e4)) @ x

    tokens = draw.random.integers(0, 50, length, np.int32)
    return attend, [draw.normal(50, depth), tokens, draw.weights(depth, depth), draw.weights(depth, depth)]


def _convolution(draw: Draw) -> _Built:
    side, channels, stride = draw.size(6, 9), draw.size(3, 16, 32), draw.size(1, 2)

    def network(x: Any, kernel: Any, head: Any) -> Any:
        y = lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        return jnp.mean(jax.nn.relu(y), (1, 2)) @ head

    return network, [draw.normal(2, side, side, channels), draw.weights(3, 3, channels, 4), draw.weights(4, 3)]


def _scan(draw: Draw) -> _Built:
    steps, width = draw.size(4, 12, 40), draw.size(4, 16)

    def recur(xs: Any, state: Any, weights: Any) -> Any:
        return lax.scan(lambda h, x: (jnp.tanh(h @ weights + x), jnp.sum(h * x)), state, xs)

    return recur, [draw.normal(steps, width), draw.normal(width), draw.weights(width, width)]


def _sort(draw: Draw) -> _Built:
    count, width = draw.size(9, 40), draw.size(8, 64)

    def nearest(points: Any, query: Any) -> Any:
        scores = points @ query
        return jnp.sort(scores), jnp.sum(points[jnp.argsort(scores)[-3:]], 0)

    return nearest, [draw.normal(count, width), draw.normal(width, scale=width**-0.5)]


def _solver(draw: Draw) -> _Built:
    size, is_direct = draw.size(4, 12), draw.element == "f32" and draw.size(0, 1)

    def solve(samples: Any, b: Any) -> Any:
        a = samples.T @ samples + jnp.eye(size, dtype=b.dtype)
        if is_direct:
            return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(a), True), b)
        return lax.fori_loop(0, 8, lambda _, x: x + (b - a @ x) / 4, b)

    return solve, [draw.weights(3 * size, size), draw.normal(size)]


def _long_sums(draw: Draw) -> _Built:
    terms = draw.size(128, 1024, 4096, 16_384)

    def statistics(x: Any, weights: Any) -> Any:
        return x @ weights, jnp.mean(x * x, -1)

    return statistics, [draw.normal(3, terms), draw.weights(terms, 3)]


def _data_parallel(draw: Draw) -> _Built:
    rows, width = draw.size(4, 64), draw.size(4, 24)

    def local(x: Any, weights: Any) -> Any:
        return lax.psum(x.T @ jnp.tanh(x @ weights), "d")

    specs = (PartitionSpec("d"), PartitionSpec())
    function = jax.shard_map(local, mesh=AbstractMesh((2,), ("d",)), in_specs=specs, out_specs=PartitionSpec())
    return function, [draw.normal(rows, width), draw.weights(width, 3)]


def _rare_branch(draw: Draw) -> _Built:
    limit = draw.size(50, 3000)

    def guard(x: Any) -> Any:
        return lax.cond(jnp.max(x) > limit, lambda: jnp.tanh(x / limit), lambda: x + 1)

    return guard, [draw.normal(12, scale=limit, mean=limit)]


def _late_overflow(draw: Draw) -> _Built:
    """What a float that overflows an integer becomes is left open, and here that happens late in a loop."""
    xs = draw.normal(steps := draw.size(48, 100), 3)
    xs[steps - 4] = 1000

    return lambda xs: lax.scan(lambda total, x: (total + x.astype(jnp.int8), ()), jnp.zeros(3, jnp.int8), xs)[0], [xs]


_FAMILIES = (
    _training_step,
    _attention,
    _convolution,
    _scan,
    _sort,
    _solver,
    _long_sums,
    _data_parallel,
    _late_overflow,
)


def jax_program(random: np.random.Generator, platform: str = "cpu", has_rare_branch: bool = False) -> Program:
    """Draws a program with loops, sorts or shards, and lowers it for one of JAX's platforms."""
    draw = Draw(random, str(random.choice(ELEMENTS[:-1])))
    family = _rare_branch if has_rare_branch else _FAMILIES[random.integers(len(_FAMILIES))]
    with jax.enable_x64(draw.element == "f64"):
        text, inputs = lowered(*family(draw), platform)
    return Program("stablehlo", family.__name__.lstrip("_"), draw.element, text, inputs, has_rare_branch)


def program(
    random: np.random.Generator,
    front_end: str,
    families: Sequence[Any] = models.MODELS,
    elements: Sequence[str] = ELEMENTS,
) -> Program:
    """Draws one of the models, and writes it in a front end."""
    element = str(random.choice(elements))
    family = families[random.integers(len(families))]
    model, inputs = family(Draw(random, str(random.choice(_F8)) if element == "f8" else element))
    model = front_ends.stored_in_f8(model, inputs) if element == "f8" else model
    if (key := (front_end, family, *((array.shape, array.dtype) for array in inputs))) not in _written:
        _written[key] = front_ends.WRITERS[front_end](model, inputs)
    return Program(front_end, family.__name__, element, _written[key], inputs)


def dynamic_program(random: np.random.Generator) -> Program:
    """Draws an ONNX model of any number of rows."""
    draw = Draw(random, str(random.choice(ELEMENTS[:-1])))
    model, (x, *weights) = models.classifier(draw)
    inputs = [draw.normal(201, x.shape[1]), *weights]
    text = front_ends.torch_onnx(model, inputs, is_dynamic=True)
    return Program("onnx", "classifier", draw.element, text, inputs, hides_inputs=True)
