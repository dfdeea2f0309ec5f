"""The findings of one reduction, from the original to the best, and their saving."""

import time
from collections import Counter

from reducer.analysis.privacy import Provenance
from reducer.bundle.record import Record, Status
from reducer.ir.case import Case
from reducer.languages import names
from reducer.oracle.flakiness import Rate
from reducer.oracle.interestingness import InterestingnessTest
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.reduction.order import size
from reducer.reduction.passes import CUTTING_PASSES
from reducer.runtime.attempt import Cancellation
from reducer.workflows import weights
from reducer.workflows.anonymising import Anonymiser, without_unread_inputs
from reducer.workflows.diagnosis import Diagnosis
from reducer.workflows.packaging import Contents
from reducer.workflows.publication import Publisher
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
        whole: Case,
        exceptions: Counter[str],
    ) -> None:
        """`whole` is the user's module with its inputs, of which `first` may be a part."""
        self.session, self.test, self.journal = session, test, journal
        self.findings = [Finding(test.contexts.sized(first.case, test.contexts.attempt), first.failure)]
        self.reporter = Reporter(session, test, whole, journal.earlier, exceptions)
        # A resumed case has other ids, and nothing says where its values came from.
        drawn = session.arguments if session.inputs is None and not journal.earlier else ()
        generated = {value.id: whole.bound[value.id] for value in drawn if value.id in whole.bound}
        is_given_data = bool(session.inputs or session.source.parameters)
        self.provenance = Provenance(session.source.module, is_given_data, generated)
        self.publisher = Publisher(session, self.provenance, first.failure)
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
        """The smallest finding that has really failed. A provisional runaway may be merely slow or large."""
        return next(
            found
            for found in reversed(self.findings)
            if not (found.failure.is_provisional and found.failure.kind.is_runaway)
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

    def anonymise(self, is_hurried: bool) -> None:
        """Adds the best finding with our names and values in the place of the user's, as far as the bug stays."""
        best, publisher, keeps_signature = self.best, self.publisher, self.session.options.keep_signature
        if is_hurried and publisher.is_heavy(best.case):
            return
        anonymiser = Anonymiser(best, self.test.detached(), self.provenance, is_hurried)
        if not keeps_signature:
            anonymiser.replace_names()
            publisher.needed_names = names.names_in(anonymiser.best.case.module)
            anonymiser.replace_inputs()
            anonymiser.replace_loop_bounds()
        anonymiser.replace_constants()
        found = anonymiser.best
        if publisher.quotes_source(found.failure) and not found.failure.kind.is_runaway:
            # Those of our reprint quote nothing but what is published.
            again = self.test.test(found.case, found, True, Cancellation())
            if isinstance(again, Finding):
                found = again
                # The first compile may have been of that reprint already.
                publisher.source_failure = None if publisher.quotes_source(again.failure) else publisher.source_failure
        if found.case == best.case:
            self.findings[-1] = found
            return
        if self._cuts == len(self.findings):
            self._cuts += 1
        self.findings.append(found)

    def forget_unread_inputs(self) -> None:
        """Makes the best finding as it is saved, so that what is made of it holds no more than it does."""
        self.findings[-1] = self._without_unread_inputs(self.best)

    def _without_unread_inputs(self, found: Finding[Failure]) -> Finding[Failure]:
        # Weights that are left out cost nothing, while ones in their place would have to be written.
        kept = weights.of_user(self.session) if self.publisher.is_heavy(found.case) else {}
        return without_unread_inputs(found, self.test, kept)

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
        publisher, bundle = self.publisher, self.journal.bundle
        result = publisher.versions(self._without_unread_inputs(finding))
        as_found = publisher.versions(diagnosis.as_found) if diagnosis and diagnosis.as_found else None
        if files := dict.fromkeys(weight["file"] for weight in result.left_out):
            self.session.notices.add(
                f"until the case is smaller, the bundle holds none of its weights, and points at {', '.join(files)}",
                is_local=True,
            )
        contents = Contents(publisher, result, as_found, diagnosis, list(self.test.other_failures.values()))
        records = self.reporter.records(contents, status, rate or self.test.rate)
        record = bundle.save(*records, contents.write, self.journal.header)
        self._saved_at = time.monotonic()
        return record


def _keeps_regions(before: Case, after: Case) -> bool:
    """The scalar code inside an op, such as a reduction's, is part of its form."""
    counts = {op.id: sum(len(region.ops) for region in op.regions) for op in before.module.walk()}
    inner = (op for op in after.module.walk() if op.regions and not after.module.model(op).is_control_flow)
    return all(counts.get(op.id) in (None, sum(len(region.ops) for region in op.regions)) for op in inner)
