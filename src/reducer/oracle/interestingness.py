"""The one interestingness test: whether a case still shows one particular bug."""

import copy
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from reducer.errors import CannotJudge
from reducer.failure_kind import FailureKind
from reducer.ir.case import Case
from reducer.ir.data import Data, wide
from reducer.ir.printer import printed
from reducer.ir.types import Array
from reducer.oracle import flakiness
from reducer.oracle.comparison import Comparison, any_wrong
from reducer.oracle.control import Control, SetupBroke
from reducer.oracle.flakiness import Rate, Steadiness
from reducer.oracle.haste import Haste
from reducer.oracle.judge import NEEDS_MORE_MEMORY, Oracle, is_cut_short
from reducer.oracle.pass_context import PassContexts
from reducer.oracle.references import QUICK_SECONDS
from reducer.oracle.signature import Signature, signature_of
from reducer.oracle.verdict import Failure, NoAnswer, Opinion, Passed
from reducer.reduction.interestingness import Finding, Uninteresting
from reducer.reduction.order import order, size
from reducer.reduction.passes.base import PassContext
from reducer.runtime.attempt import Attempt, Cancellation
from reducer.runtime.outcome import Inconclusive, Outcome, Ran, ToolFailure

#: A candidate may take this many times what the best case took, and never gets less than the minimum.
_SLOWER = 10
_MINIMUM_SECONDS = 15
#: A smaller hang must outlast the time-out this many times, or it would shrink to the edge and not show elsewhere.
_HANG_MARGIN = 2
#: For finding out whether a failure that looks steady is so.
_REPEAT_SECONDS = 10
#: So many different expected values are kept, if there were that many.
_DISTINCT_VALUES = 4
#: Up to this size, a compiler's threads cost more than they save.
_SINGLE_THREADED_OPS = 16


class InterestingnessTest:
    """Lives as long as one bug, and owns its signature, failure rate, time limit and cache."""

    def __init__(
        self,
        oracle: Oracle,
        signature: Signature,
        timeout: float,
        seconds: float,
        rate: Rate,
        control: Control | None = None,
    ) -> None:
        """`timeout` is the user's limit, and `seconds` how long the first judgement took."""
        self.oracle, self.signature, self.rate, self.control = oracle, signature, rate, control
        self.original_timeout, self.first_seconds = timeout, seconds
        self.timeout = _HANG_MARGIN * timeout if signature.kind is FailureKind.HANG else timeout
        self.follow(seconds)
        self.contexts = PassContexts(oracle, signature.phase, Attempt(self.timeout))
        self.rejected: set[str] = set()
        self.on_rejected: Callable[[str], None] = lambda digest: None
        #: Set once the bug is known to be easily confused with another.
        self.has_another_cause: Callable[[Finding[Failure]], bool] = lambda found: False
        #: The digests of the candidates that could not be judged.
        self.unanswered: set[str] = set()
        #: By its signature, the smallest case of each other failure that was met.
        self.other_failures: dict[str, Finding[Failure]] = {}
        #: Those with a message of their own that showed in a part of the user's module, as it was.
        self.failures_of_cuts: dict[Signature, Finding[Failure]] = {}
        self.has_only_cut = True
        #: The phase by whose end the failure has shown, once that is known.
        self.stop_after: str | None = None
        #: Whether a gain whose wrong values change from run to run is provisional, in the place of many repeats.
        self.defers_repeats = False
        self.haste: Haste | None = None
        is_memory = signature.kind is FailureKind.OUT_OF_MEMORY
        if signature.kind.is_runaway and signature.phase == "compile" and not oracle.target.is_command:
            self.haste = Haste(oracle.target.workspace.max_memory if is_memory else self.timeout, is_memory)
        #: Two candidates that each reach the memory limit may not fit the machine together.
        self._turn: AbstractContextManager[object] = threading.Lock() if is_memory else nullcontext()

    def detached(self) -> "InterestingnessTest":
        """Gives the same test for a side search, whose rejections and other failures are its own."""
        test = copy.copy(self)
        test.rejected, test.on_rejected, test.other_failures = set(), lambda digest: None, {}
        return test

    def place(self, case: Case) -> Failure | None:
        """Finds an early stop at which a case shows a compile failure, for candidates to end there."""
        if self.signature.phase != "compile" or self.signature.kind.is_runaway or self.rate.is_flaky:
            return None
        for stop in self.oracle.target.early_stops(case):
            verdict = self.oracle.judge(case, Attempt(self.original_timeout, stop_after=stop), self.signature)
            if isinstance(verdict, Failure) and self.signature.covers(verdict.signature):
                self.stop_after = stop
                return verdict
        return None

    def end_shortcuts(self) -> None:
        """From now on, each case gets the whole compile and the whole time limit."""
        self.stop_after = self.haste = None

    def follow(self, seconds: float) -> None:
        """Tightens the time limit, given how long it took to judge the best case."""
        if not self.signature.kind.is_runaway:
            self.timeout = min(self.timeout, max(_MINIMUM_SECONDS, _SLOWER * seconds))

    def context(self, best: Finding[Failure]) -> PassContext:
        """Tells the passes what is known of the best case."""
        return self.contexts.of(best)

    def remember(self, digest: str) -> None:
        """Takes note of an uninteresting candidate."""
        self.rejected.add(digest)
        self.on_rejected(digest)

    def test(
        self, case: Case, best: Finding[Failure], keeps_values: bool, cancellation: Cancellation
    ) -> Finding[Failure] | Uninteresting | Inconclusive:
        """Judges a candidate. Raises `SetupBroke` if the target has stopped working."""
        # A compiler's crash or hang may come from its threads.
        needs_threads = self.signature.phase == "compile" and self.signature.kind is not FailureKind.COMPILE_ERROR
        single_threaded = not needs_threads and size(case).ops <= _SINGLE_THREADED_OPS
        attempt = Attempt(self.timeout, cancellation, stop_after=self.stop_after, single_threaded=single_threaded)
        is_hasty = False
        if self.haste:
            limit = self.haste.limit(case, best.case)
            is_hasty = limit < self.haste.full_limit
            attempt = (
                replace(attempt, max_memory=limit) if self.haste.limits_memory else replace(attempt, timeout=limit)
            )
        recorder = self.oracle.recorder
        if keeps_values and self.contexts.records(best.case) and not case.module.helpers:
            recorder.inherit(case, recorder.values(best.case, self.contexts.attempt))
        start = time.monotonic()
        try:
            with self._turn:
                answer = (self._flaky if self.rate.is_flaky else self._steady)(case, best, keeps_values, attempt)
        except NoAnswer as error:
            self.unanswered.add(case.digest)
            self._require_an_answer_for(best, attempt)
            return Inconclusive(str(error), is_transient=True)
        self.unanswered.discard(case.digest)
        if isinstance(answer, Uninteresting):
            return answer
        has_other_code = (printed(case.module).digest, case.flags) != (
            printed(best.case.module).digest,
            best.case.flags,
        )
        if has_other_code and self.has_another_cause(Finding(case, answer)):
            return Uninteresting("another pass is to blame for it")
        is_provisional = answer.is_provisional or is_hasty
        failure = replace(answer, seconds=time.monotonic() - start, is_provisional=is_provisional)
        return Finding(self.contexts.sized(case, attempt), failure)

    def proved(self, found: Finding[Failure]) -> Finding[Failure] | None:
        """Gives a provisional finding its whole time limit and all its repeats. Gives None if it then passes."""
        if self._steadiness(found, Attempt(self.timeout)) is Steadiness.FLAKY:
            return None
        return Finding(found.case, replace(found.failure, is_provisional=False))

    def _steady(
        self, case: Case, best: Finding[Failure], keeps_values: bool, attempt: Attempt
    ) -> Failure | Uninteresting:
        answer = self._once(case, best, keeps_values, attempt)
        is_run = self.signature.phase == "run" and not self.stop_after
        is_repeated = is_run and not self.signature.kind.is_runaway and self.signature.kind is not FailureKind.TEST
        if isinstance(answer, Uninteresting) or not is_repeated:
            return answer
        steadiness = self._steadiness(Finding(case, answer), attempt, self.defers_repeats)
        if steadiness is Steadiness.FLAKY:
            return Uninteresting("it does not fail every time")
        return replace(answer, is_provisional=steadiness is Steadiness.UNPROVED)

    def _steadiness(self, found: Finding[Failure], attempt: Attempt, defers: bool = False) -> Steadiness:
        """Keeps the search from slipping from a steady bug to a race that lies beside it."""
        attempt = replace(attempt, fresh=True)
        if found.failure.kind is not FailureKind.MISMATCH:
            return Steadiness.STEADY if self.recurs(found, attempt) else Steadiness.FLAKY

        def again() -> tuple[Data, ...] | None:
            outcome = self.oracle.target.execute(found.case, attempt)
            return outcome.results if self._shows(found, outcome, attempt) and isinstance(outcome, Ran) else None

        first = tuple(comparison.actual for comparison in found.failure.comparisons)
        return flakiness.steadiness(first, again, defers)

    def _flaky(
        self, case: Case, best: Finding[Failure], keeps_values: bool, attempt: Attempt
    ) -> Failure | Uninteresting:
        attempt = replace(attempt, fresh=True)
        first: Failure | None = None

        def fails() -> bool:
            nonlocal first
            if first:
                return self.recurs(Finding(case, first), attempt)
            answer = self._once(case, best, keeps_values, attempt)
            first = answer if isinstance(answer, Failure) else None
            return first is not None

        return first if self.rate.is_kept_by(fails) and first else Uninteresting("it fails too seldom")

    def _once(
        self, case: Case, best: Finding[Failure], keeps_values: bool, attempt: Attempt
    ) -> Failure | Uninteresting:
        verdict = self.oracle.judge(case, attempt, self.signature)
        self.check_setup(after_failure=not isinstance(verdict, Passed))
        if isinstance(verdict, Inconclusive):
            if verdict.is_transient:
                raise NoAnswer(verdict.why)
            return Uninteresting(verdict.why)
        if isinstance(verdict, Passed):
            return Uninteresting(verdict.excuse or "it passes")
        if not self.signature.covers(verdict.signature):
            self._note_other_failure(Finding(case, verdict))
            if keeps_values and self.has_only_cut and verdict.signature.message:
                self.failures_of_cuts.setdefault(verdict.signature, Finding(case, verdict))
            return Uninteresting(f"it fails in another way: {verdict.signature}")
        if best.failure.opinion is Opinion.AGREES and verdict.opinion in (Opinion.SIDES_WITH_TARGET, Opinion.DIFFERS):
            return Uninteresting("the references no longer agree")
        # An edit that shrinks the error this far makes it look like rounding. A cut only shows it at its source.
        if best.failure.is_plain_to_see and not verdict.is_plain_to_see and not keeps_values:
            return Uninteresting("the error has become too small to see")
        if not keeps_values and (why := _why_less_convincing(Finding(case, verdict), best)):
            return Uninteresting(why)
        if gained := verdict.undefined_behaviour - best.failure.undefined_behaviour:
            return Uninteresting(f"it has acquired {min(gained)}")
        return verdict

    def _note_other_failure(self, found: Finding[Failure]) -> None:
        failure = found.failure
        if not failure.kind.is_runaway and failure.opinion is not Opinion.SIDES_WITH_TARGET:
            known = self.other_failures.setdefault(name := f"{failure.kind}: {failure.signature}", found)
            if known is not found and order(found.case) < order(known.case):
                self.other_failures[name] = found

    def check_setup(self, after_failure: bool) -> None:
        """Repeats the control if that is due. Raises `SetupBroke`."""
        if self.control:
            self.control.repeat_if_due(after_failure)

    def _require_an_answer_for(self, best: Finding[Failure], attempt: Attempt) -> None:
        """Ends the search if the target cannot judge even the case that it has judged before."""
        try:
            self.recurs(best, replace(attempt, fresh=True, is_control=True))
        except NoAnswer as error:
            raise SetupBroke(str(error), time.monotonic()) from None

    def recurs(self, known: Finding[Failure], attempt: Attempt, may_fade: bool = False) -> bool:
        """Runs only the target, once, and says whether a known failure shows again. Raises `NoAnswer`.

        With `may_fade`, a gross error may come back as a small one, which then gets a verdict of its own.
        """
        only_compiles = known.failure.signature.phase == "compile"
        outcome = self.oracle.target.execute(known.case, replace(attempt, compile_only=only_compiles))
        return self._shows(known, outcome, attempt, may_fade)

    def _shows(self, known: Finding[Failure], outcome: Outcome, attempt: Attempt, may_fade: bool = False) -> bool:
        failure, target = known.failure, self.oracle.target
        if is_cut_short(outcome, self.signature):
            raise NoAnswer(NEEDS_MORE_MEMORY)
        if isinstance(outcome, ToolFailure):
            return self.signature.covers(signature_of(outcome, self.oracle.match))
        if isinstance(outcome, Inconclusive) and outcome.is_transient:
            raise NoAnswer(outcome.why)
        if not isinstance(outcome, Ran):
            return False
        target.reset()
        again = [Comparison(c.expected, actual, c.allowed) for c, actual in zip(failure.comparisons, outcome.results)]
        if failure.is_plain_to_see and not any(c.is_plain_to_see for c in again):
            if not may_fade or not any_wrong(again):
                return False
            faded = self.oracle.verdict_on(known.case, outcome, attempt, QUICK_SECONDS)
            again = list(faded.comparisons) if isinstance(faded, Failure) else []
        self._admit_symptoms(frozenset().union(*(c.symptoms for c in again)))
        return any_wrong(again)

    def _admit_symptoms(self, symptoms: frozenset[str]) -> None:
        """What another run of the same case shows is the bug's too: stray memory holds a NaN or a number by chance."""
        if self.signature.kind is FailureKind.MISMATCH and not symptoms <= self.signature.symptoms:
            self.signature = replace(self.signature, symptoms=self.signature.symptoms | symptoms)
            self.rejected.clear()

    @property
    def _needs_no_repeats(self) -> bool:
        """A runaway takes too long to repeat, and a compiler's own error message is not flaky."""
        is_compilers_own = self.signature.kind is FailureKind.COMPILE_ERROR and not self.oracle.target.is_command
        return is_compilers_own or self.signature.kind.is_runaway

    def measure_rate(self, found: Finding[Failure], source: Path | None) -> None:
        """Repeats the first failure, to learn how often it shows. Raises `CannotJudge` if it never does again."""
        if self._needs_no_repeats:
            return
        attempt = Attempt(self.original_timeout, source=source, fresh=self.signature.phase == "compile")
        self.rate = flakiness.measure(lambda: self.recurs(found, attempt, may_fade=True), self.rate, _REPEAT_SECONDS)
        if self.rate.failures == 1 and self.rate.is_flaky:
            raise CannotJudge(f"it failed once, and not again in {self.rate.runs - 1} runs")

    def shows_in(self, reprint: Finding[Failure]) -> bool:
        """Says whether another text of the same computation fails too. Only the target need be asked."""
        attempt = Attempt(self.original_timeout, stop_after=self.stop_after, fresh=not self._needs_no_repeats)
        return bool(self.rate.first_showing(lambda: self.recurs(reprint, attempt, may_fade=True)))


def _why_less_convincing(candidate: Finding[Failure], best: Finding[Failure]) -> str | None:
    """Against expected values that are zero, or all alike, a buffer that was never written can look right."""
    now, before = (
        [
            c.expected.array
            for c in found.failure.comparisons
            if c.is_wrong and not c.has_wrong_shape and c.expected.element != "i1"
        ]
        for found in (candidate, best)
    )
    if not now or not before:
        return None
    if not any(array.any() for array in now) and any(array.any() for array in before):
        return "its expected values are all zero"
    changes_only_values = order(candidate.case)._replace(values=0) == order(best.case)._replace(values=0)
    if changes_only_values and _variety(now) < _variety(before):
        return "its expected values are less distinct"
    return None


def _variety(arrays: list[Array]) -> int:
    return min(max(len(np.unique(wide(array.flat[:4096]))) for array in arrays), _DISTINCT_VALUES)
