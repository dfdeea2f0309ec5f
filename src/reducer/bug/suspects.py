"""First guesses at the op that is at fault."""

import re
from collections.abc import Iterable, Iterator, Mapping

from reducer.failure_kind import FailureKind
from reducer.ir import Case, Data, Op, Value, edits
from reducer.ir.printer import ops_on_lines
from reducer.oracle import probes
from reducer.oracle.comparison import Comparison, usual_allowance
from reducer.oracle.judge import Oracle
from reducer.oracle.per_op_check import PerOpCheck
from reducer.oracle.recording import Values
from reducer.oracle.references import Answer
from reducer.oracle.verdict import Failure
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Ran

#: Rounding drifts through a loop. A fault stands out by this factor from the drift of what it reads.
_JUMP = 30


def suspects(per_op: PerOpCheck, case: Case, failure: Failure, attempt: Attempt) -> list[int]:
    """Lists the ids of the top-level ops that are probably at fault, likeliest first."""
    if failure.kind is FailureKind.MISMATCH:
        return _ranked_by_own_error(per_op, case, attempt)
    lines = re.findall(r"(?:repro|module)\.mlir:(\d+):\d+: (?:error|note: called from)", failure.diagnostics)
    is_located = lines and failure.kind is FailureKind.COMPILE_ERROR
    located = ops_on_lines(case.module, list(map(int, lines[:4]))) if is_located else []
    ops = [op for op in case.module.body.ops if not op.is_constant]
    words = set(re.findall(r"[a-z_]+", failure.signature.message.lower()))
    named = [op.id for op in ops if case.module.language.short_name(op).lower() in words]
    if failure.signature.phase == "run":
        named += [op.id for op in ops if op.name in failure.out_of_range_ops]
    return list(dict.fromkeys([*(id for id in located if any(op.id == id for op in ops)), *named]))


def quoted_op(case: Case, failure: Failure) -> Op | None:
    """Finds the top-level op that a compile error quotes from another text of the module, such as the user's."""
    match = re.search(r": error: .*\n(.*)\n\s*\^", failure.diagnostics)
    if match is None or failure.kind is not FailureKind.COMPILE_ERROR:
        return None
    quote, words = match[1], set(re.findall(r"[\w.]+", match[1]))
    named = [op for op in case.module.body.ops if op.name in words and not op.is_constant]
    # An op with regions has its types on a later line.
    fitting = [op for op in named if len(named) == 1 or all(str(value.type) in quote for value in op.results)]
    return max(fitting, key=lambda op: sum(str(value.type) in quote for value in op.operands), default=None)


def _ranked_by_own_error(per_op: PerOpCheck, case: Case, attempt: Attempt) -> list[int]:
    """Ranks the ops by their own errors; or whole fusions, where returning every value hides the fault."""
    if not probes.is_worth_a_probe(case.module.body.ops):
        return []
    for probe in (probes.of_computing_ops, probes.of_fusion_roots):
        errors = per_op.errors(case, attempt, probe)
        if errors and (ranked := [error.op.id for error in errors.worst_first() if error.excess > 1]):
            return ranked
    return []


def suspects_inside(oracle: Oracle, case: Case, loop: Op, attempt: Attempt) -> list[Value]:
    """Lists a loop's suspects by its last iteration. An op that reads only right values there is the best guess."""
    body = loop.regions[-1]
    values = probes.sample([value for op in body.ops if not op.is_constant for value in op.results])
    if not probes.is_worth_a_probe(body.ops) or not values:
        return []
    wider = case.module.model(loop).with_more_carries(loop, values, case.module.fresh_ids())
    starts = {start: Data.filled(start.shape, start.type.element, 0) for start in wider.operands[-len(values) :]}
    module = edits.returning(edits.replace_op(case.module, loop, wider), wider.results[-len(values) :])
    probed = case.edited(module, starts)
    answer = oracle.references.answer(oracle.references.as_computed(probed), attempt)
    if not isinstance(answer, Answer) or not isinstance(outcome := oracle.target.execute(probed, attempt), Ran):
        return []
    oracle.target.reset()
    expected, actual = ({v.id: data for v, data in zip(values, side)} for side in (answer.results, outcome.results))
    # What an earlier iteration got wrong comes back through the carries, and is no fault of those who read it.
    carries = ((argument, value) for argument, value in zip(body.arguments, body.returns) if value.id in actual)
    tainted = {argument.id: _error(expected[value.id], actual[value.id]) for argument, value in carries}
    jumps = (*_jumps(body.ops, expected, actual, tainted), *_jumps(body.ops, expected, actual))
    return list(dict.fromkeys(value for _, value in jumps))


def _jumps(
    ops: Iterable[Op], expected: Values, actual: Values, known: Mapping[int, float] | None = None
) -> Iterator[tuple[Op, Value]]:
    errors = dict(known or {})
    for op in ops:
        inherited = max((errors.get(value.id, 0) for value in op.operands_and_captures), default=0)
        for value in op.results:
            is_seen = value.id in actual and value.id in expected
            errors[value.id] = _error(expected[value.id], actual[value.id]) if is_seen else inherited
            if errors[value.id] > max(1, _JUMP * inherited):
                yield op, value


def _error(expected: Data, actual: Data) -> float:
    return Comparison(expected, actual, usual_allowance(expected)).excess
