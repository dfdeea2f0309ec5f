"""A finding as it is published: without the user's names, and with a list of the values of theirs that it holds."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from reducer.bundle.record import LeftOutRecord, PrivateRecord
from reducer.diagnosis.regression import expected_of
from reducer.ir import Case
from reducer.ir.file_flag import file_flags
from reducer.languages import names
from reducer.oracle.verdict import Failure
from reducer.privacy.provenance import Provenance
from reducer.privacy.redaction import Redactor
from reducer.reduction.interestingness import Finding
from reducer.report import weights
from reducer.runtime.commands import Commands
from reducer.session.session import Session
from reducer.targets.base import Target
from reducer.targets.expected import ExpectedResults


class Version(NamedTuple):
    """A finding with its commands, as the user has it or as it is published."""

    case: Case
    failure: Failure
    reproducer: Commands


class Versions(NamedTuple):
    """Both versions of one finding."""

    local: Version
    published: Version
    #: The weights that neither holds.
    left_out: list[LeftOutRecord]
    #: The user's names that only the local one has.
    local_names: list[str]


class Publisher:
    """Makes the published versions of one reduction's findings."""

    def __init__(self, session: Session, provenance: Provenance, first: Failure) -> None:
        self.session, self.provenance, self.redactor = session, provenance, Redactor(session)
        #: The names that could not be taken out without losing the bug. Any other is replaced, tried or not.
        self.needed_names: Collection[str] = ()
        #: The failure of the module as the user gave it.
        self.source_failure: Failure | None = first
        self.weight_limit = weights.UNFINISHED_BYTES

    def is_heavy(self, case: Case) -> bool:
        """Says whether a case is written without its weights."""
        return weights.are_heavy(self.session, case, self.weight_limit)

    def quotes_source(self, failure: Failure) -> bool:
        """Says whether a failure's diagnostics are about the module as the user gave it."""
        # A case that is made from that module without a run is handed the very same string.
        source = self.source_failure
        return source is not None and bool(failure.diagnostics) and failure.diagnostics is source.diagnostics

    def versions(self, found: Finding[Failure]) -> Versions:
        """Gives a finding as the bundle has it, and as the zip has it."""
        target, case, is_heavy = self.session.target, found.case, self.is_heavy(found.case)
        if is_heavy:
            case = weights.as_arguments(self.session, case)
        local = Version(case, found.failure, _reproducer(target, case, found.failure))
        left_out = weights.left_out(self.session, case, found.case.bound, local.reproducer.files) if is_heavy else []
        reproducer, module = local.reproducer, names.anonymised(case.module, self.needed_names)
        if module is not case.module:
            case = replace(case, module=module)
            reproducer = _reproducer(target, case, found.failure)
        local_names = [name for name in names.names_in(local.case.module) if name not in self.needed_names]
        failure = self.redactor.failure(found.failure, local_names, self.quotes_source(found.failure))
        return Versions(local, Version(case, failure, reproducer.published or reproducer), left_out, local_names)

    def kept_names(self, case: Case) -> list[str]:
        """Lists the user's names and strings in a case that is published."""
        in_files = (name for flag in file_flags(case.flags) for name in flag.private_names())
        return [*names.names_in(case.module), *names.strings_in(case.module), *in_files]

    def private(self, versions: Versions, file: str) -> list[PrivateRecord]:
        """Lists the user's values that are published with the module in `file`."""
        case, failure = versions.published.case, versions.published.failure
        absent = {weight["digest"] for weight in versions.left_out}
        private = (held for held in self.provenance.private(case) if not absent or held.data.digest not in absent)
        # A model has the same scalar in every layer.
        distinct = {(str(held), None if held.data.is_splat else held.data.digest): held for held in private}
        found = [
            PrivateRecord(file=file, what=str(held), values=1 if held.data.is_splat else held.data.array.size)
            for held in distinct.values()
        ]
        count = sum(comparison.expected.array.size for comparison in failure.comparisons)
        if count and (found or absent or failure.reference == ExpectedResults.NAME):
            found.append(PrivateRecord(file=file, what="the expected and the actual results", values=2 * count))
        return found


def _reproducer(target: Target, case: Case, failure: Failure) -> Commands:
    would_pass = "value" not in failure.signature.symptoms and not target.reproducer.compares_nans()
    expected = [] if would_pass else expected_of(failure)
    return target.reproducer.commands(case, failure.kind, failure.signature.phase, expected)
