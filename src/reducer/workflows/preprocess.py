"""The step from the user's own file to a case that the search can start from."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from reducer.errors import CannotJudge
from reducer.failure_kind import FailureKind
from reducer.ir.graph import Op
from reducer.ir.printer import AS_RESOURCES, printed
from reducer.oracle.interestingness import InterestingnessTest
from reducer.oracle.suspects import quoted_op
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.reduction.passes import COMMON_PASSES
from reducer.reduction.passes.base import Pass
from reducer.runtime.attempt import Attempt
from reducer.workflows.history import History
from reducer.workflows.reproduce import Reproduction

_Search = Callable[[Finding[Failure], Sequence[Pass]], None]


class ReprintPasses(CannotJudge):
    """The file fails but our reprint of it does not, so what has been saved is no reproducer."""


def preprocess(found: Reproduction, history: History, passes: Sequence[Pass], search: _Search) -> None:
    """Tries the first guesses on the inlined module, before that is compiled whole.

    Compiles of the whole model cost most, and a suspect that fails alone makes any more of them needless.
    """
    first, test = history.best, history.test
    is_wanted = all(step in passes for step in COMMON_PASSES if step.is_preprocessing)
    can_guess = is_wanted and not history.session.options.keep_signature
    promoted = _guess(found.finding, history, passes, search) if can_guess else None
    if history.best is not first:
        return
    if promoted and promoted.case != first.case and test.shows_in(promoted):
        history.add("preprocess", promoted)
    elif found.source and not test.shows_in(first):
        history.add("preprocess", _with_resources(first, test))


def _guess(original: Finding[Failure], history: History, passes: Sequence[Pass], search: _Search) -> Finding[Failure]:
    """Tries the suspects, and gives the case that they were sought in.

    That has its weights promoted. It need not fail itself: only a case that does fail is ever kept.
    """
    first, test = history.best, history.test
    guesses = [step for step in passes if step.is_first_guess]
    case = test.contexts.sized(original.case.with_weights_promoted, Attempt(test.original_timeout))
    promoted = Finding(case, original.failure)
    if op := quoted_op(case, original.failure):
        search(promoted, [_pointed_at(op, step) for step in guesses])
    if history.best is first:
        search(promoted := _located(promoted, test), guesses)
    else:
        test.place(history.best.case)
    return promoted


def _with_resources(first: Finding[Failure], test: InterestingnessTest) -> Finding[Failure]:
    """Some passes treat a `dense_resource` otherwise than a `dense` constant. Raises `ReprintPasses`."""
    module = first.case.module
    case = replace(first.case, module=replace(module, attrs={**module.attrs, AS_RESOURCES: True}))
    if not printed(case.module).held or not test.shows_in(found := Finding(case, first.failure)):
        raise ReprintPasses("the file fails as it is written, but our reprint of it does not")
    return found


def _pointed_at(op: Op, step: Pass) -> Pass:
    return replace(step, edits=lambda context: step.edits(replace(context, suspects=lambda: [op.id])))


def _located(guess: Finding[Failure], test: InterestingnessTest) -> Finding[Failure]:
    """Compiles a case with a compile failure again, so that the diagnostics name the lines of its own text."""
    if placed := test.place(guess.case):
        return Finding(guess.case, placed)
    if guess.failure.kind is FailureKind.COMPILE_ERROR:
        again = test.oracle.judge(guess.case, Attempt(test.original_timeout), test.signature)
        if isinstance(again, Failure) and test.signature.covers(again.signature):
            return Finding(guess.case, again)
    return guess
