"""Bugs planted in generated models, at -j 2 and at -j 1, without the explanation."""

from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import click

from benchmarks import harness
from benchmarks.planted import planted


def measured(arguments: list[object], bundle: Path) -> dict[str, Any]:
    """The figures of one run, or none where it ends without a result."""
    try:
        result = harness.reduced([*arguments, "--no-explain"], bundle)
    except harness.NoResult as error:
        click.echo(str(error).strip().splitlines()[-1], err=True)
        return dict.fromkeys(("ops", "elements", "compiles", "seconds"))
    return {**result["after"], "compiles": result["target_compiles"], "seconds": result["wall_seconds"]}


@click.command(help=__doc__)
@click.option("--count", default=20)
@click.option("--first", default=2000, help="The first seed.")
def main(count: int, first: int) -> None:
    rows, folder = [], harness.RESULTS / "speed"
    for seed in range(first, first + count):
        name, arguments, floor = planted(seed, harness.RESULTS / "planted")
        ours, other = (measured([*arguments, "-j", jobs], folder / str(jobs) / name) for jobs in (2, 1))
        rows.append({"case": name, "floor ops": floor, **ours, **{f"its {k}": v for k, v in other.items()}})
        click.echo(rows[-1], err=True)
    ratios = [row["seconds"] / row["its seconds"] for row in rows if row["seconds"] and row["its seconds"]]
    compiles = [row["compiles"] for row in rows if row["compiles"]]
    harness.publish(
        "speed",
        rows,
        f"The time at -j 2 over that at -j 1: geometric mean {geometric_mean(ratios):.2f} over {len(ratios)} cases.",
        f"Compiles: median {median(compiles)}, most {max(compiles)}.",
    )


if __name__ == "__main__":
    main()
