"""Confirms a result by a second reference and by the bundle's own script, and steps back if it must."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from reducer.analysis import wording
from reducer.bundle import script
from reducer.errors import CannotJudge, NothingToReduce
from reducer.failure_kind import FailureKind
from reducer.oracle.flakiness import Rate
from reducer.oracle.references import PATIENT_SECONDS
from reducer.oracle.verdict import Failure, Opinion
from reducer.reduction.interestingness import Finding
from reducer.runtime import process
from reducer.runtime.attempt import Attempt
from reducer.targets.base import Target
from reducer.workflows.history import History

#: Wrong values can come from memory that differs from run to run, so the bundle's script must fail repeatedly.
_CONFIRMATIONS = {FailureKind.MISMATCH: 2, FailureKind.RUN_CRASH: 2}
#: A flaky failure gets as many runs of the script as should show it this often.
_FLAKY_FAILURES = 6
_SCRIPT_MEMORY_MARGIN = 2


def confirm(history: History) -> Rate:
    """Makes the best finding the last one that no reference disputes and whose script fails, and gives its rate."""
    session, test = history.session, history.test
    name, disputed = session.target.name, None
    for position in _steps_back(len(history.findings)):
        finding = _with_second_opinion(history, history.findings[position])
        opinion = finding.failure.opinion
        if opinion is Opinion.SIDES_WITH_TARGET:
            disputed = wording.reference_looks_wrong(finding.failure, name)
        if disputed and opinion is not Opinion.AGREES:
            continue
        history.save(finding, "interrupted")
        runs = (
            test.rate.runs_to_show(_FLAKY_FAILURES)
            if test.rate.is_flaky
            else _CONFIRMATIONS.get(finding.failure.kind, 1)
        )
        statuses = _script_statuses(history, finding, runs)
        test.check_setup(after_failure=True)
        failures = statuses.count(script.PRESENT)
        if failures < (1 if test.rate.is_flaky else runs):
            continue
        if disputed:
            session.notices.add(f"on a smaller case {disputed}; this is the last one on which the references agree")
        elif position < len(history.findings) - 1:
            session.notices.add("a smaller case did not fail in its own repro.sh; this is the last one that does")
        if opinion is Opinion.DIFFERS:
            session.notices.add(wording.all_three_differ(finding.failure, name))
        history.findings[position:] = [finding]
        return Rate(failures, runs) if test.rate.is_flaky else test.rate
    if disputed:
        raise NothingToReduce(disputed)
    raise CannotJudge(
        "the failure does not show in the bundle's own repro.sh, not even for the case that first showed it"
    )


def _script_statuses(history: History, finding: Finding[Failure], runs: int) -> list[int | None]:
    session, test = history.session, history.test
    if history.publisher.is_heavy(finding.case):
        # The script would have to copy the weights, so the target is asked directly.
        attempt = Attempt(test.timeout, fresh=True, is_control=True)
        return [script.PRESENT if test.recurs(finding, attempt) else script.ABSENT for _ in range(runs)]
    # A device takes one run at a time, and the rate of a flaky failure may depend on the load.
    is_alone = session.target.accelerator or session.target.is_command or history.test.rate.is_flaky
    with history.journal.bundle.clean_copy() as folder, ThreadPoolExecutor(1 if is_alone else session.jobs) as executor:
        return list(executor.map(lambda _: run_script(folder, session.target, 3 * session.timeout), range(runs)))


def run_script(folder: Path, target: Target, timeout: float) -> int | None:
    """Runs a bundle's repro.sh with the target's own tools, and gives its exit status."""
    env = {"REPRO_PYTHON": sys.executable, **target.script_environment()}
    target.reset()
    # With room for a script that shows runaway memory to reach its own limit first.
    attempt = Attempt(timeout, max_memory=_SCRIPT_MEMORY_MARGIN * target.workspace.max_memory)
    with target.working():
        return process.run(target.workspace, ["sh", folder / "repro.sh"], attempt, env).status


def _with_second_opinion(history: History, finding: Finding[Failure]) -> Finding[Failure]:
    if finding.failure.kind is not FailureKind.MISMATCH or finding.failure.opinion is not Opinion.NONE:
        return finding
    oracle, attempt = history.session.oracle, history.test.contexts.attempt
    return Finding(finding.case, oracle.with_second_opinion(finding.case, finding.failure, attempt, PATIENT_SECONDS))


def _steps_back(count: int) -> list[int]:
    """The last few steps one by one, then in growing strides, and always the first."""
    distances = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64)
    return list(dict.fromkeys([*(count - 1 - distance for distance in distances if distance < count), 0]))
