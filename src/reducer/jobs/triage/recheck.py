"""Judges the reproducer in an earlier bundle again. Its script, its commands and its unknown flags are never run."""

import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from reducer.bug.bug import Bug
from reducer.bug.observation import Gone, Observation, OtherFailure, Shows, observe
from reducer.bundle.record import Record
from reducer.confinement import confined
from reducer.errors import ReducerError
from reducer.events import Events
from reducer.failure_kind import FailureKind
from reducer.ir.file_flag import FileFlag
from reducer.options import Options
from reducer.report.journal import stored_bug
from reducer.runtime.attempt import Attempt
from reducer.runtime.workspace import Workspace
from reducer.safe_text import anonymous
from reducer.session.expected_results import choose_reference
from reducer.session.initial_cases import initial_cases
from reducer.session.request import Request
from reducer.session.session import open_session
from reducer.targets import registry
from reducer.targets.expected import ExpectedResults
from reducer.targets.harmless.flags import IREE_RUNTIME, PLAIN
from reducer.targets.harmless.stored import admits_flag, admits_setting, stored_spec

#: A fix may cover the simplified form only, so the form as found is tried too.
_FORMS = (("repro.mlir", "inputs.npz"), ("as-found.mlir", "as-found-inputs.npz"))
_LONGEST_SECONDS = 3600


class _Untrusted(Exception):
    """The bundle needs a setting that is neither harmless nor the user's own."""


def still_fails(bundle: Path, record: Record, given: Options, warm: Workspace, name: str | None) -> bool | None:
    """Says whether a bundle's bug is still there, or gives None. `name` is that of the file it was reduced from."""
    try:
        options, bug = _options(bundle, record, given), stored_bug(record).widened()
        for module, inputs in _FORMS:
            if module != _FORMS[0][0] and not (bundle / module).exists():
                continue
            request = Request(confined(module, bundle, "--known"), options, confined(inputs, bundle, "--known"))
            if options.test and name:
                request = replace(request, module=_copy(bundle / module, name, warm))
            if bug.is_at_compile and options.target:
                request = replace(request, inputs=None)
            if bug.kind is FailureKind.MISMATCH and record["reference"] == ExpectedResults.NAME:
                request = replace(request, expected=confined("expected.npz", bundle, "--known"))
            seen = observed_on(request, bug, warm)
            # A published message may have lost some words.
            if isinstance(seen, Shows | OtherFailure):
                is_alike = (seen.failure.kind, seen.failure.signature.signal) == (bug.kind, bug.signature.signal)
                return True if is_alike else None
            if not isinstance(seen, Gone):
                return None
    except (ReducerError, _Untrusted, OSError):
        return None
    # A --test may look for the module under its own name, and then says "passes" of any other.
    return None if options.test and not name else False


def _copy(file: Path, name: str, workspace: Workspace) -> Path:
    (folder := workspace.path()).mkdir()
    return Path(shutil.copyfile(file, folder / name))


def observed_on(request: Request, bug: Bug, warm: Workspace) -> Observation:
    """Says whether the module of a request, with its inputs, shows a stored bug."""
    with Workspace(warm) as workspace:
        session = open_session(request, workspace, Events())
        shapes = [
            tuple(1 if axis in v.type.dynamic else size for axis, size in enumerate(v.shape)) for v in session.arguments
        ]
        _, case = next(initial_cases(session, shapes))
        attempt = Attempt(session.timeout)
        if session.expected is not None:
            choose_reference(session, case, session.target.execute(case, attempt))
        return observe(bug, partial(session.oracle.judge, case, wanted=bug.signature), attempt)


def _options(bundle: Path, record: Record, given: Options) -> Options:
    """Gives this run's options, with the bundle's target and flags. A --runner or a --test is always this run's own."""
    command = "runner" if given.runner else "test" if given.test else None
    if (command or record["target"] in ("runner", "test")) and record["target"] != command:
        raise _Untrusted
    if not re.fullmatch(PLAIN, record["chip"] or ""):
        raise _Untrusted
    if record.get("run_under") and not given.run_under:
        raise _Untrusted
    env = {name: value for name, value in record["env"].items() if name not in given.env}
    if not all(admits_setting(name, value) for name, value in env.items()):
        raise _Untrusted
    is_hang = record["kind"] == FailureKind.HANG.value and "report" in record
    return replace(
        given,
        target=None if command else registry.canonical(record["target"]),
        chip=given.chip if command else record["chip"],
        simulate=record.get("simulated", False),
        function=record["function"],
        flags=_trusted((stored_spec(flag, bundle) or flag for flag in record["flags"]), given.flags, admits_flag),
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
    flags = tuple(flag if isinstance(flag, FileFlag) else own.get(flag, flag) for flag in stored)
    if not all(isinstance(flag, FileFlag) or flag in own.values() or admits(flag) for flag in flags):
        raise _Untrusted
    return flags
