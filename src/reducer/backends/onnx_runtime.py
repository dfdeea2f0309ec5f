"""The references for torch-onnx: onnxruntime with its graph optimisation off, and `onnx.reference`."""

from functools import partial

from reducer.backends.base import Attempt, Backend, Outcome, Settings, Unjudged
from reducer.backends.pool import Message, pool_of
from reducer.backends.workspace import Workspace
from reducer.dialects.validity import is_onnx
from reducer.errors import BadInput
from reducer.ir.case import Case
from reducer.ir.printer import printed


class OnnxRuntime(Backend):
    def __init__(self, settings: Settings, workspace: Workspace) -> None:
        super().__init__(settings)
        self.pool = pool_of(workspace, "onnx_engine.py")
        self._setup: Message = {"env": {}, "options": {"runtime": self.name}}
        if self.name == "onnxruntime":
            self.pool.start()

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
        from reducer.dialects.onnx import export

        if not case.module.is_torch and not is_onnx(case.module):
            raise BadInput(f"{self.name} takes torch-onnx, and this is a StableHLO module")
        write = partial(export.save, case.module, typed=False)
        try:
            with self.working():
                return self.pool.execute(self._setup, printed(case.module).digest, write, case.inputs, attempt)[0]
        except export.NotOnnx as error:
            return Unjudged(str(error))

    def describe(self) -> dict[str, str]:
        return dict(self.pool.call(self._setup, "describe"))
