"""Looks for a workaround on a bug's few ops as they were found, and confirms it on the user's whole module."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from reducer.bug import wording
from reducer.bug.bug import Bug
from reducer.bug.observation import Gone, Observation, OtherFailure, observe, observe_case
from reducer.bug.rate import Rate
from reducer.bug.reproduction import reproduce
from reducer.bug.search import BugSearch
from reducer.bundle.record import WorkaroundRecord
from reducer.bundle.storage import WORKAROUND_MODULE
from reducer.diagnosis.diagnosis import Diagnosis, Workaround
from reducer.diagnosis.evidence import Evidence, Witness, right_values
from reducer.diagnosis.workaround_candidates import Change, changes
from reducer.errors import Cancelled, ReducerError
from reducer.events import Events
from reducer.ir import Case
from reducer.options import SPELLINGS
from reducer.oracle.judge import Oracle
from reducer.oracle.per_op_check import Culprit, is_deep, per_op_check
from reducer.oracle.references import Answer
from reducer.oracle.verdict import Failure, Passed, Verdict
from reducer.reduction.interestingness import Unknown
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Inconclusive, Ran
from reducer.runtime.workspace import Workspace
from reducer.session.session import Session, open_session
from reducer.targets.base import Executor

#: Each costs a compile of the whole module.
_MOST_CONFIRMATIONS = 3
#: Where the whole module fails to compile within this time, every flag is tried on it.
_CHEAP_SECONDS = 5
_ONLY_COMPILES = "the whole module then compiles; its values were not judged"


class _Effect(NamedTuple):
    """What a module does once the bug is gone from it."""

    words: str
    #: None where it compiles, and cannot be run or judged here.
    passes: bool | None
    evidence: Evidence | None = None


def find_workaround(search: BugSearch, diagnosis: Diagnosis, whole: Case, is_whole: bool) -> Workaround | None:
    """Gives the first change with which the whole module passes; else the first that takes it to another failure."""
    session, bug, reduced = search.session, search.bug, diagnosis.as_found or search.trail.extracted_subgraph
    if any(value.type.dynamic for value in whole.module.values()):
        whole = search.real.contexts.sized(whole, Attempt(session.timeout))
    candidates = (
        [] if session.target.is_command else list(changes(reduced.case, diagnosis.blame, session.target.pipeline))
    )
    attempt = Attempt(min(search.real.timeout_near(search.trail.best), session.timeout))
    found: list[Workaround] = []

    def cures_the_reproducer(change: Change) -> bool:
        with suppress(Cancelled):
            changed = change.apply(reduced.case)
            effect = _effect(session, bug, reduced.case, changed, attempt, is_cure=False) if changed else None
            return effect is not None and effect.passes is not False
        return False

    def is_confirmed(change: Change, is_cure: bool) -> bool:
        changed = change.apply(whole)
        if not changed or not (effect := _effect(session, bug, whole, changed, Attempt(session.timeout), is_cure)):
            return False
        if not is_whole:
            effect = effect._replace(words=f"without the ops that other bugs strike, {effect.words}")
        module = None if changed.module is whole.module else changed
        found.append(_workaround(change.advice, effect, changed.flags, module))
        return effect.passes is not False

    with ThreadPoolExecutor(session.jobs) as executor:
        try:
            cures = (change for change, does in zip(candidates, executor.map(cures_the_reproducer, candidates)) if does)
            if any(is_confirmed(change, is_cure=True) for _, change in zip(range(_MOST_CONFIRMATIONS), cures)):
                return found[-1]
        finally:
            attempt.cancellation.request()
    # A small form may take another way through the compiler than the whole module does.
    is_cheap = bug.is_at_compile and search.trail.steps[0].finding.failure.seconds < _CHEAP_SECONDS
    if is_cheap and any(is_confirmed(change, is_cure=False) for change in candidates if change.only_sets_flags):
        return found[-1]
    is_in_import = diagnosis.blame.phase == "input conversion"
    return (_other_import(session, bug) if is_in_import else None) or next(iter(found), None)


def _workaround(advice: str, effect: _Effect, flags: tuple[str, ...], changed: Case | None = None) -> Workaround:
    module = WORKAROUND_MODULE if changed else None
    record = WorkaroundRecord(
        advice=advice, outcome=effect.words, passes=effect.passes, flags=list(flags), module=module
    )
    return Workaround(record, changed, effect.evidence)


def _effect(
    session: Session, bug: Bug, original: Case, changed: Case, attempt: Attempt, is_cure: bool
) -> _Effect | None:
    """Says what the changed module does, if the bug is gone. With `is_cure`, it is gone from the reproducer."""
    oracle, target, original = session.oracle, session.target, replace(original, flags=changed.flags)
    witness, answer = Witness(target), cache(partial(oracle.answer, original, attempt))
    compiles = _Effect(_ONLY_COMPILES, None, Evidence(target, changed, "passes", Failure(bug.signature)))
    with suppress(ReducerError):
        seen = observe(bug, partial(_verdict, oracle, witness, answer, original, changed), attempt)
        if isinstance(seen, Gone) and not isinstance(witness.outcome, Ran):
            return compiles if bug.is_at_compile else None
        if effect := _described(session, bug, seen, is_cure):
            if isinstance(seen, OtherFailure):
                return effect._replace(evidence=Evidence(target, changed, "fails differently", seen.failure))
            if isinstance(witness.outcome, Ran) and isinstance(right := answer(), Answer):
                return effect._replace(evidence=right_values(target, changed, right.results, witness.outcome))
            return effect
        if bug.is_at_compile and isinstance(seen, Unknown) and not seen.timed_out:
            return compiles if isinstance(observe_case(bug, changed, oracle, attempt), Gone) else None
    return None


def _verdict(
    oracle: Oracle,
    target: Executor,
    answer: Callable[[], Answer | Inconclusive],
    original: Case,
    changed: Case,
    attempt: Attempt,
) -> Verdict:
    """Judges the changed module by the reference's results for the original. Behind a wide bound, it asks each op."""
    outcome = target.execute(changed, attempt)
    if not isinstance(outcome, Ran) or not is_deep(original):
        verdict = oracle.verdict_on(original, outcome, attempt, 0, answer() if isinstance(outcome, Ran) else None)
        if not (isinstance(verdict, Passed) and verdict.may_mask_faults):
            return verdict
    found = per_op_check(oracle).verdict(changed, outcome, attempt, 0, answer(), checks_each_op=True)
    return found.finding.failure if isinstance(found, Culprit) else found


def _described(session: Session, bug: Bug, seen: Observation, is_cure: bool) -> _Effect | None:
    if isinstance(seen, Gone):
        return _Effect("the whole module then passes", True)
    if not isinstance(seen, OtherFailure) or not bug.is_at_compile or bug.kind.is_runaway:
        return None
    # Another compile failure may only come before this one, so the reproducer must have shown the cure.
    if seen.failure.signature.phase == "compile" and not is_cure:
        return None
    account = wording.account(seen.failure, session.target.label, Rate())
    return _Effect(f"the whole module then fails otherwise: {account}", False)


def _other_import(session: Session, bug: Bug) -> Workaround | None:
    """Tries other ways to import the user's file, which can only be done to the whole."""
    request, module = session.request, session.source.module
    if not isinstance(request.module, Path) or request.module.suffix.lower() != ".onnx":
        return None
    for options in module.language.other_imports(module):
        spelled = " ".join(f"{SPELLINGS[name].flags[0]} {value}" for name, value in options.items())
        seen = observe(bug, partial(_imported, session, options), Attempt(session.timeout))
        if effect := _described(session, bug, seen, is_cure=False):
            return _workaround(f"import it with {spelled}", effect, request.options.flags)
    return None


def _imported(session: Session, options: Mapping[str, Any], attempt: Attempt) -> Verdict:
    # It is the same for each bug of the model.
    verdicts, key = session.workspace.shared("imports", dict[str, Verdict]), repr(options)
    if attempt.fresh or key not in verdicts:
        request = replace(session.request, options=replace(session.request.options, **options))
        try:
            with Workspace(session.workspace.warm) as workspace:
                found = reproduce(open_session(request, workspace, Events()))
        except ReducerError as error:
            return Inconclusive(str(error))
        verdicts[key] = found if isinstance(found, Passed) else found.finding.failure
    return verdicts[key]
