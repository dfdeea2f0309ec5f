"""The findings of one reduction, from the original to the best, and their saving."""

import time
from collections import Counter
from functools import partial

from reducer.bundle.record import Record, Status
from reducer.failure_kind import FailureKind
from reducer.ir.case import Case
from reducer.oracle.flakiness import Rate
from reducer.oracle.interestingness import InterestingnessTest
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.reduction.order import size
from reducer.reduction.passes import CUTTING_PASSES
from reducer.workflows import packaging
from reducer.workflows.diagnosis import Diagnosis
from reducer.workflows.regression import expected_of
from reducer.workflows.reporting import Reporter
from reducer.workflows.resume import Journal
from reducer.workflows.session import Session

#: A case with more data than this is slow to write, so it is saved at most once a minute.
_HEAVY_ELEMENTS = 1 << 24
_HEAVY_INTERVAL = 60


class History:
    """Keeps each gain, so that the result can step back, and keeps the bundle at the best one."""

    def __init__(
        self,
        session: Session,
        test: InterestingnessTest,
        journal: Journal,
        first: Finding[Failure],
        exceptions: Counter[str],
    ) -> None:
        self.session, self.test, self.journal = session, test, journal
        self.findings = [Finding(test.contexts.sized(first.case, test.contexts.attempt), first.failure)]
        self.reporter = Reporter(session, test, first.case, journal.earlier, exceptions)
        self._saved_at = time.monotonic()
        self._cuts = 1
        self.seconds_holding = 0.0

    @property
    def first_cut(self) -> Finding[Failure]:
        """The last finding that only cuts have made, whose ops are as the user had them."""
        return self.findings[: self._cuts][-1]

    @property
    def best(self) -> Finding[Failure]:
        """The smallest finding so far."""
        return self.findings[-1]

    @property
    def surely_failing(self) -> Finding[Failure]:
        """The smallest finding that has really failed. A provisional hang may be merely slow."""
        return next(
            found
            for found in reversed(self.findings)
            if not (found.failure.is_provisional and found.failure.kind is FailureKind.HANG)
        )

    def add(self, by_pass: str, gain: Finding[Failure]) -> None:
        """Makes a finding the best one."""
        self.session.oracle.recorder.forget(self.best.case)
        # With the same ops, the time may be that of a cached compile.
        if size(gain.case).ops < size(self.best.case).ops:
            self.test.follow(gain.failure.seconds)
        if self._cuts == len(self.findings) and by_pass in CUTTING_PASSES and _keeps_regions(self.best.case, gain.case):
            self._cuts += 1
        else:
            self.test.has_only_cut = False
        self.findings.append(gain)
        self.session.events.reached(str(size(gain.case)), by_pass)
        self.checkpoint()

    def checkpoint(self) -> None:
        """Saves the best finding as an interrupted result, unless that would be slow and is not due."""
        is_due = size(self.best.case).elements < _HEAVY_ELEMENTS or time.monotonic() - self._saved_at > _HEAVY_INTERVAL
        if is_due and self.best is self.surely_failing:
            self.save(self.best, "interrupted")

    def prove_or_step_back(self) -> bool:
        """Says whether the best finding holds in full. If not, the last one that does takes its place."""
        count = len(self.findings)
        # One by one, as those that were merely slow end soon.
        while self.best.failure.is_provisional:
            if found := self.test.proved(self.best):
                self.findings[-1] = found
            else:
                self.findings.pop()
                self.test.rejected.discard(self.best.case.digest)
        self._cuts = min(self._cuts, len(self.findings))
        return len(self.findings) == count

    def save(
        self,
        finding: Finding[Failure],
        status: Status,
        rate: Rate | None = None,
        diagnosis: Diagnosis | None = None,
    ) -> Record:
        """Writes the bundle for a finding."""
        failure, session = finding.failure, self.session
        reproducer = session.target.reproducer(finding.case, failure.kind, failure.signature.phase)
        if expected := expected_of(failure):
            reproducer = session.target.checking(reproducer, finding.case, expected)
        record = self.reporter.record(finding, reproducer, status, rate or self.test.rate, diagnosis)
        others = list(self.test.other_failures.values())
        write = partial(packaging.write_files, session, finding, reproducer, diagnosis, others)
        record = self.journal.bundle.save(record, write, self.journal.header)
        self._saved_at = time.monotonic()
        return record


def _keeps_regions(before: Case, after: Case) -> bool:
    """The scalar code inside an op, such as a reduction's, is part of its form."""
    counts = {op.id: sum(len(region.ops) for region in op.regions) for op in before.module.walk()}
    inner = (op for op in after.module.walk() if op.regions and not after.module.model(op).is_control_flow)
    return all(counts.get(op.id) in (None, sum(len(region.ops) for region in op.regions)) for op in inner)
