"""Writes the files of a bundle into a folder."""

import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np

from reducer.backends import iree_values
from reducer.backends.base import Backend
from reducer.backends.command import Test
from reducer.backends.iree import Iree, as_element
from reducer.backends.xla import Xla
from reducer.dialects.validity import is_onnx
from reducer.ir import npz
from reducer.ir.case import Case
from reducer.ir.data import Data, storable, wide
from reducer.ir.types import bit_width
from reducer.oracle.verdict import Failure
from reducer.report import issue, script, xla_script
from reducer.report.report import Report
from reducer.safe_text import anonymous, printable, without_gpu_uuids

#: Everything that `write` may make. Any other file in a bundle is the user's, and is left alone.
NAMES = frozenset(
    [
        "repro.mlir",
        "repro.onnx",
        "repro.onnx.data",
        "repro.sh",
        "repro.py",
        "compare.py",
        "inputs.npz",
        "inputs",
        "expected.npz",
        "actual.npz",
        "allowed.npz",
        "passing.mlir",
        "passing-inputs.npz",
        "issue.md",
        "repro.zip",
        "result.json",
    ]
)
OTHER_FAILURES = "other-failures"
#: Random floats do not compress, and trying is slow.
_COMPRESSED_BYTES = 32 << 20


def write(report: Report, folder: Path) -> None:
    case, target = report.case, report.target
    _write_case(case, target, folder)
    if report.failure.kind == "mismatch":
        _write_results(report, folder)
    if isinstance(target, Xla):
        (folder / "repro.py").write_text(xla_script.repro_py(report, target), "utf-8")
    elif report.failure.kind == "mismatch":
        shutil.copyfile(xla_script.COMPARE, folder / "compare.py")
    _write_loose_inputs(report, folder)
    (folder / "repro.sh").write_text(script.text(report), "utf-8", errors="surrogateescape")
    (folder / "repro.sh").chmod(0o755)
    if report.explanation and (passing := report.explanation.passing):
        target.write(passing.module, folder / "passing.mlir")
        npz.save(folder / "passing-inputs.npz", "arg", passing.inputs)
    (folder / "issue.md").write_text(issue.text(report, folder), "utf-8")
    (folder / "result.json").write_text(without_gpu_uuids(json.dumps(report.as_json(), indent=2)) + "\n", "utf-8")
    write_zip(folder)
    for other, failure in report.other_failures:
        _write_other_failure(other, failure, target, folder / OTHER_FAILURES)


def _write_case(case: Case, target: Backend, folder: Path) -> None:
    target.write(case.module, folder / "repro.mlir")
    npz.save(folder / "inputs.npz", "arg", case.inputs)
    if is_onnx(case.module):
        from reducer.dialects.onnx import export

        export.save_if_onnx(case.module, folder / "repro.onnx")


def _write_results(report: Report, folder: Path) -> None:
    comparisons, returns = report.failure.comparisons, report.case.module.body.returns
    # The files have the signature's types, also where the target narrows them.
    for name in ("expected", "actual"):
        arrays = [as_element(getattr(c, name), value.type.element) for c, value in zip(comparisons, returns)]
        npz.save(folder / f"{name}.npz", "result", arrays)
    allowed = {f"result{index}": comparison.allowed for index, comparison in enumerate(comparisons)}
    for index, type in enumerate(value.type for value in returns):
        if storable(np.zeros(0, type.dtype)).dtype != type.dtype:
            allowed[f"table{index}"] = wide(np.arange(256, dtype=f"u{type.dtype.itemsize}").view(type.dtype))
        if iree_values.is_packed(type.element):
            allowed[f"bits{index}"] = np.array(bit_width(type.element))
    np.savez(folder / "allowed.npz", allow_pickle=False, **allowed)


def _write_loose_inputs(report: Report, folder: Path) -> None:
    files: dict[str, Data] = {}
    if isinstance(report.target, Iree) and report.failure.signature.phase == "run":
        files = script.iree_inputs(report, report.target)[1]
    elif isinstance(report.target, Test):
        files = {f"inputs/arg{index}.npy": data for index, data in enumerate(report.case.inputs)}
    for name, data in files.items():
        (folder / "inputs").mkdir(exist_ok=True)
        with (folder / name).open("wb") as file:
            np.save(file, storable(data.array)) if name.endswith(".npy") else file.writelines(data.chunks())


def _write_other_failure(case: Case, failure: Failure, target: Backend, parent: Path) -> None:
    folder = parent / f"{failure.kind}-{hashlib.sha256(str(failure.signature).encode()).hexdigest()[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    _write_case(case, target, folder)
    lines = [f"{failure.kind}: {failure.signature}", f"flags: {' '.join(case.flags)}", "", failure.diagnostics[:20000]]
    (folder / "failure.txt").write_text(anonymous(printable("\n".join(lines))), "utf-8")


def write_zip(folder: Path) -> None:
    paths = [
        path for name in sorted(NAMES - {"repro.zip"}) for path in (folder / name, *sorted((folder / name).glob("*")))
    ]
    with zipfile.ZipFile(folder / "repro.zip.new", "w") as archive:
        for path in filter(Path.is_file, paths):
            method = zipfile.ZIP_DEFLATED if path.stat().st_size < _COMPRESSED_BYTES else zipfile.ZIP_STORED
            archive.write(path, path.relative_to(folder), method)
    (folder / "repro.zip.new").replace(folder / "repro.zip")
