"""A Hypothesis strategy for StableHLO programs. JAX lowers them, so they are valid and look like a user's."""

import jax
import jax.numpy as jnp
from hypothesis import strategies as st
from jax import lax


def _matrix(x):
    return x.reshape(x.shape[0], -1)


def _conv(x, n):
    image = _matrix(x)[None, :, :, None].repeat(2, -1)
    kernel = jnp.ones((1 + n % 2, 1, 1, 4), x.dtype)
    return lax.conv_general_dilated(
        image, kernel, (n, 1), [(1, n - 1), (0, 1)], (1, n), (n % 2 + 1, 1), ("NHWC", "HWIO", "NHWC"), 2
    )[0, ..., :2]


def _indices(x, n):
    return (jnp.arange(n + 1) * 2) % x.shape[0]


STEPS = {
    "tanh": lambda x, n: jnp.tanh(x),
    "softmax": lambda x, n: jax.nn.softmax(x, n % x.ndim),
    "narrow": lambda x, n: x.astype([jnp.bfloat16, jnp.int8, jnp.float16][n - 1]).astype(jnp.float32),
    "transpose": lambda x, n: jnp.moveaxis(x, 0, -1),
    "flatten": lambda x, n: x.reshape(-1, x.shape[0]),
    "stack": lambda x, n: jnp.stack([x, -x], n % x.ndim),
    "concatenate": lambda x, n: jnp.concatenate([x, x[:n], x]),
    "slice": lambda x, n: x[(x.shape[0] - 1) // 2 :: n],
    "pad": lambda x, n: lax.pad(x, 1.0, [(n, -1, n - 1)] + [(0, 1, 0)] * (x.ndim - 1)),
    "flip": lambda x, n: jnp.flip(x, n % x.ndim),
    "dot": lambda x, n: jnp.tensordot(x, x[:n], ([-1], [-1])) if x.ndim == 2 else _matrix(x) @ _matrix(x).T,
    "conv": _conv,
    "pool": lambda x, n: lax.reduce_window(x, -jnp.inf, lax.max, (n,) * x.ndim, (2,) * x.ndim, "SAME"),
    "pool gradient": lambda x, n: jax.grad(lambda y: STEPS["pool"](y, n).sum())(x),
    "argmax": lambda x, n: x + x.argmax(0),
    "cumsum": lambda x, n: jnp.cumsum(x, n % x.ndim),
    "sort": lambda x, n: x + jnp.argsort(x, n % x.ndim),
    "top_k": lambda x, n: lax.top_k(x, min(n, x.shape[-1]))[0],
    "take": lambda x, n: x[_indices(x, n)],
    "take along": lambda x, n: jnp.take_along_axis(x, (x > 0).astype(jnp.int32), n % x.ndim),
    "scatter": lambda x, n: x.at[_indices(x, n)].add(1.0),
    "update": lambda x, n: lax.dynamic_update_slice_in_dim(x, x[:1] * 2, x.sum().astype(jnp.int32), 0),
    "batched update": lambda x, n: jax.vmap(lambda row, i: row.at[i].set(0.0))(_matrix(x), jnp.arange(len(x))),
    "fft": lambda x, n: jnp.fft.rfft(x).real,
    "scan": lambda x, n: lax.scan(lambda carry, row: (carry + row, carry * row), x[0], x)[1],
    "cond": lambda x, n: lax.cond(x.sum() > 0, jnp.sin, lambda y: y + y[:1], x),
}


@st.composite
def programs(draw):
    shape = draw(st.lists(st.integers(1, 6), min_size=1, max_size=3))
    steps = draw(st.lists(st.tuples(st.sampled_from(sorted(STEPS)), st.integers(1, 3)), min_size=1, max_size=3))

    def function(x):
        first = x
        for name, number in steps:
            x = STEPS[name](x, number)
        return x, first.sum()

    return jax.jit(function).lower(jax.ShapeDtypeStruct(shape, jnp.float32)).as_text()
