"""How time and memory grow with the model. The bug inside each is real: IREE's power of a negative base."""

import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import psutil

from benchmarks import harness
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.printer import printed
from reducer.languages.registry import read

TARGET = ["--target", "cpu", "--chip", "generic", "--no-explain"]
_OPS_PER_LAYER = 73


def transformer(layers: int, width: int, folder: Path, embedded: bool = False) -> list[object]:
    """Writes the module and its inputs, and gives their arguments. With `embedded`, the weights are constants."""
    import jax
    import jax.numpy as jnp

    def norm(x: jax.Array) -> jax.Array:
        centred = x - x.mean(-1, keepdims=True)
        return centred * jax.lax.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)

    def model(x: jax.Array, exponent: jax.Array, weights: list[list[jax.Array]]) -> jax.Array:
        for layer, (query, key, value, dense) in enumerate(weights):
            y = norm(x)
            x = x + jax.nn.softmax((y @ query) @ (y @ key).T / width**0.5) @ (y @ value)
            y = jax.nn.gelu(norm(x) @ dense)
            x = x + (jnp.tanh(y - 1) ** exponent if layer == layers * 3 // 5 else y)
        return x

    random = np.random.default_rng(0)
    weights = [
        [random.standard_normal((width, width), "f4") / np.float32(2 * width**0.5) for _ in range(4)]
        for _ in range(layers)
    ]
    inputs = [random.standard_normal((8, width), "f4"), np.float32(3)]
    text, flat = jax.jit(model).lower(*inputs, weights).as_text(), [w for layer in weights for w in layer]
    if embedded:
        from reducer.reduction.passes.arguments import as_constants

        case = Case(read(text), tuple(map(Data, (*inputs, *flat))))
        printed(as_constants(case, case.module.body.arguments[2:]).module).write(folder / "module.mlir")
    else:
        (folder / "module.mlir").write_text(text)
    np.savez(folder / "inputs.npz", *inputs, *(() if embedded else flat))
    return [folder / "module.mlir", "--inputs", folder / "inputs.npz", *TARGET]


def our_bytes() -> int:
    """The memory of all our processes but IREE's tools. A page that several of them share counts once."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "iree-" not in process.name():
                total += process.memory_full_info().pss
    return total


def measured(name: str, arguments: list[object]) -> dict[str, object]:
    peak, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.5):
            peak = max(peak, our_bytes())

    threading.Thread(target=watch, daemon=True).start()
    result = harness.reduced(arguments, harness.RESULTS / name)
    done.set()
    row = {
        "model": name,
        "ops before": result["before"]["ops"],
        **result["after"],
        "compiles": result["target_compiles"],
        "seconds": result["wall_seconds"],
        "own seconds": result["own_seconds"],
        "own share": f"{result['own_seconds'] / result['seconds']:.0%}",
        "peak GB": round(peak / 1e9, 2),
    }
    click.echo(row, err=True)
    return row


def quickest(*arguments: str) -> float:
    def once() -> float:
        start = time.monotonic()
        subprocess.run([*harness.COMMAND, *arguments], capture_output=True)
        return time.monotonic() - start

    return round(min(once() for _ in range(5)), 2)


MODELS = {
    "2000-ops": (2_000 // _OPS_PER_LAYER, 16, False),
    "20000-ops": (20_000 // _OPS_PER_LAYER, 16, False),
    "1-GB": (4, 4096, True),
}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(MODELS)))
def main(names: tuple[str, ...]) -> None:
    rows = []
    for name in names or MODELS:
        layers, width, embedded = MODELS[name]
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measured(name, transformer(layers, width, Path(folder), embedded)))
    harness.publish(
        "scale", rows, f"--help: {quickest('--help')} s. A usage error: {quickest(__file__, '--target', 'x')} s."
    )


if __name__ == "__main__":
    main()
