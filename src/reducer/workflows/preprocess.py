"""The step from the user's own file to a case that the search can start from."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from reducer.errors import CannotJudge
from reducer.failure_kind import FailureKind
from reducer.ir.printer import AS_RESOURCES, printed
from reducer.oracle.interestingness import InterestingnessTest
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.reduction.passes import COMMON_PASSES
from reducer.reduction.passes.base import Pass
from reducer.runtime.attempt import Attempt
from reducer.workflows.history import History
from reducer.workflows.reproduce import Reproduction


class ReprintPasses(CannotJudge):
    """The file fails but our reprint of it does not, so what has been saved is no reproducer."""


def preprocess(
    found: Reproduction,
    history: History,
    passes: Sequence[Pass],
    search: Callable[[Finding[Failure], Sequence[Pass]], None],
) -> None:
    """Tries the first guesses on the inlined module, before that is compiled whole.

    Compiles of the whole model cost most, and a suspect that fails alone makes any more of them needless.
    """
    first, test = history.best, history.test
    is_wanted = all(step in passes for step in COMMON_PASSES if step.is_preprocessing)
    promoted = _with_weights_promoted(found, test) if is_wanted and not history.session.options.keep_signature else None
    if promoted:
        search(promoted, [step for step in passes if step.is_first_guess])
    if history.best is not first:
        return
    if promoted and promoted.case != first.case and test.shows_in(promoted):
        history.add("preprocess", promoted)
    elif found.source and not test.shows_in(first):
        history.add("preprocess", _with_resources(first, test))


def _with_resources(first: Finding[Failure], test: InterestingnessTest) -> Finding[Failure]:
    """Some passes treat a `dense_resource` otherwise than a `dense` constant. Raises `ReprintPasses`."""
    module = first.case.module
    case = replace(first.case, module=replace(module, attrs={**module.attrs, AS_RESOURCES: True}))
    if not printed(case.module).held or not test.shows_in(found := Finding(case, first.failure)):
        raise ReprintPasses("the file fails as it is written, but our reprint of it does not")
    return found


def _with_weights_promoted(found: Reproduction, test: InterestingnessTest) -> Finding[Failure]:
    """A place to look for suspects. It need not fail itself: only a case that does fail is ever kept."""
    attempt, failure = Attempt(test.original_timeout), found.finding.failure
    case = test.contexts.sized(found.finding.case.with_weights_promoted, attempt)
    # The diagnostics must name the lines of this text.
    if placed := test.place(case):
        return Finding(case, placed)
    if failure.kind is FailureKind.COMPILE_ERROR:
        again = test.oracle.judge(case, attempt, test.signature)
        if isinstance(again, Failure) and test.signature.covers(again.signature):
            return Finding(case, again)
    return Finding(case, failure)
