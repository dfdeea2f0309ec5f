"""A StableHLO module, spelt in `jax.lax`, gives the values of the function that it was lowered from."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support.modules import case_of

from reducer.languages.stablehlo.lax import function_of

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 7
ROWS = np.int32([1, 0, 1])
FUNCTIONS = {
    "elementwise": lambda x: jnp.tanh(x.T) * 2,
    "reduce": lambda x: lax.reduce(x, np.float32(0), lambda a, b: lax.max(lax.abs(a), lax.abs(b)), (1,)),
    "dot": lambda x: jnp.einsum("bij,bkj->bik", x, x),
    "convolution": lambda x: lax.conv_general_dilated(x, x[:, :, :2], (2,), [(1, 0)]),
    "gather": lambda x: x.at[ROWS].get(mode="promise_in_bounds"),
    "scatter": lambda x: x.at[ROWS].add(1.5, mode="promise_in_bounds"),
    "while": lambda x: lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] * 2), (0, x))[1],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_spelling_gives_the_same_values(name):
    case = case_of(jax.jit(FUNCTIONS[name]).lower(X).as_text(), X).inlined
    scope = {"jax": jax, "lax": lax, "np": np}
    exec(function_of(case.module), scope)
    (result,) = jax.tree.leaves(scope["main"](X))
    np.testing.assert_allclose(result, FUNCTIONS[name](jnp.asarray(X)), rtol=1e-6)
