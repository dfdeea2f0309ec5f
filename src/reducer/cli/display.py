"""Results on stdout."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from reducer.jobs.survey import Availability
from reducer.report import values_table
from reducer.report.report import Explanation, Report
from reducer.report.wording import account
from reducer.safe_text import printable
from reducer.triage.summary import Findings

_SHOWN_LINES = 60
_SHOWN_COLUMNS = 1000
_STYLES = {
    r"%[\w#]+": "cyan",
    r"tensor<[^ ]*>|!torch\.\w+(<[^ ]*>)?": "green",
    r'(?<![#!\w.])"?(stablehlo|chlo|sdy|onnx)\.\w+"?': "bold magenta",
}


def _text(text: str, style: str = "") -> Text:
    """Never read as markup."""
    return Text(printable(text), style)


def show_report(report: Report, folder: Path) -> None:
    console = Console(highlight=False)
    with (folder / "repro.mlir").open(encoding="utf-8") as file:
        lines = file.read(1 << 20).rstrip().splitlines()
    module = _text(
        "\n".join(line[:_SHOWN_COLUMNS] for line in lines[:_SHOWN_LINES]) + "\n..." * (len(lines) > _SHOWN_LINES)
    )
    for pattern, style in _STYLES.items():
        module.highlight_regex(pattern, style)
    console.print(
        module,
        "",
        _text(account(report.failure, report.target.name, report.rate), "bold red"),
        sep="\n",
        soft_wrap=True,
    )
    _show_values(console, report)
    if report.explanation:
        _show_explanation(console, report.explanation)
    ended = " when time ran out" * (report.status == "out-of-time")
    summary = f"{report.before} -> {report.after}{ended}, in {report.compiles} compiles and {report.seconds:.0f} s"
    others = len(report.other_failures)
    console.print("", _text(summary, "bold"), sep="\n", soft_wrap=True)
    console.print(_text(f"Paste {folder}/issue.md and attach {folder}/repro.zip."), soft_wrap=True)
    if others:
        console.print(
            _text(f"Other failures met on the way ({others}) are in {folder}/other-failures/."), soft_wrap=True
        )


def _show_values(console: Console, report: Report) -> None:
    for position in list(report.failure.wrong)[:2]:
        comparison = report.failure.comparisons[position]
        table = Table(f"result {position}", "expected", "actual", "", box=None, header_style="dim")
        for row in values_table.rows(comparison):
            table.add_row(
                _text(row.index_text),
                _text(row.expected),
                _text(row.actual, "red" * row.is_wrong),
                "wrong" * row.is_wrong,
            )
        console.print("", table, sep="")
        for line in values_table.wrong_map(comparison):
            text = _text(f" {line}", "dim")
            text.highlight_regex("#+", "not dim red")
            console.print(text)


def _show_explanation(console: Console, explanation: Explanation) -> None:
    table = Table(box=None, show_header=False)
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for index, trial in enumerate(explanation.needs):
        table.add_row("needs" * (index == 0), _text(trial.need) + _text(f" ({trial.change}: {trial.outcome})", "dim"))
    if explanation.does_not_need:
        table.add_row("does not need", _text("; ".join(explanation.does_not_need)))
    for group, heading in (("sibling", "similar ops"), ("target", "other targets")):
        if trials := [trial for trial in explanation.trials if trial.group == group]:
            table.add_row(heading, _text("; ".join(f"{trial.change} {trial.outcome}" for trial in trials)))
    console.print("", table, sep="")


def show_findings(findings: Findings, folder: Path) -> None:
    console = Console(highlight=False)
    table = Table("modules", "bug", "reproducer", box=None, header_style="bold")
    for bug in findings.bugs:
        table.add_row(str(len(bug.modules)), _text(bug.title), str(bug.size))
    if findings.bugs:
        console.print(table, "", sep="")
    console.print(_text(findings.headline(), "bold"), _text(f"See {folder}/summary.md."), soft_wrap=True)


def show_targets(targets: Sequence[Availability]) -> None:
    table = Table("target", "compiles", "runs", "version", "notes", box=None, header_style="bold")
    for target in targets:
        answers = (_text("yes", "green") if able else _text("no", "red") for able in (target.compiles, target.runs))
        table.add_row(target.name, *answers, _text(target.version or ""), _text(target.note))
    Console(highlight=False).print(table)
