"""Writes the module, the data and the scripts of a bundle into a folder."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from reducer.bundle import script
from reducer.bundle.folders import files_in
from reducer.bundle.record import Claim, PrivateRecord
from reducer.bundle.storage import EVIDENCE, OTHER_FAILURES, WORKAROUND_MODULE
from reducer.bundle.templates import compare
from reducer.diagnosis.diagnosis import Diagnosis
from reducer.diagnosis.evidence import Evidence
from reducer.failure_kind import FailureKind
from reducer.ir import Case, npz, printed
from reducer.ir.data import as_element, storable, wide
from reducer.ir.file_flag import written
from reducer.ir.types import bit_width, is_packed
from reducer.languages import names
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.reduction.order import size
from reducer.report import scripts, weights
from reducer.report.publication import Publisher, Version, Versions
from reducer.safe_text import printable
from reducer.session.session import Session
from reducer.strictness import survivable
from reducer.targets.base import Target
from reducer.targets.reproducer import write_file

#: The evidence of a larger case would be slow to write, and is left out.
_EVIDENCE_ELEMENTS = 1 << 22


@dataclass(frozen=True)
class Contents:
    """All of a bundle but what is rendered from its record."""

    publisher: Publisher
    result: Versions
    as_found: Versions | None = None
    diagnosis: Diagnosis | None = None
    other_failures: Sequence[Finding[Failure]] = ()

    @cached_property
    def private(self) -> tuple[list[PrivateRecord], list[str]]:
        """The user's values and names in the zip. Its other files are made of these two cases."""
        values, kept = [], []
        for file, versions in (("repro.mlir", self.result), ("as-found.mlir", self.as_found)):
            if versions:
                values += self.publisher.private(versions, file)
                kept += self.publisher.kept_names(versions.published.case)
        return values, list(dict.fromkeys(kept))

    @cached_property
    def evidence(self) -> dict[str, tuple[Claim, Evidence]]:
        """Each claim with its run, by the folder that gets it."""
        runs = dict(self.diagnosis.evidence) if self.diagnosis else {}
        if self.diagnosis and (workaround := self.diagnosis.workaround) and workaround.evidence:
            runs[Claim("workaround", workaround.record["advice"])] = workaround.evidence
        small = ((claim, run) for claim, run in runs.items() if size(run.case).elements <= _EVIDENCE_ELEMENTS)
        return {
            f"{EVIDENCE}/{number}-{claim.heading.replace(' ', '-')}": (claim, run)
            for number, (claim, run) in enumerate(small, 1)
        }

    def write(self, folder: Path, scratch: Path) -> dict[str, Path]:
        """Writes the local bundle into `folder`, and gives the zip's files. Those that differ go into `scratch`."""
        target, result, as_found = self.publisher.session.target, self.result, self.as_found
        is_simplified = as_found is not None and (
            printed(as_found.local.case.module).digest != printed(result.local.case.module).digest
        )
        self._write_reproducer(result, folder, scratch, is_simplified)
        if as_found:
            target.write(as_found.published.case.module, folder / "as-found.mlir")
            npz.save(folder / "as-found-inputs.npz", "arg", as_found.published.case.inputs)
        if as_found and is_simplified:
            self._write_reproducer(as_found, folder / script.AS_FOUND, scratch / script.AS_FOUND, False)
        if self.diagnosis:
            self._write_diagnosis(self.diagnosis, folder, scratch)
        members = {name: root / name for root in (folder, scratch) for name in files_in(root)}
        self._write_local_files(folder)
        return members

    def _write_reproducer(self, versions: Versions, folder: Path, scratch: Path, has_form_as_found: bool) -> None:
        session, (local, published, left_out, _) = self.publisher.session, versions
        for place in (folder, scratch):
            place.mkdir(exist_ok=True)
        _write_module(local.case, session.target, folder)
        if published.case.module is not local.case.module:
            _write_module(published.case, session.target, scratch)
        weights.save_others(folder / "inputs.npz", local.case, left_out)
        if local.failure.kind is FailureKind.MISMATCH:
            _write_results(local, folder)
            shutil.copyfile(compare.__file__, folder / "compare.py")
        absent = {name for weight in left_out for name in weight["copies"]}
        for name, content in local.reproducer.files.items():
            if name not in absent:
                write_file(folder / name, content)
        redacted = self.publisher.redactor.file
        for name, content in published.reproducer.files.items():
            if isinstance(content, str):
                write_file(scratch / name, redacted(content))
        for place, text in (
            (folder, scripts.local(session, versions, has_form_as_found)),
            (scratch, redacted(scripts.published(session, versions, has_form_as_found))),
        ):
            write_file(place / "repro.sh", text)
            (place / "repro.sh").chmod(0o755)

    def _write_diagnosis(self, diagnosis: Diagnosis, folder: Path, scratch: Path) -> None:
        publisher = self.publisher
        for name, content in diagnosis.files.items():
            write_file(folder / name, content)
            if isinstance(content, str):
                write_file(scratch / name, publisher.redactor.code(content, self.result.local_names))
        if passing := diagnosis.passing:
            publisher.session.target.write(
                names.anonymised(passing.module, publisher.needed_names), folder / "passing.mlir"
            )
            npz.save(folder / "passing-inputs.npz", "arg", passing.inputs)

    def _write_local_files(self, folder: Path) -> None:
        session, workaround = self.publisher.session, self.diagnosis and self.diagnosis.workaround
        if scripts.reads_weights(session, self.result):
            shutil.copyfile(scripts.RESTORE, folder / scripts.RESTORE.name)
        if workaround and workaround.changed:
            session.target.write(workaround.changed.module, folder / WORKAROUND_MODULE)
        for name, (claim, run) in self.evidence.items():
            with survivable("the writing of a claim's evidence"):
                _write_evidence(session, claim, run, folder / name)
        for other in self.other_failures:
            if not weights.are_heavy(session, other.case, weights.UNFINISHED_BYTES):
                _write_other_failure(other, session.target, folder / OTHER_FAILURES)


def _write_module(case: Case, target: Target, folder: Path) -> None:
    target.write(case.module, folder / "repro.mlir")
    case.module.language.export(case.module, folder)
    written(case.flags, folder)


def _write_evidence(session: Session, claim: Claim, run: Evidence, folder: Path) -> None:
    target, case, failure = run.target, run.case, run.failure
    version = Version(case, failure, target.reproducer.commands(case, failure.kind, failure.signature.phase))
    folder.mkdir(parents=True)
    target.write(case.module, folder / "repro.mlir")
    written(case.flags, folder)
    npz.save(folder / "inputs.npz", "arg", case.inputs)
    if failure.kind is FailureKind.MISMATCH:
        _write_results(version, folder)
        shutil.copyfile(compare.__file__, folder / "compare.py")
    for name, content in version.reproducer.files.items():
        write_file(folder / name, content)
    title = f"{claim.heading}: {claim.subject}"
    write_file(folder / "repro.sh", scripts.of_evidence(session, target, version, title, run.outcome == "passes"))


def _write_results(finding: Version, folder: Path) -> None:
    comparisons, returns = finding.failure.comparisons, finding.case.module.body.returns
    # The files have the signature's types, also where the target narrows them.
    for name in ("expected", "actual"):
        arrays = [
            c.actual if c.has_wrong_type and name == "actual" else as_element(getattr(c, name), value.type.element)
            for c, value in zip(comparisons, returns)
        ]
        npz.save(folder / f"{name}.npz", "result", arrays)
    allowed = {f"result{index}": comparison.allowed for index, comparison in enumerate(comparisons)}
    for index, type in enumerate(value.type for value in returns):
        if storable(np.zeros(0, type.dtype)).dtype != type.dtype:
            allowed[f"table{index}"] = wide(np.arange(256, dtype=f"u{type.dtype.itemsize}").view(type.dtype))
        if comparisons[index].has_wrong_type:
            allowed[f"wrong_type{index}"] = np.array(storable(comparisons[index].actual.array).dtype.name)
        if is_packed(type.element):
            allowed[f"bits{index}"] = np.array(bit_width(type.element))
    np.savez(folder / "allowed.npz", allow_pickle=False, **allowed)


def _write_other_failure(other: Finding[Failure], target: Target, parent: Path) -> None:
    case, failure = other.case, other.failure
    folder = parent / f"{failure.kind}-{hashlib.sha256(str(failure.signature).encode()).hexdigest()[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    _write_module(case, target, folder)
    npz.save(folder / "inputs.npz", "arg", case.inputs)
    lines = [f"{failure.kind}: {failure.signature}", f"flags: {' '.join(case.flags)}", "", failure.diagnostics[:20000]]
    (folder / "failure.txt").write_text(printable("\n".join(lines)), "utf-8")
