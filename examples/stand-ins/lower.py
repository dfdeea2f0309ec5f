#!/usr/bin/env python3
"""Writes the four modules and their inputs beside this file, from the JAX code of the reports."""

import os
import tempfile
from pathlib import Path

dumps = tempfile.TemporaryDirectory()
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count=2 --xla_dump_to={dumps.name}"

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402

HERE = Path(__file__).parent
jax.config.update("jax_traceback_in_locations_limit", 0)


def write(name, function, *arguments):
    (HERE / f"{name}.mlir").write_text(jax.jit(function).lower(*arguments).as_text())
    np.savez(HERE / f"{name}.npz", **{f"arg{index}": array for index, array in enumerate(arguments)})


def nanmean(x):
    """As `jnp.nanmean` was in 2022, when it counted in integers."""
    return jnp.nansum(x) / jnp.sum(~jnp.isnan(x), dtype=jnp.int32).astype(x.dtype)


def row_sum(x):
    return (x * x).sum(axis=1)


write("nanmean", jax.vmap(nanmean, in_axes=1), np.arange(1, 17, dtype="f4").reshape(2, 8))
write("insert", lambda x: jnp.insert(x, 2, 99, axis=1), np.arange(1, 21, dtype="i4").reshape(5, 4))

jax.jit(row_sum)(np.ones((5, 3), "f4"))
(HERE / "row_sum.hlo").write_text(next(Path(dumps.name).glob("*row_sum.before_optimizations.txt")).read_text())

replicated = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "cores"), jax.P())
table, picks = jax.device_put((np.int32([[1, 2], [3, 4]]), np.int32([[1], [0]])), replicated)
write("gather", lambda table, picks: jnp.take_along_axis(table, picks, axis=1), table, picks)
