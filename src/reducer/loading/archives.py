"""Takes a module out of the .zip or .gz file that an issue tracker has made someone attach."""

import gzip
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from reducer.errors import BadInput
from reducer.ir import limits
from reducer.runtime.workspace import Workspace

MODULE_SUFFIXES = (".mlir", ".mlirbc", ".onnx", ".pt2", ".hlo", ".mlir.txt", "before_optimizations.txt")
_EXPORT_MARKS = ("archive_format", "serialized_exported_program.json")
_CHUNK = 1 << 24


class Unpacked(NamedTuple):
    """A module's file, and the inputs that came with it."""

    module: Path
    inputs: Path | None = None


def unpacked(path: Path, name: str, workspace: Workspace) -> Unpacked:
    """Unpacks an archive, and gives any other file as it is. Raises `BadInput`."""
    with path.open("rb") as file:
        head = file.read(64)
    if head.startswith(b"version https://git-lfs"):
        raise BadInput(f"{name} is a Git LFS pointer, and not the file itself; run git lfs pull, or download that")
    try:
        if head.startswith(b"\x1f\x8b"):
            with gzip.open(path) as packed:
                return Unpacked(_copied(packed, workspace.path(Path(path.stem).suffix), name))
        if head.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(path) as archive:
                return _from_zip(archive, name, workspace) or Unpacked(path)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise BadInput(f"cannot unpack {name}: {error}") from None
    return Unpacked(path)


def holds_a_module(path: Path) -> bool:
    """Says whether a zip file lists a member that is named like a module, or is a model that PyTorch has exported."""
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.lower().endswith((*MODULE_SUFFIXES, *_EXPORT_MARKS)) for name in archive.namelist())
    except (zipfile.BadZipFile, OSError, RuntimeError, ValueError):
        return False


def _from_zip(archive: zipfile.ZipFile, name: str, workspace: Workspace) -> Unpacked | None:
    """Unpacks a zip. Gives None for what PyTorch has exported, which is a zip file itself."""
    files = [member for member in archive.namelist() if not member.endswith("/") and not member.startswith("__MACOSX")]
    if any(member.endswith(_EXPORT_MARKS) for member in files):
        return None
    modules = [member for member in files if member.lower().endswith(MODULE_SUFFIXES)] or files
    modules = ["repro.mlir"] if "repro.mlir" in modules and "result.json" in files else modules
    if len(modules) != 1:
        raise BadInput(f"{name} holds {len(modules)} files ({', '.join(modules[:8])}); unpack it, and name the module")
    module = PurePosixPath(modules[0])
    # An ONNX model may keep its weights in files beside it.
    beside = {PurePosixPath(m).name: m for m in files if PurePosixPath(m).parent == module.parent}
    wanted = [m for own, m in beside.items() if own in (module.name, "inputs.npz") or module.suffix == ".onnx"]
    if (size := sum(archive.getinfo(member).file_size for member in wanted)) > limits.FILE_BYTES:
        raise BadInput(f"{name} unpacks to {size / 2**30:,.0f} GiB; the limit is {limits.FILE_BYTES >> 30} GiB")
    (folder := workspace.path()).mkdir()
    # It drops each `..` and a leading slash, and writes a link as a plain file, so nothing leaves the folder.
    paths = {member: Path(archive.extract(member, folder)) for member in wanted}
    return Unpacked(paths[modules[0]], paths.get(beside.get("inputs.npz", "")))


def _copied(packed: IO[bytes] | gzip.GzipFile, target: Path, name: str) -> Path:
    """Copies a stream up to the limit. A gzip file does not state its size, so that is found out meanwhile."""
    limit = min(limits.FILE_BYTES, shutil.disk_usage(target.parent).free // 2)
    with target.open("wb") as file:
        while chunk := packed.read(_CHUNK):
            if file.tell() + len(chunk) > limit:
                raise BadInput(f"{name} unpacks to over {limit / 2**30:,.0f} GiB, which is the limit here")
            file.write(chunk)
    return target
