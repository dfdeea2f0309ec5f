"""Searches without whole compiles, where the values are already wrong after an early phase of the compiler."""

from collections.abc import Sequence
from itertools import takewhile

from reducer.failure_kind import FailureKind
from reducer.oracle.interestingness import InterestingnessTest
from reducer.oracle.verdict import Failure
from reducer.reduction.driver import Search
from reducer.reduction.interestingness import Finding
from reducer.reduction.order import size
from reducer.reduction.passes import CUTTING_PASSES
from reducer.reduction.passes.base import Pass
from reducer.reduction.race import OutOfTime
from reducer.runtime.attempt import Attempt, Cancellation
from reducer.strictness import survivable
from reducer.workflows.history import History

#: A bug of an early phase leaves a suspect, so a module that is still larger than this has another kind.
_MOST_OPS = 32
#: An evaluation that takes longer saves nothing.
_EVALUATION_SECONDS = 2


def rehearse(history: History, passes: Sequence[Pass]) -> None:
    """Runs the search on the early phase's values, and keeps its result if the target itself shows that too."""
    session, test = history.session, history.test
    if (early := _early_test(test, history.best)) is None:
        return
    gains: list[tuple[str, Finding[Failure]]] = []
    search = Search(
        history.best,
        early,
        passes,
        session.jobs,
        session.deadline,
        session.options.keep_signature,
        session.events.doing,
        lambda name, gain: gains.append((name, gain)),
    )
    try:
        search.run()
    except OutOfTime:
        _adopt(history, gains)
        raise
    if _adopt(history, gains):
        for digest in sorted(early.rejected - test.rejected):
            test.remember(digest)
    for name, other in early.other_failures.items():
        if other.failure.signature.phase == "compile":
            test.other_failures.setdefault(name, other)


def _early_test(test: InterestingnessTest, best: Finding[Failure]) -> InterestingnessTest | None:
    """Gives a test of its own that stops early, if the best case shows the bug in that one."""
    if test.signature.kind is not FailureKind.MISMATCH or test.rate.is_flaky or size(best.case).ops > _MOST_OPS:
        return None
    with survivable("the evaluation of an early phase"):
        if stop := test.oracle.target.evaluable_stop(best.case, Attempt(_EVALUATION_SECONDS)):
            early = test.detached()
            early.rejected.update(test.rejected)
            early.stop_after = stop
            if isinstance(early.test(best.case, best, True, Cancellation()), Finding):
                return early
    return None


def _adopt(history: History, gains: list[tuple[str, Finding[Failure]]]) -> bool:
    """Has the target judge the last cut and the last gain. Says whether the search's end holds."""
    cuts = list(takewhile(lambda gain: gain[0] in CUTTING_PASSES, gains[:-1]))
    # The last gain is more than a cut unless all were cuts, whichever pass has made it.
    last = [(name if len(cuts) == len(gains) - 1 else "rehearsal", gain) for name, gain in gains[-1:]]
    for name, gain in (*cuts[-1:], *last):
        if isinstance(answer := history.test.test(gain.case, history.best, False, Cancellation()), Finding):
            history.add(name, answer)
    return not gains or history.best.case.digest == gains[-1][1].case.digest
