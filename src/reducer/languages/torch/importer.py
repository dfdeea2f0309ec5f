"""A .pt2 file, as `torch.export.save` writes it, through a process that has PyTorch."""

import re
from pathlib import Path

from reducer.errors import BadInput
from reducer.ir.graph import Module
from reducer.languages.base import Loader
from reducer.languages.torch import pytorch
from reducer.runtime import process
from reducer.runtime.attempt import Attempt

_SECONDS = 3600


def is_exported_program(path: Path, head: bytes) -> bool:
    """Says whether a file is such an archive."""
    return head.startswith(b"PK\3\4") and (path.suffix == ".pt2" or b"/data/weights/" in head[:512])


def import_program(archive: Path, loader: Loader) -> Module:
    """Imports a program, and offers the example inputs that it was saved with."""
    toolchain = loader.options.reference_toolchain
    places: list[Path | None] = [toolchain] if toolchain and pytorch.python_in(toolchain).exists() else []
    if pytorch.is_installed():
        places.append(None)
    module, inputs = loader.workspace.path(".mlir"), loader.workspace.path(".npz")
    cause = f"it needs {pytorch.HOW_TO_INSTALL}"
    for place in places:
        # A safe path keeps the script's own folder from shadowing what it imports.
        command = [pytorch.python_in(place), Path(__file__).with_name("fx_import.py"), archive, module, inputs]
        done = process.run(loader.workspace, command, Attempt(_SECONDS), {"PYTHONSAFEPATH": "1"})
        if done.status == 0:
            loader.name, loader.example_inputs = f"the import of {loader.name}", inputs if inputs.exists() else None
            return loader.from_file(module)
        cause = (re.findall(r"^[\w.]+(?:Error|Exception|BadZipFile)\b.*", done.output, re.M) or ["it crashed"])[-1][
            :600
        ]
    raise BadInput(f"cannot import {loader.name}: {cause}")
