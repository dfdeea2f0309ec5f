"""An .onnx file through IREE's importer: the target toolchain's, where it has one."""

import sys
from pathlib import Path

from reducer.backends import process
from reducer.backends.base import Attempt
from reducer.backends.workspace import Workspace
from reducer.errors import BadInput

_IMPORTER = "iree.compiler.tools.import_onnx"
_SECONDS = 3600


def imported(
    model: Path, toolchain: Path | None, opset_version: int | None, workspace: Workspace
) -> tuple[Path, list[str]]:
    """The torch-onnx file, and notices."""
    output = workspace.path(".mlir")
    options = [model.absolute(), "-o", output, *(["--opset-version", opset_version] if opset_version else [])]
    notices: list[str] = []
    if toolchain:
        python = toolchain.absolute() / "bin/python"
        if (
            python.exists()
            and process.run(workspace, [python, "-m", _IMPORTER, *options], Attempt(_SECONDS)).status == 0
        ):
            return output, notices
        notices.append("the toolchain has no ONNX importer that takes this model, so ours was used")
    done = process.run(workspace, [sys.executable, "-m", _IMPORTER, *options], Attempt(_SECONDS))
    if done.status != 0:
        causes = [line for line in done.output.splitlines() if "Error" in line] or done.output.strip().splitlines()
        raise BadInput(f"iree-import-onnx cannot import {model.name}: {causes[-1][:600] if causes else 'it crashed'}")
    return output, notices
