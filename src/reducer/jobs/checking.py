"""Judges a module once."""

from reducer.backends.workspace import Workspace
from reducer.jobs.first_look import Finding, FirstLook
from reducer.jobs.listener import Listener
from reducer.jobs.setup import Request, Setup
from reducer.report.wording import account
from reducer.results import Check


def check(request: Request, listener: Listener, warm: Workspace | None = None) -> Check:
    with Workspace(warm) as workspace:
        setup = Setup(request, workspace, listener)
        found = FirstLook(setup).find()
        if not isinstance(found, Finding):
            return Check(False, passes(found.excuse, setup), notices=tuple(setup.notices))
        failure = found.failure
        summary = account(failure, setup.target.name, found.rate)
        signature, notices = failure.signature, tuple(setup.notices)
        return Check(True, summary, failure.kind, str(signature), failure.diagnostics, notices, bool(signature.message))


def passes(excuse: str, setup: Setup) -> str:
    if setup.options.test:
        return "the test does not accept the original module (for a test that fails on the bug, add --invert-test)"
    return f"the module passes on {setup.target.name}{f': {excuse}' * bool(excuse)}"
