"""The references for ONNX."""

from functools import partial
from pathlib import Path

from reducer.ir import Case, Data, Module, npz, printed
from reducer.languages.onnx import export
from reducer.runtime.attempt import Attempt
from reducer.runtime.environments import python_of
from reducer.runtime.outcome import Inconclusive, Outcome, Ran
from reducer.runtime.pool import Message, pool_of
from reducer.runtime.workspace import Workspace
from reducer.targets.base import Description, Settings, Target

#: The reference evaluator loops in Python over the windows of a convolution or a pool.
_SECONDS_PER_ELEMENT = 2e-5


class OnnxRuntime(Target):
    """onnxruntime, with its graph optimisation off. A toolchain for it needs onnx too."""

    languages = ("onnx",)

    def __init__(self, settings: Settings, workspace: Workspace, is_reference: bool = True) -> None:
        super().__init__(settings, workspace, is_reference)
        python = python_of(settings.toolchain) if settings.toolchain else None
        self.pool = pool_of(workspace, Path(__file__).with_name("engine.py"), python)
        self._setup: Message = {"env": {}, "options": {"runtime": self.name}}
        self.pool.start()

    def describe_once(self) -> Description:
        return Description(self.pool.call(self._setup, "versions"))

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
        write = partial(export.save, case.module, typed=False)
        try:
            with self.working():
                outcome, _ = self.pool.execute(self._setup, printed(case.module).digest, write, case.inputs, attempt)
        except export.NotOnnx as error:
            return Inconclusive(str(error))
        if not isinstance(outcome, Ran):
            return outcome
        # onnxruntime gives an f8 result as its raw bytes.
        results = zip(outcome.results, case.module.body.returns)
        return Ran(tuple(Data(npz.from_storable(data.array, value.type)) for data, value in results))


class OnnxReference(OnnxRuntime):
    """The onnx package's own reference evaluator."""

    @classmethod
    def estimated_seconds(cls, module: Module) -> float:
        return _SECONDS_PER_ELEMENT * sum(
            result.type.size for op in module.walk() if op.operands for result in op.results
        )
