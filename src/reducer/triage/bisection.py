"""Finds the release that broke a bundle's module, and the one that fixed it, by running its repro.sh on each."""

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reducer.backends import registry
from reducer.backends.base import Settings
from reducer.backends.workspace import Workspace
from reducer.backends.xla import Xla
from reducer.errors import BadInput, CannotJudge, ReducerError
from reducer.jobs.listener import Listener
from reducer.loading.source import load
from reducer.options import Options
from reducer.oracle.flakiness import Rate
from reducer.report import contents, script
from reducer.report.bundle import read_result, replace_text
from reducer.report.markdown import escaped
from reducer.triage import releases
from reducer.triage.boundary import Boundary, Verdict, boundary
from reducer.triage.releases import Release

_HEADING = "## Releases"
_SCRIPT_SECONDS = 3600
#: A flaky failure gets as many runs as should show it this often.
_EXPECTED_FAILURES = 6


@dataclass(frozen=True)
class Bisection:
    project: str
    earlier: Boundary[Release]
    later: Boundary[Release]
    tried: dict[Release, Verdict]

    def as_json(self) -> dict[str, Any]:
        broke, fixed = self.earlier.good, self.later.good
        return {
            "format": 1,
            "project": self.project,
            "last_good": broke and broke.version,
            "first_bad": broke and self.earlier.bad.version,
            "last_bad": fixed and self.later.bad.version,
            "first_fixed": fixed and fixed.version,
            "tried": {release.version: verdict for release, verdict in sorted(self.tried.items())},
        }

    def sentences(self) -> list[str]:
        earlier, later, project = self.earlier, self.later, self.project
        return [
            f"First bad release: {project} {earlier.bad.version}; {earlier.good.version} is good.{_gap(earlier)}"
            if earlier.good
            else f"No good release was found before it; the oldest bad one is {project} {earlier.bad.version}.",
            f"First fixed release: {project} {later.good.version}; {later.bad.version} is bad.{_gap(later)}"
            if later.good
            else f"No fixed release was found; the newest bad one is {project} {later.bad.version}.",
        ]


def _gap(found: Boundary[Release]) -> str:
    versions = ", ".join(release.version for release in sorted(found.skipped))
    return f" Those between could not be judged: {versions}." if versions else ""


def bisect(bundle: Path, listener: Listener, only: list[str] | None = None) -> Bisection:
    if (result := read_result(bundle)) is None:
        raise BadInput(f"{bundle} is not a bundle: it has no result.json of ours")
    if result["target"] in ("runner", "test"):
        raise BadInput(f"this bundle fails on a --{result['target']} command, which has no releases to try")
    project = "jaxlib" if result["target"].startswith("xla-") else "IREE"
    with Workspace() as workspace:
        listener.doing("listing releases")
        published = releases.published(result["target"], workspace)
        if unknown := set(only or ()) - {release.version for release in published}:
            known = ", ".join(release.version for release in published)
            raise BadInput(f"there is no release {min(unknown)}; there are {known}")
        version = result["versions"][project.lower()]
        own = next((r for r in published if r.rank == releases.rank_of(version)), None)
        trials = _Trials(bundle, result, workspace, listener)
        # A nightly build bears the number of the release that follows it, and may differ from that release.
        if own is None or trials.verdict(own) != "bad":
            rank = releases.rank_of(version)
            own = Release((*rank[:-1], rank[-1] - 1, 1), f"{version} (as reduced)")
        chosen = [release for release in published if only is None or release.version in only]
        earlier = boundary([own, *(release for release in reversed(chosen) if release < own)], trials.verdict)
        later = boundary([own, *(release for release in chosen if release > own)], trials.verdict)
    if set(trials.tried.values()) <= {"skipped"}:
        raise CannotJudge("no release could be judged here; run the bundle's repro.sh to see why")
    found = Bisection(project, earlier, later, trials.tried)
    _record(found, bundle, result)
    return found


class _Trials:
    def __init__(self, bundle: Path, result: dict[str, Any], workspace: Workspace, listener: Listener) -> None:
        self.bundle, self.result, self.workspace, self.listener = bundle, result, workspace, listener
        self.tried: dict[Release, Verdict] = {}

    def verdict(self, release: Release) -> Verdict:
        if release not in self.tried:
            self.listener.doing(f"trying {release.version}")
            why = ""
            try:
                self.tried[release] = self._on(releases.environment(release, self.workspace))
            except ReducerError as error:
                self.tried[release], why = "skipped", f" ({str(error).splitlines()[0][:200]})"
            self.listener.fact(f"{release.version}: {self.tried[release]}{why}")
        return self.tried[release]

    def _on(self, toolchain: Path) -> Verdict:
        rate = Rate(**self.result["rate"])
        with Workspace() as workspace:
            target = registry.backend(Settings(self.result["target"], toolchain=toolchain), workspace)
            folder = shutil.copytree(self.bundle, workspace.path(), ignore=shutil.ignore_patterns("repro.zip"))
            if isinstance(target, Xla):
                # Releases of jaxlib reject each other's text.
                module = load(folder / "repro.mlir", "repro.mlir", Options(), target, workspace).module
                target.write(module, folder / "repro.mlir")
            statuses = set()
            for _ in range(rate.runs_to_show(_EXPECTED_FAILURES) if rate.is_flaky else 1):
                statuses.add(script.run(folder, target, workspace, _SCRIPT_SECONDS))
                if statuses != {0}:
                    break
        return "bad" if 1 in statuses else "good" if statuses == {0} else "skipped"


def _record(found: Bisection, bundle: Path, result: dict[str, Any]) -> None:
    issue = bundle / "issue.md"
    text = re.sub(rf"{_HEADING}\n.*?(?=^## |\Z)", "", issue.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    section = "\n\n".join([_HEADING, *map(escaped, found.sentences()), ""])
    head, versions, tail = text.rpartition("## Versions\n")
    replace_text(issue, f"{head}{section}{versions}{tail}" if versions else f"{text}\n{section}")
    replace_text(bundle / "result.json", json.dumps({**result, "bisect": found.as_json()}, indent=2) + "\n")
    contents.write_zip(bundle)
