"""A JAX function and its arguments, as a module and its inputs. This runs in the caller's own process."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from reducer.errors import CannotJudge


def lowered(
    function: Callable[..., Any], arguments: Sequence[Any], platform: str | None = None
) -> tuple[str, list[NDArray[Any]]]:
    """Lowers a function, and gives its text and the arrays that the module takes."""
    jitted: Any = function if hasattr(function, "_jit_info") else jax.jit(function, keep_unused=True)
    if not hasattr(jitted, "_jit_info"):
        raise CannotJudge(
            f"jax {jax.__version__} is too old for reduce_jax; give jax.jit(f).lower(*arguments).as_text() to reduce"
        )
    program = jitted.trace(*arguments).lower(lowering_platforms=(platform,) if platform else None)
    # JAX has no public way to ask which arguments are static, or which it has dropped as unused.
    static = {position % len(arguments) for position in jitted._jit_info.static_argnums if position < len(arguments)}
    leaves = jax.tree.leaves([value for position, value in enumerate(arguments) if position not in static])
    kept = program._lowering.compile_args.get("kept_var_idx", range(len(leaves)))
    infos = jax.tree.leaves(program.args_info)
    return program.as_text(debug_info=True), [_array(leaves[index], infos[index].dtype) for index in sorted(kept)]


def _array(leaf: Any, dtype: Any) -> NDArray[Any]:
    is_key = jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(leaf)) if is_key else np.asarray(leaf, dtype)
