"""Looks for a way around a bug on its few ops as they were found, and confirms that on the user's whole module."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from reducer.analysis import wording
from reducer.analysis.blame import Blame
from reducer.analysis.detours import Detour, detours
from reducer.bundle.record import WorkaroundRecord
from reducer.bundle.storage import WORKAROUND_MODULE
from reducer.errors import Cancelled, ReducerError
from reducer.events import Events
from reducer.failure_kind import FailureKind
from reducer.ir.case import Case
from reducer.options import SPELLINGS
from reducer.oracle.flakiness import Rate
from reducer.oracle.judge import Oracle, Verdict
from reducer.oracle.per_op_check import Culprit, is_deep, per_op_check
from reducer.oracle.signature import Signature
from reducer.oracle.verdict import Failure, Passed
from reducer.reduction.interestingness import Finding
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Compiled, Inconclusive, Ran
from reducer.runtime.outcome import Outcome as TargetOutcome
from reducer.runtime.workspace import Workspace
from reducer.workflows.reproduce import reproduce
from reducer.workflows.session import Session, open_session

#: Each costs a compile of the whole module.
_MOST_CONFIRMATIONS = 3
#: Where the whole module fails to compile within this time, every flag is tried on it.
_CHEAP_SECONDS = 5


class Outcome(NamedTuple):
    """What a changed module does."""

    words: str
    #: None where it compiles, and cannot be run or judged here.
    passes: bool | None


@dataclass(frozen=True)
class Workaround:
    """A change that has been seen to take the whole module past the bug."""

    advice: str
    outcome: Outcome
    #: The compiler's flags with it, and the changed module if it needs one.
    flags: tuple[str, ...]
    changed: Case | None = None

    def record(self) -> WorkaroundRecord:
        """Makes the record."""
        return WorkaroundRecord(
            advice=self.advice,
            outcome=self.outcome.words,
            passes=self.outcome.passes,
            flags=list(self.flags),
            module=WORKAROUND_MODULE if self.changed else None,
        )


def find(
    session: Session,
    reduced: Finding[Failure],
    blame: Blame,
    whole: Case,
    timeout: float,
    whole_seconds: float,
    is_whole: bool,
) -> Workaround | None:
    """Gives the first change with which the whole module passes; else the first that takes it to another failure."""
    signature, attempt = reduced.failure.signature, Attempt(timeout)
    found: list[Workaround] = []
    candidates = list(detours(reduced.case, blame, session.target.inspector())) if not session.target.is_command else []
    with ThreadPoolExecutor(session.jobs) as executor:
        try:
            results = executor.map(partial(_cures, session, reduced, attempt), candidates)
            curing = (detour for detour, does in zip(candidates, results) if does)
            # A small form may take another way through the compiler than the whole module does.
            is_cheap = signature.phase == "compile" and whole_seconds < _CHEAP_SECONDS
            others = (detour for detour in candidates if is_cheap and detour.only_sets_flags)
            for detour in chain(islice(curing, _MOST_CONFIRMATIONS), others):
                changed = detour.apply(whole)
                if changed and (outcome := _outcome(session, signature, whole, changed, Attempt(session.timeout))):
                    if not is_whole:
                        outcome = outcome._replace(words=f"without the ops that other bugs strike, {outcome.words}")
                    found.append(
                        Workaround(
                            detour.advice, outcome, changed.flags, None if changed.module is whole.module else changed
                        )
                    )
                    if outcome.passes is not False:
                        return found[-1]
        finally:
            attempt.cancellation.request()
    return _other_import(session, signature, blame) or next(iter(found), None)


def _cures(session: Session, reduced: Finding[Failure], attempt: Attempt, detour: Detour) -> bool:
    with suppress(Cancelled):
        changed = detour.apply(reduced.case)
        if changed and (outcome := _outcome(session, reduced.failure.signature, reduced.case, changed, attempt)):
            return outcome.passes is not False
    return False


def _outcome(session: Session, signature: Signature, original: Case, changed: Case, attempt: Attempt) -> Outcome | None:
    """Says what the changed module does, if it is past the bug. The reference runs the original."""
    try:
        outcome = session.target.execute(changed, attempt)
        verdict = _verdict(session.oracle, replace(original, flags=changed.flags), changed, outcome, attempt)
    except ReducerError:
        return None
    if signature.phase == "compile" and (isinstance(outcome, Compiled) or isinstance(verdict, Inconclusive)):
        has_compiled = not isinstance(outcome, Inconclusive) or isinstance(
            session.target.execute(changed, replace(attempt, compile_only=True)), Compiled
        )
        return Outcome("the whole module then compiles; its values were not judged", None) if has_compiled else None
    return _described(session, signature, verdict)


def _verdict(oracle: Oracle, original: Case, changed: Case, outcome: TargetOutcome, attempt: Attempt) -> Verdict:
    """A deep model is judged op by op, and so by the ops that it has now."""
    if not isinstance(outcome, Ran) or not is_deep(original):
        return oracle.verdict_on(original, outcome, attempt, patience=0)
    found = per_op_check(oracle).verdict(changed, outcome, attempt, 0, oracle.answer(original, attempt))
    return found.finding.failure if isinstance(found, Culprit) else found


def _described(session: Session, signature: Signature, verdict: Verdict) -> Outcome | None:
    if isinstance(verdict, Passed):
        return Outcome("the whole module then passes", True)
    # Only a message shows that a failure is another one, and only a compile's that this one is gone.
    if not isinstance(verdict, Failure) or signature.kind not in (FailureKind.COMPILE_ERROR, FailureKind.COMPILE_CRASH):
        return None
    account = wording.account(verdict, session.target.name, Rate())
    return (
        None
        if signature.covers(verdict.signature)
        else Outcome(f"the whole module then fails otherwise: {account}", False)
    )


def _other_import(session: Session, signature: Signature, blame: Blame) -> Workaround | None:
    """An import works on the user's file, so it is tried on that at once."""
    request = session.request
    if (
        not isinstance(request.module, Path)
        or request.module.suffix.lower() != ".onnx"
        or blame.phase != "input conversion"
    ):
        return None
    for options in session.source.module.language.other_imports(session.source.module):
        spelled = " ".join(f"{SPELLINGS[name].flags[0]} {value}" for name, value in options.items())
        # It is the same for each bug of the model.
        verdicts = session.workspace.shared("imports", dict[str, Verdict])
        verdict = verdicts[spelled] = verdicts.get(spelled) or _imported(session, options)
        if outcome := _described(session, signature, verdict):
            return Workaround(f"import it with {spelled}", outcome, request.options.flags)
    return None


def _imported(session: Session, options: Mapping[str, Any]) -> Verdict:
    request = replace(session.request, options=replace(session.request.options, **options))
    try:
        with Workspace(session.workspace.warm) as workspace:
            found = reproduce(open_session(request, workspace, Events()))
    except ReducerError as error:
        return Inconclusive(str(error))
    return found if isinstance(found, Passed) else found.finding.failure
