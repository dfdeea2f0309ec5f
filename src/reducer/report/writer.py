"""Keeps a bundle at the best confirmed finding of one search."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from reducer.bug.rate import Rate
from reducer.bug.reproduction import Reproduction
from reducer.bug.search import BugSearch
from reducer.bundle.record import Record, Status
from reducer.diagnosis.diagnosis import Diagnosis
from reducer.languages import names
from reducer.oracle.verdict import Failure
from reducer.privacy.anonymisation import Anonymiser, without_unread_inputs
from reducer.privacy.provenance import Provenance
from reducer.reduction.interestingness import Finding
from reducer.reduction.order import size
from reducer.reduction.passes.base import Pass
from reducer.reduction.trail import Step
from reducer.report import weights
from reducer.report.journal import Journal
from reducer.report.packaging import Contents
from reducer.report.publication import Publisher
from reducer.report.record_builder import RecordBuilder
from reducer.runtime.attempt import Cancellation
from reducer.session.session import Session

#: A case with more data than this is slow to write, so it is saved at most once a minute.
_HEAVY_ELEMENTS, _HEAVY_INTERVAL = 1 << 24, 60


class BundleWriter:
    """Makes the search of one bug, and saves each of its confirmed steps."""

    def __init__(
        self, session: Session, found: Reproduction, passes: Sequence[Pass], journal: Journal, exceptions: Counter[str]
    ) -> None:
        self.session, self.journal, whole = session, journal, found.whole
        self.search = BugSearch(session, found, passes, journal.rejections(found.bug), self._on_step)
        self.records = RecordBuilder(self.search, whole, journal.earlier, exceptions)
        # A resumed case has other ids, and nothing says where its values came from.
        drawn = session.arguments if session.inputs is None and not journal.earlier else ()
        generated = {value.id: whole.bound[value.id] for value in drawn if value.id in whole.bound}
        is_given_data = bool(session.inputs or session.source.parameters)
        self.provenance = Provenance(session.source.module, is_given_data, generated, bool(journal.earlier))
        self.publisher = Publisher(session, self.provenance, found.finding.failure)
        self._saved_at = time.monotonic()

    def _on_step(self, step: Step[Failure]) -> None:
        self.session.events.reached(str(size(step.finding.case)), step.pass_name)
        self.checkpoint()

    def checkpoint(self) -> None:
        """Saves the best finding as an interrupted result, unless it is provisional, or slow to write and not due."""
        best = self.search.trail.best
        is_due = size(best.case).elements < _HEAVY_ELEMENTS or time.monotonic() - self._saved_at > _HEAVY_INTERVAL
        if is_due and not best.is_provisional:
            self.save("interrupted")

    def anonymise(self) -> None:
        """Adds a step with our names and values in the place of the user's, as far as the bug stays."""
        search, publisher = self.search, self.publisher
        found, test = search.trail.best, search.test
        if not (search.is_out_of_time and publisher.is_heavy(found.case)):
            anonymiser = Anonymiser(found, test, self.session.target, self.provenance, search.is_out_of_time)
            if not self.session.options.keep_signature:
                anonymiser.replace_names()
                publisher.needed_names = names.names_in(anonymiser.best.case.module)
                anonymiser.replace_arguments()
            anonymiser.replace_constants()
            found = anonymiser.best
            # The diagnostics of our reprint quote nothing but what is published.
            if publisher.quotes_source(found.failure) and not found.failure.kind.is_runaway:
                if isinstance(again := test(found.case, found, True, Cancellation()), Finding):
                    found = again
                if found is again and publisher.quotes_source(found.failure):
                    # The first compile was of that reprint already.
                    publisher.source_failure = None
        search.trail.add("anonymise", self._without_unread_inputs(found))

    def _without_unread_inputs(self, found: Finding[Failure]) -> Finding[Failure]:
        # Weights that are left out cost nothing, while ones in their place would have to be written.
        kept = weights.of_user(self.session) if self.publisher.is_heavy(found.case) else {}
        return without_unread_inputs(found, self.session.target, kept)

    @contextmanager
    def reproducer_folder(self, found: Finding[Failure]) -> Iterator[Path]:
        """Writes the files that a bundle of a finding would have into a scratch folder."""
        with self.session.workspace.subfolder() as folder, self.session.workspace.subfolder() as scratch:
            Contents(self.publisher, self.publisher.versions(self._without_unread_inputs(found))).write(folder, scratch)
            yield folder

    def save(self, status: Status, rate: Rate | None = None, diagnosis: Diagnosis | None = None) -> Record:
        """Writes the bundle of the trail's last confirmed step. No other finding can be written."""
        publisher, search = self.publisher, self.search
        result = publisher.versions(self._without_unread_inputs(search.trail.confirmed))
        as_found = publisher.versions(diagnosis.as_found) if diagnosis and diagnosis.as_found else None
        if files := dict.fromkeys(weight["file"] for weight in result.left_out):
            self.session.notices.add(
                f"until the case is smaller, the bundle holds none of its weights, and points at {', '.join(files)}",
                is_local=True,
            )
        contents = Contents(publisher, result, as_found, diagnosis, list(search.other_failures.smallest.values()))
        local, published = self.records.records(contents, status, rate or search.bug.rate)
        record = self.journal.bundle.save(local, published, contents.write, self.journal.header)
        self._saved_at = time.monotonic()
        return record
