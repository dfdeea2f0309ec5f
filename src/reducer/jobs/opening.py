"""The step from the user's own file to a case that the search can start from."""

from dataclasses import replace

from reducer.backends.base import Attempt
from reducer.errors import CannotJudge
from reducer.jobs.first_look import Finding
from reducer.jobs.setup import Setup
from reducer.oracle import flakiness
from reducer.oracle.verdict import Failure
from reducer.search.driver import Step
from reducer.search.real_judge import RealJudge

#: For finding out whether a failure that looks steady is so.
_REPEAT_SECONDS = 10


class Opening:
    def __init__(self, setup: Setup, finding: Finding, judge: RealJudge) -> None:
        self.setup, self.finding, self.judge, self.held = setup, finding, judge, judge.held
        self.attempt = Attempt(setup.timeout)
        #: A hang takes too long to repeat, and a compiler's own error message is not flaky.
        self.is_steady = self.held.signature.kind == "hang" or (
            self.held.signature.kind == "compile-error" and setup.target.caches_compiles
        )

    def measure_rate(self) -> None:
        if self.is_steady:
            return
        case, failure = self.finding.case, self.finding.failure
        attempt = replace(self.attempt, source=self.finding.source, fresh=failure.signature.phase == "compile")
        rate = flakiness.measure(lambda: self.held.recurs(case, failure, attempt), self.finding.rate, _REPEAT_SECONDS)
        if rate.failures == 1 and rate.is_flaky:
            raise CannotJudge(f"it failed once, and not again in {rate.runs - 1} runs")
        if rate.is_flaky:
            self.setup.notice(f"the failure is flaky: it showed in {rate}, so each candidate is run repeatedly")
        self.held.rate = rate

    def lightened(self, first: Step[Failure]) -> Step[Failure]:
        """A place to look for suspects. It need not fail itself: only a case that does fail is ever kept."""
        case = self.judge.sized(self.finding.case.light, self.attempt)
        if first.evidence.kind == "compile-error":
            # The diagnostics must name the lines of this text.
            again = self.setup.oracle.judge(case, self.attempt, self.held.signature)
            if isinstance(again, Failure) and self.held.signature.covers(again.signature):
                return Step(case, again)
        return Step(case, first.evidence)

    def fails(self, step: Step[Failure]) -> bool:
        """For another text of the same computation, so that only the target need be asked."""
        attempt = replace(self.attempt, fresh=not self.is_steady)
        runs = self.held.rate.runs_to_show(8) if self.held.rate.is_flaky else 1
        return any(self.held.recurs(step.case, step.evidence, attempt) for _ in range(runs))
