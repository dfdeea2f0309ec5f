"""Judges a module once."""

import math
from dataclasses import replace

from reducer.analysis.wording import account
from reducer.events import Events
from reducer.oracle.verdict import Passed
from reducer.results import Check
from reducer.runtime.workspace import Workspace
from reducer.strictness import counting_exceptions, summary
from reducer.workflows.reproduce import reproduce, why_it_passes
from reducer.workflows.requests import Request
from reducer.workflows.session import open_session


def check(request: Request, events: Events, warm: Workspace | None = None) -> Check:
    """Gives the verdict on a module. Raises `BadInput` or `CannotJudge`."""
    with Workspace(warm) as workspace, counting_exceptions() as exceptions:
        session = open_session(request, workspace, events)
        found = reproduce(session)
        if exceptions:
            session.notices.add(summary(exceptions), is_local=True)
        notices = tuple(session.notices.texts)
        if isinstance(found, Passed):
            verdict = Check(False, why_it_passes(session, found), notices=notices)
            if (closeness := found.closeness) is None:
                return verdict
            bound = closeness.bound if math.isfinite(closeness.bound) else None
            return replace(verdict, largest_error=closeness.error, bound=bound, is_bound_too_wide=closeness.is_too_wide)
        failure = found.finding.failure
        signature, line = failure.signature, account(failure, session.target.name, found.rate)
        return Check(
            True, line, failure.kind.value, str(signature), failure.diagnostics, notices, bool(signature.message)
        )
