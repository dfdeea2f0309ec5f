"""Reduces generated deep models with the default command, and checks that their healthy twins pass."""

import io
import json
import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

import click

from benchmarks import harness
from benchmarks.deep.plan import FACTORS, INJECTED, Plan, plan
from reducer.cli.main import run
from reducer.ir.case import Case
from reducer.reduction.order import size
from reducer.targets.command import Runner
from reducer.targets.iree.target import Iree

LARGE_OPS, MOST_LARGE_COMPILES = 20, 8
IREE = ["--target", "cpu"]


@contextmanager
def compiled_sizes() -> Iterator[list[int]]:
    """Collects the ops of all that IREE compiles, and of all that a runner is given."""
    sizes: list[int] = []

    def counting(method: Any) -> Any:
        def counted(target: Any, case: Case, *more: Any) -> Any:
            sizes.append(size(case).ops)
            return method(target, case, *more)

        return counted

    with (
        mock.patch.object(Iree, "_compile", counting(Iree._compile)),
        mock.patch.object(Runner, "execute_once", counting(Runner.execute_once)),
    ):
        yield sizes


def command(arguments: list[object], log: Path) -> tuple[int, float]:
    """Runs reduce-repro in this process, and gives its exit status and its seconds."""
    start = time.monotonic()
    with redirect_stdout(output := io.StringIO()), redirect_stderr(output):
        status = run(list(map(str, arguments)))
    log.write_text(output.getvalue())
    return status, round(time.monotonic() - start)


def trial(drawn: Plan, with_twin: bool) -> dict[str, object]:
    models = import_module(f"benchmarks.deep.{'jax' if drawn.front_end == 'stablehlo' else 'torch'}_models")
    shutil.rmtree(folder := harness.RESULTS / "deep" / drawn.name, ignore_errors=True)
    (folder / "twin").mkdir(parents=True)
    faulty_op, where = models.faulty_op(drawn), IREE
    if drawn.bug in INJECTED:
        runner = [sys.executable, harness.HERE / "faulty_scale.py", faulty_op, drawn.odd_width, FACTORS[drawn.element]]
        where = ["--runner", shlex.join(map(str, runner))]
    arguments = [*models.write(drawn, True, folder), *where, "-o", folder / "out"]
    with compiled_sizes() as sizes:
        status, seconds = command(arguments, folder / "log")
    result = json.loads((folder / "out/result.json").read_text()) if status == 0 else {}
    is_at_floor = bool(result) and result["after"]["ops"] == 1 and faulty_op in (folder / "out/repro.mlir").read_text()
    row = {
        "model": drawn.name,
        "layers": drawn.layers,
        "ops": result.get("before", {}).get("ops"),
        "ends at": result.get("after", f"exit {status}"),
        "at the floor": is_at_floor,
        "large compiles": sum(ops > LARGE_OPS for ops in sizes),
        "seconds": seconds,
    }
    if with_twin:
        status, seconds = command(["check", *models.write(drawn, False, folder / "twin"), *IREE], folder / "twin/log")
        row |= {"twin passes": status == 0, "twin's seconds": seconds}
    click.echo(row, err=True)
    return row


@click.command(help=__doc__)
@click.option("--first", default=7000, help="The first seed.")
@click.option("--count", default=20)
@click.option("--twins/--no-twins", default=True)
def main(first: int, count: int, twins: bool) -> None:
    rows = [trial(plan(seed), twins) for seed in range(first, first + count)]
    good = sum(bool(row["at the floor"]) and int(str(row["large compiles"])) <= MOST_LARGE_COMPILES for row in rows)
    passing = sum(bool(row.get("twin passes")) for row in rows)
    harness.publish(
        f"deep-{first}",
        rows,
        f"{good} of {count} end at the floor within {MOST_LARGE_COMPILES} large compiles. {passing} twins pass.",
    )


if __name__ == "__main__":
    main()
