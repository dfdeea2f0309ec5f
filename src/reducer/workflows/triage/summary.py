"""What a triage found, as JSON, Markdown and JUnit XML."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

from reducer.bundle.folders import replace_text
from reducer.bundle.markdown import escaped, table
from reducer.results import Size
from reducer.safe_text import printable
from reducer.workflows.triage.tasks import Answer

FORMAT = 1
_LISTED_MODULES = 50


@dataclass(frozen=True)
class Bug:
    """One distinct bug, and the modules that it hits."""

    kind: str
    signature: str
    title: str
    size: Size
    bundle: Path
    modules: list[Path]

    @classmethod
    def of(cls, answer: Answer, bundle: Path, modules: list[Path]) -> "Bug":
        """Makes a bug of a reduction's answer."""
        return cls(answer["kind"], answer["signature"], answer["title"], Size(**answer["after"]), bundle, modules)

    def merged_with(self, other: "Bug") -> "Bug":
        """The smaller reproducer stands for both."""
        return replace(min(other, self, key=lambda bug: bug.size), modules=sorted(self.modules + other.modules))


@dataclass
class Findings:
    """What became of each module."""

    #: The bug that hits the most modules comes first.
    bugs: list[Bug] = field(default_factory=list)
    passed: list[Path] = field(default_factory=list)
    unjudged: dict[Path, str] = field(default_factory=dict)

    @property
    def failed(self) -> int:
        """The number of modules that fail."""
        return sum(len(bug.modules) for bug in self.bugs)

    @property
    def total(self) -> int:
        """The number of modules."""
        return self.failed + len(self.passed) + len(self.unjudged)

    def headline(self) -> str:
        """Sums up in two sentences."""
        return (
            f"Of {self.total} modules, {len(self.passed)} pass, {self.failed} fail and {len(self.unjudged)} "
            f"could not be judged. Distinct bugs: {len(self.bugs)}."
        )


def write(findings: Findings, folder: Path, junit: Path | None) -> None:
    """Writes triage.json, summary.md and, if asked, the JUnit file."""
    replace_text(folder / "triage.json", json.dumps(_as_json(findings, folder), indent=2) + "\n")
    replace_text(folder / "summary.md", _as_markdown(findings, folder))
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        replace_text(junit, _as_junit(findings))


def _as_json(findings: Findings, folder: Path) -> dict[str, Any]:
    bugs = [
        {
            "kind": bug.kind,
            "signature": bug.signature,
            "bundle": str(bug.bundle.relative_to(folder)),
            "modules": list(map(str, bug.modules)),
            "title": bug.title,
            "after": bug.size._asdict(),
        }
        for bug in findings.bugs
    ]
    unjudged = [{"module": str(module), "why": why} for module, why in findings.unjudged.items()]
    return {"format": FORMAT, "bugs": bugs, "passed": list(map(str, findings.passed)), "unjudged": unjudged}


def _as_markdown(findings: Findings, folder: Path) -> str:
    parts = ["# Triage", findings.headline()]
    rows: list[tuple[str, ...]] = [
        (str(rank), str(len(bug.modules)), escaped(bug.title), f"[{bug.size}]({_link(bug, folder)})")
        for rank, bug in enumerate(findings.bugs, 1)
    ]
    parts += [table(("Rank", "Modules", "Bug", "Reproducer"), rows)] if rows else []
    for rank, bug in enumerate(findings.bugs, 1):
        lines = [f"- {escaped(str(module))}" for module in bug.modules[:_LISTED_MODULES]]
        if len(bug.modules) > len(lines):
            lines.append(f"- and {len(bug.modules) - len(lines)} more, in triage.json")
        parts += [f"## {rank}. {escaped(bug.title)}", "\n".join(lines)]
    if findings.unjudged:
        lines = [f"- {escaped(f'{module}: {why[:300]}')}" for module, why in findings.unjudged.items()]
        parts += ["## Not judged", "\n".join(lines)]
    return printable("\n\n".join(parts)) + "\n"


def _link(bug: Bug, folder: Path) -> str:
    return quote(f"{bug.bundle.relative_to(folder)}/issue.md")


def _as_junit(findings: Findings) -> str:
    counts = {"tests": findings.total, "failures": findings.failed, "errors": 0, "skipped": len(findings.unjudged)}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {name: str(n) for name, n in counts.items()}, name="reduce-repro")

    def case(module: Path) -> ElementTree.Element:
        return ElementTree.SubElement(suite, "testcase", classname="reduce-repro", name=printable(str(module)))

    for bug in findings.bugs:
        for module in bug.modules:
            failure = ElementTree.SubElement(case(module), "failure", type=bug.kind, message=printable(bug.title))
            failure.text = printable(f"Reproducer: {bug.bundle}")
    for module, why in findings.unjudged.items():
        ElementTree.SubElement(case(module), "skipped", message=printable(why))
    for module in findings.passed:
        case(module)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
