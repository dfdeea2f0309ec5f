"""The state that lets a reduction go on: what it was asked, and which candidates are known not to fail."""

import hashlib
import json
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from reducer.backends.base import Attempt, Unjudged
from reducer.errors import BadInput, CannotJudge
from reducer.ir.case import Case
from reducer.jobs.first_look import Finding
from reducer.jobs.setup import Setup
from reducer.loading import inputs
from reducer.loading.source import load
from reducer.options import NOT_PART_OF_THE_SEARCH, Options
from reducer.oracle.flakiness import Rate
from reducer.oracle.signature import Signature
from reducer.oracle.verdict import Failure
from reducer.report.bundle import JOURNAL, Bundle
from reducer.results import Size

FORMAT = 1


class State:
    def __init__(self, setup: Setup, bundle: Bundle) -> None:
        self.setup, self.bundle = setup, bundle
        self.header = {"format": FORMAT, "asked": _asked(setup)}
        self.rejected: set[str] = set()
        self._rejected_at: dict[str, float] = {}
        #: From the run that is resumed: its result.json, and what that says.
        self.earlier: dict[str, Any] = {}
        self.before: Size | None = None
        self.signature: Signature | None = None

    def note_rejected(self, digest: str) -> None:
        self._rejected_at[digest] = time.monotonic()
        self.bundle.append_to_journal({"rejected": digest})

    def retract_since(self, moment: float) -> None:
        """Takes back the verdicts of a target that may have been broken by then."""
        self.bundle.append_to_journal({"retracted": [key for key, at in self._rejected_at.items() if at >= moment]})

    def resumed(self) -> Finding | None:
        """The best case of the earlier run. None where there was no such run."""
        journal = self.bundle.folder / JOURNAL
        if not journal.exists():
            self.setup.notice(f"there is nothing to resume in {self.bundle.given}, so this is a new start")
            return None
        header, *entries = whole_lines(journal) or [{}]
        refuse_if_changed(header, _asked(self.setup), journal)
        for entry in entries:
            self.rejected.difference_update(entry.get("retracted", ()))
            if "rejected" in entry:
                self.rejected.add(entry["rejected"])
        self.earlier = self.bundle.result()
        self.before = Size(**self.earlier["before"])
        held = self.earlier["held"]
        self.signature = Signature(**{**held, "symptoms": frozenset(held["symptoms"])})
        self.bundle.keep_earlier_run()
        return self._judged_again(self.signature)

    def _judged_again(self, signature: Signature) -> Finding:
        setup, folder = self.setup, self.bundle.folder
        setup.announce_target()
        options = replace(setup.options, function=self.earlier["function"], run_flags=())
        module = load(folder / "repro.mlir", "repro.mlir", options, setup.target, setup.workspace).module
        case = Case(
            module,
            inputs.fitted(folder / "inputs.npz", module.body.arguments, setup.notice),
            tuple(self.earlier["flags"]),
        )
        case, rate = case.with_run_time_sizes(case.bound), Rate(**self.earlier["rate"])
        for _ in range(rate.runs_to_show(8) if rate.is_flaky else 1):
            start = time.monotonic()
            verdict = setup.oracle.judge(case, Attempt(setup.timeout, fresh=rate.is_flaky), signature)
            if isinstance(verdict, Unjudged):
                raise CannotJudge(verdict.why)
            if isinstance(verdict, Failure) and signature.signal:
                # The release that wrote the bundle may have read less out of a crash's output.
                self.signature = signature = replace(signature, message=verdict.signature.message)
            if isinstance(verdict, Failure) and signature.covers(verdict.signature):
                return Finding(case, verdict, rate, time.monotonic() - start)
        raise BadInput(
            "cannot resume: the saved case no longer fails in the same way; leave out --resume to start anew"
        )


def whole_lines(journal: Path) -> list[dict[str, Any]]:
    """A kill, or a full disk, can cut a line short."""
    entries = []
    for line in journal.read_text("utf-8", errors="replace").splitlines():
        try:
            entries.append(json.loads(line))
        except ValueError:
            continue
    return entries


def _asked(setup: Setup) -> dict[str, str]:
    return digests(setup.options, module=setup.source.digest, inputs=[item.digest for item in setup.inputs or ()])


def refuse_if_changed(header: dict[str, Any], asked: dict[str, str], journal: Path) -> None:
    if header.get("format") != FORMAT:
        raise BadInput(f"cannot resume: {journal} is damaged, or from a newer reduce-repro")
    # A later release may know more options. Those that the earlier run did not know cannot have differed.
    if changed := [name for name, value in header["asked"].items() if asked.get(name, value) != value]:
        names = " and ".join(name.replace("_", " ") for name in changed)
        raise BadInput(f"cannot resume: the {names} changed since the earlier run; leave out --resume to start anew")


def digests(options: Options, **more: object) -> dict[str, str]:
    """What a run was asked. Digests, since options can hold paths and secrets."""
    asked = more | {name: value for name, value in asdict(options).items() if name not in NOT_PART_OF_THE_SEARCH}
    spelled = {
        name: json.dumps(value, default=lambda path: str(path.resolve()), sort_keys=True)
        for name, value in asked.items()
    }
    return {name: hashlib.sha256(text.encode()).hexdigest()[:16] for name, text in spelled.items()}
