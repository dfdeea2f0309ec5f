"""A STAND-IN compiler: XLA on the CPU, behind one of `rewrites`. Its `--chip` names the rewrite.

As a script it is the same compiler in the form of a `--runner`, which the bundles' repro.sh calls.
"""

import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.verdicts.rewrites import rewritten
from reducer.ir import npz
from reducer.ir.case import Case
from reducer.loading.inputs import fitted
from reducer.loading.source import load
from reducer.options import Options
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Outcome, Ran
from reducer.runtime.workspace import Workspace
from reducer.targets import registry
from reducer.targets.base import Settings, Target
from reducer.targets.command import Runner

NAME = "stand-in"


class StandIn(Target):
    """Rewrites each module, and hands it to XLA."""

    languages = ("stablehlo",)
    can_partition = has_external_code = True

    def __init__(self, settings: Settings, workspace: Workspace, is_reference: bool = False) -> None:
        super().__init__(settings, workspace, is_reference)
        self.xla = registry.create(Settings("xla-cpu"), workspace)
        self.rewrite = settings.chip or ""
        self.matmul_epsilon = 2.0**-10 if self.rewrite.startswith("tf32") else 0.0
        command = f"env PYTHONPATH={Path(__file__).parents[2]} {sys.executable} -m {__spec__.name} {self.rewrite}"
        self.reproducer = Runner(Settings("runner"), workspace, command)

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
        outcome = self.xla.execute(
            replace(case, module=rewritten(case.module, self.rewrite)), replace(attempt, source=None)
        )
        self.compiles = self.xla.compiles
        return outcome


def read_case(module: Path, inputs: Path | list[object], workspace: Workspace) -> Case:
    """Loads a module with its inputs."""
    loaded = load(module, module.name, Options(), workspace).module
    loaded, _ = loaded.language.adapted(loaded, can_partition=True, seed=0)
    return Case(loaded, fitted(inputs, loaded.body.arguments, print))


def main(rewrite: str, module: str, inputs: str, outputs: str) -> None:
    """Runs one module."""
    with Workspace() as workspace:
        target = StandIn(Settings(NAME, rewrite), workspace)
        outcome = target.execute(read_case(Path(module), Path(inputs), workspace), Attempt(60))
        assert isinstance(outcome, Ran), outcome
        npz.save(Path(outputs), "result", outcome.results)


if __name__ == "__main__":
    main(*sys.argv[1:])
