"""issue.md: text to paste into a bug form, enough by itself to reproduce a small case."""

import re
import shlex
from pathlib import Path, PurePath

import numpy as np

from reducer.backends import machine
from reducer.backends.iree import Iree
from reducer.backends.xla import Xla
from reducer.dialects.order import constants, value_cost
from reducer.ir.data import Data
from reducer.report import script, values_table, xla_script
from reducer.report.markdown import escaped, fenced, table
from reducer.report.report import Explanation, Report
from reducer.report.wording import account, title
from reducer.safe_text import anonymous, printable

#: GitHub takes 65,536 characters. These add up to less, with room for the tables.
_MODULE_CHARACTERS = 30_000
_COMMAND_CHARACTERS = 12_000
_DIAGNOSTIC_CHARACTERS = 5_000
_BODY_CHARACTERS = 64_000
_ATTACHMENT_BYTES = 25_000_000
_SHOWN_RESULTS = 3


def text(report: Report, folder: Path) -> str:
    failure, target = report.failure, report.target
    chip = target.describe().get("chip")
    name = f"{target.name} {chip}" if chip and chip not in ("host", "generic") else target.name
    sections = [
        f"# {escaped(title(report.case.module, failure, name))}",
        "## What happened",
        escaped(account(failure, target.name, report.rate)),
        *_evidence(report),
        "## To reproduce",
        *_steps(report, folder),
        *(_explained(report.explanation) if report.explanation else ()),
        *_origin(report),
        "## Versions",
        _facts(report),
        *(f"Note: {escaped(notice)}." for notice in report.notices if "PATH" not in notice),
        "## Attachment",
        _attachment(report, folder),
    ]
    whole = anonymous(printable("\n\n".join(sections))) + "\n"
    return whole if len(whole) <= _BODY_CHARACTERS else whole[:_BODY_CHARACTERS].rpartition("\n\n## ")[0] + "\n"


def _evidence(report: Report) -> list[str]:
    failure = report.failure
    if failure.kind == "hang":
        return [f"It was stopped after {report.timeout:g} s."]
    if diagnostics := "\n".join(line[:400] for line in failure.diagnostics.strip().splitlines()[:40]):
        return [fenced(re.sub(r"/\S*/(?=[\w.+-]+)", "", diagnostics)[:_DIAGNOSTIC_CHARACTERS])]
    parts = []
    for position in list(failure.wrong)[:_SHOWN_RESULTS]:
        comparison = failure.comparisons[position]
        rows: list[tuple[str, ...]] = [
            (escaped(row.index_text), row.expected, f"**{row.actual}** (wrong)" if row.is_wrong else row.actual)
            for row in values_table.rows(comparison)
        ]
        parts.append(
            table((f"result {position}", f"expected ({failure.reference})", f"actual ({report.target.name})"), rows)
        )
        if lines := values_table.wrong_map(comparison):
            parts += ["Where the wrong elements (`#`) lie:", fenced("\n".join(lines))]
    return parts


def _steps(report: Report, folder: Path) -> list[str]:
    path = folder / "repro.mlir"
    if path.stat().st_size > _MODULE_CHARACTERS:
        parts = ["`repro.mlir` is too long to show, and is in repro.zip."]
    else:
        parts = ["Save this as `repro.mlir`:", fenced(path.read_text("utf-8"), "mlir")]
    command = commands(report)
    if len(command) > _COMMAND_CHARACTERS:
        command = "sh repro.sh"
    needs_files = re.search(r"inputs/|inputs\.npz|repro\.sh", command)
    return [*parts, "In the unzipped repro.zip, run:" if needs_files else "Then run:", fenced(command, "sh")]


def commands(report: Report) -> str:
    target = report.target
    if isinstance(target, Xla):
        return xla_script.pasteable(report, target)
    if not isinstance(target, Iree):
        return "sh repro.sh"
    lines = [
        f"export {shlex.quote(f'{name}={value}')}" for name, value in machine.portable(target.settings.env).items()
    ]
    lines.append(f"iree-compile repro.mlir {shlex.join(target.compile_flags(report.case.flags))} -o repro.vmfb")
    if report.failure.signature.phase == "run":
        flags = [f"--device={target.portable_device}", *target.portable_run_flags(report.case.module)]
        run = f"iree-run-module --module=repro.vmfb {shlex.join(flags)}"
        lines.append(" \\\n  ".join([run, *map(shlex.quote, script.iree_inputs(report, target)[0])]))
    return "\n".join(lines)


def _explained(explanation: Explanation) -> list[str]:
    parts = ["## What the failure needs"]
    if needs := explanation.needs:
        parts.append(
            table(("It needs", "Measured"), [(escaped(t.need), escaped(f"{t.change}: {t.outcome}")) for t in needs])
        )
    if explanation.does_not_need:
        parts.append(f"It does not need: {escaped('; '.join(explanation.does_not_need))}.")
    for group, heading in (("sibling", "Similar ops"), ("target", "Other targets")):
        if trials := [trial for trial in explanation.trials if trial.group == group]:
            parts.append(f"{heading}: {escaped('; '.join(f'{trial.change} {trial.outcome}' for trial in trials))}.")
    if explanation.passing:
        parts.append("`passing.mlir` in repro.zip is the nearest module that passes.")
    return parts


def _origin(report: Report) -> list[str]:
    places = {
        f"- {escaped(op.name)}: {escaped(PurePath(op.location).name)}": None
        for op in report.case.module.body.ops
        if op.location and not op.is_constant
    }
    return ["## Where it came from", "\n".join(list(places)[:12])] if places else []


def _facts(report: Report) -> str:
    described = report.target.describe()
    facts = {
        **report.versions(),
        **report.machine(),
        "target": report.target.name,
        **{name: text for name, text in described.items() if name in ("chip", "device")},
        "flags": " ".join((*report.case.flags, *report.target.settings.run_flags)) or "none",
        "reduced": f"from {report.before} to {report.after}" + " (not finished)" * (report.status != "reduced"),
    }
    return "\n".join(f"- {escaped(name)}: {escaped(value)}" for name, value in facts.items())


def _attachment(report: Report, folder: Path) -> str:
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    too_large = " It may be over GitHub's limit of 25 MB." * (size > _ATTACHMENT_BYTES)
    holds = "repro.zip holds the module, its data and `repro.sh`, which exits 1 while the bug is present."
    return f"{holds}{too_large} {privacy(report)}"


def privacy(report: Report) -> str:
    """Made-up data is small whole numbers. Anything else may be the user's own, or computed from it."""
    had_weights = any(data.array.size > 1 and not data.is_splat for data in constants(report.original.module))
    left = [data for data in (*report.case.inputs, *constants(report.case.module)) if not _is_plain(data)]
    if left and (report.inputs_are_the_users or had_weights):
        count = sum(data.array.size for data in left)
        return (
            f"**Up to {count:,} of its values are the original's own weights or inputs, or were computed from them.**"
        )
    return "Beyond small whole numbers, it holds none of the original's weights or inputs."


def _is_plain(data: Data) -> bool:
    if data.is_splat and not np.isfinite(complex(data.array.flat[0])):
        return True
    return value_cost(data) <= data.array.size * value_cost(Data(np.float32(-32)))
