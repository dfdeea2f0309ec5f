"""Says what the failure needs, by trying the reduced case's nearest neighbours."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Literal

from reducer.backends import registry
from reducer.backends.base import Attempt, Backend
from reducer.backends.iree import Iree
from reducer.backends.workspace import Workspace
from reducer.backends.xla import Xla
from reducer.dialects.order import size
from reducer.dialects.validity import complaints
from reducer.errors import ReducerError
from reducer.ir.case import Case
from reducer.ir.graph import Module
from reducer.oracle.control import Control
from reducer.oracle.holding import Held
from reducer.oracle.judge import Oracle
from reducer.oracle.references import References
from reducer.oracle.verdict import Failure, Opinion, Passed
from reducer.report import neighbours
from reducer.report.neighbours import Neighbour
from reducer.report.report import Explanation, Report, Trial
from reducer.search.driver import Step
from reducer.search.real_judge import RealJudge
from reducer.strictness import survivable

Result = Literal["passes", "fails too", "fails differently"]

_MOST_NEIGHBOURS = 24
_OTHERS_THAT_RUN = ("cpu", "vmvx", "vulkan", "cuda", "rocm", "xla-cpu")
_OTHERS_THAT_COMPILE = ("cpu", "vulkan", "cuda", "rocm", "xla-cpu")


def explain(report: Report, held: Held, workspace: Workspace, jobs: int, original: Module) -> Explanation:
    start, compiles_before = time.monotonic(), report.target.compiles
    attempt = Attempt(min(held.timeout, report.timeout))
    near = list(_valid_neighbours(report, held))[:_MOST_NEIGHBOURS]
    others = list(_other_targets(report, workspace))

    def on_target(neighbour: Neighbour) -> Result | None:
        assert neighbour.case
        runs = held.rate.runs_to_show(5) if held.rate.is_flaky else 1
        results = (_result(held.oracle, held, neighbour.case, replace(attempt, fresh=runs > 1)) for _ in range(runs))
        return next((result for result in results if result != "passes"), "passes")

    def on_other(other: Backend) -> Result | None:
        references = References(other, workspace)
        case = replace(report.case, flags=())
        result = _result(Oracle(other, references, held.oracle.tolerance, held.oracle.match), held, case, attempt)
        is_broken = result not in (None, "passes") and Control(other, case, held.signature, report.timeout).problem()
        return None if is_broken else result

    with ThreadPoolExecutor(jobs) as executor:
        try:
            pending = executor.map(on_target, near), executor.map(on_other, others)
            results, elsewhere = map(list, pending)
        finally:
            attempt.cancellation.request()
    if held.control:
        held.control.repeat_if_due(after_failure=True)
    trials = [Trial(n.group, n.change, n.need, result) for n, result in zip(near, results) if result]
    trials += [Trial("target", other.name, "", result) for other, result in zip(others, elsewhere) if result]
    passing = (
        n.case
        for n, result in zip(near, results)
        if result == "passes" and n.case and n.case.flags == report.case.flags
    )
    return Explanation(
        tuple(trials),
        tuple(_removed(report, original)),
        next(passing, None),
        report.target.compiles - compiles_before + sum(other.compiles for other in others),
        time.monotonic() - start,
    )


def _valid_neighbours(report: Report, held: Held) -> Iterator[Neighbour]:
    known = complaints(report.case.module).keys()
    with survivable("a neighbour"):
        for neighbour in neighbours.of(RealJudge(held).situation(Step(report.case, report.failure))):
            if (
                neighbour.case
                and neighbour.case != report.case
                and not complaints(neighbour.case.module).keys() - known
            ):
                yield neighbour
    if flag := _no_optimisation(report):
        yield Neighbour(
            "change", f"with {flag}", "optimisation", replace(report.case, flags=(*report.case.flags, flag))
        )


def _no_optimisation(report: Report) -> str | None:
    if any("opt-level" in flag or "optimization_level" in flag for flag in report.case.flags):
        return None
    # IREE's own default is O0.
    return "--xla_backend_optimization_level=0" if isinstance(report.target, Xla) else None


def _other_targets(report: Report, workspace: Workspace) -> Iterator[Backend]:
    target, module = report.target, report.case.module
    only_compiles = report.failure.signature.phase == "compile"
    if not isinstance(target, Iree | Xla) or module.partitions > 1:
        return
    for name in _OTHERS_THAT_COMPILE if only_compiles else _OTHERS_THAT_RUN:
        is_xla = name.startswith("xla-")
        if name not in (target.name, report.failure.reference) and not (is_xla and module.is_torch):
            toolchain = target.settings.toolchain if is_xla == isinstance(target, Xla) else None
            settings = replace(registry.beside(target.settings, name), toolchain=toolchain)
            other = registry.backend(settings, workspace)
            # A GPU that the user has not chosen may be somebody else's.
            is_off_limits = other.accelerator and target.accelerator and target.settings.device and not settings.device
            if only_compiles or not (is_off_limits or other.why_it_cannot_run()):
                yield other


def _result(oracle: Oracle, held: Held, case: Case, attempt: Attempt) -> Result | None:
    try:
        verdict = oracle.judge(case, attempt, held.signature if held.signature.phase == "compile" else None)
    except ReducerError:
        return None
    if isinstance(verdict, Failure) and verdict.opinion is not Opinion.SIDES_WITH_TARGET:
        return "fails too" if held.signature.covers(verdict.signature) else "fails differently"
    # A difference that is merely excused says nothing either way.
    if not isinstance(verdict, Passed) or verdict.hides_much or verdict.open_ops:
        return None
    return None if held.signature.kind == "mismatch" and oracle.references_differ(case, attempt) else "passes"


def _removed(report: Report, original: Module) -> Iterator[str]:
    yield from neighbours.removed(original, report.case)
    yield from (flag for flag in report.options.flags if flag not in report.case.flags)
    if original.partitions > report.case.module.partitions:
        yield f"{original.partitions} partitions"
    if any(v.type.dynamic for v in original.values()) and not any(v.type.dynamic for v in report.case.module.values()):
        yield "dynamic sizes"
    if (others := report.before.ops - size(report.case).ops) > 0:
        yield f"the other {others:,} ops" if others > 1 else "the other op"
