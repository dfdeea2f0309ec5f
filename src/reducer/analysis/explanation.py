"""Says what the failure needs, by trying the reduced case's nearest neighbours."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from reducer.analysis import neighbours
from reducer.analysis.neighbours import Neighbour
from reducer.bundle.record import ExplanationRecord, TrialOutcome, TrialRecord
from reducer.errors import ReducerError
from reducer.failure_kind import FailureKind
from reducer.ir.case import Case
from reducer.ir.graph import Module
from reducer.ir.printer import printed
from reducer.ir.verifier import stays_valid
from reducer.oracle.control import Control
from reducer.oracle.interestingness import InterestingnessTest
from reducer.oracle.judge import Oracle
from reducer.oracle.references import References
from reducer.oracle.signature import Signature
from reducer.oracle.verdict import Failure, Opinion, Passed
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


@dataclass(frozen=True)
class Original:
    """What the user gave, as far as the explanation compares the result with it."""

    module: Module
    ops: int
    #: The same few ops as the user had them.
    as_found: Finding[Failure]
    #: Whether disabling a pass is known to cure it, whatever the optimisation level does.
    has_cure: bool


@dataclass(frozen=True)
class Explanation:
    """What was measured, and the nearest case that passes."""

    record: ExplanationRecord
    passing: Case | None


def explain(result: Finding[Failure], test: InterestingnessTest, original: Original, jobs: int) -> Explanation:
    """Tries the result's neighbours on its target, and the result itself on the other targets."""
    target = test.oracle.target
    start, compiles_before = time.monotonic(), target.compiles
    attempt = Attempt(min(test.timeout, test.original_timeout))
    near = list(_valid_neighbours(result, test, original))[:_MOST_NEIGHBOURS]
    others = list(_other_targets(result, target))
    with ThreadPoolExecutor(jobs) as executor:
        try:
            judge = partial(_on_target, test, attempt)
            pending = executor.map(partial(_on_other, test, attempt, replace(result.case, flags=())), others)
            here = list(executor.map(judge, [case for _, case in near]))
            outcomes = {neighbour.need: outcome for (neighbour, _), outcome in zip(near, here)}
            claims = list(_claims(result, test, original, outcomes))
            as_found, elsewhere = list(executor.map(judge, [case for _, case in claims])), list(pending)
        finally:
            attempt.cancellation.request()
    test.check_setup(after_failure=True)
    trials = [TrialRecord(group=n.group, change=n.change, need=n.need, outcome=o) for (n, _), o in zip(near, here) if o]
    is_as_found = printed(original.as_found.case.module).digest == printed(result.case.module).digest
    idle = [trial for trial in trials if is_as_found and trial["group"] == "change" and trial["outcome"] == "fails too"]
    judge = partial(_on_target, test, Attempt(attempt.timeout))
    judged = [_after_a_smaller_step(near, outcome, original, judge) for (near, _), outcome in zip(claims, as_found)]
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
        does_not_need=[*(f"{trial['need']} ({trial['change']} it fails too)" for trial in idle), *_other_ops(original)],
        trials=trials,
        compiles=target.compiles - compiles_before + sum(other.compiles for other in others),
        seconds=round(time.monotonic() - start, 2),
    )
    passing = (
        case for (_, case), outcome in zip(near, here) if outcome == "passes" and case.flags == result.case.flags
    )
    return Explanation(record, next(passing, None))


def _valid_neighbours(
    result: Finding[Failure], test: InterestingnessTest, original: Original
) -> Iterator[tuple[Neighbour, Case]]:
    case = result.case
    with survivable("a neighbour"):
        for neighbour in neighbours.of(test.context(result)):
            if neighbour.case and neighbour.case != case and stays_valid(neighbour.case.module, case.module):
                yield neighbour, neighbour.case
    if not original.has_cure and (flag := test.oracle.target.unoptimised(case.flags)):
        unoptimised = replace(case, flags=(*case.flags, flag))
        yield Neighbour("change", f"with {flag}", "optimisation", unoptimised), unoptimised


def _other_targets(result: Finding[Failure], target: Target) -> Iterator[Target]:
    module, phase = result.case.module, result.failure.signature.phase
    for settings in registry.peers(target, phase) if module.partitions == 1 else ():
        languages = registry.implementation(settings.name).languages
        if settings.name != result.failure.reference and (languages is None or module.language.name in languages):
            other = registry.create(settings, target.workspace)
            if phase == "compile" or not other.probe().why_it_cannot_run:
                yield other


def _on_target(test: InterestingnessTest, attempt: Attempt, case: Case) -> TrialOutcome | None:
    attempt = replace(attempt, fresh=test.rate.is_flaky)
    outcomes = []

    def does_not_pass() -> bool:
        outcomes.append(_outcome(test.oracle, test.signature, case, attempt))
        return outcomes[-1] != "passes"

    test.rate.first_showing(does_not_pass)
    return outcomes[-1]


def _on_other(test: InterestingnessTest, attempt: Attempt, case: Case, other: Target) -> TrialOutcome | None:
    references = References(other, known_wrong=test.oracle.target.name)
    oracle = Oracle(other, references, test.oracle.tolerance, test.oracle.match)
    outcome = _outcome(oracle, test.signature, case, attempt)
    is_broken = outcome not in (None, "passes") and Control(other, case, test.signature, attempt.timeout).problem()
    return None if is_broken else outcome


def _outcome(oracle: Oracle, signature: Signature, case: Case, attempt: Attempt) -> TrialOutcome | None:
    try:
        verdict = oracle.judge(case, attempt, signature if signature.phase == "compile" else None)
    except ReducerError:
        return None
    if isinstance(verdict, Failure) and verdict.opinion is not Opinion.SIDES_WITH_TARGET:
        return "fails too" if signature.covers(verdict.signature) else "fails differently"
    # A difference that is merely excused says nothing either way.
    if not isinstance(verdict, Passed) or verdict.hides_much or verdict.open_ops:
        return None
    return None if signature.kind is FailureKind.MISMATCH and oracle.references_differ(case, attempt) else "passes"


def _claims(
    result: Finding[Failure], test: InterestingnessTest, original: Original, outcomes: Mapping[str, TrialOutcome | None]
) -> Iterator[tuple[Neighbour, Case]]:
    """Takes from the form as found, one at a time, what the result does without."""
    found = original.as_found
    if (
        printed(found.case.module).digest == printed(result.case.module).digest
        and found.case.flags == result.case.flags
    ):
        return
    # A need is named with its value, which may have shrunk.
    needed = {need.partition(" = ")[0] for need, outcome in outcomes.items() if outcome != "fails too"}
    near = _valid_neighbours(found, test, original)
    claims = (pair for pair in near if pair[0].is_feature and pair[0].need.partition(" = ")[0] not in needed)
    surviving = {op.id for op in result.case.module.walk()}
    yield from itertools.islice(
        (pair for pair in claims if not pair[0].attribute or pair[0].attribute[0] in surviving), _MOST_CLAIMS
    )


def _after_a_smaller_step(
    claim: Neighbour, outcome: TrialOutcome | None, original: Original, judge: Callable[[Case], TrialOutcome | None]
) -> tuple[Neighbour, TrialOutcome | None]:
    """Gives the neighbour that refutes a claim about an attribute, if there is one, and else the claim."""
    case = original.as_found.case
    if not claim.attribute or outcome != "fails too":
        return claim, outcome
    for near in neighbours.one_step_nearer(case, *claim.attribute):
        if near.case and stays_valid(near.case.module, case.module) and (nearer := judge(near.case)) in _GONE:
            return near, nearer
    return claim, outcome


def _other_ops(original: Original) -> Iterator[str]:
    if (others := original.ops - size(original.as_found.case).ops) > 0:
        yield f"the other {others:,} ops" if others > 1 else "the other op"
