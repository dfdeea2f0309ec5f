"""Gives the search a real oracle, and the passes what that oracle has seen."""

import math
import time
from dataclasses import replace
from functools import cache, partial

from reducer.backends.base import Attempt, Cancellation
from reducer.dialects.validity import is_onnx
from reducer.ir.case import Case
from reducer.ir.graph import Block, Op, Value
from reducer.oracle.control import SetupBroke
from reducer.oracle.holding import Held
from reducer.oracle.suspects import suspects, suspects_inside
from reducer.oracle.verdict import Failure, NoAnswer
from reducer.passes.base import Situation
from reducer.search.driver import Step

#: After a probe has found nothing to go by, the next waits until the module is this many times smaller.
_SHRINK_BETWEEN_PROBES = 8


class RealJudge:
    def __init__(self, held: Held) -> None:
        self.held, self.oracle = held, held.oracle
        self.attempt = Attempt(held.timeout)
        #: The digests of the candidates that could not be judged.
        self.unanswered: set[str] = set()
        #: By the id of a loop, and under None for the top level.
        self._ops_at_last_probe: dict[int | None, int] = {}

    def records(self, case: Case) -> bool:
        """A compile failure needs no values, but shapes that only a run reveals are worth having."""
        module = case.module
        return self.held.signature.phase == "run" or is_onnx(module) or any(v.type.dynamic for v in module.values())

    def sized(self, case: Case, attempt: Attempt) -> Case:
        if not self.records(case) or not (case.module.is_torch or any(v.type.dynamic for v in case.module.values())):
            return case
        values = self.oracle.recorder.values(case, attempt)
        sized = case.with_run_time_sizes(values)
        self.oracle.recorder.inherit(sized, values)
        return sized

    def situation(self, best: Step[Failure]) -> Situation:
        case, failure, recorder = best.case, best.evidence, self.oracle.recorder
        records = self.records(case)
        recorded = partial(recorder.values, case, self.attempt)
        return Situation(
            case,
            runs=failure.signature.phase == "run" and (failure.kind == "mismatch" or self._is_recorded(case)),
            compares=failure.kind == "mismatch",
            non_finite="non-finite" in failure.signature.symptoms,
            gains_are_slow=failure.kind == "hang",
            data_is_cheap=self.oracle.target.caches_compiles,
            wrong=failure.wrong,
            recorded=recorded if records else dict,
            iterations=lambda op: recorder.iterations(case, op, self.attempt) if records else (),
            suspects=cache(partial(self._suspects, best)),
            suspects_inside=cache(partial(self._suspects_inside, best)),
        )

    def _is_recorded(self, case: Case) -> bool:
        recorded = self.oracle.recorder.values(case, self.attempt)
        return all(value.id in recorded for value in case.module.body.returns)

    def _suspects(self, best: Step[Failure]) -> list[int]:
        if best.evidence.kind == "mismatch" and not self._is_time_to_probe(None, best.case.module.body):
            return []
        return suspects(self.oracle, best.case, best.evidence, self.attempt)

    def _suspects_inside(self, best: Step[Failure], loop: Op) -> list[Value]:
        if best.evidence.kind != "mismatch" or not self._is_time_to_probe(loop.id, loop.regions[1]):
            return []
        return suspects_inside(self.oracle, best.case, loop, self.attempt)

    def _is_time_to_probe(self, place: int | None, block: Block) -> bool:
        if len(block.ops) * _SHRINK_BETWEEN_PROBES > self._ops_at_last_probe.get(place, math.inf):
            return False
        self._ops_at_last_probe[place] = len(block.ops)
        return True

    def still_fails(
        self, case: Case, best: Step[Failure], keeps_values: bool, cancellation: Cancellation
    ) -> Step[Failure] | None:
        attempt = Attempt(self.held.timeout, cancellation)
        if keeps_values and self.records(best.case) and not case.module.helpers:
            self.oracle.recorder.inherit(case, self.oracle.recorder.values(best.case, self.attempt))
        start = time.monotonic()
        try:
            failure = self.held.still_fails(case, best.evidence, keeps_values, cancellation)
        except NoAnswer:
            self.unanswered.add(case.digest)
            self._require_an_answer_for(best, attempt)
            raise
        self.unanswered.discard(case.digest)
        if failure is None:
            return None
        return Step(self.sized(case, attempt), replace(failure, seconds=time.monotonic() - start))

    def _require_an_answer_for(self, best: Step[Failure], attempt: Attempt) -> None:
        """Ends the search if the target cannot judge even the case that it has judged before."""
        try:
            self.held.recurs(best.case, best.evidence, replace(attempt, fresh=True, is_control=True))
        except NoAnswer as error:
            raise SetupBroke(str(error), time.monotonic()) from None
