"""Writes the module, the data and the scripts of a bundle into a folder."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from reducer.bundle import script
from reducer.bundle.storage import OTHER_FAILURES, WORKAROUND_MODULE
from reducer.bundle.templates import compare
from reducer.failure_kind import FailureKind
from reducer.ir import npz
from reducer.ir.case import Case
from reducer.ir.data import Data, as_element, storable, wide
from reducer.ir.printer import printed
from reducer.ir.types import bit_width, is_packed
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.safe_text import anonymous, printable, secrets
from reducer.targets.base import Target
from reducer.targets.reproducer import Reproducer
from reducer.workflows.diagnosis import Diagnosis
from reducer.workflows.session import Session


def write_files(
    session: Session,
    finding: Finding[Failure],
    reproducer: Reproducer,
    diagnosis: Diagnosis | None,
    other_failures: Sequence[Finding[Failure]],
    folder: Path,
) -> None:
    """Writes all of a bundle but what is rendered from its record."""
    target = session.target
    as_found = diagnosis.as_found if diagnosis else None
    is_simplified = as_found is not None and printed(as_found.case.module).digest != printed(finding.case.module).digest
    _write_reproducer(session, finding, reproducer, folder, is_simplified)
    if as_found:
        target.write(as_found.case.module, folder / "as-found.mlir")
        npz.save(folder / "as-found-inputs.npz", "arg", as_found.case.inputs)
    if as_found and is_simplified:
        (inner := folder / script.AS_FOUND).mkdir()
        own = target.reproducer(as_found.case, as_found.failure.kind, as_found.failure.signature.phase)
        _write_reproducer(session, as_found, own, inner, has_form_as_found=False)
    for name, content in diagnosis.files().items() if diagnosis else ():
        write_file(folder / name, anonymous(content) if isinstance(content, str) else content)
    if diagnosis and diagnosis.workaround and diagnosis.workaround.changed:
        target.write(diagnosis.workaround.changed.module, folder / WORKAROUND_MODULE)
    if diagnosis and (passing := diagnosis.explanation.passing):
        target.write(passing.module, folder / "passing.mlir")
        npz.save(folder / "passing-inputs.npz", "arg", passing.inputs)
    for other in other_failures:
        _write_other_failure(other, target, folder / OTHER_FAILURES)


def _write_reproducer(
    session: Session, finding: Finding[Failure], reproducer: Reproducer, folder: Path, has_form_as_found: bool
) -> None:
    target, signature = session.target, finding.failure.signature
    _write_case(finding.case, target, folder)
    if signature.kind is FailureKind.MISMATCH:
        _write_results(finding, folder)
        shutil.copyfile(compare.__file__, folder / "compare.py")
    for name, content in reproducer.files.items():
        write_file(folder / name, anonymous(content) if isinstance(content, str) else content)
    summary = f"{signature.kind} on {target.name}: {signature}"
    expected = script.Expectation(
        summary, signature.kind, signature.signal, signature.fragments(), session.options.match, session.timeout
    )
    needs = [f'[ -n "${{{name}-}}" ] || unknown "{name} is not set"' for name in secrets(target.settings.env)]
    write_file(
        folder / "repro.sh",
        script.render(replace(reproducer, before=[*needs, *reproducer.before]), expected, has_form_as_found),
    )
    (folder / "repro.sh").chmod(0o755)


def _write_case(case: Case, target: Target, folder: Path) -> None:
    target.write(case.module, folder / "repro.mlir")
    npz.save(folder / "inputs.npz", "arg", case.inputs)
    case.module.language.export(case.module, folder)


def write_file(path: Path, content: str | Data) -> None:
    """Writes text, an .npy file, or an array's raw bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, "utf-8", errors="surrogateescape")
    elif path.suffix == ".npy":
        np.save(path, storable(content.array))
    else:
        with path.open("wb") as file:
            file.writelines(content.chunks())


def _write_results(finding: Finding[Failure], folder: Path) -> None:
    comparisons, returns = finding.failure.comparisons, finding.case.module.body.returns
    # The files have the signature's types, also where the target narrows them.
    for name in ("expected", "actual"):
        arrays = [as_element(getattr(c, name), value.type.element) for c, value in zip(comparisons, returns)]
        npz.save(folder / f"{name}.npz", "result", arrays)
    allowed = {f"result{index}": comparison.allowed for index, comparison in enumerate(comparisons)}
    for index, type in enumerate(value.type for value in returns):
        if storable(np.zeros(0, type.dtype)).dtype != type.dtype:
            allowed[f"table{index}"] = wide(np.arange(256, dtype=f"u{type.dtype.itemsize}").view(type.dtype))
        if is_packed(type.element):
            allowed[f"bits{index}"] = np.array(bit_width(type.element))
    np.savez(folder / "allowed.npz", allow_pickle=False, **allowed)


def _write_other_failure(other: Finding[Failure], target: Target, parent: Path) -> None:
    case, failure = other.case, other.failure
    folder = parent / f"{failure.kind}-{hashlib.sha256(str(failure.signature).encode()).hexdigest()[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    _write_case(case, target, folder)
    lines = [f"{failure.kind}: {failure.signature}", f"flags: {' '.join(case.flags)}", "", failure.diagnostics[:20000]]
    (folder / "failure.txt").write_text(anonymous(printable("\n".join(lines))), "utf-8")
