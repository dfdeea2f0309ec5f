"""A `--runner` with INJECTED faults, on the interpreter that the stand-ins use. Usage: FAULT OP FILES..."""

import os
import runpy
import sys
from functools import partial
from pathlib import Path

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

stand_ins = runpy.run_path(str(Path(__file__).parents[2] / "examples/stand-ins/runner.py"))


def scaled(factor, name, module):
    for op in list(stand_ins["walk"](module)):
        if op.name == f"stablehlo.{name}":
            result = op.results[0]
            with ir.InsertionPoint.after(op):
                wrong = stablehlo.multiply(result, stand_ins["constant"](np.full(result.type.shape, factor, "f4")))
            result.replace_all_uses_except(wrong, wrong.owner.operation)


fault, name, *files = sys.argv[1:]
factor = 1.01
if fault == "one-run-in-three":
    with open(os.environ["RUNS_FILE"], "a") as runs:
        runs.write(".")
        factor = 1 if runs.tell() % 3 else 2
stand_ins["FAULTS"][fault] = partial(scaled, factor, name)
stand_ins["main"](fault, *files)
