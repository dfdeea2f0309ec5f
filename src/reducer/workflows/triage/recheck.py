"""Judges the reproducer in an earlier bundle again. Its script, its commands and its unknown flags are never run."""

import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from reducer.bundle.record import Record
from reducer.confinement import confined
from reducer.errors import ReducerError
from reducer.events import Events
from reducer.failure_kind import FailureKind
from reducer.options import Options
from reducer.oracle.flakiness import Rate
from reducer.oracle.judge import Verdict
from reducer.oracle.signature import Signature
from reducer.oracle.verdict import Failure, Passed
from reducer.runtime.attempt import Attempt
from reducer.runtime.workspace import Workspace
from reducer.safe_text import anonymous
from reducer.targets import registry
from reducer.targets.expected import ExpectedResults
from reducer.targets.harmless.flags import IREE_RUNTIME, PLAIN
from reducer.targets.harmless.stored import admits_flag, admits_setting
from reducer.workflows.expected import choose_reference
from reducer.workflows.initial_cases import initial_cases
from reducer.workflows.requests import Request
from reducer.workflows.session import open_session

#: A fix may cover the simplified form only, so the form as found is tried too.
_FORMS = (("repro.mlir", "inputs.npz"), ("as-found.mlir", "as-found-inputs.npz"))
_LONGEST_SECONDS = 3600


class _Untrusted(Exception):
    """The bundle needs a setting that is neither harmless nor the user's own."""


def still_fails(bundle: Path, record: Record, given: Options, warm: Workspace, name: str | None) -> bool | None:
    """Says whether a bundle's bug is still there, or gives None. `name` is that of the file it was reduced from."""
    try:
        options, held = _options(record, given), record["held"]
        wanted = Signature(FailureKind(held["kind"]), held["phase"], held["signal"], held["message"])
        for module, inputs in _FORMS:
            if module != _FORMS[0][0] and not (bundle / module).exists():
                continue
            request = Request(confined(module, bundle, "--known"), options, confined(inputs, bundle, "--known"))
            if options.test and name:
                request = replace(request, module=_copy(bundle / module, name, warm))
            if wanted.phase == "compile" and options.target:
                request = replace(request, inputs=None)
            if wanted.kind is FailureKind.MISMATCH and record["reference"] == ExpectedResults.NAME:
                request = replace(request, expected=confined("expected.npz", bundle, "--known"))
            verdict = _verdict(request, wanted, Rate(**record["rate"]), warm)
            if isinstance(verdict, Failure):
                return True if (verdict.kind, verdict.signature.signal) == (wanted.kind, wanted.signal) else None
            if not isinstance(verdict, Passed):
                return None
    except (ReducerError, _Untrusted, OSError):
        return None
    # A --test may look for the module under its own name, and then says "passes" of any other.
    return None if options.test and not name else False


def _copy(file: Path, name: str, workspace: Workspace) -> Path:
    (folder := workspace.path()).mkdir()
    return Path(shutil.copyfile(file, folder / name))


def _verdict(request: Request, wanted: Signature, rate: Rate, warm: Workspace) -> Verdict:
    with Workspace(warm) as workspace:
        session = open_session(request, workspace, Events())
        shapes = [
            tuple(1 if axis in v.type.dynamic else size for axis, size in enumerate(v.shape)) for v in session.arguments
        ]
        _, case = next(initial_cases(session, shapes))
        attempt = Attempt(session.timeout, fresh=rate.is_flaky)
        if session.expected is not None:
            choose_reference(session, case, session.target.execute(case, attempt))

        def other_than_passed() -> Verdict | None:
            verdict = session.oracle.judge(case, attempt, wanted)
            return None if isinstance(verdict, Passed) else verdict

        return rate.first_showing(other_than_passed) or Passed()


def _options(record: Record, given: Options) -> Options:
    """This run's options, with the bundle's target and flags. A --runner or a --test is always this run's own."""
    command = "runner" if given.runner else "test" if given.test else None
    if (command or record["target"] in ("runner", "test")) and record["target"] != command:
        raise _Untrusted
    if not re.fullmatch(PLAIN, record["chip"] or ""):
        raise _Untrusted
    env = {name: value for name, value in record["env"].items() if name not in given.env}
    if not all(admits_setting(name, value) for name, value in env.items()):
        raise _Untrusted
    is_hang = record["kind"] == FailureKind.HANG.value and "report" in record
    return replace(
        given,
        target=None if command else registry.canonical(record["target"]),
        chip=given.chip if command else record["chip"],
        function=record["function"],
        flags=_trusted(record["flags"], given.flags, admits_flag),
        run_flags=_trusted(record["run_flags"], given.run_flags, IREE_RUNTIME.admits),
        env={**env, **given.env},
        timeout=given.timeout or (min(record["report"]["timeout"], _LONGEST_SECONDS) if is_hang else None),
        known=(),
        all=False,
        resume=False,
    )


def _trusted(stored: Iterable[str], given: Iterable[str], admits: Callable[[str], bool]) -> tuple[str, ...]:
    # The record has no home folders.
    own = {anonymous(flag): flag for flag in given}
    if not all(flag in own or admits(flag) for flag in stored):
        raise _Untrusted
    return tuple(own.get(flag, flag) for flag in stored)
