"""Runs the trials, and prints the tables of docs/benchmarks.md."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from operator import attrgetter
from pathlib import Path

import click

from benchmarks.verdicts import trials
from benchmarks.verdicts.programs import ELEMENTS
from benchmarks.verdicts.trials import Trial
from reducer.runtime.workspace import Workspace

_SORTS = {"healthy": trials.healthy, "faulty": trials.faulty, "reduced": trials.reduced}
_RESULTS = Path(__file__).parents[1] / "results"


def table(done: Sequence[Trial], row_of: Callable[[Trial], str]) -> str:
    """Counts the right verdicts by row and type."""

    def cell(group: list[Trial]) -> str:
        return f"{sum(trial.is_right for trial in group)} of {len(group)}" if group else ""

    rows = [["", *ELEMENTS], ["---", *["--:"] * len(ELEMENTS)]]
    for row in dict.fromkeys(map(row_of, done)):
        rows.append([row, *(cell([t for t in done if (row_of(t), t.element) == (row, e)]) for e in ELEMENTS)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


@click.command()
@click.argument("sort", type=click.Choice(list(_SORTS)))
@click.option("--count", default=1000, help="How many seeds to try.")
@click.option("--first", default=0, help="The first seed.")
@click.option("--target", help="Run every healthy program on this real target, such as a GPU.")
def main(sort: str, count: int, first: int, target: str | None) -> None:
    """Runs seeded trials of one sort."""
    done, run = [], partial(trials.on_a_real_target, target) if target else _SORTS[sort]
    _RESULTS.mkdir(exist_ok=True)
    with Workspace() as warm, (_RESULTS / f"verdicts-{target or sort}-{first}.jsonl").open("w") as log:
        for seed in range(first, first + count):
            done.append(trial := run(seed, warm))
            print(json.dumps(asdict(trial)), file=log, flush=True)
            if not trial.is_right:
                print(trial, flush=True)
    print(table(done, attrgetter("label")), table(done, attrgetter("front_end")), sep="\n\n")
    print(f"{sort}: {sum(trial.is_right for trial in done)} of {len(done)} right")


if __name__ == "__main__":
    main()
