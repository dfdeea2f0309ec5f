"""Says what the failure needs, by trying the reduced case's nearest neighbours."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from reducer.bug.bug import Bug
from reducer.bug.interestingness import InterestingnessTest
from reducer.bug.observation import Gone, OtherFailure, Shows, observe_case
from reducer.bundle.record import ExplanationRecord, TrialOutcome, TrialRecord
from reducer.diagnosis import neighbours
from reducer.diagnosis.diagnosis import Diagnosis, Subject
from reducer.diagnosis.neighbours import Neighbour
from reducer.errors import ReducerError
from reducer.failure_kind import FailureKind
from reducer.ir import Case, printed
from reducer.ir.verifier import stays_valid
from reducer.oracle.control import Control
from reducer.oracle.judge import Oracle
from reducer.oracle.references import References
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.reduction.order import size
from reducer.runtime.attempt import Attempt
from reducer.strictness import survivable
from reducer.targets import registry
from reducer.targets.base import Target

_MOST_NEIGHBOURS = 24
_MOST_CLAIMS = 8
#: The outcomes in which the failure does not show.
_GONE = ("passes", "fails differently")


def with_explanation(subject: Subject, diagnosis: Diagnosis) -> Diagnosis:
    """Tries the result's neighbours on its target, and the result itself on the other targets."""
    result, test, target = subject.result, subject.test, subject.session.target
    start, compiles_before, has_cure = time.monotonic(), target.compiles, bool(diagnosis.blame.cures)
    attempt = Attempt(min(test.timeout_near(result), subject.session.timeout))
    near = list(_valid_neighbours(result, test, has_cure))[:_MOST_NEIGHBOURS]
    others = list(_other_targets(result, target))
    with ThreadPoolExecutor(subject.session.jobs) as executor:
        try:
            judge = partial(_outcome, test.bug, test.oracle, attempt)
            pending = executor.map(partial(_on_other, test, attempt, replace(result.case, flags=())), others)
            here = list(executor.map(judge, [case for _, case in near]))
            outcomes = {neighbour.need: outcome for (neighbour, _), outcome in zip(near, here)}
            claims = list(_claims(subject, has_cure, outcomes))
            as_found, elsewhere = list(executor.map(judge, [case for _, case in claims])), list(pending)
        finally:
            attempt.cancellation.request()
    test.check_setup(after_failure=True)
    trials = [TrialRecord(group=n.group, change=n.change, need=n.need, outcome=o) for (n, _), o in zip(near, here) if o]
    is_as_found = printed(subject.as_found.case.module).digest == printed(result.case.module).digest
    idle = [trial for trial in trials if is_as_found and trial["group"] == "change" and trial["outcome"] == "fails too"]
    judge = partial(_outcome, test.bug, test.oracle, Attempt(attempt.timeout))
    judged = [
        _after_a_smaller_step(near, outcome, subject.as_found.case, judge)
        for (near, _), outcome in zip(claims, as_found)
    ]
    # Where one attribute of an op matters, another one's going may only have set off something else.
    mattering = {near.attribute[0] for near, outcome in judged if near.attribute and outcome in _GONE}
    for claim, outcome in judged:
        if outcome == "fails too" and not (claim.attribute and claim.attribute[0] in mattering):
            idle.append(TrialRecord(group="change", change=claim.change, need=claim.need, outcome=outcome))
        elif outcome == "passes":
            trials.append(
                TrialRecord(group="change", change=claim.change, need=f"{claim.need}, as found", outcome=outcome)
            )
    trials += [TrialRecord(group="target", change=t.name, need="", outcome=o) for t, o in zip(others, elsewhere) if o]
    changes = [trial for trial in trials if trial["group"] == "change"]
    record = ExplanationRecord(
        needs=[trial["need"] for trial in changes if trial["outcome"] != "fails too"],
        does_not_need=[*(f"{trial['need']} ({trial['change']} it fails too)" for trial in idle), *_other_ops(subject)],
        trials=trials,
        compiles=target.compiles - compiles_before + sum(other.compiles for other in others),
        seconds=round(time.monotonic() - start, 2),
    )
    passing = (
        case for (_, case), outcome in zip(near, here) if outcome == "passes" and case.flags == result.case.flags
    )
    return replace(diagnosis, explanation=record, passing=next(passing, None))


def _valid_neighbours(
    result: Finding[Failure], test: InterestingnessTest, has_cure: bool
) -> Iterator[tuple[Neighbour, Case]]:
    case = result.case
    with survivable("a neighbour"):
        for neighbour in neighbours.of(test.context(result)):
            if neighbour.case and neighbour.case != case and stays_valid(neighbour.case.module, case.module):
                yield neighbour, neighbour.case
    # Where disabling a pass cures it, the optimisation level says nothing more.
    if not has_cure and (flag := test.oracle.target.pipeline.unoptimised(case.flags)):
        unoptimised = replace(case, flags=(*case.flags, flag))
        yield Neighbour("change", f"with {flag}", "optimisation", unoptimised), unoptimised


def _other_targets(result: Finding[Failure], target: Target) -> Iterator[Target]:
    module, phase = result.case.module, result.failure.signature.phase
    for settings in registry.peers(target, phase) if module.partitions == 1 else ():
        languages = registry.implementation(settings.name).languages
        if settings.name != result.failure.reference and (languages is None or module.language.name in languages):
            other = registry.create(settings, target.workspace)
            if phase == "compile" or not other.describe().why_it_cannot_run:
                yield other


def _on_other(test: InterestingnessTest, attempt: Attempt, case: Case, other: Target) -> TrialOutcome | None:
    references = References(other, known_wrong=test.oracle.target.name)
    oracle = Oracle(other, references, test.oracle.tolerance, test.oracle.match)
    outcome = _outcome(test.bug, oracle, attempt, case)
    is_broken = outcome not in (None, "passes") and Control(other, case, test.bug.signature, attempt.timeout).problem()
    return None if is_broken else outcome


def _outcome(bug: Bug, oracle: Oracle, attempt: Attempt, case: Case) -> TrialOutcome | None:
    try:
        seen = observe_case(bug, case, oracle, attempt)
    except ReducerError:
        return None
    if isinstance(seen, Gone):
        return None if bug.kind is FailureKind.MISMATCH and oracle.references_differ(case, attempt) else "passes"
    if isinstance(seen, Shows):
        return "fails too"
    return "fails differently" if isinstance(seen, OtherFailure) else None


def _claims(
    subject: Subject, has_cure: bool, outcomes: Mapping[str, TrialOutcome | None]
) -> Iterator[tuple[Neighbour, Case]]:
    """Yields the form as found without each feature that the reduction has removed, which should fail too."""
    found, result = subject.as_found, subject.result
    if (
        printed(found.case.module).digest == printed(result.case.module).digest
        and found.case.flags == result.case.flags
    ):
        return
    # A need is named with its value, which may have shrunk.
    needed = {need.partition(" = ")[0] for need, outcome in outcomes.items() if outcome != "fails too"}
    near = _valid_neighbours(found, subject.test, has_cure)
    claims = (pair for pair in near if pair[0].is_feature and pair[0].need.partition(" = ")[0] not in needed)
    surviving = {op.id for op in result.case.module.walk()}
    yield from itertools.islice(
        (pair for pair in claims if not pair[0].attribute or pair[0].attribute[0] in surviving), _MOST_CLAIMS
    )


def _after_a_smaller_step(
    claim: Neighbour, outcome: TrialOutcome | None, case: Case, judge: Callable[[Case], TrialOutcome | None]
) -> tuple[Neighbour, TrialOutcome | None]:
    """Gives the neighbour that refutes a claim about an attribute, if there is one, and else the claim."""
    if not claim.attribute or outcome != "fails too":
        return claim, outcome
    for near in neighbours.one_step_nearer(case, *claim.attribute):
        if near.case and stays_valid(near.case.module, case.module) and (nearer := judge(near.case)) in _GONE:
            return near, nearer
    return claim, outcome


def _other_ops(subject: Subject) -> Iterator[str]:
    if (others := subject.ops_before - size(subject.as_found.case).ops) > 0:
        yield f"the other {others:,} ops" if others > 1 else "the other op"
