"""StableHLO's reference interpreter: slow, and written straight from the spec."""

from pathlib import Path

from reducer.errors import BadInput
from reducer.ir import Case, Module, printed
from reducer.languages.stablehlo import interpretation
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Outcome, Ran
from reducer.runtime.pool import Message, pool_of
from reducer.runtime.workspace import Workspace
from reducer.targets.base import Description, Settings, Target

#: Measured: a 64x64 matmul takes 0.35 s.
_SECONDS_PER_STEP = 1.4e-6
_SETUP: Message = {"env": {}, "options": {}}


class Interpreter(Target):
    """The interpreter that ships in jaxlib."""

    languages = ("stablehlo",)
    caches_compiles = False
    is_slow = True

    def __init__(self, settings: Settings, workspace: Workspace, is_reference: bool = True) -> None:
        if settings.toolchain:
            raise BadInput("the interpreter is that of our own jaxlib, and takes no toolchain; xla-cpu does")
        super().__init__(settings, workspace, is_reference)
        self.pool = pool_of(workspace, Path(__file__).with_name("engine.py"))

    @classmethod
    def estimated_seconds(cls, module: Module) -> float:
        return _SECONDS_PER_STEP * interpretation.scalar_steps(module)

    def describe_once(self) -> Description:
        return Description(self.pool.call(_SETUP, "versions"))

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
        text = printed(interpretation.self_contained(case))
        with self.working():
            outcome, _ = self.pool.execute(_SETUP, text.digest, text.write, (), attempt)
        return Ran(interpretation.joined_results(case.module, outcome.results)) if isinstance(outcome, Ran) else outcome
