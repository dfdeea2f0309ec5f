"""A `--runner` with an INJECTED fault: IREE's cpu, where one kind of op scales its result if that has a given size.

Usage: OP SIZE FACTOR module.mlir inputs.npz outputs.npz
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

from reducer.ir import dense, edits, npz
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.graph import Module, Op, Value
from reducer.languages import registry as languages
from reducer.loading import blobs, inputs
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Ran, ToolFailure
from reducer.runtime.workspace import Workspace
from reducer.targets import registry
from reducer.targets.base import Settings


def with_fault(module: Module, name: str, size: int, factor: float) -> Module:
    ids, build = module.fresh_ids(), module.language.build

    def scaled(op: Op) -> list[Op]:
        if op.name != name or size not in op.result.shape:
            return [op]
        raw, scale = (Value(next(ids), op.result.type) for _ in range(2))
        constant = build.constant(next(ids), scale, Data.filled(scale.shape, scale.type.element, factor))
        return [replace(op, results=(raw,)), constant, replace(build.multiply(raw, scale, ids), results=op.results)]

    return edits.rewrite_ops(module, scaled)


def main(name: str, size: str, factor: str, source: str, given: str, outputs: str) -> int:
    with Workspace() as workspace:
        lifted = blobs.lift(Path(source).read_bytes(), workspace.path())
        module = languages.read(lifted.text.decode(), None, lambda key, type: dense.from_bytes(lifted.blobs[key], type))
        module = with_fault(module, name, int(size), float(factor))
        case = Case(module, inputs.fitted(Path(given), module.body.arguments, print))
        outcome = registry.create(Settings("cpu"), workspace).execute(case, Attempt(3600))
        if not isinstance(outcome, ToolFailure) or outcome.phase == "run":
            Path(os.environ["REDUCE_REPRO_COMPILED"]).touch()
        if not isinstance(outcome, Ran):
            print(getattr(outcome, "diagnostics", outcome))
            return 1
        npz.save(Path(outputs), "result", outcome.results)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
