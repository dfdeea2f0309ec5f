"""The journal that lets a reduction go on: what it was asked, and which candidates are known not to fail."""

import hashlib
import json
import time
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from reducer.bug.bug import Bug
from reducer.bug.observation import Disputed, OtherFailure, Shows, observe
from reducer.bug.rate import Rate
from reducer.bug.rejections import CacheKey, RejectionLog, bug_key
from reducer.bug.reproduction import Reproduction
from reducer.bundle.inventory import read_record
from reducer.bundle.record import Record
from reducer.bundle.storage import Bundle
from reducer.bundle.upgrade import FORMATS, JOURNAL, read_journal
from reducer.errors import BadInput, CannotJudge
from reducer.failure_kind import FailureKind
from reducer.ir import Case
from reducer.loading import inputs
from reducer.loading.source import load
from reducer.options import SPELLINGS, Options
from reducer.oracle.control import Control
from reducer.oracle.signature import Signature
from reducer.reduction.interestingness import Finding, Unknown
from reducer.report import weights
from reducer.runtime.attempt import Attempt
from reducer.safe_text import anonymous
from reducer.session.initial_cases import initial_cases
from reducer.session.session import Session
from reducer.targets.expected import ExpectedResults


class Journal:
    """The resume journal of one bundle."""

    def __init__(self, session: Session, bundle: Bundle) -> None:
        self.session, self.bundle = session, bundle
        bundle.tell = partial(session.notices.add, is_local=True)
        self.header = {"format": FORMATS[JOURNAL], "asked": asked_of(session)}
        self._recalled: list[dict[str, Any]] = []
        #: The record of the run that is resumed.
        self.earlier: Record | None = None
        self._rejected_at: dict[str, float] = {}

    def rejections(self, bug: Bug) -> RejectionLog:
        """Gives the log for a search of this bug, with the rejections of an earlier run."""
        log, resumed = (
            RejectionLog(self._note_rejected),
            bug_key(bug, self.session.timeout, self.session.workspace.max_memory),
        )
        for entry in self._recalled:
            for rejected in log.digests.values():
                rejected.difference_update(entry.get("retracted", ()))
            if "rejected" in entry:
                log.digests[CacheKey(entry["bug"] or resumed, entry["test"])].add(entry["rejected"])
        return log

    def _note_rejected(self, key: CacheKey, digest: str) -> None:
        self._rejected_at[digest] = time.monotonic()
        self.bundle.append_to_journal({"rejected": digest, **key._asdict()})

    def retract_since(self, moment: float) -> None:
        """Takes back the verdicts of a target that may have been broken by then."""
        self.bundle.append_to_journal({"retracted": [key for key, at in self._rejected_at.items() if at >= moment]})

    def recall_rejections(self) -> None:
        """Reads which candidates an earlier run has found not to fail, if there was one."""
        if (path := self.bundle.path(JOURNAL)).exists():
            header, *self._recalled = read_journal(path)
            refuse_if_changed(header, asked_of(self.session))

    def resume(self) -> Reproduction | None:
        """Reads the earlier run, and judges its best case again. Gives None where there was no such run."""
        path, self.earlier = self.bundle.path(JOURNAL), read_record(self.bundle.folder)
        if self.earlier is None or not path.exists():
            self.earlier = None
            self.session.notices.add(
                f"there is nothing to resume in {self.bundle.given}, so this is a new start", is_local=True
            )
            return None
        self.recall_rejections()
        self.session.announce_target()
        if self.session.expected is not None and self.earlier["reference"] == ExpectedResults.NAME:
            _, original = next(initial_cases(self.session, ()))
            references = self.session.oracle.references
            references.chosen = ExpectedResults(
                references.as_computed(original), self.session.expected, self.session.workspace
            )
        found = _judged_again(self.session, _saved_case(self.session, self.bundle, self.earlier), self.earlier)
        self.bundle.keep_earlier_run()
        return found


def _saved_case(session: Session, bundle: Bundle, record: Record) -> Case:
    # A search only drops flags, so any other is not from this user's run. Older records have no home folders.
    given = {spelled: flag for flag in session.options.flags for spelled in (anonymous(flag), flag)}
    if others := [flag for flag in record["flags"] if flag not in given]:
        raise BadInput(f"cannot resume: the bundle has the flag {others[0]}, which you have not given")
    options, stored = replace(session.options, function=record["function"], run_flags=()), bundle.path("inputs.npz")
    module = load(bundle.path("repro.mlir"), "repro.mlir", options, session.workspace, session.target).module
    if left_out := record.get("left_out"):
        case = weights.restored(session, module, stored, left_out)
    else:
        case = Case(module, inputs.fitted(stored, module.body.arguments, session.notices.add))
    case = replace(case, flags=tuple(given[flag] for flag in record["flags"]))
    return case.with_run_time_sizes(case.bound)


def _judged_again(session: Session, case: Case, record: Record) -> Reproduction:
    bug, start = stored_bug(record), time.monotonic()
    seen = observe(bug, partial(session.oracle.judge, case, wanted=bug.signature), Attempt(session.timeout))
    if isinstance(seen, OtherFailure) and (words := record["held"].get("message_starts_with")) is not None:
        message = seen.failure.signature.message
        bug = replace(bug, signature=replace(bug.signature, message=message))
        seen = (
            Shows(seen.failure) if message.startswith(words) and bug.signature.covers(seen.failure.signature) else seen
        )
    if isinstance(seen, Unknown) and not isinstance(seen, Disputed):
        raise CannotJudge(seen.why)
    if not session.target.is_command:
        Control(session.target, case, bug.signature, session.timeout).require()
    if not isinstance(seen, Shows | Disputed):
        raise BadInput(
            "cannot resume: the saved case no longer fails in the same way; leave out --resume to start anew"
        )
    return Reproduction(Finding(case, replace(seen.failure, seconds=time.monotonic() - start)), bug)


def stored_bug(record: Record) -> Bug:
    """Reads the bug that a record is about."""
    held = record["held"]
    kind, symptoms = FailureKind(held["kind"]), frozenset(held["symptoms"])
    return Bug(Signature(kind, held["phase"], held["signal"], held["message"], symptoms), Rate(**record["rate"]))


def asked_of(session: Session) -> dict[str, str]:
    """Digests what a run on one module was asked."""
    inputs, expected = ([item.digest for item in given or ()] for given in (session.inputs, session.expected))
    return digests(session.options, module=session.source.digest, inputs=inputs, expected=expected)


def refuse_if_changed(header: dict[str, Any], asked: dict[str, str]) -> None:
    """Raises `BadInput` unless a journal was written for what is asked now."""
    # A later release may know more options. Those that the earlier run did not know cannot have differed.
    if changed := [name for name, value in header["asked"].items() if asked.get(name, value) != value]:
        names = " and ".join(name.replace("_", " ") for name in changed)
        raise BadInput(f"cannot resume: the {names} changed since the earlier run; leave out --resume to start anew")


def digests(options: Options, **more: object) -> dict[str, str]:
    """Digests what a run was asked, since options can hold paths and secrets."""
    asked = more | {name: value for name, value in asdict(options).items() if not SPELLINGS[name].may_change_on_resume}
    spelled = {
        name: json.dumps(value, default=lambda path: str(path.resolve()), sort_keys=True)
        for name, value in asked.items()
    }
    return {name: hashlib.sha256(text.encode()).hexdigest()[:16] for name, text in spelled.items()}
