import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.modules import THREE_OPS

import reducer
from reducer.languages.stablehlo.jax_function import lowered


def test_the_exported_names():
    assert set(reducer.__all__) >= {
        *("reduce", "check", "reduce_jax", "Result", "Check", "Size"),
        *("ReducerError", "BadInput", "CannotJudge", "NothingToReduce"),
    }


def test_reduce_takes_text_and_arrays(here):
    result = reducer.reduce(THREE_OPS, test="grep -q tanh", inputs={"arg0": np.ones((4, 3), "f4")}, explain=False)
    assert (result.bundle.name, result.after, result.kind) == ("module.reduced", reducer.Size(1, 2), "test")
    assert "stablehlo.tanh" in result.module
    assert [array.shape for array in result.inputs] == [()]


def test_errors_are_exceptions(here):
    with pytest.raises(reducer.BadInput, match="cannot read missing"):
        reducer.check("missing.mlir", target="cpu")
    with pytest.raises(reducer.NothingToReduce):
        reducer.reduce(THREE_OPS, test="false")
    with pytest.raises(TypeError, match="no option 'targt'"):
        reducer.check(THREE_OPS, targt="cpu")


def test_static_unused_and_key_arguments_of_a_jitted_function():
    def function(mode, tree, unused, scale, key):
        return getattr(jnp, mode)(tree["b"] - tree["a"]) * scale + jax.random.normal(key)

    tree = {"b": np.float32([2, 2]), "a": np.float32([1, 1])}
    _, inputs = lowered(jax.jit(function, static_argnums=0), ("sin", tree, 5, 3.0, jax.random.key(7)))
    assert [(array.dtype.name, array.tolist()) for array in inputs] == [
        ("float32", [1, 1]),
        ("float32", [2, 2]),
        ("float32", 3),
        ("uint32", [0, 7]),
    ]


SCRIPT = """
import jax, numpy as np, reducer
jax.config.update("jax_num_cpu_devices", 2)

def write(state, position):
    return jax.lax.dynamic_update_slice(state["cache"], state["new"] * 2, (position,), allow_negative_indices=False)

rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "rows"), jax.P("rows"))
state = {"cache": jax.device_put(np.zeros(8, "f4"), rows), "new": np.ones(1, "f4")}
result = reducer.reduce_jax(write, state, 11, target="xla-cpu", explain=False)
print(result.kind, result.after, result.bundle)
"""


def test_reduce_jax_finds_a_real_bug_from_a_script_with_no_main_guard(here):
    (here / "model.py").write_text(SCRIPT)
    assert (
        subprocess.check_output([sys.executable, "model.py"], text=True) == "mismatch 1 op, 6 elements write.reduced\n"
    )
    assert "stablehlo.dynamic_update_slice: model.py:6" in (here / "write.reduced/result.json").read_text()
