"""Runs the trials, and prints the tables of docs/benchmarks.md."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from benchmarks.verdicts import trials
from benchmarks.verdicts.programs import ELEMENTS
from benchmarks.verdicts.trials import Trial
from reducer.runtime.workspace import Workspace

_SORTS = {"healthy": trials.healthy, "faulty": trials.faulty, "reduced": trials.reduced}
_RESULTS = Path(__file__).parents[1] / "results"


def table(done: Sequence[Trial]) -> str:
    """Counts the right verdicts by label and type. For faults, it adds the smallest error that was caught."""

    def cell(group: list[Trial]) -> str:
        caught = [trial.error for trial in group if trial.is_right and trial.error]
        return f"{sum(trial.is_right for trial in group)} of {len(group)}" + (f" ({min(caught):.0e})" if caught else "")

    rows = [["", *ELEMENTS], ["---", *["--:"] * len(ELEMENTS)]]
    for label in dict.fromkeys(trial.label for trial in done):
        rows.append([label, *(cell([t for t in done if (t.label, t.element) == (label, e)]) for e in ELEMENTS)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


@click.command()
@click.argument("sort", type=click.Choice(list(_SORTS)))
@click.option("--count", default=500, help="How many seeds to try.")
@click.option("--first", default=0, help="The first seed.")
def main(sort: str, count: int, first: int) -> None:
    """Runs seeded trials of one sort."""
    done = []
    _RESULTS.mkdir(exist_ok=True)
    with Workspace() as warm, (_RESULTS / f"verdicts-{sort}-{first}.jsonl").open("w") as log:
        for seed in range(first, first + count):
            done.append(trial := _SORTS[sort](seed, warm))
            print(json.dumps(asdict(trial)), file=log, flush=True)
            if not trial.is_right:
                print(trial, flush=True)
    print(f"{table(done)}\n{sort}: {sum(trial.is_right for trial in done)} of {len(done)} right")


main()
