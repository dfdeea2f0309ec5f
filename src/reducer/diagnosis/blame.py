"""Names the guilty pass where that can be proved, and else the narrowest phase that can."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, partial

from reducer.bug.bug import Bug, Cause
from reducer.bug.observation import Gone, Observation, Shows, observe
from reducer.diagnosis.lowered_stages import LoweredStageJudge
from reducer.diagnosis.stages import StageJudge, boundary
from reducer.errors import ReducerError
from reducer.failure_kind import FailureKind
from reducer.ir import Case
from reducer.oracle.judge import Oracle
from reducer.oracle.signature import signature_of
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding, Unknown
from reducer.runtime.attempt import Attempt
from reducer.targets.pipeline import CODE_GENERATION, FailingPass, Stage

#: More kernels than this are not run one by one.
_MOST_KERNELS = 8
_AFTER_MLIR = f"native {CODE_GENERATION} or later"
_DOES = {
    FailureKind.COMPILE_ERROR: "fails",
    FailureKind.COMPILE_CRASH: "crashes",
    FailureKind.HANG: "does not end",
    FailureKind.OUT_OF_MEMORY: "runs out of memory",
}


@dataclass(frozen=True)
class Blame:
    """Where a failure comes from."""

    pass_name: str | None
    phase: str | None
    evidence: str
    cause: Cause = field(default_factory=Cause)
    #: The module before and after the guilty pass or passes.
    before: str = ""
    after: str = ""
    #: The pass that fails in the same way when it runs alone.
    alone: FailingPass | None = None
    #: The smallest sets of passes whose disabling cures it.
    cures: tuple[tuple[str, ...], ...] = ()


UNKNOWN = Blame(None, None, "the compiler's stages could not be examined")


class Blamer:
    """Looks for the causes of one bug's findings."""

    def __init__(self, bug: Bug, oracle: Oracle, attempt: Attempt, jobs: int) -> None:
        self.bug, self.oracle, self.attempt, self.jobs = bug.widened(), oracle, attempt, jobs
        self.pipeline = oracle.target.pipeline
        self._stages: Callable[[Case], list[Stage]] = cache(lambda case: self.pipeline.stages(case, attempt))
        self._located: dict[Case, Blame] = {}

    def locate(self, found: Finding[Failure]) -> Blame:
        """Finds enough of the blame to tell bugs apart."""
        if found.case not in self._located:
            is_at_compile = found.failure.signature.phase == "compile"
            self._located[found.case] = self._of_compile(found) if is_at_compile else self._of_run(found)
        return self._located[found.case]

    def blame(self, found: Finding[Failure]) -> Blame:
        """Finds all that can be said, which takes more compiles."""
        blame = self.locate(found)
        if found.failure.comparisons and blame is not UNKNOWN and not blame.after:
            blame = self._in_the_lowered_stages(found, blame)
        return replace(blame, cures=self._cures(found, blame))

    def _observe(self, case: Case) -> Observation:
        try:
            return observe(self.bug, partial(self.oracle.judge, case), self.attempt)
        except ReducerError as error:
            return Unknown(str(error))

    def _of_compile(self, found: Finding[Failure]) -> Blame:
        failure = found.failure
        if (
            failure.kind not in _DOES
            or (failing := self.pipeline.failing_pass(found.case, failure.kind, self.attempt)) is None
        ):
            return UNKNOWN
        replayed = failing.replayed and signature_of(failing.replayed, self.oracle.match)
        # The two tools have other frames on their stacks.
        is_alike = replayed and (replayed.kind, replayed.signal) == (failure.kind, failure.signature.signal)
        alone = failing if replayed and is_alike and (replayed.signal or failure.signature.covers(replayed)) else None
        if not failing.name:
            return Blame(None, failing.phase, f"it {_DOES[failure.kind]} outside any pass", before=failing.before)
        if failing.is_check:
            evidence = f"{failing.name} rejects what an earlier pass has made"
            return Blame(None, failing.phase, evidence, before=failing.before, alone=alone)
        evidence = f"the module is valid before {failing.name}, which {_DOES[failure.kind]} on it"
        evidence += ", also when it runs alone" if alone else ""
        cause = Cause(frozenset({failing.name}), failing.name)
        return Blame(failing.name, failing.phase, evidence, cause, failing.before, alone=alone)

    def _of_run(self, found: Finding[Failure]) -> Blame:
        stages, judge = self._stages(found.case), StageJudge(self.oracle, self.pipeline, found, self.attempt)
        if not stages or not judge.is_right_at_first():
            return UNKNOWN
        right, wrong = boundary(stages, judge.is_right)
        if wrong is not None:
            return _between(stages, right, wrong)
        later = frozenset({CODE_GENERATION, self.pipeline.last_phase})
        if right < len(stages) - 1:
            suspects = later | {stage.pass_name for stage in stages[right + 1 :]}
            until = f"right after {stages[right].pass_name}" if right >= 0 else "right as it is written"
            phase = f"{stages[right + 1].phase} or later"
            return Blame(None, phase, f"the module is {until}; later stages could not be evaluated", Cause(suspects))
        return self._after_the_stages(judge.case_of(stages[-1]), f"the module is right after all of {stages[-1].phase}")

    def _after_the_stages(self, last: Case | None, known: str) -> Blame:
        last_phase = self.pipeline.last_phase
        kernels = self.pipeline.kernels(last, self.attempt) if last else None
        either = last_phase if CODE_GENERATION in last_phase else f"{last_phase} or {CODE_GENERATION}"
        both = Blame(None, either, known, Cause(frozenset({CODE_GENERATION, last_phase})))
        if kernels is None or len(kernels) > _MOST_KERNELS:
            return both
        with ThreadPoolExecutor(self.jobs) as executor:
            observations = list(executor.map(self._observe, kernels.values()))
        for name, seen in zip(kernels, observations):
            if isinstance(seen, Shows):
                evidence = f"{known}, and {name} is wrong when it runs alone"
                return Blame(None, CODE_GENERATION, evidence, Cause(frozenset({CODE_GENERATION})))
        if all(isinstance(seen, Gone) for seen in observations):
            alone = "each dispatch is right when it runs alone" if kernels else "it has no dispatch"
            return replace(both, phase=last_phase, evidence=f"{known}, and {alone}")
        return both

    def _in_the_lowered_stages(self, found: Finding[Failure], blame: Blame) -> Blame:
        """Goes on from where the tensor stages have ended with no wrong one."""
        stages = self.pipeline.lowered_stages(found.case, self.attempt)
        judge = LoweredStageJudge(self.pipeline, found, self.attempt)
        right, wrong = boundary(stages, judge.is_right)
        # Only a stage that is right shows that the interpreter calls the module as it is meant.
        if right < 0:
            return blame
        if wrong is not None:
            return replace(_between(stages, right, wrong), cause=blame.cause)
        if right < len(stages) - 1:
            evidence = f"the module is right after {stages[right].pass_name}; later stages could not be evaluated"
            return replace(blame, phase=f"{stages[right + 1].phase} or later", evidence=evidence)
        in_lockstep = "the last MLIR stage is right while its waves run in lockstep"
        if found.failure.hazard:
            return replace(blame, evidence=in_lockstep)
        if hazard := judge.hazard_in(stages[-1]):
            return replace(blame, evidence=f"{in_lockstep}, but not in the simulator's other runs: {hazard}")
        beyond = ", the runtime or the hardware" if self.oracle.target.accelerator else " or the runtime"
        evidence = f"the last MLIR stage is right in the simulator, which points to {self.pipeline.back_end}{beyond}"
        return replace(blame, phase=_AFTER_MLIR, evidence=evidence)

    def _cures(self, found: Finding[Failure], blame: Blame) -> tuple[tuple[str, ...], ...]:
        if self.pipeline.without_passes(found.case, ()) is None or found.failure.kind.is_runaway:
            return ()
        changing = (stage.pass_name for stage in self._stages(found.case) if not stage.is_pipeline)
        names = list(dict.fromkeys([*filter(None, [blame.pass_name]), *changing]))

        def cures(disabled: Sequence[str]) -> bool:
            case = self.pipeline.without_passes(found.case, disabled)
            return case is not None and isinstance(self._observe(case), Gone)

        with ThreadPoolExecutor(min(self.jobs, self.oracle.target.max_jobs or self.jobs)) as executor:
            *singly, together = executor.map(cures, [*([name] for name in names), names])
        if any(singly) or not together:
            return tuple((name,) for name, does in zip(names, singly) if does)
        for name in list(names):
            if cures(fewer := [other for other in names if other != name]):
                names = fewer
        return (tuple(names),) if names else ()


def _between(stages: Sequence[Stage], right: int, wrong: int) -> Blame:
    window, before = stages[right + 1 : wrong + 1], stages[right].text if right >= 0 else ""
    names, phases = (list(dict.fromkeys(found)) for found in zip(*((stage.pass_name, stage.phase) for stage in window)))
    phase = " to ".join(dict.fromkeys((phases[0], phases[-1])))
    if len(window) == 1 and not window[0].is_pipeline:
        evidence = f"the module is right before {names[0]}, and wrong after it"
        return Blame(names[0], phase, evidence, Cause(frozenset(names), names[0]), before, stages[wrong].text)
    evidence = f"the module is right before {window[0].pass_name}, and wrong after {window[-1].pass_name}"
    suspects = None if any(stage.is_pipeline for stage in window) else frozenset(names)
    return Blame(None, phase, evidence, Cause(suspects), before, stages[wrong].text)
