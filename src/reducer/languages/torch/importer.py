"""A .pt2 file, as `torch.export.save` writes it, through a process that has PyTorch."""

import json
import re
from collections.abc import Collection
from pathlib import Path

from reducer.errors import BadInput
from reducer.ir import Module, npz, weights
from reducer.languages.base import Loader
from reducer.languages.torch import pt2_archive, pytorch
from reducer.runtime import process
from reducer.runtime.attempt import Attempt

_SECONDS = 3600


def is_exported_program(path: Path, head: bytes) -> bool:
    """Says whether a file is such an archive."""
    members = (b"/data/weights/", pt2_archive.FLAT_GRAPH.encode())
    return head.startswith(b"PK\3\4") and (path.suffix == ".pt2" or any(name in head[:512] for name in members))


def import_program(archive: Path, loader: Loader) -> Module:
    """Imports a program, and offers the example inputs that it was saved with."""
    program = pt2_archive.read(archive, loader)
    held = weights.left_in_file(program.tensors)
    (folder := loader.workspace.path()).mkdir()
    _write_parts(program, held, folder)
    _run_importer(folder, loader)
    loader.name = f"the import of {loader.name}"
    module = loader.from_file(folder / "module.mlir")
    if held:
        names = json.loads((folder / "arguments.json").read_text())
        module = weights.with_arguments_as_constants(module, {i: held[n] for i, n in enumerate(names) if n in held})
        loader.own_bytes = None
    if program.example_inputs is not None:
        loader.example_inputs = folder / "inputs.npz"
        npz.save(loader.example_inputs, "arg", program.example_inputs)
    return module


def _write_parts(program: pt2_archive.Program, left_out: Collection[str], folder: Path) -> None:
    """Writes what pt2_import.py reads. PyTorch is never shown the archive itself."""
    (folder / "graph.json").write_bytes(program.graph.data)
    entries = {}
    with (folder / "tensors.bin").open("wb") as file:
        for name, data in program.tensors.items():
            entries[name] = {
                "dtype": data.array.dtype.name,
                "shape": data.shape,
                "strides": [stride // data.array.itemsize for stride in data.array.strides],
                "offset": None if name in left_out else file.tell(),
            }
            if name not in left_out:
                file.writelines(data.chunks())
    (folder / "tensors.json").write_text(json.dumps(entries))


def _run_importer(folder: Path, loader: Loader) -> None:
    toolchain = loader.options.reference_toolchain
    places: list[Path | None] = [toolchain] if toolchain and pytorch.python_in(toolchain).exists() else []
    if pytorch.is_installed():
        places.append(None)
    cause = f"it needs {pytorch.HOW_TO_INSTALL}"
    for place in places:
        # A safe path keeps the script's own folder from shadowing what it imports.
        command = [pytorch.python_in(place), Path(__file__).with_name("pt2_import.py"), folder]
        done = process.run(loader.workspace, command, Attempt(_SECONDS), {"PYTHONSAFEPATH": "1"})
        if done.status == 0:
            return
        errors = re.findall(r"^[\w.]+(?:Error|Exception)\b.*", done.output, re.M)
        cause = errors[-1].removeprefix("RefusedError: ")[:600] if errors else "it crashed"
    raise BadInput(f"cannot import {loader.name}: {cause}")
