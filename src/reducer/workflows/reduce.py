"""The main job: from a failing module to a confirmed bundle."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from reducer import strictness
from reducer.analysis import explanation
from reducer.analysis.blame import UNKNOWN, Blamer
from reducer.bundle.record import Record, Status
from reducer.bundle.storage import WORKAROUND_MODULE, Bundle
from reducer.errors import BadInput, NothingToReduce
from reducer.events import Events
from reducer.ir.case import Case
from reducer.languages import registry as languages
from reducer.oracle.control import Control, SetupBroke
from reducer.oracle.flakiness import Rate
from reducer.oracle.haste import Haste
from reducer.oracle.interestingness import InterestingnessTest
from reducer.oracle.verdict import Failure, Passed
from reducer.reduction import passes
from reducer.reduction.driver import Search
from reducer.reduction.interestingness import Finding
from reducer.reduction.order import size
from reducer.reduction.passes import shapes
from reducer.reduction.passes.base import Pass
from reducer.reduction.race import OutOfTime
from reducer.runtime.attempt import Attempt
from reducer.runtime.workspace import Workspace
from reducer.workflows import holding, regression, weights, workaround
from reducer.workflows.confirm import confirm
from reducer.workflows.diagnosis import Diagnosis
from reducer.workflows.history import History
from reducer.workflows.initial_cases import choose_shapes, initial_cases
from reducer.workflows.preprocess import ReprintPasses, preprocess
from reducer.workflows.rehearsal import rehearse
from reducer.workflows.reproduce import Reproduction, reproduce, why_it_passes
from reducer.workflows.requests import Request
from reducer.workflows.resume import Journal
from reducer.workflows.session import Session, open_session

#: A form as found that is larger than this is left out of the bundle.
_AS_FOUND_ELEMENTS = 1 << 20


@dataclass(frozen=True)
class Reduction:
    """A finished reduction: its smallest case, and the record that its bundle holds."""

    case: Case
    failure: Failure
    record: Record
    history: History
    diagnosis: Diagnosis | None

    def with_workaround(self, whole: Case, is_whole: bool = True) -> "Reduction":
        """Looks for a way around the bug that holds for the whole module, and saves it in the bundle.

        Where `is_whole` is false, the module lacks the ops that other bugs strike.
        """
        history, found = self.history, None
        if self.diagnosis is None:
            return self
        history.session.events.doing("looking for a workaround")
        with strictness.survivable("the search for a workaround"):
            if any(value.type.dynamic for value in whole.module.values()):
                whole = history.test.contexts.sized(whole, Attempt(history.session.timeout))
            timeout = min(history.test.timeout, history.session.timeout)
            found = workaround.find(
                history.session,
                self.diagnosis.as_found or history.first_cut,
                self.diagnosis.blame,
                whole,
                timeout,
                history.test.first_seconds,
                is_whole,
            )
        if found is None:
            return self
        if found.changed and weights.are_constants_heavy(history.session, found.changed):
            history.session.notices.add(
                f"your weights are too large to copy, so {WORKAROUND_MODULE} takes them as its last arguments",
                is_local=True,
            )
            found = replace(found, changed=weights.as_arguments(history.session, found.changed))
        diagnosis = replace(self.diagnosis, workaround=found)
        return replace(
            self,
            diagnosis=diagnosis,
            record=history.save(history.best, "reduced", Rate(**self.record["rate"]), diagnosis),
        )


def reduce(request: Request, output: Path, events: Events, warm: Workspace | None = None) -> Reduction:
    """Reduces a module into a bundle. Raises `NothingToReduce`, `BadInput` or `CannotJudge`."""
    passes.check_names(languages.all_passes(), request.options.passes)
    if request.options.all or request.options.known:
        raise BadInput("--known needs --all or triage; in Python, call reduce_all")
    read_from = [path for path in (request.module, request.inputs, request.expected) if isinstance(path, Path)]
    with (
        Workspace(warm) as workspace,
        Bundle(output, workspace, read_from) as bundle,
        strictness.counting_exceptions() as exceptions,
    ):
        session = open_session(request, workspace, events)
        journal = Journal(session, bundle)
        found = (journal.resume() if request.options.resume else None) or reproduce(session, will_reduce=True)
        if isinstance(found, Passed):
            raise NothingToReduce(why_it_passes(session, found))
        reduction = reduce_failure(session, found, journal, exceptions)
        if not journal.earlier:
            return reduction.with_workaround(found.part_of or reduction.history.findings[0].case)
        # What a resumed run starts from is not the whole module.
        sizes = choose_shapes(session) if reduction.diagnosis else None
        return reduction if sizes is None else reduction.with_workaround(next(initial_cases(session, sizes))[1])


def reduce_failure(session: Session, found: Reproduction, journal: Journal, exceptions: Counter[str]) -> Reduction:
    """Reduces one failure. However that ends, the bundle holds the best result so far, unless it is no bug."""
    finding, bundle = found.finding, journal.bundle
    control = (
        None if session.target.is_command else Control(session.target, finding.case, found.signature, session.timeout)
    )
    test = InterestingnessTest(session.oracle, found.signature, session.timeout, found.seconds, found.rate, control)
    test.rejected, test.on_rejected = journal.rejected, journal.note_rejected
    session.events.fact(found.account(session.target.name))
    session.events.reached(str(size(found.whole)))
    if found.part_of:
        session.events.reached(str(size(finding.case)), "suspects")
    history = History(session, test, journal, finding, found.whole, exceptions)
    test.measure_rate(finding, found.source)
    if test.rate.is_flaky:
        session.notices.add(f"the failure is flaky: it showed in {test.rate}, so each candidate is run repeatedly")
    try:
        history.checkpoint()
        blamer = Blamer(session.oracle, Attempt(session.timeout), session.jobs)
        return _finish(history, _shrink(found, history, blamer), blamer, exceptions)
    except (NothingToReduce, ReprintPasses):
        bundle.discard()
        raise
    except BaseException as error:
        # If this fails too, the last saved bundle is still whole.
        with suppress(Exception):
            if isinstance(error, SetupBroke):
                journal.retract_since(error.last_worked)
            history.save(history.surely_failing, "interrupted")
        if bundle.is_saved:
            error.add_note(f"The best result so far is in {bundle.given}; --resume goes on from it.")
        raise


def _shrink(found: Reproduction, history: History, blamer: Blamer) -> Status:
    session, test = history.session, history.test
    chosen = passes.selected(passes.pipeline(found.finding.case.module.language.passes), session.options.passes)
    try:
        _first_search(found, history, chosen)
        if not history.prove_or_step_back():
            _search(history, history.best, chosen)
        if test.rate.is_flaky:
            # A candidate may have passed by luck.
            test.rejected.clear()
            _search(history, history.best, chosen)
        holding.hold_the_bug(history, blamer, lambda: _search(history, history.best, chosen))
    except OutOfTime:
        history.prove_or_step_back()
        return "out-of-time"
    return "reduced"


def _first_search(found: Reproduction, history: History, chosen: Sequence[Pass]) -> None:
    """Searches with every shortcut, so its last gains may be provisional."""
    test = history.test
    test.defers_repeats = True
    try:
        preprocess(found, history, chosen, partial(_search, history))
        if test.haste:
            _search_in_haste(history, test.haste, chosen)
        else:
            rehearse(history, chosen)
            _search(history, history.best, chosen)
    finally:
        test.defers_repeats = False


def _search(history: History, start: Finding[Failure], chosen: Sequence[Pass]) -> None:
    session, test, keep_signature = history.session, history.test, history.session.options.keep_signature
    Search(start, test, chosen, session.jobs, session.deadline, keep_signature, session.events.doing, history.add).run()


def _search_in_haste(history: History, haste: Haste, chosen: Sequence[Pass]) -> None:
    """Leaves the sizes for last, as their gains are waited out in full and so prove all before them."""
    while True:
        _search(history, history.best, [step for step in chosen if step.edits is not shapes.sizes])
        _search(history, history.best, chosen)
        if history.prove_or_step_back():
            return
        haste.relax()


def _finish(history: History, status: Status, blamer: Blamer, exceptions: Counter[str]) -> Reduction:
    session, test = history.session, history.test
    if count := len(test.unanswered):
        session.notices.add(f"{count} candidates could not be judged, and --resume tries them again", is_local=True)
    test.end_shortcuts()
    if status == "reduced":
        history.publisher.weight_limit = weights.FINISHED_BYTES
    session.events.doing("replacing your names and values")
    with strictness.survivable("the replacement of names and values"):
        history.anonymise(is_hurried=status != "reduced")
    session.events.doing("confirming")
    rate = confirm(history)
    history.forget_unread_inputs()
    history.reporter.stop_counting()
    if not session.target.gives_verdict:
        with strictness.survivable("the snippet"):
            history.reporter.snippet = session.oracle.references.snippet(history.best.case, test.contexts.attempt)
    # Its files would repeat the weights that the bundle leaves out.
    explains = session.options.explain and status == "reduced" and not history.publisher.is_heavy(history.best.case)
    diagnosis = _diagnose(history, blamer) if explains else None
    if exceptions:
        session.notices.add(strictness.summary(exceptions), is_local=True)
    return Reduction(
        history.best.case, history.best.failure, history.save(history.best, status, rate, diagnosis), history, diagnosis
    )


def _diagnose(history: History, blamer: Blamer) -> Diagnosis:
    session, test, best, reporter = history.session, history.test, history.best, history.reporter
    session.events.doing("looking for the guilty pass")
    start, blame, tests, backtrace, environment = time.monotonic(), UNKNOWN, [], "", ""
    with strictness.survivable("the search for the guilty pass"):
        blame = blamer.blame(best)
    seconds = time.monotonic() - start + history.seconds_holding
    session.events.doing("explaining")
    as_found = holding.as_found(history)
    original = explanation.Original(session.source.module, reporter.before.ops, as_found, bool(blame.cures))
    explained = explanation.explain(best, test, original, session.jobs)
    with strictness.survivable("the regression tests"):
        tests = regression.failing_tests(best, blame, blamer, test)
        backtrace = regression.backtrace(best, session.target, history.journal.bundle, blamer.attempt)
        environment = blamer.inspector.environment()
    is_small = size(as_found.case).elements <= max(_AS_FOUND_ELEMENTS, size(best.case).elements)
    is_public = is_small and not history.publisher.is_heavy(as_found.case) and holding.tells_no_more(history, as_found)
    return Diagnosis(
        explained,
        blame,
        blamer.inspector.suffix,
        as_found if is_public else None,
        tests,
        backtrace,
        environment,
        seconds,
    )
