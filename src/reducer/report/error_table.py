"""Each op's own error as a table, a CSV file or a plot."""

import csv
import math
from collections.abc import Sequence
from dataclasses import astuple, fields
from importlib.util import find_spec
from pathlib import Path

from reducer.bug.occurrences import origin
from reducer.errors import BadInput
from reducer.oracle.op_errors import OpErrors
from reducer.reduction.passes import cut
from reducer.results import OpErrorRow
from reducer.safe_text import printable

_PLOTS = (".png", ".svg")
_LABELLED_OPS = 3
#: A spreadsheet takes a cell that starts with one of these for a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_path(path: Path) -> None:
    """Raises `BadInput` unless the table can be written there, which is best known before the work."""
    if path.suffix.lower() not in (".csv", *_PLOTS):
        raise BadInput(f"--errors writes a .csv, a .png or an .svg file, and not {path.name}")
    if path.suffix.lower() in _PLOTS and find_spec("matplotlib") is None:
        raise BadInput("a plot needs matplotlib: install reduce-repro's extra [plot], or write a .csv file")
    if path.is_dir() or not path.parent.is_dir():
        raise BadInput(f"cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}")


def rows(errors: OpErrors) -> list[OpErrorRow]:
    """Makes a row for each op that was evaluated, worst first."""
    numbers = {op.id: number for number, op in enumerate(cut.computing(errors.isolator.case.module), 1)}
    return [
        OpErrorRow(
            numbers[error.op.id],
            error.op.name,
            origin(error.op),
            ", ".join(str(value.type) for value in errors.isolator.results(error.op)),
            error.ops,
            _finite(error.absolute),
            _finite(error.relative),
            _finite(error.excess),
            error.reads_nan,
        )
        for error in errors.worst_first()
    ]


def _finite(value: float) -> float | None:
    """Turns infinity, which JSON lacks, into None."""
    return value if math.isfinite(value) else None


def write(worst_first: Sequence[OpErrorRow], path: Path, title: str) -> None:
    """Writes the rows in the form that the path's suffix names. Raises `BadInput`."""
    try:
        if path.suffix.lower() in _PLOTS:
            _plot(worst_first, path, title)
        else:
            _write_csv(worst_first, path)
    except PermissionError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None


def _write_csv(table: Sequence[OpErrorRow], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(field.name for field in fields(OpErrorRow))
        writer.writerows(map(_cell, astuple(row)) for row in sorted(table, key=lambda row: row.number))


def _cell(value: object) -> object:
    if isinstance(value, str):
        return printable(f"'{value}" if value.startswith(_FORMULA_STARTS) else value)
    if isinstance(value, float):
        return f"{value:.4g}"
    return "inf" if value is None else value


def _plot(worst_first: Sequence[OpErrorRow], path: Path, title: str) -> None:
    from matplotlib.figure import Figure

    finite = {row.number: row.excess for row in worst_first if row.excess}
    top = 10 * max([1, *finite.values()])
    infinite = [row for row in worst_first if row.excess is None]
    figure = Figure(figsize=(11, 5), layout="constrained")
    axes = figure.subplots()
    axes.axhline(1, color="grey", linestyle="--", label="estimate of honest rounding")
    axes.scatter(list(finite), list(finite.values()), s=10, label="an op that is not exact")
    for reads_nan, colour, label in ((False, "red", "wrong beyond measure"), (True, "orange", "the same, given a NaN")):
        if numbers := [row.number for row in infinite if row.reads_nan == reads_nan]:
            axes.scatter(numbers, [top] * len(numbers), marker="x", color=colour, label=label)
    for row in worst_first[:_LABELLED_OPS]:
        if not row.reads_nan and (row.excess is None or row.excess > 1):
            label = printable(f"{row.op} {row.place}".strip())
            place = (row.number, row.excess or top)
            axes.annotate(label, place, (0, -12), textcoords="offset points", ha="center", parse_math=False)
    axes.set(yscale="log", xlabel="op, in program order", ylabel="own error over honest rounding")
    axes.set_xlim(0, max((row.number for row in worst_first), default=0) + 1)
    axes.set_title(printable(title), parse_math=False)
    figure.legend(loc="outside lower center", ncols=4)
    figure.savefig(path)
