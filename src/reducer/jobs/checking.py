"""Judges a module once."""

from dataclasses import dataclass

from reducer.backends.workspace import Workspace
from reducer.jobs.first_look import Finding, FirstLook
from reducer.jobs.listener import Listener
from reducer.jobs.setup import Request, Setup
from reducer.report.wording import account


@dataclass(frozen=True)
class Check:
    """The verdict on a module."""

    failed: bool
    #: One line for a person.
    summary: str
    #: One of the failure kinds, and what identifies the failure. None where the module passes.
    kind: str | None = None
    signature: str | None = None
    diagnostics: str = ""
    notices: tuple[str, ...] = ()


def check(request: Request, listener: Listener) -> Check:
    with Workspace() as workspace:
        setup = Setup(request, workspace, listener)
        found = FirstLook(setup).find()
        if not isinstance(found, Finding):
            return Check(False, passes(found.excuse, setup), notices=tuple(setup.notices))
        failure = found.failure
        summary = account(failure, setup.target.name, found.rate)
        return Check(True, summary, failure.kind, str(failure.signature), failure.diagnostics, tuple(setup.notices))


def passes(excuse: str, setup: Setup) -> str:
    if setup.options.test:
        return "the test does not accept the original module (for a test that fails on the bug, add --invert-test)"
    return f"the module passes on {setup.target.name}{f': {excuse}' * bool(excuse)}"
