"""The main job: from a failing module to a confirmed bundle."""

import difflib
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from reducer.backends.workspace import Workspace
from reducer.dialects.order import order, size
from reducer.errors import BadInput, CannotJudge, NothingToReduce
from reducer.ir.case import Case
from reducer.jobs import first_look, resuming
from reducer.jobs.checking import passes
from reducer.jobs.first_look import Finding, FirstLook
from reducer.jobs.listener import Listener
from reducer.jobs.opening import Opening
from reducer.jobs.setup import Request, Setup
from reducer.oracle import flakiness
from reducer.oracle.control import Control, SetupBroke
from reducer.oracle.holding import Held
from reducer.oracle.references import PATIENT_SECONDS
from reducer.oracle.verdict import Failure, Opinion
from reducer.passes import PASSES
from reducer.passes.base import Pass
from reducer.report import explanation, script
from reducer.report.bundle import Bundle
from reducer.report.report import Report
from reducer.report.wording import account
from reducer.search.driver import Search, Step
from reducer.search.race import OutOfTime
from reducer.search.real_judge import RealJudge

#: A case with more data than this is slow to write, so it is saved at most once a minute.
_HEAVY_ELEMENTS = 1 << 24
_HEAVY_INTERVAL = 60
#: Wrong values can come from memory that differs from run to run, so the bundle's script must fail repeatedly.
_CONFIRMATIONS = 2


def reduce(request: Request, output: Path, listener: Listener, warm: Workspace | None = None) -> Report:
    chosen = chosen_passes(request.options.passes)
    with Workspace(warm) as workspace:
        read_from = [path for path in (request.module, request.inputs) if isinstance(path, Path)]
        bundle = Bundle(output, workspace, read_from)
        setup = Setup(request, workspace, listener)
        return _Reduction(setup, bundle).run(chosen)


def chosen_passes(names: tuple[str, ...]) -> Mapping[str, Pass]:
    for name in names:
        if name not in PASSES:
            near = difflib.get_close_matches(name, PASSES, 1)
            raise BadInput(f"unknown pass {name}; {f'did you mean {near[0]}?' if near else 'see --list-passes'}")
    return {name: PASSES[name] for name in names or PASSES}


class _ReprintPasses(CannotJudge):
    """What has been saved is then no reproducer."""


class _Reduction:
    def __init__(self, setup: Setup, bundle: Bundle) -> None:
        self.setup, self.bundle, self.listener = setup, bundle, setup.listener
        self.state = resuming.State(setup, bundle)
        found = self.state.resumed() if setup.options.resume else None
        self.finding = found or self._first_look()
        signature = self.state.signature or self.finding.failure.signature
        self.control = (
            Control(setup.target, self.finding.case, signature, setup.timeout) if setup.options.target else None
        )
        if self.control and found:
            self.control.require()
        self.held = Held(
            setup.oracle,
            signature,
            setup.timeout,
            self.finding.seconds,
            self.finding.rate,
            self._on_other_failure,
            self.control,
        )
        self.judge = RealJudge(self.held)
        self.other_failures: dict[str, tuple[Case, Failure]] = {}
        self.listener.fact(account(self.finding.failure, setup.target.name, self.finding.rate))
        self.listener.reached(str(size(self.finding.case)))
        self.history = [Step(self.judge.sized(self.finding.case, self.judge.attempt), self.finding.failure)]
        self.saved_at = time.monotonic()

    def _first_look(self) -> Finding:
        found = FirstLook(self.setup, will_reduce=True).find()
        if not isinstance(found, Finding):
            raise NothingToReduce(passes(found.excuse, self.setup))
        return found

    def run(self, chosen: Mapping[str, Pass]) -> Report:
        opening = Opening(self.setup, self.finding, self.judge)
        opening.measure_rate()
        try:
            self._checkpoint()
            try:
                self._open(opening, chosen)
                self._search(self.history[-1], chosen)
                if self.held.rate.is_flaky:
                    # A candidate may have passed by luck.
                    self.state.rejected.clear()
                    self._search(self.history[-1], chosen)
            except OutOfTime:
                return self._finish("out-of-time")
            return self._finish("reduced")
        except (NothingToReduce, _ReprintPasses):
            self.bundle.discard()
            raise
        except BaseException as error:
            if isinstance(error, SetupBroke):
                self.state.retract_since(error.last_worked)
            self.bundle.try_to_save(self._report(self.history[-1], "interrupted"), self.state.header)
            if self.bundle.is_saved:
                error.add_note(f"The best result so far is in {self.bundle.given}; --resume goes on from it.")
            raise

    def _open(self, opening: Opening, chosen: Mapping[str, Pass]) -> None:
        """Compiles of the whole model cost most. A suspect that fails alone makes any more of them needless."""
        first = self.history[0]
        may_lighten = {"inline", "weights", "suspects"} <= chosen.keys() and not self.setup.options.keep_signature
        light = opening.lightened(first) if may_lighten else None
        if light:
            self._search(light, {"suspects": chosen["suspects"]})
        if len(self.history) > 1:
            return
        if light and light.case != first.case and opening.fails(light):
            self._on_gain("inline", light)
        elif self.finding.source and not opening.fails(first):
            raise _ReprintPasses("the file fails as it is written, but our reprint of it does not")

    def _search(self, start: Step[Failure], passes: Mapping[str, Pass]) -> None:
        options = self.setup.options
        Search(
            start,
            self.judge,
            passes,
            jobs=self.setup.jobs,
            deadline=options.max_time and self.setup.started + options.max_time,
            keep_signature=options.keep_signature,
            rejected=self.state.rejected,
            on_pass=self.listener.doing,
            on_gain=self._on_gain,
            on_rejected=self.state.note_rejected,
        ).run()

    def _on_gain(self, name: str, step: Step[Failure]) -> None:
        self.setup.oracle.recorder.forget(self.history[-1].case)
        # With the same ops, the time may be that of a cached compile.
        if size(step.case).ops < size(self.history[-1].case).ops:
            self.held.follow(step.evidence.seconds)
        self.history.append(step)
        self.listener.reached(str(size(step.case)), name)
        self._checkpoint()

    def _checkpoint(self) -> None:
        step = self.history[-1]
        if size(step.case).elements < _HEAVY_ELEMENTS or time.monotonic() - self.saved_at > _HEAVY_INTERVAL:
            self.bundle.save(self._report(step, "interrupted"), self.state.header)
            self.saved_at = time.monotonic()

    def _on_other_failure(self, case: Case, failure: Failure) -> None:
        name = f"{failure.kind}: {failure.signature}"
        if name not in self.other_failures or order(case) < order(self.other_failures[name][0]):
            self.other_failures[name] = case, failure

    def _report(self, step: Step[Failure], status: str) -> Report:
        setup, earlier = self.setup, self.state.earlier
        return Report(
            case=step.case,
            failure=step.evidence,
            held=self.held.signature,
            status=status,
            original=self.finding.case,
            before=self.state.before or size(self.finding.case),
            target=setup.target,
            references=setup.references.used,
            options=setup.options,
            timeout=setup.timeout,
            inputs_are_the_users=setup.request.inputs is not None,
            rate=self.held.rate,
            compiles=earlier.get("target_compiles", 0) + setup.target.compiles,
            seconds=earlier.get("seconds", 0) + time.monotonic() - setup.started,
            started=setup.started,
            notices=tuple(setup.notices),
            other_failures=tuple(self.other_failures.values()),
        )

    def _finish(self, status: str) -> Report:
        self.listener.doing("confirming")
        if count := len(self.judge.unanswered):
            self.setup.notice(f"{count} candidates could not be judged, and --resume tries them again")
        report = self._confirmed(status)
        if self.setup.options.explain and status == "reduced":
            self.listener.doing("explaining")
            explained = explanation.explain(
                report, self.held, self.setup.workspace, self.setup.jobs, self.setup.source.module
            )
            report = replace(report, explanation=explained)
        self.bundle.save(report, self.state.header)
        return report

    def _confirmed(self, status: str) -> Report:
        """The last case that a second reference does not dispute, and whose own script shows the failure."""
        disputed = None
        for back in _steps_back(len(self.history)):
            step = self._with_second_opinion(self.history[back])
            if step.evidence.opinion is Opinion.SIDES_WITH_TARGET:
                disputed = first_look.reference_looks_wrong(step.evidence, self.setup.target.name)
                continue
            if disputed and step.evidence.opinion is not Opinion.AGREES:
                continue
            report = self._report(step, status)
            self.bundle.save(replace(report, status="interrupted"), self.state.header)
            rate = self._script_rate(report)
            if self.control:
                self.control.repeat_if_due(after_failure=True)
            if rate.failures if self.held.rate.is_flaky else not rate.is_flaky:
                if disputed:
                    self.setup.notice(
                        f"on a smaller case {disputed}; this is the last one on which the references agree"
                    )
                elif back < len(self.history) - 1:
                    self.setup.notice("a smaller case did not fail in its own repro.sh; this is the last one that does")
                if step.evidence.opinion is Opinion.DIFFERS:
                    self.setup.notice(first_look.all_three_differ(step.evidence, self.setup.target.name))
                self.history = [*self.history[:back], step]
                return replace(self._report(step, status), rate=rate if self.held.rate.is_flaky else self.held.rate)
        if disputed:
            raise NothingToReduce(disputed)
        raise CannotJudge("the failure does not show in the bundle's own repro.sh, not even for the original module")

    def _with_second_opinion(self, step: Step[Failure]) -> Step[Failure]:
        if step.evidence.kind != "mismatch" or step.evidence.opinion is not Opinion.NONE:
            return step
        return Step(
            step.case,
            self.setup.oracle.with_second_opinion(step.case, step.evidence, self.judge.attempt, PATIENT_SECONDS),
        )

    def _script_rate(self, report: Report) -> flakiness.Rate:
        is_flaky = self.held.rate.is_flaky
        runs = (
            self.held.rate.runs_to_show(6)
            if is_flaky
            else _CONFIRMATIONS
            if report.failure.kind in ("mismatch", "run-crash")
            else 1
        )
        statuses = [
            script.run(self.bundle.folder, report.target, self.setup.workspace, 3 * self.setup.timeout)
            for _ in range(runs)
        ]
        return flakiness.Rate(statuses.count(1), runs)


def _steps_back(count: int) -> list[int]:
    """The last few steps one by one, then in growing strides, and always the first."""
    distances = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64)
    return list(dict.fromkeys([*(count - 1 - distance for distance in distances if distance < count), 0]))
