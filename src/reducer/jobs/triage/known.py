"""The bugs of earlier runs, which are not reduced again. Their folders may be a stranger's, and are only read."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from reducer.bug.identity import canonical_form
from reducer.bundle.inventory import our_files, read_record
from reducer.bundle.record import Record
from reducer.bundle.upgrade import TRIAGE, upgrade
from reducer.confinement import confined, is_inside
from reducer.errors import BadInput
from reducer.ir import Case
from reducer.jobs.triage.recheck import still_fails
from reducer.jobs.triage.summary import DistinctBug
from reducer.loading.source import load
from reducer.options import Options
from reducer.runtime.workspace import Workspace
from reducer.targets import registry


class Known:
    """What `--known` names, for one target."""

    def __init__(self, options: Options, workspace: Workspace) -> None:
        self.options, self.workspace = options, workspace
        name = registry.canonical(options.target) if options.target else None
        found: list[DistinctBug] = []
        for folder in options.known:
            try:
                found += self._bugs_in(Path(folder), name)
            except (OSError, ValueError, KeyError, TypeError, AttributeError):
                raise BadInput(f"--known {folder} is neither a bundle nor a triage of ours") from None
        self.bugs = list({bug.identity: bug for bug in found}.values())
        self._verdicts: dict[Path, bool | None] = {}

    def _bugs_in(self, folder: Path, target: str | None) -> Iterator[DistinctBug]:
        if _record(folder):
            listed = [{"bundle": ".", "modules": []}]
        else:
            stored = json.loads(confined(TRIAGE, folder, f"--known {folder}").read_text("utf-8"))
            listed = upgrade(TRIAGE, stored, folder)["bugs"]
        for entry in listed:
            bundle = confined(str(entry["bundle"]), folder, f"--known {folder}")
            if (record := _record(bundle)) and target in (None, record["target"]):
                bug = replace(DistinctBug.of_record(record, bundle, list(map(Path, entry["modules"]))), is_known=True)
                if record["identity"] is None:
                    file = confined("repro.mlir", bundle, f"--known {bundle}")
                    module = load(file, "repro.mlir", Options(), self.workspace).module
                    bug = replace(
                        bug, identity=f"{bug.kind}: {canonical_form(Case(module, (), tuple(record['flags'])))}"
                    )
                yield bug

    def with_identity(self, identities: Sequence[str]) -> DistinctBug | None:
        """Finds the known bug that has one of these identities."""
        return next((bug for bug in self.bugs if bug.identity in identities), None)

    def that_hit(self, module: Path, kind: str) -> DistinctBug | None:
        """Finds the bug of a kind that a module had before, if that bug is still there."""
        hitting = (bug for bug in self.bugs if bug.kind == kind and module.resolve() in map(Path.resolve, bug.modules))
        return next((bug for bug in hitting if self._still_fails(bug)), None)

    def fixed(self, seen: Sequence[DistinctBug]) -> list[DistinctBug]:
        """Lists the bugs that have not been seen, and whose reproducers pass."""
        identities = {bug.identity for bug in seen}
        return [bug for bug in self.bugs if bug.identity not in identities and self._still_fails(bug) is False]

    def _still_fails(self, bug: DistinctBug) -> bool | None:
        if bug.bundle not in self._verdicts:
            record, name = _record(bug.bundle), next((module.name for module in bug.modules), None)
            verdict = still_fails(bug.bundle, record, self.options, self.workspace, name) if record else None
            self._verdicts[bug.bundle] = verdict
        return self._verdicts[bug.bundle]


def _record(bundle: Path) -> Record | None:
    return read_record(bundle) if confined("result.json", bundle, f"--known {bundle}").is_file() else None


def copied(bug: DistinctBug, parent: Path) -> DistinctBug:
    """Copies a known bug's bundle into a folder of this run, which then stands by itself."""
    if not bug.is_known or bug.bundle.resolve().is_relative_to(parent.resolve()):
        return bug
    folder = parent / f"known-{hashlib.sha256(bug.identity.encode()).hexdigest()[:8]}"
    for name in our_files(bug.bundle):
        if is_inside(bug.bundle / name, bug.bundle):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(bug.bundle / name, folder / name)
    return replace(bug, bundle=folder)
