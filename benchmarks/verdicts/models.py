"""Healthy models that every front end can express. Each takes a `Draw`, and gives a model and its inputs."""

import numpy as np

from reducer.ir.types import DTYPES, Array


class Draw:
    """Seeded sizes and tensors of one element type."""

    def __init__(self, random: np.random.Generator, element: str) -> None:
        self.random, self.element = random, element

    def size(self, *choices: int) -> int:
        return int(self.random.choice(choices))

    def normal(self, *shape: int, scale: float = 1, mean: float = 0) -> Array:
        return (self.random.standard_normal(shape) * scale + mean).astype(DTYPES[self.element])

    def weights(self, *shape: int) -> Array:
        return self.normal(*shape, scale=np.prod(shape[:-1]) ** -0.5)


def classifier(draw):
    """Confident, so that most probabilities are tiny."""
    width, classes = draw.size(8, 33), draw.size(10, 100)

    def model(ops, x, first, second):
        logits = ops.matmul(ops.tanh(ops.matmul(x, first)), second)
        return [ops.softmax(ops.multiply(logits, ops.constant(6, logits)))]

    return model, [draw.normal(draw.size(2, 7), width), draw.weights(width, 16), draw.weights(16, classes)]


def transformer_block(draw):
    length, width = draw.size(5, 16), draw.size(8, 32)

    def model(ops, x, gain, query, up):
        y = ops.layer_norm(x, gain)
        scores = ops.matmul(ops.matmul(y, query), ops.transpose(y))
        y = ops.add(x, ops.matmul(ops.softmax(ops.divide(scores, ops.constant(width**0.5, scores))), y))
        return [ops.gelu(ops.matmul(y, up))]

    gain = draw.normal(width, scale=0.2, mean=1)
    return model, [draw.normal(length, width), gain, draw.weights(width, width), draw.weights(width, 12)]


def layer_norms(draw):
    """The same normalisation as one op and by hand, of activations that lean one way."""
    width = draw.size(16, 96, 256)

    def model(ops, x, gain):
        centred = ops.subtract(x, ops.reduce("mean", x))
        variance = ops.add(ops.reduce("mean", ops.multiply(centred, centred)), ops.constant(1e-5, x))
        return [ops.layer_norm(x, gain), ops.multiply(ops.divide(centred, ops.sqrt(variance)), gain)]

    return model, [draw.normal(3, width, mean=draw.size(0, 1, 3)), draw.normal(width, scale=0.2, mean=1)]


def convolutions(draw):
    side, channels = draw.size(7, 10), draw.size(3, 8)

    def model(ops, x, first, second):
        y = ops.convolve(ops.relu(ops.convolve(x, first)), second)
        return [ops.sigmoid(y), ops.reduce("max", y)]

    kernels = [draw.normal(4, channels, 3, 3, scale=0.2), draw.normal(2, 4, 3, 3, scale=0.2)]
    return model, [draw.normal(1, channels, side, side), *kernels]


def cancellation(draw):
    """A variance from two moments, and exp(x) - 1 of small numbers."""

    def model(ops, x):
        mean = ops.reduce("mean", x)
        variance = ops.subtract(ops.reduce("mean", ops.multiply(x, x)), ops.multiply(mean, mean))
        small = ops.multiply(x, ops.constant(1 / 64, x))
        return [variance, ops.subtract(ops.exp(small), ops.constant(1, x))]

    return model, [draw.normal(4, draw.size(8, 50), mean=draw.size(0, 2))]


def wide_range(draw):
    """Results that span many orders of magnitude, and owe nothing to each other."""

    def model(ops, x, y):
        gate = ops.sigmoid(ops.multiply(y, ops.constant(3, y)))
        return [ops.multiply(ops.exp(ops.subtract(x, ops.constant(4, x))), y), ops.log(gate), ops.reduce("prod", gate)]

    rows = draw.size(6, 21)
    return model, [draw.normal(rows, 3, scale=2.5), draw.normal(rows, 3, scale=0.8)]


def quantisation(draw):
    """Only exactly specified ops, and a narrowing whose result is used again."""
    narrow = {"f64": "f32", "f32": "bf16"}.get(draw.element, "f8E4M3FN")
    wide = "f32" if draw.element.startswith("f8") else draw.element
    narrow = "bf16" if draw.element.startswith("f8") else narrow

    def model(ops, x, y):
        picked = ops.maximum(ops.transpose(x), y)
        return [ops.cast(picked, narrow), ops.reduce("max", picked), ops.matmul(ops.cast(ops.cast(x, narrow), wide), y)]

    rows, columns = draw.size(4, 9), draw.size(5, 16)
    return model, [draw.normal(rows, columns), draw.normal(columns, rows)]


def small_gradients(draw):
    """A weight's gradient, far below 1."""
    rows, scale = draw.size(8, 64), {"f64": 1e-12, "f32": 1e-7, "bf16": 1e-7}.get(draw.element, 0.02)

    def model(ops, x, error):
        return [ops.matmul(ops.transpose(ops.tanh(x)), error), ops.reduce("sum", error)]

    return model, [draw.normal(rows, 6), draw.normal(rows, 20, scale=scale)]


MODELS = (
    classifier,
    transformer_block,
    layer_norms,
    convolutions,
    cancellation,
    wide_range,
    quantisation,
    small_gradients,
)
