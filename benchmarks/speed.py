"""This tree beside an earlier release, case by case in one run, without the explanation."""

import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import click

from benchmarks import harness

RELEASE = "5ddce14"


def cases(patterns: tuple[str, ...], seeds: range) -> list[tuple[str, list[object], int]]:
    if not seeds:
        return [(case.name, case.arguments(), case.facts["floor_ops"]) for case in harness.corpus(patterns)]
    from benchmarks.planted import planted

    return [planted(seed, harness.RESULTS / "planted") for seed in seeds]


def measured(arguments: list[object], bundle: Path, source: Path | None = None) -> dict[str, Any]:
    """The figures of one run, or none where it ends without a result."""
    try:
        result = harness.reduced([*arguments, "--no-explain"], bundle, source)
    except harness.NoResult as error:
        click.echo(str(error).strip().splitlines()[-1], err=True)
        return dict.fromkeys(("ops", "elements", "compiles", "seconds"))
    return {**result["after"], "compiles": result["target_compiles"], "seconds": result["wall_seconds"]}


@click.command(help=__doc__)
@click.argument("patterns", nargs=-1)
@click.option("--release", default=RELEASE, help="Its commit. With none, this tree at -j 1 takes its place.")
@click.option("--planted", "count", default=0, help="So many generated cases, in the place of the corpus.")
@click.option("--first", default=0, help="The first seed of those.")
def main(patterns: tuple[str, ...], release: str, count: int, first: int) -> None:
    rows, folder = [], harness.RESULTS / "speed"
    with tempfile.TemporaryDirectory() as earlier:
        if release != "none":
            archive = subprocess.check_output(["git", "archive", release, "src"], cwd=harness.HERE.parent)
            subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
        for name, arguments, floor in cases(patterns, range(first, first + count)):
            ours = measured([*arguments, "-j", 2], folder / name)
            if release == "none":
                other = measured([*arguments, "-j", 1], folder / "other" / name)
            else:
                other = measured([*arguments, "-j", 2], folder / "other" / name, Path(earlier, "src"))
            rows.append({"case": name, "floor ops": floor, **ours, **{f"its {k}": v for k, v in other.items()}})
            click.echo(rows[-1], err=True)
    ratios = [row["seconds"] / row["its seconds"] for row in rows if row["seconds"] and row["its seconds"]]
    compiles = [row["compiles"] for row in rows if row["compiles"]]
    harness.publish(
        f"speed-{release}{'-planted' * bool(count)}",
        rows,
        f"Our time over the other's: geometric mean {geometric_mean(ratios):.2f} over {len(ratios)} cases.",
        f"Compiles: median {median(compiles)}, most {max(compiles)}.",
    )


if __name__ == "__main__":
    main()
