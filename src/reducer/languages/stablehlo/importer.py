"""The other forms that StableHLO comes in: portable artifacts, MHLO, and HLO as `--xla_dump_to` writes it."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from reducer.errors import BadInput
from reducer.ir import Case, Data, Module
from reducer.ir.mlir import InvalidModule
from reducer.languages.base import Loader
from reducer.languages.stablehlo import portable, round_trip
from reducer.languages.stablehlo.tuples import without_tuples
from reducer.runtime.environments import python_of
from reducer.runtime.pool import EngineFailed, pool_of
from reducer.runtime.workspace import Workspace

_HLO_ENGINE = Path(__file__).with_name("hlo_engine.py")


def import_file(path: Path, head: bytes, loader: Loader) -> Module | None:
    """Reads a portable artifact, a serialised `jax.export.Exported` or an HLO proto."""
    if artifact := portable.artifact_of_export(path, head):
        return _from_artifact(artifact, loader)
    if portable.is_artifact(head):
        return _from_artifact(path.read_bytes(), loader)
    # A proto's first field starts with the code of a newline, but text has no other control characters.
    if head.startswith(b"\x0a") and re.search(rb"[\0-\x08\x0e-\x19]", head):
        return _from_hlo(path, loader)
    return None


def import_text(head: bytes, whole: Any, loader: Loader) -> Module | None:
    """Reads VHLO, MHLO or HLO."""
    if re.search(rb'^\s*"?vhlo\.func', head, re.MULTILINE):
        return _from_artifact(loader.cleaned(whole[:]), loader)
    if re.search(rb'= "?mhlo\.\w+"?[ (]', head):
        return _from_mhlo(loader.cleaned(whole[:]), loader)
    if re.search(rb"^(\xef\xbb\xbf)?\s*HloModule\s", head, re.MULTILINE):
        (dump := loader.workspace.path(".hlo")).write_text(
            re.sub(r"(?m)^\s*//.*", "", loader.cleaned(whole[:])), "utf-8"
        )
        return _from_hlo(dump, loader)
    return None


def _from_artifact(artifact: bytes | str, loader: Loader) -> Module:
    try:
        return loader.from_mlir(portable.text_of_artifact(artifact).encode())
    except InvalidModule as error:
        raise BadInput(f"cannot read the bytecode in {loader.name}: {error}") from None


def _from_mhlo(text: str, loader: Loader) -> Module:
    try:
        converted = portable.mhlo_as_stablehlo(text)
    except InvalidModule as error:
        raise loader.parse_error(error, text) from None
    except RuntimeError as error:
        raise BadInput(f"{loader.name} has MHLO ops that StableHLO cannot express: {str(error)[:400]}") from None
    return loader.from_mlir(converted.encode())


def _from_hlo(path: Path, loader: Loader) -> Module:
    toolchain = loader.options.toolchain
    try:
        return from_hlo(path, loader.workspace, loader.from_file)
    except BadInput:
        # A later XLA has instructions that ours does not.
        with suppress(BadInput):
            if toolchain:
                return from_hlo(path, loader.workspace, loader.from_file, python_of(toolchain))
        raise


def from_hlo(path: Path, workspace: Workspace, read: Callable[[Path], Module], python: Path | None = None) -> Module:
    """Converts HLO in a worker, because XLA aborts on what it does not like. Raises `BadInput`.

    `read` is given our bytecode, or with the `python` of another environment the text of its jaxlib.
    """
    converted, method = workspace.path(".mlirbc"), "convert_to_text" if python else "convert"
    try:
        partitions = pool_of(workspace, _HLO_ENGINE, python).call({"env": {}, "options": {}}, method, path, converted)
    except EngineFailed as error:
        raise BadInput(f"jaxlib cannot convert this HLO: {str(error).strip()[:600]}") from None
    module = round_trip.with_shardy_ops(read(converted), partitions)
    placeholders = tuple(Data(np.zeros(0)) for _ in module.body.arguments)
    return without_tuples(Case(module, placeholders)).module.with_arguments(module.body.arguments)
