"""The worst rows of `check --errors`, on stdout."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from reducer.results import OpErrorRow
from reducer.safe_text import printable


def show(rows: Sequence[OpErrorRow]) -> None:
    """Shows the ops that are furthest off."""
    numbers = (Column(name, justify="right", no_wrap=True) for name in ("own error", "of largest", "x rounding"))
    table = Table(
        Column("op", justify="right", no_wrap=True), Column("", overflow="fold"), *numbers, box=None, header_style="dim"
    )
    for row in rows:
        remarks = [f"with {row.ops - 1} more" if row.ops > 1 else "", "given a NaN" if row.reads_nan else ""]
        name = ", ".join(filter(None, [f"{row.op} at {row.place}" if row.place else row.op, *remarks]))
        figures = (row.absolute_error, row.relative_error, row.excess)
        table.add_row(str(row.number), Text(printable(name)), *("inf" if n is None else f"{n:.3g}" for n in figures))
    Console(highlight=False).print("", table, sep="")
