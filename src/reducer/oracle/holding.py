"""Holds one failure for a whole reduction: says of each candidate whether it still fails in the same way."""

from collections.abc import Callable
from dataclasses import replace

from reducer.backends.base import Attempt, Broke, Cancellation, Ran, Unjudged
from reducer.ir.case import Case
from reducer.oracle.comparison import Comparison
from reducer.oracle.control import Control
from reducer.oracle.flakiness import Rate
from reducer.oracle.judge import Oracle
from reducer.oracle.signature import Signature, signature_of
from reducer.oracle.verdict import Failure, NoAnswer, Opinion, Passed

#: A candidate may take this many times what the best case took, and never gets less than the minimum.
_SLOWER = 10
_MINIMUM_SECONDS = 15
#: A smaller hang must outlast the time-out this many times, or it would shrink to the edge and not show elsewhere.
_HANG_MARGIN = 2


class Held:
    def __init__(
        self,
        oracle: Oracle,
        signature: Signature,
        timeout: float,
        measured_seconds: float,
        rate: Rate,
        on_other_failure: Callable[[Case, Failure], None] = lambda case, failure: None,
        control: Control | None = None,
    ) -> None:
        self.control = control
        self.oracle, self.signature, self.rate, self.on_other_failure = oracle, signature, rate, on_other_failure
        self.timeout = _HANG_MARGIN * timeout if signature.kind == "hang" else timeout
        self.follow(measured_seconds)

    def follow(self, measured_seconds: float) -> None:
        """Takes note of how long it took to judge the best case."""
        if self.signature.kind != "hang":
            self.timeout = min(self.timeout, max(_MINIMUM_SECONDS, _SLOWER * measured_seconds))

    def still_fails(self, case: Case, best: Failure, keeps_values: bool, cancellation: Cancellation) -> Failure | None:
        attempt = Attempt(self.timeout, cancellation)
        fresh = replace(attempt, fresh=True)
        if not self.rate.is_flaky:
            failure = self._once(case, best, keeps_values, attempt)
            needs_repeat = self.signature.phase == "run" and self.signature.kind not in ("hang", "test")
            return failure if failure and (not needs_repeat or self.recurs(case, failure, fresh)) else None
        seen: list[Failure] = []

        def fails() -> bool:
            if seen:
                return self.recurs(case, seen[0], fresh)
            seen.extend(filter(None, [self._once(case, best, keeps_values, fresh)]))
            return bool(seen)

        return seen[0] if self.rate.is_kept_by(fails) else None

    def _once(self, case: Case, best: Failure, keeps_values: bool, attempt: Attempt) -> Failure | None:
        verdict = self.oracle.judge(case, attempt, self.signature)
        if self.control:
            self.control.repeat_if_due(after_failure=not isinstance(verdict, Passed))
        if isinstance(verdict, Unjudged) and verdict.is_transient:
            raise NoAnswer(verdict.why)
        if not isinstance(verdict, Failure):
            return None
        if not self.signature.covers(verdict.signature):
            if verdict.kind != "hang" and verdict.opinion is not Opinion.SIDES_WITH_TARGET:
                self.on_other_failure(case, verdict)
            return None
        disputed = best.opinion is Opinion.AGREES and verdict.opinion in (Opinion.SIDES_WITH_TARGET, Opinion.DIFFERS)
        # A cut shows the error as it is at its source. Any other edit must not let it fade.
        fades = not keeps_values and _is_plain_to_see(best) and not _is_plain_to_see(verdict)
        return None if disputed or fades or not verdict.traits <= best.traits else verdict

    def recurs(self, case: Case, failure: Failure, attempt: Attempt) -> bool:
        """Whether a known failure shows again. Only the target is run."""
        attempt = replace(attempt, compile_only=failure.signature.phase == "compile")
        outcome = self.oracle.target.execute(case, attempt)
        if isinstance(outcome, Broke):
            return self.signature.covers(signature_of(outcome, self.oracle.match))
        if isinstance(outcome, Unjudged) and outcome.is_transient:
            raise NoAnswer(outcome.why)
        if not isinstance(outcome, Ran):
            return False
        self.oracle.target.reset()
        again = [Comparison(c.expected, actual, c.allowed) for c, actual in zip(failure.comparisons, outcome.results)]
        return any(c.is_plain_to_see if _is_plain_to_see(failure) else c.is_wrong for c in again)


def _is_plain_to_see(failure: Failure) -> bool:
    return any(comparison.is_plain_to_see for comparison in failure.comparisons)
