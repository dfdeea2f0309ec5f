"""Our own evaluator of linalg, as a reference. It runs in this process, since it is only NumPy."""

from dataclasses import replace

import numpy as np

from reducer.interpreter.machine import OutOfTime
from reducer.interpreter.program import evaluate
from reducer.interpreter.values import CannotEvaluate
from reducer.ir import Case, Data, printed
from reducer.languages.linalg.language import has_tosa
from reducer.languages.registry import front_end
from reducer.lazy import cached_property
from reducer.runtime import process
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Inconclusive, Outcome, Ran, ToolFailure
from reducer.targets.base import Description, Target
from reducer.targets.iree.toolchain import Toolchain

_TOSA_LOWERING = "--iree-tosa-input-transformation-pipeline"


class Evaluator(Target):
    """Evaluates linalg, and TOSA through its lowering."""

    languages = ("linalg",)
    caches_compiles = False
    runs_the_graph = True

    def describe_once(self) -> Description:
        return Description({"numpy": np.__version__})

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
        if not all(value.type.is_tensor for value in case.module.body.arguments + case.module.body.returns):
            return Inconclusive("only a function of tensors can be run")
        # It keeps every value, and in this process nothing could stop it.
        if sum(value.type.nbytes for value in case.module.values()) > self.workspace.max_memory:
            return ToolFailure("run", "out-of-memory")
        try:
            with self.working():
                lowered = self._without_tosa(case, attempt) if has_tosa(case.module) else case
                results = evaluate(lowered, attempt)
        except CannotEvaluate as error:
            return ToolFailure("run", "error", str(error))
        except OutOfTime:
            return ToolFailure("run", "hang")
        except MemoryError:
            return Inconclusive("the evaluator ran out of memory", is_transient=True)
        types = (value.type for value in case.module.body.returns)
        data = tuple(Data(result.array.view(type.dtype)) for result, type in zip(results, types))
        return Ran(
            data, is_undefined=any(result.undefined is not None and result.undefined.any() for result in results)
        )

    @cached_property
    def _toolchain(self) -> Toolchain:
        return Toolchain(None, self.workspace, {}, ours=True)

    def _without_tosa(self, case: Case, attempt: Attempt) -> Case:
        with self.workspace.subfolder() as folder:
            printed(case.module).write(folder / "tosa.mlir")
            language = front_end(case.module)
            tool = language.opt_tool.path if language.opt_tool else self._toolchain.optimiser
            command = [tool, "tosa.mlir", _TOSA_LOWERING, "-o", "lowered.mlir"]
            if (done := process.run(self.workspace, command, attempt, {}, folder)).status:
                raise CannotEvaluate(f"IREE does not lower its TOSA ops: {done.output}")
            module = language.read((folder / "lowered.mlir").read_text("utf-8"), case.module.entry.name)
        inputs = (Data(data.array.view(value.type.dtype)) for data, value in zip(case.inputs, module.body.arguments))
        return replace(case, module=module, inputs=tuple(inputs))
