"""Turns what a reduction knows into the plain record of result.json."""

import platform
import sys
import time
from collections import Counter
from collections.abc import Iterable
from importlib.metadata import version

from reducer.analysis import privacy, values_table, wording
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
from reducer.reduction.interestingness import Finding
from reducer.reduction.order import size
from reducer.results import Size
from reducer.runtime import machine
from reducer.safe_text import anonymous, is_secret, printable, secrets, without_folders
from reducer.targets.base import Snippet
from reducer.targets.reproducer import Reproducer
from reducer.workflows.diagnosis import Diagnosis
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
        self.session, self.test, self.original, self.exceptions = session, test, original, exceptions
        self.before = Size(**earlier["before"]) if earlier else size(original)
        self._earlier = (earlier["target_compiles"], earlier["seconds"]) if earlier else (0, 0.0)
        self._machine = {"os": platform.platform(), "cpu": machine.cpu_model(), **session.target.probe_hardware()}
        #: Set for the final result.
        self.snippet: Snippet | None = None
        self._stopped: tuple[int, float] | None = None

    def stop_counting(self) -> None:
        """Keeps later compiles and seconds, such as the explanation's, out of the record."""
        self._stopped = self.session.target.compiles, time.monotonic()

    def record(
        self,
        finding: Finding[Failure],
        reproducer: Reproducer,
        status: Status,
        rate: Rate,
        diagnosis: Diagnosis | None,
    ) -> Record:
        """Makes the record for a finding."""
        session, target, case, failure = self.session, self.session.target, finding.case, finding.failure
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
            env={name: value for name, value in target.settings.env.items() if not is_secret(name, value)},
            machine=self._machine,
            versions=self._versions(failure),
            reference=failure.reference or None,
            second_reference=second if failure.second_reference else None,
            rate={"failures": rate.failures, "runs": rate.runs},
            held=_signature_record(self.test.signature),
            notices=session.notices.texts,
            exceptions=dict(self.exceptions),
            explanation=diagnosis.explanation.record if diagnosis else None,
            blame=blame,
            workaround=diagnosis.workaround.record() if diagnosis and diagnosis.workaround else None,
            identity=identity(case, failure.signature, diagnosis.blame if diagnosis else None),
            signs_of_more=len(self.test.failures_of_cuts),
            secret_env=sorted(secrets(target.settings.env)),
            report=self._report(finding, reproducer, rate, diagnosis),
        )

    def private_values(self, case: Case) -> int:
        """Counts the values of a case that may be the user's own."""
        return privacy.private_values(case, self.original, self.session.request.inputs is not None)

    def _versions(self, failure: Failure) -> dict[str, str]:
        found = {
            **self.session.target.probe().versions,
            TOOL: version(TOOL),
            "python": platform.python_version(),
            "platform": f"{sys.platform} {platform.machine()}",
        }
        for reference in self.session.oracle.references.used:
            if reference.name in (failure.reference, failure.second_reference):
                found |= {
                    f"{reference.name} reference: {name}": text for name, text in reference.probe().versions.items()
                }
        return found

    def _report(
        self, finding: Finding[Failure], reproducer: Reproducer, rate: Rate, diagnosis: Diagnosis | None
    ) -> Report:
        session, case, failure = self.session, finding.case, finding.failure
        name, chip = session.target.name, session.target.probe().chip
        is_short = len(reproducer.pasteable) <= _COMMAND_CHARACTERS
        ops = (op for op in case.module.body.ops if op.location and not op.is_constant)
        where = name if chip in (None, "host", "generic") else f"{name} {chip}"
        snippet = SnippetRecord(framework=self.snippet.framework, source=self.snippet.source) if self.snippet else None
        for test in (test for test in diagnosis.tests if test.snippet) if diagnosis else ():
            if len(test.snippet) <= _COMMAND_CHARACTERS:
                snippet = SnippetRecord(framework="JAX", source=_public(test.snippet), fails=True)
        return Report(
            title=_public(wording.title(case.module, failure, where, diagnosis.blame if diagnosis else None)),
            summary=_public(wording.account(failure, name, rate)),
            diagnostics=_public(_shortened(failure.diagnostics)),
            timeout=session.timeout,
            results=[_wrong_result(failure, position) for position in list(failure.wrong)[:_SHOWN_RESULTS]],
            commands=_public(reproducer.pasteable) if is_short else "sh repro.sh",
            commands_need_attachment=reproducer.needs_attachment or not is_short,
            origins=list(dict.fromkeys(f"{op.name}: {origin(op)}" for op in ops))[:_SHOWN_ORIGINS],
            snippet=snippet,
            environment=_public(diagnosis.environment) if diagnosis else "",
            notes=list(map(_public, session.notices.public_texts)),
            private_values=self.private_values(case),
        )


def _public(text: str) -> str:
    return anonymous(printable(text))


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
