"""The control: a trivial module that goes the same way as the user's, so that a broken set-up is never blamed on it."""

import re
import threading
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from reducer.errors import BadInput, CannotJudge, ReducerError
from reducer.failure_kind import FailureKind
from reducer.ir import Case
from reducer.ir.file_flag import FileFlag, file_flags
from reducer.oracle.signature import Signature, headline, signature_of
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Compiled, Inconclusive, Outcome, Ran, ToolFailure
from reducer.targets.base import Target

#: The control is repeated this often during a search.
_INTERVAL_SECONDS = 60
#: Far more than a trivial module needs, even on a cold machine.
_AMPLE_SECONDS = 120
#: A GPU's driver resets it after a fault, so a control that fails there gets a second try after this pause.
_RESET_SECONDS = 2


class SetupBroke(CannotJudge):
    """The target has stopped working in the middle of a search."""

    def __init__(self, reason: str, last_worked: float) -> None:
        super().__init__(f"the target has stopped working: {reason}")
        #: By `time.monotonic`. No verdict since then can be trusted.
        self.last_worked = last_worked


class Control:
    """Takes a trivial module through a target, as far as the phase of one failure."""

    def __init__(self, target: Target, case: Case, signature: Signature, timeout: float) -> None:
        self.target, self.signature = target, signature
        self.case = replace(case.module.language.control_case(case.module), flags=case.flags)
        # A hang is only believed if the time-out leaves room for a trivial module.
        self.timeout = min(timeout, _AMPLE_SECONDS) if signature.kind is FailureKind.HANG else _AMPLE_SECONDS
        self.last_worked = time.monotonic()
        self._lock = threading.Lock()

    def problem(self) -> str | None:
        """Runs the control, and says what is wrong with its outcome."""
        return self._problem(self.target, self.case, self.timeout)

    def require(self) -> None:
        """Raises `BadInput` if an option makes the control fail, and `CannotJudge` if anything else does."""
        if (problem := self._lasting_problem(self.timeout)) is None:
            return
        finding = f"a trivial module fails on {self.target.label} too, so the module is not to blame: {problem}"
        if self.signature.phase == "run" and (wrong_chip := self.target.wrong_chip(self.case.flags)):
            raise BadInput(f"{wrong_chip}; {finding}")
        for change, target, case, timeout in self._without_each_option():
            if self._works(target, case, timeout):
                raise BadInput(f"{finding}\nIt works {change}.")
        raise CannotJudge(finding)

    def repeat_if_due(self, after_failure: bool) -> None:
        """Repeats the control now and then, and after every failure on a device. Raises `SetupBroke`."""
        is_suspect = after_failure and self.target.uses_device(self.signature.phase)
        with self._lock:
            is_due = is_suspect or time.monotonic() - self.last_worked > _INTERVAL_SECONDS
            if is_due and (problem := self._lasting_problem(_AMPLE_SECONDS)):
                raise SetupBroke(f"a trivial module now fails too: {problem}", self.last_worked)

    def _lasting_problem(self, timeout: float) -> str | None:
        start = time.monotonic()
        problem = self._problem(self.target, self.case, timeout)
        if problem and time.monotonic() - start < timeout and self.target.uses_device(self.signature.phase):
            time.sleep(_RESET_SECONDS)
            problem = self._problem(self.target, self.case, timeout)
        if problem is None:
            self.last_worked = time.monotonic()
        return problem

    def fails_alike(self, match: str | None) -> bool:
        """Says whether the trivial module shows the very same failure. This is all that a user's command is asked."""
        outcome = self._outcome(self.target, self.case, self.timeout)
        if isinstance(outcome, ToolFailure):
            return self.signature.covers(signature_of(outcome, match))
        return isinstance(outcome, Ran) and self._wrong_values(outcome) is not None

    def _without_each_option(self) -> Iterator[tuple[str, Target, Case, float]]:
        target, case, settings = self.target, self.case, self.target.settings
        if self.timeout < _AMPLE_SECONDS:
            yield f"with a longer --timeout than {self.timeout:g}", target, case, _AMPLE_SECONDS
        if case.flags:
            yield f"without {' '.join(case.flags)}", target, replace(case, flags=()), self.timeout
        if settings.chip:
            default_chip = target.reconfigured(replace(settings, chip=None))
            yield f"without --chip {settings.chip}", default_chip, case, self.timeout
        for names, plainer in (
            ("--run-under" if settings.run_under else "", replace(settings, run_under=None)),
            (" ".join(settings.run_flags), replace(settings, run_flags=())),
            (", ".join(settings.env), replace(settings, env={})),
        ):
            if names and self._has_the_same_device(other := target.reconfigured(plainer)):
                yield f"without {names}", other, case, self.timeout

    def _has_the_same_device(self, other: Target) -> bool:
        """Says whether another set-up finds the same device. What only locates the driver causes no failure."""
        try:
            return other.describe().chip == self.target.describe().chip
        except ReducerError:
            return False

    def _works(self, target: Target, case: Case, timeout: float) -> bool:
        try:
            return self._problem(target, case, timeout) is None
        except ReducerError:
            return False

    def _outcome(self, target: Target, case: Case, timeout: float) -> Outcome:
        # A cached compile would prove nothing.
        only_compiles = self.signature.phase == "compile"
        attempt = Attempt(timeout, compile_only=only_compiles, fresh=only_compiles, is_control=True)
        outcome = target.execute(case, attempt)
        is_refused = isinstance(outcome, ToolFailure) and outcome.phase == "compile"
        if is_refused and file_flags(case.flags) and not self._is_the_failure(outcome):
            # A script may insist on the ops that it was written for. That is no fault of the set-up.
            others = tuple(flag for flag in case.flags if not isinstance(flag, FileFlag))
            return target.execute(replace(case, flags=others), attempt)
        return outcome

    def _is_the_failure(self, outcome: Outcome) -> bool:
        # A signature by `--match` is the pattern between slashes.
        match = found[1] if (found := re.fullmatch("/(.*)/", self.signature.message, re.DOTALL)) else None
        return isinstance(outcome, ToolFailure) and signature_of(outcome, match) == self.signature

    def _problem(self, target: Target, case: Case, timeout: float) -> str | None:
        match outcome := self._outcome(target, case, timeout):
            case ToolFailure(how="hang"):
                return f"its {outcome.phase} takes over {timeout:g} s"
            case ToolFailure(how="out-of-memory"):
                return f"its {outcome.phase} needs more memory than --max-memory allows"
            case ToolFailure():
                return headline(outcome.diagnostics)[:400] or str(signature_of(outcome))
            case Inconclusive():
                return outcome.why
            case Compiled():
                return None if self.signature.phase == "compile" else target.describe().why_it_cannot_run
            case Ran():
                return self._wrong_values(outcome)

    def _wrong_values(self, outcome: Ran) -> str | None:
        left, right = (data.array for data in self.case.inputs)
        actual = outcome.results[0].array.astype(np.float32)
        if self.signature.kind is not FailureKind.MISMATCH or np.array_equal(actual, left * right):
            return None
        return f"{left[:4].tolist()} times {right[:4].tolist()} gives {actual.reshape(-1)[:4].tolist()}"
