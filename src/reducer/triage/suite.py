"""Judges many modules, groups the failures, and reduces each distinct bug once."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from reducer.backends import registry
from reducer.backends.workspace import Workspace
from reducer.ir.portable import trivial_case
from reducer.jobs.listener import Listener
from reducer.jobs.reducing import chosen_passes
from reducer.jobs.setup import make_target, validate
from reducer.options import Options
from reducer.oracle.control import Control
from reducer.oracle.signature import Signature
from reducer.triage import discovery, summary
from reducer.triage.cluster import Cluster
from reducer.triage.discovery import Member
from reducer.triage.journal import BUGS, Journal
from reducer.triage.local import Local
from reducer.triage.summary import Bug, Findings
from reducer.triage.tasks import Answer, Task

#: If the smallest member of a group cannot be reduced, this many get a try in all.
_REPRESENTATIVES = 3
_ON_THE_CPU = ("cpu", "vmvx", "xla-cpu")


def triage(
    paths: Sequence[str],
    options: Options,
    output: Path,
    listener: Listener,
    junit: Path | None = None,
    scheduler: str | None = None,
) -> Findings:
    validate(options)
    chosen_passes(options.passes)
    members = discovery.members(paths, output)
    on_gpu = options.target is not None and registry.canonical(options.target) not in _ON_THE_CPU
    with closing(Cluster(scheduler, on_gpu) if scheduler else Local(_processes(options, on_gpu))) as runner:
        journal = Journal(output, options)
        findings = _Triage(members, options, runner, journal, listener).run()
    summary.write(findings, output, junit)
    journal.keep_only({bug.bundle for bug in findings.bugs})
    return findings


def _processes(options: Options, on_gpu: bool) -> int:
    """One for each device. A wrong flag shows here, once, instead of in every module."""
    with Workspace() as workspace:
        target = make_target(options, workspace, "module.mlir")
        if options.target:
            target.describe()
            # The modules' dialects are not known yet.
            flags = tuple(flag for flag in options.flags if "input-type" not in flag)
            Control(target, replace(trivial_case(), flags=flags), Signature("compile-error", "compile"), 300).require()
        if not on_gpu or target.why_it_cannot_run():
            return options.jobs
        return 1 if options.device else min(max(len(target.interchangeable_devices()), 1), options.jobs)


class _Triage:
    def __init__(
        self, members: list[Member], options: Options, runner: Local | Cluster, journal: Journal, listener: Listener
    ) -> None:
        self.options, self.runner, self.journal, self.listener = options, runner, journal, listener
        self.digests = {member: member.digest() for member in members}
        self.findings = Findings()

    def run(self) -> Findings:
        judged = self._answers("judging", [Task(member, replace(self.options, jobs=1)) for member in self.digests])
        groups: dict[object, list[Member]] = defaultdict(list)
        for member in self.digests:
            if (answer := judged[member])["outcome"] == "failed":
                # Only a reduction tells one wrong value, hang or silent crash from another.
                groups[(answer["kind"], answer["signature"]) if answer["is_specific"] else member].append(member)
            else:
                self._set_aside([member], answer)

        bugs: dict[tuple[str, str], Bug] = {}
        for group, chosen, answer in self._reduced(list(groups.values())):
            if answer["outcome"] != "failed":
                failure = f"{judged[chosen]['kind']}: {judged[chosen]['signature']}"
                why = f"it fails ({failure}), but was not reduced: {answer.get('why', 'it passed the second time')}"
                self._set_aside(group, {"outcome": "unjudged", "why": why})
                continue
            identity = answer["kind"], answer["signature" if judged[chosen]["is_specific"] else "form"]
            bug = Bug.of(answer, self._bundle(chosen), [member.module for member in group])
            bugs[identity] = bug.merged_with(bugs[identity]) if identity in bugs else bug
        self.findings.bugs = sorted(bugs.values(), key=lambda bug: (-len(bug.modules), bug.title))
        return self.findings

    def _set_aside(self, members: list[Member], answer: Answer) -> None:
        if answer["outcome"] == "passed":
            self.findings.passed += (member.module for member in members)
        else:
            self.findings.unjudged |= {member.module: answer["why"] for member in members}

    def _reduced(self, groups: list[list[Member]]) -> list[tuple[list[Member], Member, Answer]]:
        """Each group, with the member that was reduced for it and what came of that."""
        done = []
        for attempt in range(_REPRESENTATIVES):
            chosen = [sorted(group, key=_bytes)[attempt] for group in groups]
            spare = self.options.jobs // max(min(len(groups), self.runner.width), 1)
            options = replace(self.options, jobs=max(spare, 1) if isinstance(self.runner, Local) else 1)
            answers = self._answers("reducing", [Task(member, options, self._bundle(member)) for member in chosen])
            again = []
            for group, member in zip(groups, chosen):
                if answers[member]["outcome"] == "failed" or attempt + 1 == min(len(group), _REPRESENTATIVES):
                    done.append((group, member, answers[member]))
                else:
                    again.append(group)
            groups = again
        return done

    def _bundle(self, member: Member) -> Path:
        stem = re.sub(r"[^\w.-]+", "_", member.module.stem)[:60]
        return self.journal.folder / BUGS / f"{stem}-{self.digests[member][:8]}"

    def _answers(self, activity: str, tasks: list[Task]) -> dict[Member, Answer]:
        def key(task: Task) -> str:
            return f"{activity} {self.digests[task.member]}"

        known = self.journal.answers
        left = [task for task in tasks if key(task) not in known]
        self.listener.doing(f"{activity} {len(left)} modules")
        for count, (task, answer) in enumerate(self.runner.run(left), len(tasks) - len(left) + 1):
            self.journal.note(key(task), answer)
            self.listener.doing(f"{activity} {count}/{len(tasks)}")
            said = f"{answer['kind']}: {answer['signature']}" if "kind" in answer else answer["outcome"]
            self.listener.fact(f"{activity} {count}/{len(tasks)}: {task.member.module}: {said[:120]}")
        return {task.member: known[key(task)] for task in tasks}


def _bytes(member: Member) -> int:
    return member.module.stat().st_size if member.module.exists() else 0
