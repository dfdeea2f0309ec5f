"""A `--runner` with an INJECTED fault: IREE's cpu, on a module in which one op has been swapped for another.

Usage: OP OTHER_OP module.mlir inputs.npz outputs.npz
"""

import os
import re
import sys
from pathlib import Path

import numpy as np
from iree import compiler, runtime

op, other, module, inputs, outputs = sys.argv[1:]
text = re.sub(rf"{re.escape(op)}(?![\w.])", other, Path(module).read_text())
binary = compiler.compile_str(text, target_backends=["llvm-cpu"], extra_args=["--iree-llvmcpu-target-cpu=host"])
Path(os.environ["REDUCE_REPRO_COMPILED"]).touch()
results = runtime.load_vm_flatbuffer(binary, driver="local-task").main(*np.load(inputs).values())
results = results if isinstance(results, tuple) else (results,)
np.savez(outputs, **{f"result{index}": result.to_host() for index, result in enumerate(results)})
