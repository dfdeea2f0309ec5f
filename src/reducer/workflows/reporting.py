"""Turns what a reduction knows into the plain record of result.json."""

import platform
import sys
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from importlib import metadata

from reducer.analysis import values_table, wording
from reducer.analysis.identity import identity
from reducer.analysis.places import origin
from reducer.bundle.record import (
    FORMAT,
    TOOL,
    Record,
    Report,
    SignatureRecord,
    SizeRecord,
    SnippetRecord,
    Status,
    WrongResult,
)
from reducer.ir.case import Case
from reducer.ir.printer import printed
from reducer.oracle.flakiness import Rate
from reducer.oracle.interestingness import InterestingnessTest
from reducer.oracle.signature import Signature
from reducer.oracle.verdict import Failure
from reducer.reduction.order import size
from reducer.results import Size
from reducer.runtime import machine
from reducer.safe_text import printable, without_folders
from reducer.targets.base import Snippet
from reducer.workflows.packaging import Contents
from reducer.workflows.publication import Version
from reducer.workflows.session import Session

_COMMAND_CHARACTERS = 12_000
_DIAGNOSTIC_CHARACTERS = 5_000
_SHOWN_RESULTS = 3
_SHOWN_ORIGINS = 12


class Reporter:
    """Makes the records of one reduction. `earlier` is that of the run which it resumes."""

    def __init__(
        self,
        session: Session,
        test: InterestingnessTest,
        original: Case,
        earlier: Record | None,
        exceptions: Counter[str],
    ) -> None:
        self.session, self.test, self.exceptions = session, test, exceptions
        self.before = Size(**earlier["before"]) if earlier else size(original)
        self._earlier = (earlier["target_compiles"], earlier["seconds"]) if earlier else (0, 0.0)
        self._machine = {"os": platform.platform(), "cpu": machine.cpu_model(), **session.target.probe_hardware()}
        #: Set for the final result.
        self.snippet: Snippet | None = None
        self._stopped: tuple[int, float] | None = None

    def stop_counting(self) -> None:
        """Keeps later compiles and seconds, such as the explanation's, out of the record."""
        self._stopped = self.session.target.compiles, time.monotonic()

    def records(self, contents: Contents, status: Status, rate: Rate) -> tuple[Record, Record]:
        """Makes a bundle's local record, and the one that is published."""
        local = self._record(contents, contents.result.local, status, rate)
        published = _published(self._record(contents, contents.result.published, status, rate), contents)
        local["held"] = _signature_record(self.test.signature)
        if contents.result.left_out:
            local["left_out"] = contents.result.left_out
        return local, published

    def _record(self, contents: Contents, version: Version, status: Status, rate: Rate) -> Record:
        session, target, diagnosis = self.session, self.session.target, contents.diagnosis
        case, failure = version.case, version.failure
        compiles, now = self._stopped or (target.compiles, time.monotonic())
        seconds = self._earlier[1] + now - session.started
        busy = (span for tool in (target, *session.oracle.references.used) for span in tool.busy if span[0] < now)
        second = {"name": failure.second_reference, "opinion": failure.opinion.value}
        blame = diagnosis.blame_record(printed(case.module).elided_assembly) if diagnosis else None
        return Record(
            format=FORMAT,
            tool=TOOL,
            status=status,
            kind=failure.kind.value,
            signature=str(failure.signature),
            before=_size_record(self.before),
            after=_size_record(size(case)),
            target_compiles=self._earlier[0] + compiles,
            seconds=round(seconds, 2),
            own_seconds=round(max(seconds - _covered_seconds(busy), 0), 2),
            target=target.name,
            chip=target.probe().chip,
            device=target.probe().device,
            function=case.module.entry.name,
            flags=list(case.flags),
            run_flags=list(target.settings.run_flags),
            env=dict(target.settings.env),
            machine=self._machine,
            versions=self._versions(failure),
            reference=failure.reference or None,
            second_reference=second if failure.second_reference else None,
            rate={"failures": rate.failures, "runs": rate.runs},
            held=_signature_record(replace(self.test.signature, message=failure.signature.message)),
            notices=session.notices.texts,
            exceptions=dict(self.exceptions),
            explanation=diagnosis.explanation.record if diagnosis else None,
            blame=blame,
            workaround=diagnosis.workaround.record() if diagnosis and diagnosis.workaround else None,
            identity=identity(case, failure.signature, diagnosis.blame if diagnosis else None),
            signs_of_more=len(self.test.failures_of_cuts),
            secret_env=sorted(machine.private(target.settings.env)),
            report=self._report(contents, version, rate),
        )

    def _versions(self, failure: Failure) -> dict[str, str]:
        found = {
            **self.session.target.probe().versions,
            TOOL: metadata.version(TOOL),
            "python": platform.python_version(),
            "platform": f"{sys.platform} {platform.machine()}",
        }
        for reference in self.session.oracle.references.used:
            if reference.name in (failure.reference, failure.second_reference):
                found |= {
                    f"{reference.name} reference: {name}": text for name, text in reference.probe().versions.items()
                }
        return found

    def _report(self, contents: Contents, version: Version, rate: Rate) -> Report:
        session, diagnosis, (case, failure, reproducer) = self.session, contents.diagnosis, version
        private, kept_names = contents.private
        name, chip = session.target.name, session.target.probe().chip
        is_short = len(reproducer.pasteable) <= _COMMAND_CHARACTERS and not contents.result.left_out
        ops = (op for op in case.module.body.ops if op.location and not op.is_constant)
        where = name if chip in (None, "host", "generic") else f"{name} {chip}"
        snippet = SnippetRecord(framework=self.snippet.framework, source=self.snippet.source) if self.snippet else None
        for test in (test for test in diagnosis.tests if test.snippet) if diagnosis else ():
            if len(test.snippet) <= _COMMAND_CHARACTERS:
                snippet = SnippetRecord(framework="JAX", source=printable(test.snippet), fails=True)
        return Report(
            title=printable(wording.title(case.module, failure, where, diagnosis.blame if diagnosis else None)),
            summary=printable(wording.account(failure, name, rate)),
            diagnostics=printable(_shortened(failure.diagnostics)),
            timeout=session.timeout,
            results=[_wrong_result(failure, position) for position in list(failure.wrong)[:_SHOWN_RESULTS]],
            commands=printable(reproducer.pasteable) if is_short else "sh repro.sh",
            commands_need_attachment=reproducer.needs_attachment or not is_short,
            origins=list(dict.fromkeys(f"{op.name}: {origin(op)}" for op in ops))[:_SHOWN_ORIGINS],
            snippet=snippet,
            environment=printable(diagnosis.environment) if diagnosis else "",
            notes=list(map(printable, session.notices.public_texts)),
            private_values=sum(item["values"] for item in private),
            private=private,
            private_names=kept_names,
            weights_left_out=len(contents.result.left_out),
        )


def _published(record: Record, contents: Contents) -> Record:
    """Takes out of a published finding's record what is only for the user."""
    publisher, report = contents.publisher, record["report"]
    record |= {"env": machine.portable(record["env"]), "notices": report["notes"]}
    report["origins"] = []
    if (workaround := record["workaround"]) and workaround["passes"] is False:
        # The account of the other failure is about the user's whole module.
        workaround["outcome"] = workaround["outcome"].partition(": ")[0]
    if blame := record["blame"]:
        blame["diff"] = publisher.redactor.code(blame["diff"], contents.result.local_names)
    published: Record = publisher.redactor.fields(record)
    return published


def _shortened(diagnostics: str) -> str:
    """The start of the diagnostics, without the folders of the paths in them."""
    lines = (wording.shortened(line, 400) for line in diagnostics.strip().splitlines()[:40])
    return without_folders("\n".join(lines))[:_DIAGNOSTIC_CHARACTERS]


def _wrong_result(failure: Failure, position: int) -> WrongResult:
    comparison = failure.comparisons[position]
    return WrongResult(position=position, rows=values_table.rows(comparison), map=values_table.wrong_map(comparison))


def _size_record(found: Size) -> SizeRecord:
    return SizeRecord(ops=found.ops, elements=found.elements)


def _signature_record(signature: Signature) -> SignatureRecord:
    return SignatureRecord(
        kind=signature.kind.value,
        phase=signature.phase,
        signal=signature.signal,
        message=signature.message,
        symptoms=signature.broad_symptoms,
        exact_symptoms=sorted(signature.symptoms),
    )


def _covered_seconds(spans: Iterable[tuple[float, float]]) -> float:
    """For how long at least one of the spans was going on."""
    total, reached = 0.0, 0.0
    for start, end in sorted(spans):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total
