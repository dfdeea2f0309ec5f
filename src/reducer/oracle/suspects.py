"""First guesses at the op that is at fault."""

import re

from reducer.backends.base import Attempt, Ran
from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.printer import ops_on_lines
from reducer.oracle.comparison import Comparison, allowance
from reducer.oracle.judge import Oracle
from reducer.oracle.verdict import Failure

#: With fewer ops than this, bisecting costs no more than the probe.
_WORTH_A_PROBE = 8
#: A probe returns at most this many values, and bytes. Of a larger module it returns an even sample.
_PROBED_VALUES = 600
_PROBED_BYTES = 512 << 20
#: Rounding drifts through a deep model. A fault stands out by this factor from the drift of what it reads.
_JUMP = 30


def suspects(oracle: Oracle, case: Case, failure: Failure, attempt: Attempt) -> list[int]:
    if failure.kind == "mismatch":
        return _first_wrong_ops(oracle, case, attempt)
    lines = re.findall(r"(?:repro|module)\.mlir:(\d+):\d+: (?:error|note: called from)", failure.diagnostics)
    located = ops_on_lines(case.module, list(map(int, lines[:4]))) if lines else []
    ops = [op for op in case.module.body.ops if not op.is_constant]
    words = set(re.findall(r"[a-z_]+", failure.signature.message.lower()))
    named = [op.id for op in ops if op.name.rpartition(".")[2].lower() in words]
    if failure.signature.phase == "run":
        named += [op.id for op in ops if any(trait.endswith(f"range in {op.name}") for trait in failure.traits)]
    return list(dict.fromkeys([*(id for id in located if any(op.id == id for op in ops)), *named]))


def probe(case: Case, recorded: set[int]) -> Case:
    """The case with its intermediate values as results."""
    ops = (op for op in case.module.body.ops if not op.is_constant)
    values = [value for op in ops for value in op.results if value.id in recorded and value.type.size]
    size = sum(value.type.size * value.type.dtype.itemsize for value in values)
    step = max(len(values) // _PROBED_VALUES, size // _PROBED_BYTES) + 1
    return case.edited(edits.returning(case.module, values[::-step][::-1]))


def _first_wrong_ops(oracle: Oracle, case: Case, attempt: Attempt) -> list[int]:
    if sum(not op.is_constant for op in case.module.body.ops) < _WORTH_A_PROBE:
        return []
    recorded = oracle.recorder.values(case, attempt)
    probed = probe(case, set(recorded))
    if not probed.module.body.returns or not isinstance(outcome := oracle.target.execute(probed, attempt), Ran):
        return []
    actual = {value.id: data for value, data in zip(probed.module.body.returns, outcome.results)}
    errors: dict[int, float] = {}
    found = []
    for op in case.module.body.ops:
        inherited = max((errors.get(value.id, 0) for value in op.uses), default=0)
        for value in op.results:
            errors[value.id] = inherited
            if value.id in actual:
                errors[value.id] = Comparison(
                    recorded[value.id], actual[value.id], allowance(recorded[value.id])
                ).excess
                if errors[value.id] > max(1, _JUMP * inherited):
                    found.append(op.id)
    return list(dict.fromkeys(found))
