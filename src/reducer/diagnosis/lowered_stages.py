"""Says which of the stages after the tensor ones are right, by running each on the interpreter."""

from dataclasses import replace

import numpy as np

from reducer.ir.data import as_element, wide
from reducer.oracle.comparison import Comparison, distance
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Hazard, Ran
from reducer.targets.pipeline import Pipeline, Stage

#: A bisection of some hundred stages takes eight runs. The rest are for stages that cannot be run.
_MOST_RUNS, _STAGE_SECONDS = 24, 10
#: These stages round as the target does, so only the errors that are at least this share of its largest are looked at.
#: Values are alike if they differ by less than this share of the target's error.
_SMALL_SHARE = 0.1


class LoweredStageJudge:
    """Runs stages for one mismatch."""

    def __init__(self, pipeline: Pipeline, found: Finding[Failure], attempt: Attempt) -> None:
        self.pipeline, self.found = pipeline, found
        self._attempt, self._runs_left = replace(attempt, timeout=min(attempt.timeout, _STAGE_SECONDS)), _MOST_RUNS

    def is_right(self, stage: Stage) -> bool | None:
        """Gives None for a stage that cannot be run, or that is wrong in another way than the target."""
        if not self._runs_left:
            return None
        self._runs_left -= 1
        outcome = self.pipeline.run_stage(stage, self.found.case, self._attempt)
        if not isinstance(outcome, Ran):
            self._runs_left = 0 if outcome.timed_out else self._runs_left
            return None
        verdicts = [
            _is_right(replace(target, actual=as_element(result, target.expected.element)), target)
            for target, result in zip(self.found.failure.comparisons, outcome.results)
            if target.is_wrong
        ]
        return False if False in verdicts else None if None in verdicts else True

    def hazard_in(self, stage: Stage) -> Hazard | None:
        """Looks for what a run in lockstep does not show."""
        outcome = self.pipeline.run_stage(stage, self.found.case, self._attempt, finds_hazards=True)
        return outcome.hazard if isinstance(outcome, Ran) else None


def _is_right(stage: Comparison, target: Comparison) -> bool | None:
    if stage.has_wrong_shape or target.has_wrong_shape or target.has_wrong_type:
        return not stage.has_wrong_shape if target.has_wrong_shape else None
    errors = np.where(target.wrong, distance(target.actual, target.expected), 0)
    sizes = np.abs(wide(target.expected.array).astype(complex))
    # Beside a NaN or a huge error, any finite one is a small share.
    alike = _SMALL_SHARE * np.minimum(errors, sizes[np.isfinite(sizes)].max(initial=0))
    off = distance(stage.actual, stage.expected)
    if not (is_off := stage.wrong & (errors >= _SMALL_SHARE * errors.max()) & (off >= alike)).any():
        return True
    # A stage may be wrong in another way that a later pass makes up for. Garbage may be any value on the target.
    is_the_targets = (distance(stage.actual, target.actual) <= _SMALL_SHARE * errors) | np.isinf(off)
    return False if is_the_targets[is_off].mean() >= 1 - _SMALL_SHARE else None
