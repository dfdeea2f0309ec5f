"""Says what the failure needs, by trying the reduced case's nearest neighbours. Each claim keeps its evidence."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from reducer.bug.interestingness import InterestingnessTest
from reducer.bundle.record import Claim, ExplanationRecord, TrialOutcome, TrialRecord
from reducer.diagnosis import neighbours
from reducer.diagnosis.diagnosis import Diagnosis, Subject
from reducer.diagnosis.evidence import Evidence, trial
from reducer.diagnosis.neighbours import Neighbour
from reducer.ir import Case, printed
from reducer.ir.verifier import stays_valid
from reducer.oracle.control import Control
from reducer.oracle.judge import Oracle
from reducer.oracle.pieces import calls_external_code
from reducer.oracle.references import References
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.reduction.order import size
from reducer.runtime.attempt import Attempt
from reducer.strictness import survivable
from reducer.targets import registry
from reducer.targets.base import Target

_MOST_NEIGHBOURS = 24
_MOST_REMOVED_FEATURES = 8
#: The outcomes in which the failure does not show.
_GONE = ("passes", "fails differently", "gives other wrong values")


class _Tried(NamedTuple):
    """A neighbour with its run, if that had an outcome."""

    neighbour: Neighbour
    evidence: Evidence | None

    @property
    def outcome(self) -> TrialOutcome | None:
        return self.evidence.outcome if self.evidence else None


def with_explanation(subject: Subject, diagnosis: Diagnosis) -> Diagnosis:
    """Tries the result's neighbours on its target, and the result itself on the other targets."""
    result, found, test, target = subject.result, subject.as_found, subject.test, subject.session.target
    start, compiles_before, has_cure = time.monotonic(), target.compiles, bool(diagnosis.blame.cures)
    attempt = Attempt(min(test.timeout_near(result), subject.session.timeout))
    others = list(_other_targets(result, target))

    def tried(base: Finding[Failure], neighbour: Neighbour) -> _Tried:
        assert neighbour.case
        return _Tried(neighbour, trial(test.bug, base, test.oracle, attempt, neighbour.case))

    with ThreadPoolExecutor(subject.session.jobs) as executor:
        try:
            pending = executor.map(partial(_on_other, test, result, attempt), others)
            near = itertools.islice(_valid_neighbours(result, test, has_cure), _MOST_NEIGHBOURS)
            here = list(executor.map(partial(tried, result), near))
            as_found = executor.map(partial(tried, found), _removed_features(subject, has_cure, here))
            as_found = (_after_a_smaller_step(one, found.case, partial(tried, found)) for one in as_found)
            removed, elsewhere, idle = list(as_found), list(pending), dict(_other_ops(subject, attempt))
        finally:
            attempt.cancellation.request()
    test.check_setup(after_failure=True)
    # What only the form as found passes without is no need: the result lacks it, and fails.
    trials = [
        *((_record(near, run), run) for near, run in here if run),
        *((_record_of_target(run), run) for run in elsewhere if run),
    ]
    idle = {**dict(_not_needed(subject, here, removed)), **idle}
    needed = [(record["need"], run) for record, run in trials if (record["group"], run.outcome) == ("change", "passes")]
    evidence = {Claim("needs", need): run for need, run in needed}
    evidence |= {Claim("does not need", text): run for text, run in idle.items()}
    for record, run in trials:
        if record["group"] != "change":
            evidence[Claim("similar ops" if record["group"] == "sibling" else "other targets", record["change"])] = run
    explanation = ExplanationRecord(
        needs=[need for need, _ in needed],
        does_not_need=list(idle),
        trials=[record for record, _ in trials],
        compiles=target.compiles - compiles_before + sum(other.compiles for other in others),
        seconds=round(time.monotonic() - start, 2),
    )
    passing = (run.case for _, run in here if run and run.outcome == "passes" and run.case.flags == result.case.flags)
    return replace(
        diagnosis, explanation=explanation, passing=next(passing, None), evidence={**diagnosis.evidence, **evidence}
    )


def with_confirmed_cures(subject: Subject, diagnosis: Diagnosis) -> Diagnosis:
    """Keeps the sets of passes without which the result is seen to pass, each with its evidence."""
    result, test, attempt = subject.result, subject.test, Attempt(subject.session.timeout)
    cures, evidence = [], dict(diagnosis.evidence)
    for names in diagnosis.blame.cures:
        case = test.oracle.target.pipeline.without_passes(result.case, names)
        if case and (run := trial(test.bug, result, test.oracle, attempt, case)) and run.outcome == "passes":
            cures.append(names)
            evidence[Claim("cures", " and ".join(names))] = run
    return replace(diagnosis, blame=replace(diagnosis.blame, cures=tuple(cures)), evidence=evidence)


def _record(near: Neighbour, run: Evidence) -> TrialRecord:
    return TrialRecord(group=near.group, change=near.change, need=near.need, outcome=run.outcome)


def _record_of_target(run: Evidence) -> TrialRecord:
    record = TrialRecord(group="target", change=run.target.name, need="", outcome=run.outcome)
    if (chip := run.target.describe().chip) not in (None, "host"):
        record["chip"] = str(chip)
    return record


def _valid_neighbours(result: Finding[Failure], test: InterestingnessTest, has_cure: bool) -> Iterator[Neighbour]:
    case = result.case
    with survivable("a neighbour"):
        for neighbour in neighbours.of(test.context(result)):
            if neighbour.case and neighbour.case != case and stays_valid(neighbour.case.module, case.module):
                yield neighbour
    # Where disabling a pass cures it, the optimisation level says nothing more.
    if not has_cure and (flag := test.oracle.target.pipeline.unoptimised(case.flags)):
        yield Neighbour("change", f"with {flag}", "optimisation", replace(case, flags=(*case.flags, flag)))


def _other_targets(result: Finding[Failure], target: Target) -> Iterator[Target]:
    module, phase = result.case.module, result.failure.signature.phase
    if module.partitions > 1 or calls_external_code(module) or registry.is_for_one_target(result.case):
        return
    for settings in registry.peers(target, phase):
        languages = registry.implementation(settings.name).languages
        if settings.name != result.failure.reference and (languages is None or module.language.name in languages):
            other = registry.create(settings, target.workspace)
            if phase == "compile" or not other.describe().why_it_cannot_run:
                yield other


def _on_other(test: InterestingnessTest, result: Finding[Failure], attempt: Attempt, other: Target) -> Evidence | None:
    references, case = References(other, known_wrong=test.oracle.target.name), replace(result.case, flags=())
    run = trial(test.bug, result, Oracle(other, references, test.oracle.tolerance, test.oracle.match), attempt, case)
    is_broken = run and run.outcome != "passes" and Control(other, case, test.bug.signature, attempt.timeout).problem()
    return None if is_broken else run


def _is_as_found(subject: Subject) -> bool:
    return printed(subject.as_found.case.module).digest == printed(subject.result.case.module).digest


def _removed_features(subject: Subject, has_cure: bool, here: Sequence[_Tried]) -> Iterator[Neighbour]:
    """Yields the form as found without each feature that the result can do without, which should fail too."""
    found, result = subject.as_found, subject.result
    # A need is named with its value, which may have shrunk.
    settled = {
        one.neighbour.need.partition(" = ")[0] for one in here if one.outcome != "fails too" or _is_as_found(subject)
    }
    surviving = {op.id for op in result.case.module.walk()}
    features = (
        near
        for near in _valid_neighbours(found, subject.test, has_cure)
        if near.is_feature
        and near.need.partition(" = ")[0] not in settled
        and (not near.attribute or near.attribute[0] in surviving)
    )
    if not _is_as_found(subject) or found.case.flags != result.case.flags:
        yield from itertools.islice(features, _MOST_REMOVED_FEATURES)


def _after_a_smaller_step(one: _Tried, case: Case, tried: Callable[[Neighbour], _Tried]) -> _Tried:
    """Gives the neighbour that shows an attribute to matter after all, if there is one, and else the given one."""
    if not one.neighbour.attribute or one.outcome != "fails too":
        return one
    for near in neighbours.one_step_nearer(case, *one.neighbour.attribute):
        if near.case and stays_valid(near.case.module, case.module) and (nearer := tried(near)).outcome in _GONE:
            return nearer
    return one


def _not_needed(subject: Subject, here: Sequence[_Tried], removed: Sequence[_Tried]) -> Iterator[tuple[str, Evidence]]:
    """Words what the form as found fails without. Where the result's own neighbour shows it too, that one is cited."""
    on_result: Mapping[tuple[str, str], Evidence] = {
        (near.need, near.change): run for near, run in here if run and run.outcome == "fails too"
    }
    # Where one attribute of an op matters, another one's going may only have set off something else.
    mattering = {one.neighbour.attribute[0] for one in removed if one.neighbour.attribute and one.outcome in _GONE}
    for near, run in (*(here if _is_as_found(subject) else ()), *removed):
        is_in_doubt = near.attribute is not None and near.attribute[0] in mattering
        if run and run.outcome == "fails too" and near.group == "change" and not is_in_doubt:
            own = on_result.get((near.need, near.change))
            yield f"{near.need} ({'' if own else 'as found, '}{near.change} it fails too)", own or run


def _other_ops(subject: Subject, attempt: Attempt) -> Iterator[tuple[str, Evidence]]:
    """Words that the ops outside the form as found are not needed, if that form fails as the result does."""
    case, test = subject.as_found.case, subject.test
    if (others := subject.ops_before - (kept := size(case).ops)) <= 0:
        return
    if case == subject.result.case:
        run: Evidence | None = Evidence(test.oracle.target, case, "fails too", subject.result.failure)
    else:
        run = trial(test.bug, subject.result, test.oracle, attempt, case)
    if run and run.outcome == "fails too":
        text = f"the other {others:,} ops" if others > 1 else "the other op"
        if kept != size(subject.result.case).ops:
            text += f" (as found, with {kept:,} {'op' if kept == 1 else 'ops'} it fails too)"
        yield text, run
