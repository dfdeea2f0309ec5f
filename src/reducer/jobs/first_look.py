"""Finds out whether, and how, the user's module fails."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from reducer.backends.base import Attempt, Broke, Cancelled, Compiled, Outcome, Unjudged
from reducer.backends.command import Test
from reducer.dialects.validity import complaints
from reducer.errors import BadInput, CannotJudge, ReducerError
from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.jobs.setup import Setup
from reducer.loading import draws
from reducer.oracle.control import Control
from reducer.oracle.flakiness import Rate
from reducer.oracle.judge import Verdict
from reducer.oracle.references import PATIENT_SECONDS, QUICK_SECONDS, Answer
from reducer.oracle.signature import Signature, headline, signature_of
from reducer.oracle.suspects import is_worth_a_probe, probe
from reducer.oracle.verdict import Failure, Opinion, Passed
from reducer.passes.base import Situation
from reducer.passes.cut import keeping

#: Before "it passes" is said. A failure that shows in one run of three escapes this many once in 650 times.
_RUNS_BEFORE_PASSING = 16
_REPEAT_SECONDS = 20


@dataclass(frozen=True)
class Finding:
    case: Case
    failure: Failure
    rate: Rate
    #: How long the judging took.
    seconds: float
    #: Which draw the inputs are, if they were generated.
    draw: str = ""
    #: The user's own file, if that is what failed.
    source: Path | None = None


class FirstLook:
    def __init__(self, setup: Setup, will_reduce: bool = False) -> None:
        self.will_reduce = will_reduce
        #: A reduction asks the second reference again at its end, when that is quick.
        self.patience = QUICK_SECONDS if will_reduce else PATIENT_SECONDS
        self.setup, self.oracle, self.target = setup, setup.oracle, setup.target
        self.attempt = Attempt(setup.timeout, source=setup.source.own_bytes)
        self.unsized = False
        self._probing = Attempt(setup.timeout, compile_only=True)

    def find(self) -> Finding | Passed:
        self.setup.listener.doing("first look")
        excused, unjudged = None, None
        seen: list[tuple[str, Case, Outcome]] = []
        for draw, case in self._cases():
            start = time.monotonic()
            if not seen:
                self._prepare(case)
            outcome = self._outcome(case) if seen else self._first_outcome(case)
            if isinstance(outcome, Unjudged) and (runnable := self.target.runnable(case)) is not case:
                self.attempt = replace(self.attempt, source=None)
                case, outcome = runnable, self._outcome(runnable)
            verdict = self._verdict(case, outcome)
            if (
                isinstance(verdict, Passed)
                and verdict.hides_much | bool(verdict.open_ops)
                and not (excused and excused.hides_much)
            ):
                case, verdict = self._closer_look(case, verdict)
            if isinstance(verdict, Failure):
                return self._finding(case, verdict, Rate(), time.monotonic() - start, draw)
            if isinstance(verdict, Unjudged):
                unjudged = unjudged or verdict
            elif excused is None or (not excused.excuse and draw != "wild"):
                excused = verdict
            seen.append((draw, case, outcome))
            if isinstance(outcome, Compiled) and not isinstance(self.target, Test):
                break
            if isinstance(outcome, Unjudged) and outcome.is_transient:
                raise CannotJudge(outcome.why)
        if excused is None:
            raise CannotJudge(unjudged.why if unjudged else "there is nothing to run")
        return self._repeated(seen) or excused

    def _cases(self) -> Iterator[tuple[str, Case]]:
        source, options = self.setup.source, self.setup.options
        module, arguments = source.module, self.setup.arguments

        def case_of(data: Sequence[Data]) -> Case:
            case = Case(module, (*data, *source.parameters), options.flags)
            return case.with_run_time_sizes(case.bound)

        if self.setup.inputs is not None:
            yield "", case_of(self.setup.inputs)
            return
        shapes = [value.shape for value in arguments]
        if any(value.type.dynamic for value in arguments):
            self.unsized = self.setup.references.exist_for(Case(module, ()))
            for guess in draws.shape_guesses(module, arguments):
                trial = case_of(next(draws.draws(module, arguments, guess, options.seed))[1])
                if not self.unsized or isinstance(
                    self.setup.references.answer(trial, Attempt(self.setup.timeout)), Answer
                ):
                    shapes, self.unsized = guess, False
                    chosen = (f"arg{i} {list(shape)}" for i, shape in enumerate(shapes) if arguments[i].type.dynamic)
                    self.setup.notice(f"no inputs were given, so these sizes were chosen for `?`: {', '.join(chosen)}")
                    break
        for name, data in draws.draws(module, arguments, shapes, options.seed):
            yield name, case_of(data)

    def _outcome(self, case: Case) -> Outcome:
        return self.target.execute(case, self.attempt)

    def _prepare(self, case: Case) -> None:
        if not isinstance(self.target, Test) and not self.target.why_it_cannot_run():
            self.setup.references.warm_up(case)
        self.setup.announce_target()
        can_run = self.target.caches_compiles and not self.target.why_it_cannot_run()
        if self.will_reduce and can_run and self.setup.jobs > 1 and is_worth_a_probe(case.light.module.body.ops):
            threading.Thread(target=self._compile_probe, args=[case], daemon=True).start()

    def _first_outcome(self, case: Case) -> Outcome:
        outcome = self._outcome(case)
        if isinstance(outcome, Broke):
            self._probing.cancellation.request()
        if isinstance(outcome, Broke) and (outcome.phase, outcome.how) == ("compile", "error"):
            try:
                self.target.rule_out_usage_error(case, self.attempt, outcome)
            except BadInput:
                # A bad flag fails as early as a parser does.
                self._control(case, signature_of(outcome))
                if self.attempt.source is None:
                    raise
                # Our reprint avoids some spellings that older parsers reject.
                self.attempt = replace(self.attempt, source=None)
                outcome = self._first_outcome(case)
                self.setup.notice("the target cannot parse the file as it is written, so our reprint of it is judged")
        if (
            self.unsized
            and not (isinstance(outcome, Broke) and outcome.phase == "compile")
            and not isinstance(self.target, Test)
        ):
            raise BadInput(
                "the module has dynamic sizes, and the reference accepts none that were tried; give --inputs"
            )
        if isinstance(self.target, Test):
            self.setup.listener.fact(
                f"$ {self.target.location()} {self.target.file_name}\n{self.target.last_output[-2000:]}"
            )
        elif changed := {v.type.element for v in case.module.values()} & self.target.narrowing(case.flags).keys():
            narrowing = self.target.narrowing(case.flags)
            changes = ", ".join(f"{element} as {narrowing[element]}" for element in sorted(changed))
            self.setup.notice(f"{self.target.name} computes {changes}, and is judged so")
        return outcome

    def _compile_probe(self, case: Case) -> None:
        """A mismatch is reduced starting with this, and the other core is idle."""
        with suppress(ReducerError, Cancelled, OSError):
            self.target.execute(probe(case.light), self._probing)

    def _verdict(self, case: Case, outcome: Outcome) -> Verdict:
        verdict = self.oracle.verdict_on(case, outcome, replace(self.attempt, source=None), self.patience)
        if isinstance(verdict, Failure) and verdict.opinion is Opinion.SIDES_WITH_TARGET:
            return Passed(reference_looks_wrong(verdict, self.target.name))
        return verdict

    def _closer_look(self, case: Case, excuse: Passed) -> tuple[Case, Verdict]:
        """A real fault can hide behind an excuse. It shows without the open ops, or in an intermediate value."""
        flat, attempt = case.flat, replace(self.attempt, source=None)
        values = self.oracle.recorder.values(flat, attempt)
        others = {op.id for op in flat.module.body.ops if not op.is_constant} - excuse.open_ops
        without_open = excuse.open_ops and keeping(Situation(flat, runs=True, recorded=lambda: values), others)
        for closer in (without_open, probe(flat)):
            if (
                closer
                and closer.module.body.returns
                and not complaints(closer.module).keys() - complaints(flat.module).keys()
            ):
                verdict = self.oracle.judge(closer, attempt, patience=PATIENT_SECONDS)
                is_alike = isinstance(verdict, Failure) and (verdict.kind == "mismatch") == excuse.hides_much
                if isinstance(verdict, Failure) and is_alike and verdict.opinion in (Opinion.NONE, Opinion.AGREES):
                    self.setup.notice(f"as a whole {excuse.excuse}; but a part of it fails beyond that")
                    self.attempt = attempt
                    return closer, verdict
        return case, excuse

    def _repeated(self, seen: list[tuple[str, Case, Outcome]]) -> Finding | None:
        """Runs again what has passed, in case it fails only now and then."""
        deadline = time.monotonic() + _REPEAT_SECONDS
        draw, case, first = seen[0]
        for run in range(2, _RUNS_BEFORE_PASSING - len(seen) + 2):
            if (start := time.monotonic()) > deadline or (isinstance(first, Compiled) and self.target.caches_compiles):
                break
            if (outcome := self._outcome(case)) != first and isinstance(
                verdict := self._verdict(case, outcome), Failure
            ):
                return self._finding(case, verdict, Rate(1, run), time.monotonic() - start, draw)
        return None

    def _finding(self, case: Case, failure: Failure, rate: Rate, seconds: float, draw: str) -> Finding:
        match = self.setup.options.match
        self._control(case, failure.signature)
        if match is not None and failure.signature.message != f"/{match}/":
            seen = headline(failure.diagnostics)[:200] or str(failure.signature)
            raise BadInput(f"the module fails ({failure.kind}: {seen}), but --match finds nothing in its diagnostics")
        if draw == "wild" and failure.signature.phase == "run":
            self.setup.notice("it fails only on the wild draw of inputs: very large and small numbers, and any index")
        if failure.opinion is Opinion.DIFFERS:
            self.setup.notice(all_three_differ(failure, self.target.name))
        if isinstance(self.target, Test):
            self._refuse_a_test_that_accepts_anything(case)
        return Finding(case, failure, rate, seconds, draw, self.attempt.source)

    def _control(self, case: Case, signature: Signature) -> None:
        control = Control(self.target, case, signature, self.setup.timeout)
        if self.setup.options.target:
            control.require()
        elif control.fails_alike(self.setup.options.match):
            self.setup.notice(
                f"the {self.target.name} fails in the same way on a trivial module; check that the set-up is sound"
            )

    def _refuse_a_test_that_accepts_anything(self, case: Case) -> None:
        empty = case.edited(edits.returning(case.module, ()))
        empty = Case(empty.module.with_body(replace(empty.module.body, arguments=(), ops=())), (), case.flags)
        if isinstance(self.target.execute(empty, replace(self.attempt, source=None)), Broke):
            raise BadInput(
                "the test also accepts an empty module, so it does not identify the failure; "
                "make it check the message or the values"
            )


def reference_looks_wrong(failure: Failure, target: str) -> str:
    return f"the reference looks wrong: {failure.second_reference} agrees with {target}, against {failure.reference}"


def all_three_differ(failure: Failure, target: str) -> str:
    return f"all three differ: {target}, {failure.reference} and {failure.second_reference}"
