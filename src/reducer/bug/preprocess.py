"""The step from the user's own file to a case that the search can start from."""

from collections.abc import Sequence
from dataclasses import replace

from reducer.bug import repeats
from reducer.bug.interestingness import InterestingnessTest
from reducer.bug.observation import Shows, observe_again
from reducer.bug.proxies.base import Proxy
from reducer.bug.reproduction import Reproduction
from reducer.bug.suspects import quoted_op
from reducer.errors import CannotJudge
from reducer.failure_kind import FailureKind
from reducer.ir import Op, printed
from reducer.ir.printer import AS_RESOURCES
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding, Test, Unknown
from reducer.reduction.passes import COMMON_PASSES
from reducer.reduction.passes.base import Pass
from reducer.reduction.search import SearchOptions, search
from reducer.reduction.trail import Trail
from reducer.runtime.attempt import Attempt, Cancellation


class ReprintPasses(CannotJudge):
    """The file fails but our reprint of it does not, so what has been saved is no reproducer."""


def preprocess(
    found: Reproduction,
    trail: Trail[Failure],
    real: InterestingnessTest,
    proxies: Sequence[Proxy],
    passes: Sequence[Pass],
    options: SearchOptions,
) -> None:
    """Tries the suspects of the inlined module, before that is compiled whole.

    Compiles of the whole model cost most, and a suspect that fails alone makes any more of them needless.
    """
    first = trail.best
    if all(step in passes for step in COMMON_PASSES if step.is_preprocessing) and not options.keep_signature:
        # With its weights promoted it need not fail itself: only a case that does fail is ever kept.
        case = real.contexts.sized(found.finding.case.with_weights_promoted, real.contexts.attempt)
        promoted, guesses = Finding(case, first.failure), [step for step in passes if step.is_first_guess]

        def try_suspects(start: Finding[Failure], test: Test[Failure], steps: Sequence[Pass]) -> None:
            search(Trail(start, lambda step: trail.add(step.pass_name, step.finding)), test, steps, options)

        if op := quoted_op(case, first.failure):
            try_suspects(promoted, real, [_pointed_at(op, step) for step in guesses])
        if trail.best is first:
            promoted, test, has_failed = _located(promoted, real, proxies)
            try_suspects(promoted, test, guesses)
            if trail.best is first and (has_failed or (case != first.case and _fails_too(promoted, real))):
                trail.add("preprocess", promoted)
    if trail.best is first and found.source and not _fails_too(first, real):
        trail.add("preprocess", _with_resources(first, real))


def _pointed_at(op: Op, step: Pass) -> Pass:
    return replace(step, edits=lambda context: step.edits(replace(context, suspects=lambda: [op.id])))


def _located(
    guess: Finding[Failure], real: InterestingnessTest, proxies: Sequence[Proxy]
) -> tuple[Finding[Failure], Test[Failure], bool]:
    """Compiles a compile failure again, so that the diagnostics name the lines of its own text.

    Gives it with the cheapest test for its suspects, and says whether it has failed.
    """
    if real.bug.is_at_compile and not real.bug.kind.is_runaway:
        tests: list[Test[Failure]] = [*proxies, real] if real.bug.kind is FailureKind.COMPILE_ERROR else [*proxies]
        for test in tests:
            if isinstance(answer := test(guess.case, guess, True, Cancellation()), Finding):
                return answer, test, True
        return guess, real, False
    return guess, next((proxy for proxy in proxies if proxy.always_shows), real), False


def _fails_too(reprint: Finding[Failure], real: InterestingnessTest) -> bool:
    """Says whether another text of the same computation fails too. Raises `CannotJudge`."""
    attempt = Attempt(real.contexts.attempt.timeout, fresh=repeats.needs_repeats(real.bug, real.oracle))
    seen = observe_again(real.bug, reprint, real.oracle, attempt)
    if isinstance(seen, Unknown) and seen.is_transient:
        raise CannotJudge(seen.why)
    return isinstance(seen, Shows)


def _with_resources(first: Finding[Failure], real: InterestingnessTest) -> Finding[Failure]:
    """Prints the constants as `dense_resource`, which some passes treat otherwise. Raises `ReprintPasses`."""
    module = first.case.module
    case = replace(first.case, module=replace(module, attrs={**module.attrs, AS_RESOURCES: True}))
    if not printed(case.module).held or not _fails_too(found := Finding(case, first.failure), real):
        raise ReprintPasses("the file fails as it is written, but our reprint of it does not")
    return found
