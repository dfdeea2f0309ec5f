"""iree-opt as a target: its flags are a pipeline of passes, which is reduced like any other flags."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reducer.errors import BadInput
from reducer.failure_kind import FailureKind
from reducer.ir import Case
from reducer.ir.mlir import OptTool
from reducer.runtime import process
from reducer.runtime.attempt import Attempt
from reducer.runtime.commands import Commands
from reducer.runtime.outcome import Compiled, Outcome, Phase
from reducer.runtime.workspace import Workspace
from reducer.targets.base import Description, Settings, Target
from reducer.targets.command_line import CommandLine
from reducer.targets.iree.flags import flag_name
from reducer.targets.iree.toolchain import RELEASES, Toolchain
from reducer.targets.reproducer import Expected, Reproducer, exports, path_with

_PIPELINE = "pass-pipeline"


class _Passes(CommandLine):
    def own_flags(self, flags: Sequence[str]) -> tuple[str, ...]:
        pieces = (
            [f"--{_PIPELINE}={one}" for one in _single_passes(f.partition("=")[2])]
            if flag_name(f) == _PIPELINE
            else [f]
            for f in flags
        )
        return tuple(flag for piece in pieces for flag in piece)


@dataclass
class _Reproducer(Reproducer):
    target: "Optimiser"

    def commands(self, case: Case, kind: FailureKind, phase: Phase, expected: Sequence[Expected] = ()) -> Commands:
        command, before = shlex.join(["iree-opt", "repro.mlir", *joined(case.flags)]), exports(self.target.settings.env)
        pasteable, in_script = "\n".join([*before, command]), f'{command} -o "$work/out.mlir"'
        return Commands([*before, "need iree-opt"], in_script, pasteable=pasteable, needs_attachment=False)

    def variables(self) -> dict[str, str]:
        return {"PATH": path_with([self.target.toolchain.optimiser])}


class Optimiser(Target):
    """Runs passes, and nothing after them."""

    command_line = _Passes()
    releases = RELEASES
    caches_compiles = False
    only_compiles = True

    def __init__(self, settings: Settings, workspace: Workspace, is_reference: bool = False) -> None:
        super().__init__(settings, workspace, is_reference)
        self.toolchain = Toolchain(settings.toolchain, workspace, settings.env)
        self.reproducer = _Reproducer(self)

    def describe_once(self) -> Description:
        return Description({"iree": self.toolchain.version()}, location=str(self.toolchain.optimiser))

    def opt_tool(self) -> OptTool | None:
        return self.toolchain.opt_tool

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
        with self.workspace.subfolder() as folder:
            if attempt.source is None:
                self.write(case.module, folder / "repro.mlir")
            command = [self.toolchain.optimiser, attempt.source or "repro.mlir", *joined(case.flags), "-o", "out.mlir"]
            if not attempt.is_control:
                self.compiles += 1
            with self.working():
                done = process.run(self.workspace, command, attempt, self.settings.env, folder)
        if match := re.search(
            r"Unknown command line argument '[^']*'|'[^']*' does not refer to a registered pass|no such option \S+",
            done.output,
        ):
            raise BadInput(f"iree-opt {self.toolchain.version()}: {match[0]}")
        return Compiled() if done.status == 0 else done.failure("compile")


def _single_passes(pipeline: str) -> Iterator[str]:
    """Yields each pass of a pipeline, inside the ops that it is nested under."""
    anchors: list[str] = []
    name, depth = "", 0
    for character in f"{pipeline},":
        depth += (character == "{") - (character == "}")
        if depth or character not in "(),":
            name += character
            continue
        if character == "(":
            anchors.append(name.strip())
        elif name.strip():
            yield f"{''.join(f'{anchor}(' for anchor in anchors)}{name.strip()}{')' * len(anchors)}"
        if character == ")":
            del anchors[-1:]
        name = ""


def joined(flags: Sequence[str]) -> list[str]:
    """Puts the single passes together into one pipeline again."""
    passes = [flag.partition("=")[2].partition("(") for flag in flags if flag_name(flag) == _PIPELINE]
    others = [flag for flag in flags if flag_name(flag) != _PIPELINE]
    if passes:
        return [*others, f"--{_PIPELINE}={passes[0][0]}({','.join(inner[:-1] for _, _, inner in passes)})"]
    return others
