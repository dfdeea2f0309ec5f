"""repro.sh twice: as the user runs it, with their commands and variables, and as it is published."""

import re
from dataclasses import replace
from pathlib import Path

from reducer.bundle import script
from reducer.bundle.templates import restore
from reducer.report.publication import Version, Versions
from reducer.runtime import machine
from reducer.session.session import Session
from reducer.targets.base import Target
from reducer.targets.reproducer import export

RESTORE = Path(restore.__file__)
_RESTORING = [
    "# The weights are read from your own files.",
    f'"${{REPRO_PYTHON:-python3}}" {RESTORE.name} . "$work/bundle" || unknown "the weights cannot be read"',
    'cd "$work/bundle" || exit 125',
]
#: A neighbour of a hang may have ended just in time. Its script, which counts wall time, gets this many time-outs.
_SLOW_PASS = 2
#: The shell can set and read no other.
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z_0-9]*")


def reads_weights(session: Session, versions: Versions) -> bool:
    """Says whether the local script reads the weights that the bundle leaves out from the user's files."""
    return _needs_weights(session, versions) and all(weight["offset"] is not None for weight in versions.left_out)


def local(session: Session, versions: Versions, has_form_as_found: bool) -> str:
    """Renders the script that runs as it is on this machine."""
    before = [export(name, value) for name, value in _variables(session.target).items()]
    if reads_weights(session, versions):
        before += _RESTORING
    elif _needs_weights(session, versions):
        before.append('unknown "the weights are too large to copy, and cannot be read in place; go on with --resume"')
    return _rendered(session, versions.local, before, has_form_as_found)


def published(session: Session, versions: Versions, has_form_as_found: bool) -> str:
    """Renders the script that takes the user's variables from its environment."""
    before = [f'[ -n "${{{name}+set}}" ] || unknown "{name} is not set"' for name in _variables(session.target)]
    if _needs_weights(session, versions):
        before.append('unknown "the weights are not in the zip"')
    return _rendered(session, versions.published, before, has_form_as_found)


def of_evidence(session: Session, target: Target, version: Version, claim: str, passes: bool) -> str:
    """Renders the local script that repeats the run behind a claim."""
    before = [export(name, value) for name, value in _variables(target).items()]
    return _rendered(session, version, before, False, claim, _SLOW_PASS if passes else 1)


def _variables(target: Target) -> dict[str, str]:
    private = machine.private(target.settings.env)
    return {name: value for name, value in private.items() if _VARIABLE.fullmatch(name)}


def _needs_weights(session: Session, versions: Versions) -> bool:
    only_compiles = versions.local.failure.signature.phase == "compile" and not session.target.is_command
    return any(weight["was_constant"] or not only_compiles for weight in versions.left_out)


def _rendered(
    session: Session, version: Version, before: list[str], has_form_as_found: bool, title: str = "", patience: int = 1
) -> str:
    signature, reproducer, match = version.failure.signature, version.reproducer, session.options.match
    expected = script.Expectation(
        title or f"{signature.kind} on {session.target.label}: {signature}",
        signature.kind,
        signature.signal,
        signature.fragments(),
        # A published failure is known by its message, if the pattern only finds what is private.
        match if signature.message in (f"/{match}/", "") else None,
        patience * session.timeout,
        session.workspace.max_memory,
    )
    return script.render(replace(reproducer, before=[*before, *reproducer.before]), expected, has_form_as_found)
