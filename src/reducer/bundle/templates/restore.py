"""Reads the weights that a bundle leaves out from the user's own files, into a copy of the bundle.

Usage: restore.py BUNDLE COPY
"""

from __future__ import annotations

import json
import shutil
import sys
from pathlib import Path

import numpy as np


def restore(bundle: Path, copy: Path) -> None:
    """Makes `copy` a folder in which the commands of repro.sh find all their inputs."""
    record = json.loads((bundle / "result.json").read_text("utf-8"))
    for name in record["files"]:
        if (bundle / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(bundle / name, copy / name)
    arrays = dict(np.load(bundle / "inputs.npz"))
    for weight in record["left_out"]:
        source = Path(weight["file"])
        if not source.is_file() or source.stat().st_mtime_ns != weight["modified"]:
            sys.exit(f"{source} is gone, or has changed.")
        array = np.memmap(source, weight["dtype"], "r", weight["offset"], tuple(weight["shape"]))
        arrays[f"arg{weight['argument']}"] = array
        for path in (copy / name for name in weight["copies"]):
            path.parent.mkdir(exist_ok=True)
            if path.suffix == ".npy":
                np.save(path, array)
            else:
                array.tofile(path)
    np.savez(copy / "inputs.npz", **{f"arg{number}": arrays[f"arg{number}"] for number in range(len(arrays))})


if __name__ == "__main__":
    restore(Path(sys.argv[1]), Path(sys.argv[2]))
