"""The two things that are done to a member of a suite, wherever they run. An answer is plain JSON."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from reducer.backends import registry
from reducer.backends.workspace import Workspace
from reducer.dialects.builders import CHEAP_OPS
from reducer.errors import NothingToReduce, ReducerError
from reducer.ir.case import Case
from reducer.jobs import checking, reducing
from reducer.jobs.listener import Listener
from reducer.jobs.setup import Request, make_target
from reducer.options import Options
from reducer.report.neighbours import features
from reducer.report.wording import title
from reducer.triage.discovery import Member
from reducer.triage.leases import leased

#: Its "outcome" is "passed", "failed" or "unjudged".
Answer = dict[str, Any]


@dataclass(frozen=True)
class Task:
    member: Member
    options: Options
    #: Where to reduce it to. Without one, it is only judged.
    bundle: Path | None = None


def unjudged(why: str) -> Answer:
    return {"outcome": "unjudged", "why": why}


def perform(task: Task, warm: Workspace) -> Answer:
    inputs = [f"@{path}" for path in task.member.inputs]
    options = replace(task.options, resume=task.options.resume and bool(task.bundle and task.bundle.exists()))
    try:
        with leased(_devices(options, warm), options.env) as device:
            request = Request(task.member.module, options, inputs or None, device)
            return _reduced(request, task.bundle, warm) if task.bundle else _judged(request, warm)
    except NothingToReduce:
        return {"outcome": "passed"}
    except ReducerError as error:
        return unjudged(str(error))
    except Exception as error:
        return unjudged(f"reduce-repro itself failed on it: {type(error).__name__}: {error}")


def _devices(options: Options, warm: Workspace) -> list[str]:
    if options.device or not options.target or not registry.accelerator_of(options.target):
        return []
    target = make_target(options, warm, "")
    return warm.shared(("devices", repr(target.settings)), target.interchangeable_devices)


def _judged(request: Request, warm: Workspace) -> Answer:
    check = checking.check(request, Listener(), warm)
    if not check.failed:
        return {"outcome": "passed"}
    return {"outcome": "failed", "kind": check.kind, "signature": check.signature, "is_specific": check.is_specific}


def _reduced(request: Request, bundle: Path, warm: Workspace) -> Answer:
    report = reducing.reduce(request, bundle, Listener(), warm)
    return {
        "outcome": "failed",
        "kind": report.failure.kind,
        "signature": str(report.failure.signature),
        "title": title(report.case.module, report.failure, report.target.name),
        "form": canonical_form(report.case),
        "after": report.after._asdict(),
    }


def canonical_form(case: Case) -> str:
    """The ops, with what they have beyond their defaults. Two reductions of one bug may end at other sizes."""
    module = case.module
    ops = sorted((op.name, sorted(features(op))) for op in module.walk() if not op.is_constant)
    telling = [op for op in ops if op[0] not in CHEAP_OPS] or ops
    elements = sorted({value.type.element for value in module.values()})
    circumstances = (any(value.type.dynamic for value in module.values()), module.partitions > 1, case.flags)
    return hashlib.sha256(repr((telling, elements, circumstances)).encode()).hexdigest()[:16]
