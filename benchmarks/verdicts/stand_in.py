"""A STAND-IN compiler: a language's own reference, with one of `rewrites` or `effects`. Its `--chip` names that.

As a script it is the same compiler in the form of a `--runner`, which the bundles' repro.sh calls.
"""

import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.verdicts import effects
from benchmarks.verdicts.rewrites import rewritten
from reducer.ir import Data, Op, npz
from reducer.ir.case import Case
from reducer.ir.data import as_element
from reducer.loading.inputs import fitted
from reducer.loading.source import load
from reducer.options import Options
from reducer.oracle.pieces import piece_of
from reducer.oracle.references import Answer, References
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Outcome, Ran
from reducer.runtime.workspace import Workspace
from reducer.shapes.retyping import with_elements_mapped_if_valid
from reducer.targets import registry
from reducer.targets.base import Settings, Target
from reducer.targets.command import Runner

NAME = "stand-in"


class StandIn(Target):
    """Hands each module to a reference: rewritten, or in pieces between which values are changed."""

    can_partition = has_external_code = True

    def __init__(self, settings: Settings, workspace: Workspace, is_reference: bool = False) -> None:
        super().__init__(settings, workspace, is_reference)
        self._references = References(self)
        self.rewrite = settings.chip or ""
        self.matmul_epsilon = 2.0**-10 if self.rewrite.startswith("tf32") else 0.0
        command = f"env PYTHONPATH={Path(__file__).parents[2]} {sys.executable} -m {__spec__.name} {self.rewrite}"
        self.reproducer = Runner(Settings("runner"), workspace, command)

    def healthy(self, case: Case, attempt: Attempt) -> Outcome:
        """Runs a case as it is."""
        if case.module.language.name == "stablehlo":
            xla = self.workspace.shared("stand-in", lambda: registry.create(Settings("xla-cpu"), self.workspace))
            return xla.execute(case, replace(attempt, source=None))
        answer = self._references.answer(case, attempt)
        return Ran(answer.results) if isinstance(answer, Answer) else answer

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
        self.compiles += 1
        # A fault that even the control shows would be taken for a broken set-up.
        if attempt.is_control:
            return self.healthy(case, attempt)
        if not effects.is_known(self.rewrite):
            return self.healthy(replace(case, module=rewritten(case.module, self.rewrite)), attempt)
        if self.rewrite.startswith("excess"):
            return self._with_excess_precision(case, attempt)
        if self.rewrite.startswith("retyped"):
            return self._retyped(case, attempt)
        return self._in_pieces(case.inlined, attempt)

    def _with_excess_precision(self, case: Case, attempt: Attempt) -> Outcome:
        wider = with_elements_mapped_if_valid(case, {"bf16": "f32", "f16": "f32", "f32": "f64"})
        if not isinstance(outcome := self.healthy(wider, attempt), Ran):
            return self.healthy(case, attempt)
        return Ran(tuple(as_element(d, v.type.element) for d, v in zip(outcome.results, case.module.body.returns)))

    def _retyped(self, case: Case, attempt: Attempt) -> Outcome:
        if not isinstance(outcome := self.healthy(case, attempt), Ran):
            return outcome
        other = {"f64": "f32", "f32": "f64", "f16": "f32"}
        results = tuple(as_element(data, other.get(data.element, data.element)) for data in outcome.results)
        return Ran(results, declared_elements=tuple(data.element for data in outcome.results))

    def without_the_fault(self, case: Case, attempt: Attempt) -> Outcome:
        """Runs a case in the same pieces, which round otherwise than the whole."""
        is_in_pieces = effects.is_known(self.rewrite) and not self.rewrite.startswith("retyped")
        return self._in_pieces(case.inlined, attempt, is_changed=False) if is_in_pieces else self.healthy(case, attempt)

    def _in_pieces(self, case: Case, attempt: Attempt, is_changed: bool = True) -> Outcome:
        module, values = case.module, dict(case.known)
        piece: list[Op] = []
        for op in (op for op in module.body.ops if op.data is None):
            piece.append(op)
            if effects.applies_to(self.rewrite, module, op):
                if problem := self._run(case, piece, values, attempt):
                    return problem
                piece = []
                operands = [values[value.id] for value in op.operands if value.id in values]
                if is_changed:
                    values[op.result.id] = effects.applied(self.rewrite, values[op.result.id], operands)
        return self._run(case, piece, values, attempt) or Ran(tuple(values[v.id] for v in module.body.returns))

    def _run(self, case: Case, ops: list[Op], values: dict[int, Data], attempt: Attempt) -> Outcome | None:
        """Adds the results of some ops to `values`, or gives the outcome that has prevented it."""
        wanted = tuple(value for op in ops for value in op.results if value.type.is_tensor)
        if not wanted:
            return None
        if not isinstance(outcome := self.healthy(piece_of(case, ops, wanted, values, ()), attempt), Ran):
            return outcome
        values.update({v.id: as_element(data, v.type.element) for v, data in zip(wanted, outcome.results)})
        return None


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
