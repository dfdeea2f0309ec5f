"""JAX programs as people write them, on the real XLA and IREE."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax.sharding import AbstractMesh
from jax.sharding import PartitionSpec as P

from reducer.events import Events
from reducer.jobs.check import check
from reducer.languages.stablehlo.jax_function import lowered
from reducer.options import Options
from reducer.session.request import Request

X = np.arange(1, 65, dtype="f4").reshape(8, 8)
MESH = AbstractMesh((2, 2), ("a", "b"))


@pytest.fixture
def passes(warm):
    def run(module, inputs, target="xla-cpu"):
        module = module.encode() if isinstance(module, str) else module
        verdict = check(Request(module, Options(target=target), inputs), Events(), warm)
        assert not verdict.failed, verdict.summary
        return verdict

    return run


def collectives(x):
    """Every collective that JAX has, in a loop and in a branch too."""
    ring = [(0, 1), (1, 0)]
    looped = lax.fori_loop(0, 3, lambda _, y: lax.ppermute(y, "a", ring) + x, x)
    return (
        looped + lax.axis_index("b"),
        lax.psum(x, "a") + lax.pmax(x, ("a", "b")),
        lax.all_gather(x, "b", axis=1, tiled=True),
        lax.psum_scatter(x, "a", scatter_dimension=1, tiled=True),
        lax.all_to_all(x, "b", 0, 1, tiled=True),
        lax.ppermute(x, "b", [(0, 1)]),
        lax.cond(lax.psum(x.sum(), ("a", "b")) > 0, lambda: lax.ppermute(x, "b", ring), lambda: x),
    )


def sharded(function, specs):
    return jax.shard_map(function, mesh=MESH, in_specs=specs, out_specs=specs, check_vma=False)


@pytest.mark.parametrize("specs", [P("a", "b"), P(("b", "a"))])
def test_the_reference_computes_every_collective_as_four_devices_do(passes, specs):
    assert passes(*lowered(sharded(collectives, specs), [X])).largest_error == 0


def test_an_hlo_dump_with_a_manual_computation(passes):
    function = sharded(lambda x: (lax.psum(x, "a"), x * x), P("a", "b"))
    computation = jax.jit(function).trace(X).lower(lowering_platforms=("cpu",)).as_text("hlo")
    assert "xla.sdy.GlobalToLocalShape" in computation
    assert passes(computation, [X]).largest_error == 0


def test_lapack(passes):
    matrix = np.eye(4, dtype="f4") * 3 + X[:4, :4] / 64
    text, inputs = lowered(lambda a: (jnp.linalg.inv(a), jnp.linalg.eigh(a)[0], jnp.linalg.qr(a)[1]), [matrix])
    assert "lapack" in text
    assert not passes(text, inputs).is_bound_too_wide


def test_host_callbacks_are_left_out(passes):
    def chatty(x):
        jax.debug.print("{}", x.sum(), ordered=True)
        return jnp.tanh(x) + jax.pure_callback(np.sin, x, x)

    (notice,) = passes(*lowered(chatty, [X])).notices
    assert "host callbacks" in notice and "generated" in notice


def test_a_serialised_polymorphic_export(passes):
    shape = jax.ShapeDtypeStruct(export.symbolic_shape("n, 8"), "f4")
    exported = export.export(jax.jit(lambda x: x.sum(0) * 2))(shape)
    assert passes(bytes(exported.serialize()), [X]).largest_error == 0


def test_a_serialised_sharded_export(passes):
    exported = export.export(jax.jit(sharded(lambda x: lax.psum(x, "a"), P("a", "b"))))(X)
    assert passes(bytes(exported.serialize()), [X]).largest_error == 0


def test_sdy_ops_that_do_nothing_on_iree(passes):
    text, inputs = lowered(jax.random.key_data, [jax.random.key(0)])
    assert "sdy." in text
    assert any("sdy ops do nothing" in notice for notice in passes(text, inputs, "cpu").notices)
