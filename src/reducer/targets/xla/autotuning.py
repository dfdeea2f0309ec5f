"""Keeps the autotuner's choices for a whole job, so that a fusion gets the same kernel in every process.

XLA times the candidate kernels of each fusion, and two processes may pick different ones. With a cache folder it
writes one file for each fusion that it has tuned, and from then on reads that. Its other way, dumping and loading one
file, loads once a process and writes nothing when a compile fails.
"""

import io
import re
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path

from reducer.runtime.workspace import Workspace

FLAG = "--xla_gpu_per_fusion_autotune_cache_dir="
#: The flags that change what the autotuner can pick. The cache's keys hold no flag, so a stored choice would undo them.
_STEERING = re.compile(r"--xla_\w*(autotun|triton|cublas|cudnn|gemm|tiling|determinis|binary_libraries|config)")


def folder_for(flags: Sequence[str], python: Path, workspace: Workspace) -> Path:
    """Gives the job's cache for one jaxlib with these flags. One that the flags name is copied, and never written."""
    steering = tuple(flag for flag in flags if _STEERING.match(flag))

    def create() -> Path:
        (folder := workspace.path()).mkdir()
        theirs = [Path(flag.removeprefix(FLAG)) for flag in steering if flag.startswith(FLAG) and flag != FLAG]
        if theirs and theirs[-1].is_dir():
            shutil.copytree(theirs[-1], folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
        return folder

    return workspace.shared(("autotuning", python, steering), create)


def packed(folder: Path) -> bytes | None:
    """Zips a cache, unless it is empty. A file holds a kernel's parameters under the hash of its fusion."""
    entries = sorted(path for path in folder.rglob("*") if path.suffix in (".pb", ".textproto"))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in entries:
            archive.writestr(zipfile.ZipInfo(path.relative_to(folder).as_posix()), path.read_bytes())
    return content.getvalue() if entries else None
