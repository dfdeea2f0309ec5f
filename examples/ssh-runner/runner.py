#!/usr/bin/env python3
"""A `--runner` that compiles here and runs on a board that ssh reaches. The board needs iree-run-module and tar.

reduce-repro model.mlir --runner "python3 runner.py BOARD" \
    --flag=--iree-hal-target-backends=llvm-cpu --flag=--iree-llvmcpu-target-triple=aarch64-linux-gnu
"""

import io
import os
import re
import shlex
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np

board, module, inputs, outputs = sys.argv[1:]
flags = shlex.split(os.environ.get("REDUCE_REPRO_FLAGS", ""))
device = os.environ.get("BOARD_DEVICE", "local-task")

status = subprocess.call(["iree-compile", module, *flags, "-o", "module.vmfb"])
if status:
    # pip's launcher reports signal N as 256 - N, and a runner must report it as 128 + N.
    sys.exit(128 - status if status < 0 else 128 + 256 - status if 224 < status < 255 else 1)
Path(os.environ["REDUCE_REPRO_COMPILED"]).touch()

declared = re.search(rb"func @([^(]+)\([^\0]*\) -> \(([^\0]*)\)\0", Path("module.vmfb").read_bytes())
results = [f"result{index}.npy" for index in range(declared[2].count(b"%"))]
arguments = []
for name, array in np.load(inputs).items():
    np.save(f"{name}.npy", array)
    arguments.append(f"{name}.npy")

parcel = io.BytesIO()
with tarfile.open(fileobj=parcel, mode="w") as archive:
    for name in ("module.vmfb", *arguments):
        archive.add(name)
run = ["iree-run-module", "--module=module.vmfb", f"--device={device}", f"--function={declared[1].decode()}"]
run += [*(f"--input=@{name}" for name in arguments), *(f"--output=@{name}" for name in results)]
# Trouble with the board itself is 125, or ssh's own 255. Neither is ever taken for the bug.
script = f"""work=$(mktemp -d) && cd "$work" && tar x && command -v iree-run-module >/dev/null || exit 125
trap 'rm -rf "$work"' EXIT
{shlex.join(run)} >&2 || exit
tar c {shlex.join(results)} || exit 125"""
done = subprocess.run(["ssh", "-o", "BatchMode=yes", board, script], input=parcel.getvalue(), stdout=subprocess.PIPE)
if done.returncode:
    sys.exit(done.returncode)
with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
    np.savez(outputs, *(np.load(io.BytesIO(archive.extractfile(name).read())) for name in results))
