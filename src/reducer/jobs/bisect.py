"""Finds the release that broke a bundle's module, and the one that fixed it, by running its repro.sh on each."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from reducer.bug.observation import Gone, Shows, observe
from reducer.bundle import script
from reducer.bundle.inventory import is_trusted, read_record
from reducer.bundle.record import BisectRecord, Record, WorkaroundRecord
from reducer.bundle.storage import Bundle
from reducer.diagnosis.release_boundary import Boundary, Verdict, boundary
from reducer.errors import BadInput, CannotJudge, ReducerError
from reducer.events import Events
from reducer.jobs.check import check
from reducer.jobs.triage.recheck import observed_on
from reducer.loading.source import load
from reducer.options import Options
from reducer.oracle.verdict import Failure, Passed
from reducer.report.confirmation import run_script
from reducer.report.journal import stored_bug
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Inconclusive
from reducer.runtime.workspace import Workspace
from reducer.session.request import Request
from reducer.targets import registry, releases
from reducer.targets.base import Settings
from reducer.targets.releases import Release

_SCRIPT_SECONDS = 3600


@dataclass(frozen=True)
class Bisection:
    """The boundaries on both sides of a bad release."""

    project: str
    earlier: Boundary[Release]
    later: Boundary[Release]
    tried: dict[Release, Verdict]

    def as_json(self) -> BisectRecord:
        """Gives the record for result.json."""
        broke, fixed = self.earlier.good, self.later.good
        return {
            "format": 1,
            "project": self.project,
            "last_good": broke.version if broke else None,
            "first_bad": self.earlier.bad.version if broke else None,
            "last_bad": self.later.bad.version if fixed else None,
            "first_fixed": fixed.version if fixed else None,
            "tried": {release.version: verdict for release, verdict in sorted(self.tried.items())},
            "sentences": self.sentences(),
        }

    def sentences(self) -> list[str]:
        """Says what was found."""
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


def bisect(
    folder: Path, events: Events, only: list[str] | None = None, whole: Request | None = None, trust: bool = False
) -> Bisection:
    """Searches outward from the release that a bundle was reduced on, and writes the result into the bundle.

    A good release becomes the workaround if the `whole` module passes on it. Without `trust`, only a bundle that
    this user's own run has written is taken, since its repro.sh is run.
    """
    if (record := read_record(folder)) is None:
        raise BadInput(f"{folder} is not a bundle: it has no result.json of ours")
    if record["target"] in ("runner", "test"):
        raise BadInput(f"this bundle fails on a --{record['target']} command, which has no releases to try")
    if not trust and not is_trusted(folder):
        raise BadInput(
            f"bisect runs the scripts in {folder}, and cannot tell that they are as a run of yours wrote them; "
            "read them and result.json's flags, and then add --trust"
        )
    if (known := registry.implementation(record["target"]).releases) is None:
        raise BadInput(f"{record['target']} has no releases to try; run repro.sh in each environment instead")
    with Workspace() as workspace, Bundle(folder, workspace) as bundle:
        bundle.tell = events.notice
        events.doing("listing releases")
        if not (published := sorted(known.published(record["target"], workspace))):
            raise CannotJudge("pip lists no releases; is the package index within reach?")
        if unknown := set(only or ()) - {release.version for release in published}:
            versions = ", ".join(release.version for release in published)
            raise BadInput(f"there is no release {min(unknown)}; there are {versions}")
        version = record["versions"][known.project.lower()]
        rank = releases.rank_of(version)
        if rank > published[-1].rank:
            events.notice(
                f"pip lists no release from {version} on; if those need a later Python, put it on PATH as python3.N"
            )
        own = next((release for release in published if release.rank == rank), None)
        trials = _Trials(bundle, record, workspace, events)
        # A nightly build bears the number of the release that follows it, and may differ from that release.
        if own is None or trials.verdict(own) != "bad":
            own = Release((*rank[:-1], rank[-1] - 1, 1), f"{version} (as reduced)")
        chosen = [release for release in published if only is None or release.version in only]
        earlier = boundary([own, *(release for release in reversed(chosen) if release < own)], trials.verdict)
        later = boundary([own, *(release for release in chosen if release > own)], trials.verdict)
        if set(trials.tried.values()) <= {"skipped"}:
            raise CannotJudge("no release could be judged here; run the bundle's repro.sh to see why")
        found = Bisection(known.project, earlier, later, trials.tried)
        changes: dict[str, Any] = {"bisect": found.as_json()}
        for release in filter(None, (later.good, earlier.good)):
            # Without the prefix, a pass would say nothing.
            if (
                whole
                and not record.get("run_under")
                and _passes_on(release, _with_flags_of(bundle, record, whole), record, workspace, events)
            ):
                advice, outcome = f"use {found.project} {release.version}", "the whole module then passes"
                changes["workaround"] = WorkaroundRecord(
                    advice=advice, outcome=outcome, passes=True, flags=record["flags"], module=None
                )
                events.fact(f"workaround: {advice} ({outcome})")
                break
        bundle.amend(changes)
    return found


def _with_flags_of(bundle: Bundle, record: Record, whole: Request) -> Request:
    """Gives a request the bundle's flags, unless it has its own."""
    flags = record["flags"]
    for name in record.get("flag_files", ()):
        flags = [flag.replace(f"={name}", f"={bundle.path(name)}", 1) for flag in flags]
    return replace(whole, options=replace(whole.options, flags=whole.options.flags or tuple(flags)))


def _options_on(toolchain: Path, record: Record, given: Options) -> Options:
    simulate = record.get("simulated", False)
    return replace(given, target=record["target"], chip=record["chip"], toolchain=toolchain, simulate=simulate)


def _passes_on(release: Release, whole: Request, record: Record, workspace: Workspace, events: Events) -> bool:
    events.doing(f"trying the whole module on {release.version}")
    with suppress(ReducerError):
        options = _options_on(releases.environment(release, workspace), record, whole.options)
        verdict = check(replace(whole, options=options), Events(), workspace)
        return not (verdict.failed or verdict.is_bound_too_wide)
    return False


class _Trials:
    """Runs a bundle's script on releases, once on each."""

    def __init__(self, bundle: Bundle, record: Record, workspace: Workspace, events: Events) -> None:
        self.bundle, self.record, self.workspace, self.events = bundle, record, workspace, events
        self.tried: dict[Release, Verdict] = {}

    def verdict(self, release: Release) -> Verdict:
        if release not in self.tried:
            self.events.doing(f"trying {release.version}")
            why = ""
            try:
                self.tried[release] = self._on(releases.environment(release, self.workspace))
            except ReducerError as error:
                self.tried[release], why = "skipped", f" ({str(error).splitlines()[0][:200]})"
            self.events.fact(f"{release.version}: {self.tried[release]}{why}")
        return self.tried[release]

    def _on(self, toolchain: Path) -> Verdict:
        with Workspace() as workspace, self.bundle.clean_copy() as folder:
            target = registry.create(Settings(self.record["target"], toolchain=toolchain), workspace)
            if target.releases and target.releases.text_varies:
                module = load(folder / "repro.mlir", "repro.mlir", Options(), workspace, target).module
                target.write(module, folder / "repro.mlir")
            bug = stored_bug(self.record)

            def trial(attempt: Attempt) -> Failure | Passed | Inconclusive:
                status = run_script(folder, target, attempt.timeout)
                if status == script.PRESENT:
                    return Failure(bug.signature)
                return Passed() if status == script.ABSENT else Inconclusive("repro.sh cannot tell")

            if self.record.get("simulated"):
                # The script is for a real GPU.
                options = replace(_options_on(toolchain, self.record, Options()), function=self.record["function"])
                request = Request(folder / "repro.mlir", options, folder / "inputs.npz")
                seen = observed_on(_with_flags_of(self.bundle, self.record, request), bug, workspace)
            else:
                seen = observe(bug, trial, Attempt(_SCRIPT_SECONDS))
            return "bad" if isinstance(seen, Shows) else "good" if isinstance(seen, Gone) else "skipped"
