"""The search for the smallest case that shows one bug."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from reducer.bug.bug import Bug, Cause
from reducer.bug.interestingness import Answer, InterestingnessTest
from reducer.bug.other_failures import OtherFailures
from reducer.bug.pass_context import PassContexts
from reducer.bug.preprocess import preprocess
from reducer.bug.proxies import proxies_for
from reducer.bug.rejections import Cache, RejectionLog
from reducer.bug.reproduction import Reproduction
from reducer.ir import Case
from reducer.oracle.control import Control
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding, Test, Uninteresting
from reducer.reduction.passes.base import Pass, PassContext
from reducer.reduction.proxies import confirming_if_cut_short, reduce_with
from reducer.reduction.race import OutOfTime
from reducer.reduction.search import SearchOptions, search
from reducer.reduction.trail import Check, Step, Trail
from reducer.runtime.attempt import Attempt, Cancellation
from reducer.session.session import Session


class CheckedTest:
    """Wraps a test, and puts what that accepts to a further check."""

    def __init__(self, inner: "InterestingnessTest | CheckedTest", check: Check[Failure]) -> None:
        self._inner, self._check = inner, check
        self.rejected: Cache = Cache(RejectionLog(), inner.rejected.key, inherited=inner.rejected)

    def __call__(
        self, candidate: Case, best: Finding[Failure], keeps_values: bool, cancellation: Cancellation
    ) -> Answer:
        """Judges a candidate."""
        answer = self._inner(candidate, best, keeps_values, cancellation)
        if not isinstance(answer, Finding):
            return answer
        return self._check(answer) or Uninteresting("it does not hold up under a further check")

    def context(self, best: Finding[Failure]) -> PassContext:
        """Tells the passes what is known of the best case."""
        return self._inner.context(best)


class BugSearch:
    """Owns one bug's trail, and makes its tests. `on_step` hears of each accepted step."""

    def __init__(
        self,
        session: Session,
        found: Reproduction,
        passes: Sequence[Pass],
        log: RejectionLog,
        on_step: Callable[[Step[Failure]], None] = lambda step: None,
    ) -> None:
        self.session, self.other_failures, self.is_out_of_time = session, OtherFailures(), False
        self._found, self._passes, self._log, self._on_step = found, passes, log, on_step
        self._options = SearchOptions(
            session.jobs, session.deadline, session.options.keep_signature, session.events.doing
        )
        case, bug, target = found.finding.case, found.bug, session.target
        self._control = None if target.is_command else Control(target, case, bug.signature, session.timeout)
        self._contexts = PassContexts(session.oracle, bug.signature.phase, Attempt(session.timeout))
        self._checks: list[Check[Failure]] = []
        #: The test of the bug as it is now known, without the further checks.
        self.real = self._test_of(bug, log)
        first = Finding(self._contexts.sized(case, self._contexts.attempt), found.finding.failure)
        self.trail = Trail(first, self._note)

    @property
    def bug(self) -> Bug:
        """The bug as it is now known."""
        return self.real.bug

    @property
    def test(self) -> Test[Failure]:
        """The real test, with each check that has sent the search back."""
        test: InterestingnessTest | CheckedTest = self.real
        for check in self._checks:
            test = CheckedTest(test, check)
        return test

    def run(self) -> None:
        """Searches until no pass gets any further, or until time is out."""
        with self._until_the_deadline():
            proxies = list(proxies_for(self.real, self.trail.best.case))
            with confirming_if_cut_short(self.trail, self.real):
                preprocess(self._found, self.trail, self.real, proxies, self._passes, self._options)
            reduce_with(self.trail, proxies, self.real, self._passes, self._options)
            if self.bug.rate.is_flaky:
                # A candidate may have passed by luck.
                self.real = self._test_of(self.bug, RejectionLog())
                search(self.trail, self.real, self._passes, self._options)
            while self._widen():
                reduce_with(
                    self.trail, proxies_for(self.real, self.trail.best.case), self.real, self._passes, self._options
                )

    def require(self, check: Check[Failure], cause: Cause | None = None) -> bool:
        """Rewinds to the last step that a check accepts and, if that is not the best, searches on under the check.

        Says whether any step is accepted. With `cause`, the bug has that cause from now on.
        """
        best = self.trail.best
        if (kept := self.trail.rewind_to_last(check)) is None:
            return False
        if kept.case != best.case:
            self._checks.append(check)
            if cause:
                self.real = self._test_of(replace(self.bug, cause=cause), self._log)
            with self._until_the_deadline():
                search(self.trail, self.test, self._passes, self._options)
                while self._widen():
                    search(self.trail, self.test, self._passes, self._options)
        return True

    def reject_as_another_bug(self, reason: str, check: Check[Failure], cause: Cause | None = None) -> None:
        """Keeps the best case, which a check rejects, as a find; and goes on with the first bug under that check."""
        slipped = self.trail.best
        if self.require(check, cause):
            self.other_failures.add(slipped, "another cause")
            self.session.notices.add(
                f"a smaller case had another cause ({reason}), so the search went back; see the other failures",
                is_local=True,
            )

    def _test_of(self, bug: Bug, log: RejectionLog) -> InterestingnessTest:
        oracle, timeout = self.session.oracle, self.session.timeout
        return InterestingnessTest(bug, oracle, timeout, self._contexts, log, self.other_failures, self._control)

    def _widen(self) -> bool:
        """Gives the bug the symptoms that it has been seen to have. Says whether any is new."""
        symptoms = frozenset[str]().union(*(step.finding.failure.signature.symptoms for step in self.trail.steps))
        # The subgraph has no op to spare, so a part of it that still has wrong values has the same bug.
        if "value" in symptoms and self.other_failures.hides_non_finites(self.trail.extracted_subgraph.case):
            symptoms |= {"non-finite"}
        if (wider := self.bug.widened(symptoms)) == self.bug:
            return False
        self.real = self._test_of(wider, self._log)
        return True

    @contextmanager
    def _until_the_deadline(self) -> Iterator[None]:
        try:
            yield
        except OutOfTime:
            self.is_out_of_time = True

    def _note(self, step: Step[Failure]) -> None:
        if (before := self.trail.steps[-2].finding.case) != step.finding.case:
            self.session.oracle.recorder.forget(before)
        self._on_step(step)
