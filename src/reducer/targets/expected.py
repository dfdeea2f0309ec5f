"""The results that the user has given, as a reference. It answers only for what the original module computes."""

import hashlib
from collections.abc import Sequence

from reducer.ir import Block, Case, Data
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Inconclusive, Outcome, Ran
from reducer.runtime.workspace import Workspace
from reducer.targets.base import Settings, Target


class ExpectedResults(Target):
    """Looks a result up by how it is computed, so a case may lose other results and dead code, and nothing else."""

    NAME = "--expected"
    is_lookup = True

    def __init__(self, original: Case, results: Sequence[Data | None], workspace: Workspace) -> None:
        super().__init__(Settings(self.NAME), workspace, is_reference=True)
        self._results = {key: data for key, data in zip(_derivations(original), results) if data is not None}

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
        wanted = _derivations(case)
        if all(derivation in self._results for derivation in wanted):
            return Ran(tuple(self._results[derivation] for derivation in wanted))
        return Inconclusive("the expected results hold for the original module only")


def _derivations(case: Case) -> list[str]:
    """Digests, for each result, the ops and the data that it comes from."""
    case = case.inlined
    digests = {id: data.digest for id, data in case.known.items()}

    def of_block(block: Block, depth: int) -> list[str]:
        if depth:
            digests.update({value.id: f"{depth}.{position}" for position, value in enumerate(block.arguments)})
        for op in (op for op in block.ops if op.data is None):
            operands = [digests.get(value.id) for value in op.operands]
            regions = [of_block(region, depth + 1) for region in op.regions]
            attrs = {
                name: value.digest if isinstance(value, Data) else value for name, value in sorted(op.attrs.items())
            }
            for position, value in enumerate(op.results):
                shape = () if value.type.dynamic else value.shape
                described = repr((op.name, attrs, operands, regions, position, value.type.element, shape))
                digests[value.id] = hashlib.sha256(described.encode()).hexdigest()
        return [digests.get(value.id, "") for value in block.returns]

    return of_block(case.module.body, 0)
