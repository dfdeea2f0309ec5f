"""An .onnx file through IREE's importer: the target toolchain's, where it has one."""

import re
import sys
from pathlib import Path

from reducer.errors import BadInput
from reducer.ir.graph import Module
from reducer.languages.base import Loader
from reducer.runtime import process
from reducer.runtime.attempt import Attempt

_IMPORTER = "iree.compiler.tools.import_onnx"
_SECONDS = 3600


def is_model(path: Path, head: bytes) -> bool:
    """Says whether a file is an ONNX model. Its proto starts with the IR version and then a known field."""
    return path.suffix == ".onnx" or re.match(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]", head) is not None


def import_model(model: Path, loader: Loader) -> Module:
    """Imports a model as torch-onnx, and reads that."""
    output, options = loader.workspace.path(".mlir"), loader.options
    arguments: list[object] = ["-m", _IMPORTER, model.absolute(), "-o", output]
    if options.opset_version:
        arguments += ["--opset-version", options.opset_version]

    def run(python: Path) -> process.Finished:
        return process.run(loader.workspace, [python, *arguments], Attempt(_SECONDS))

    theirs = options.toolchain and options.toolchain.absolute() / "bin/python"
    if not (theirs and theirs.exists() and run(theirs).status == 0):
        if theirs:
            loader.notices.append("the toolchain has no ONNX importer that takes this model, so ours was used")
        if (done := run(Path(sys.executable))).status != 0:
            causes = [line for line in done.output.splitlines() if "Error" in line] or done.output.strip().splitlines()
            raise BadInput(
                f"iree-import-onnx cannot import {model.name}: {causes[-1][:600] if causes else 'it crashed'}"
            )
    loader.name = f"the import of {loader.name}"
    return loader.from_file(output)
