"""The journal that lets a reduction go on: what it was asked, and which candidates are known not to fail."""

import hashlib
import json
import time
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from reducer.bundle.record import Record, SignatureRecord
from reducer.bundle.storage import JOURNAL, Bundle, read_record
from reducer.errors import BadInput, CannotJudge
from reducer.failure_kind import FailureKind
from reducer.ir.case import Case
from reducer.loading import inputs
from reducer.loading.source import load
from reducer.options import SPELLINGS, Options
from reducer.oracle.control import Control
from reducer.oracle.flakiness import Rate
from reducer.oracle.signature import Signature
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Inconclusive
from reducer.safe_text import anonymous
from reducer.targets.expected import ExpectedResults
from reducer.workflows import weights
from reducer.workflows.initial_cases import initial_cases
from reducer.workflows.reproduce import Reproduction
from reducer.workflows.session import Session

FORMAT = 1


class Journal:
    """The resume journal of one bundle."""

    def __init__(self, session: Session, bundle: Bundle) -> None:
        self.session, self.bundle = session, bundle
        bundle.tell = partial(session.notices.add, is_local=True)
        self.header = {"format": FORMAT, "asked": asked_of(session)}
        self.rejected: set[str] = set()
        #: The record of the run that is resumed.
        self.earlier: Record | None = None
        self._rejected_at: dict[str, float] = {}

    def note_rejected(self, digest: str) -> None:
        """Writes down a candidate that does not fail."""
        self._rejected_at[digest] = time.monotonic()
        self.bundle.append_to_journal({"rejected": digest})

    def retract_since(self, moment: float) -> None:
        """Takes back the verdicts of a target that may have been broken by then."""
        self.bundle.append_to_journal({"retracted": [key for key, at in self._rejected_at.items() if at >= moment]})

    def recall_rejections(self) -> None:
        """Reads which candidates an earlier run has found not to fail, if there was one."""
        if not (path := self.bundle.path(JOURNAL)).exists():
            return
        header, *entries = whole_lines(path) or [{}]
        refuse_if_changed(header, asked_of(self.session), path)
        for entry in entries:
            self.rejected.difference_update(entry.get("retracted", ()))
            if "rejected" in entry:
                self.rejected.add(entry["rejected"])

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
    module = load(bundle.path("repro.mlir"), "repro.mlir", options, session.workspace, session.target.translate).module
    if left_out := record.get("left_out"):
        case = weights.restored(session, module, stored, left_out)
    else:
        case = Case(module, inputs.fitted(stored, module.body.arguments, session.notices.add))
    case = replace(case, flags=tuple(given[flag] for flag in record["flags"]))
    return case.with_run_time_sizes(case.bound)


def _symptoms(held: SignatureRecord) -> frozenset[str]:
    """Reads the held symptoms. In a record without the exact ones, "non-finite" stands for both directions."""
    broad = held["symptoms"]
    return frozenset(held.get("exact_symptoms", [*broad, "finite"] if "non-finite" in broad else broad))


def _judged_again(session: Session, case: Case, record: Record) -> Reproduction:
    held, rate = record["held"], Rate(**record["rate"])
    stored = Signature(FailureKind(held["kind"]), held["phase"], held["signal"], held["message"], _symptoms(held))

    def trial() -> Reproduction | None:
        start = time.monotonic()
        verdict = session.oracle.judge(case, Attempt(session.timeout, fresh=rate.is_flaky), stored)
        if isinstance(verdict, Inconclusive):
            raise CannotJudge(verdict.why)
        if not isinstance(verdict, Failure):
            return None
        # The first release read less out of the same diagnostics: no op in an error, little of a crash.
        # It also kept names that the compiler made up.
        start_of_it = stored.message.partition('"')[0]
        says_more = "report" not in record and (stored.signal or verdict.signature.message.startswith(start_of_it))
        signature = replace(stored, message=verdict.signature.message) if says_more else stored
        found = Reproduction(Finding(case, verdict), signature, rate, time.monotonic() - start)
        return found if signature.covers(verdict.signature) else None

    found = rate.first_showing(trial)
    if not session.target.is_command:
        Control(session.target, case, stored, session.timeout).require()
    if found is None:
        raise BadInput(
            "cannot resume: the saved case no longer fails in the same way; leave out --resume to start anew"
        )
    return found


def whole_lines(journal: Path) -> list[dict[str, Any]]:
    """A kill, or a full disk, can cut a line short."""
    entries = []
    for line in journal.read_text("utf-8", errors="replace").splitlines():
        try:
            entries.append(json.loads(line))
        except ValueError:
            continue
    return entries


def asked_of(session: Session) -> dict[str, str]:
    """Digests what a run on one module was asked."""
    return digests(
        session.options,
        module=session.source.digest,
        inputs=[item.digest for item in session.inputs or ()],
        expected=[item.digest for item in session.expected or ()],
    )


def refuse_if_changed(header: dict[str, Any], asked: dict[str, str], journal: Path) -> None:
    """Raises `BadInput` unless a journal was written for what is asked now."""
    if header.get("format") != FORMAT:
        raise BadInput(f"cannot resume: {journal} is damaged, or from a newer reduce-repro")
    # A later release may know more options. Those that the earlier run did not know cannot have differed.
    if changed := [name for name, value in header["asked"].items() if asked.get(name, value) != value]:
        names = " and ".join(name.replace("_", " ") for name in changed)
        raise BadInput(f"cannot resume: the {names} changed since the earlier run; leave out --resume to start anew")


def digests(options: Options, **more: object) -> dict[str, str]:
    """What a run was asked. Digests, since options can hold paths and secrets."""
    asked = more | {name: value for name, value in asdict(options).items() if not SPELLINGS[name].may_change_on_resume}
    spelled = {
        name: json.dumps(value, default=lambda path: str(path.resolve()), sort_keys=True)
        for name, value in asked.items()
    }
    return {name: hashlib.sha256(text.encode()).hexdigest()[:16] for name, text in spelled.items()}
