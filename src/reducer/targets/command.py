"""The user's own commands: `--runner` in the place of a compiler, `--test` in the place of the whole oracle."""

import os
import shlex
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from reducer.errors import BadInput
from reducer.failure_kind import FailureKind
from reducer.ir import Case, npz
from reducer.ir.data import storable
from reducer.ir.file_flag import files_of, written
from reducer.ir.mlir import OptTool
from reducer.lazy import cached_property
from reducer.runtime import machine, process
from reducer.runtime.attempt import Attempt
from reducer.runtime.commands import Commands
from reducer.runtime.outcome import Compiled, Inconclusive, Outcome, Phase, Ran, ToolFailure
from reducer.runtime.prefix import why_not_runnable
from reducer.runtime.workspace import Workspace
from reducer.targets.base import Description, Settings, Target
from reducer.targets.iree.toolchain import Toolchain
from reducer.targets.reproducer import Expected, Reproducer, export, exports, path_with

_COULD_NOT_JUDGE = (125, 255)
_SHELL_SYNTAX = ("|", "||", "&&", ";", "!", ">", "<", "2>&1")
#: What stands for the user's command in a published script.
_PLACEHOLDER = """sh -c "$REPRO_COMMAND"' "$@"' sh"""
_NEEDS_COMMAND = '[ -n "${REPRO_COMMAND-}" ] || unknown "set REPRO_COMMAND to the command, which is not published"'


class _Command(Target, Reproducer):
    """A command of the user's, run in a private folder. repro.sh runs it in the same way."""

    is_command = True
    can_partition = True
    caches_compiles = False

    def __init__(self, settings: Settings, workspace: Workspace, command: str) -> None:
        super().__init__(settings, workspace)
        self.reproducer = self
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise BadInput(f"cannot read the command {command}: {error}") from None
        if not words:
            raise BadInput("the command is empty")
        # It runs in a folder of its own, where the user's relative paths would mean nothing.
        self.words = [os.path.abspath(word) if self._is_users_path(word) else word for word in words]
        if any(word in _SHELL_SYNTAX for word in words) or "=" in words[0]:
            self.words = ["sh", "-c", f'{command} "$@"', "sh"]
        elif cause := why_not_runnable(self.words[0]):
            raise BadInput(f"the command {words[0]} {cause}")

    def _is_users_path(self, word: str) -> bool:
        return os.path.isfile(word) or ("/" in word and os.path.exists(word))

    def describe_once(self) -> Description:
        return Description(location=shlex.join(self.words))

    def opt_tool(self) -> OptTool | None:
        return self._toolchain.opt_tool if self._toolchain else None

    @cached_property
    def _toolchain(self) -> Toolchain | None:
        """The IREE that the command is taken to use: that of `--toolchain`, or else of the user's environment."""
        with suppress(BadInput):
            return Toolchain(self.settings.toolchain, self.workspace, self.settings.env)
        return None

    def variables(self) -> dict[str, str]:
        # The command must find the programs that it found during the search.
        return {"PATH": path_with(last=[Path(sys.executable)]), **machine.unpublished(self.settings.env)}

    def _exports(self, case: Case) -> list[str]:
        copies = (f'cp {name} "$work" || exit 125' for name in files_of(case.flags))
        return [*exports(self.settings.env), export("REDUCE_REPRO_FLAGS", shlex.join(case.flags)), *copies]

    def _write(self, case: Case, attempt: Attempt, path: Path) -> None:
        if attempt.source:
            shutil.copyfile(attempt.source, path)
        else:
            self.write(case.module, path)
        written(case.flags, path.parent)
        npz.save(path.with_name("inputs.npz"), "arg", case.inputs)

    def _run(self, arguments: list[Path], case: Case, attempt: Attempt, **env: str) -> process.Finished:
        env["REDUCE_REPRO_FLAGS"] = shlex.join(case.flags)
        if not attempt.is_control:
            self.compiles += 1
        with self.working():
            command = [*self.words, *arguments]
            return process.run(self.workspace, command, attempt, {**self.settings.env, **env}, arguments[0].parent)


class Runner(_Command):
    """The user's own compiler and device, called with a module, its inputs and a file for its results."""

    def commands(self, case: Case, kind: FailureKind, phase: Phase, expected: Sequence[Expected] = ()) -> Commands:
        has_compiled = '[ -e "$work/compiled" ]'
        before = [
            *self._exports(case),
            'export REDUCE_REPRO_COMPILED="$work/compiled"',
            'cp repro.mlir "$work/module.mlir" && cp inputs.npz "$work" && here=$PWD && cd "$work" || exit 125',
        ]
        after = [
            'cd "$here" || exit 125',
            'case $status in 125 | 126 | 127 | 255) unknown "the runner could not judge it" ;; esac',
        ]
        if phase == "compile":
            after.append(f"{has_compiled} && absent")
        files = '"$work/module.mlir" "$work/inputs.npz" "$work/outputs.npz"'
        published = Commands(
            [_NEEDS_COMMAND, *before],
            f"{_PLACEHOLDER} {files}",
            after,
            '"$work/outputs.npz"',
            is_in_phase=has_compiled if phase == "run" else None,
        )
        return replace(published, before=before, command=f"{shlex.join(self.words)} {files}", published=published)

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
        with self.workspace.subfolder() as folder:
            files = [folder / name for name in ("module.mlir", "inputs.npz", "outputs.npz")]
            self._write(case, attempt, files[0])
            done = self._run(files, case, attempt, REDUCE_REPRO_COMPILED=str(folder / "compiled"))
            if done.status not in _COULD_NOT_JUDGE:
                return self._outcome(done, case, attempt, folder)
        why = f"the runner could not judge it (exit {done.status}): {done.output.strip()[-300:]}"
        return Inconclusive(why, is_transient=True)

    def _outcome(self, done: process.Finished, case: Case, attempt: Attempt, folder: Path) -> Outcome:
        if done.status != 0:
            status = 128 - done.status if done.status and 128 < done.status <= 128 + signal.NSIG else done.status
            phase: Phase = "run" if (folder / "compiled").exists() else "compile"
            return replace(done, status=status, output=done.output.replace(f"{folder}/", "")).failure(phase)
        if attempt.compile_only:
            return Compiled()
        types = [value.type for value in case.module.body.returns]
        try:
            results = npz.load_results(folder / "outputs.npz", types)
            return Ran(results, declared_elements=tuple(type.element for type in types))
        except BadInput as error:
            return Inconclusive(f"the runner exited with 0, but {error}")


class Test(_Command):
    """The user's own oracle. Exit status 0 means that the candidate still fails; with `inverted`, any other does."""

    __test__ = False
    gives_verdict = True

    def __init__(self, settings: Settings, workspace: Workspace, command: str, file_name: str, inverted: bool) -> None:
        self.file_name = file_name if file_name.endswith((".mlir", ".txt")) else f"{Path(file_name).stem}.mlir"
        self.inverted = inverted
        super().__init__(settings, workspace, command)
        self.last_output = ""

    def _is_users_path(self, word: str) -> bool:
        # The module's own name means the candidate.
        return word != self.file_name and super()._is_users_path(word)

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
        with self.workspace.subfolder() as folder:
            self._write(case, attempt, folder / self.file_name)
            for index, data in enumerate(case.inputs):
                np.save(folder / f"arg{index}.npy", storable(data.array))
            done = self._run([folder / self.file_name], case, attempt)
        self.last_output = f"exit status {done.status}\n{done.output}".rstrip()
        if done.status is None or done.status < 0 or done.status in (125, 126, 127):
            why = f"the test did not come to an answer: {self.last_output[:300]}"
            return Inconclusive(why, is_transient=done.status is not None)
        return ToolFailure("run", "test", done.output) if (done.status == 0) != self.inverted else Compiled()

    def transcript(self) -> str:
        return f"$ {shlex.join(self.words)} {self.file_name}\n{self.last_output[-2000:]}"

    def commands(self, case: Case, kind: FailureKind, phase: Phase, expected: Sequence[Expected] = ()) -> Commands:
        published = self._calling(_PLACEHOLDER, '"$work/${REPRO_FILE:-module.mlir}"', case)
        return replace(
            self._calling(shlex.join(self.words), f'"$work"/{shlex.quote(self.file_name)}', case),
            published=replace(published, before=[_NEEDS_COMMAND, *published.before]),
        )

    def _calling(self, command: str, candidate: str, case: Case) -> Commands:
        before = [
            *self._exports(case),
            f'cp repro.mlir {candidate} && cp inputs.npz "$work" || exit 125',
            '[ -d inputs ] && cp inputs/*.npy "$work"',
            'cd "$work" || exit 125',
        ]
        after = [
            'case $status in 125 | 126 | 127) unknown "the test did not come to an answer" ;; esac',
            f'[ "$status" {"-ne" if self.inverted else "-eq"} 0 ] && present',
        ]
        files = {f"inputs/arg{index}.npy": data for index, data in enumerate(case.inputs)}
        return Commands(before, f"{command} {candidate}", after, files=files)
