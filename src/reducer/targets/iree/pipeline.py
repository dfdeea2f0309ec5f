"""Looks into IREE's pipeline, with the flags of MLIR's pass manager."""

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cachetools import LRUCache

from reducer.errors import BadInput
from reducer.failure_kind import FailureKind
from reducer.ir import Case, Module, edits
from reducer.ir.file_flag import FileFlag, written
from reducer.ir.mlir import InvalidModule
from reducer.languages import registry
from reducer.languages.base import FrontEnd
from reducer.languages.linalg.language import Linalg
from reducer.runtime import process
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Compiled, Inconclusive, Ran, ToolFailure
from reducer.targets.iree import dumps, regression
from reducer.targets.iree.flags import NO_THREADS, flag_name, stage_flags, stops_early
from reducer.targets.iree.simulated import LAST_PHASE, StreamStage
from reducer.targets.pipeline import (
    CODE_GENERATION,
    FailingPass,
    Pipeline,
    RegressionTest,
    Stage,
    Symptom,
    with_inputs_of,
)

if TYPE_CHECKING:
    from reducer.targets.iree.target import Iree

_LINALG = Linalg()
_INPUT = "input"
_WHOLE_MODULE = "--mlir-print-ir-module-scope"
_COPY_ON_WRITE = "iree-stream-materialize-copy-on-write"
_BEFORE_COPY_ON_WRITE = f"--mlir-print-ir-before={_COPY_ON_WRITE}"
#: The module is printed some hundred times, so a larger one is not followed.
_MODULE_CHARACTERS = 300_000
_OUTPUT_BYTES = 1 << 27
#: By phase, the flags that choose another way through it, less their common start.
_OTHER_WAYS = {
    "input conversion": "torch-decompose-complex-ops=false",
    "global optimisation": "opt-const-eval=false opt-const-expr-hoisting=false global-opt-propagate-transposes=false",
    "dispatch creation": """dispatch-creation-fuse-multi-use=false
        dispatch-creation-element-wise-fuse-multi-reduction=false""",
    CODE_GENERATION: """codegen-llvmgpu-use-igemm=false codegen-llvmgpu-use-direct-convolution=false
        codegen-llvmgpu-use-reduction-vector-distribution=false codegen-llvmgpu-use-tile-and-fuse-matmul=false
        llvmcpu-fail-on-large-vector=false llvmcpu-disable-vector-peeling llvmcpu-disable-distribution
        dispatch-creation-fuse-multi-use=false""",
}
_LEVELS = ("opt-level=O0", "opt-level=O3")


class IreePipeline(Pipeline):
    """Follows a module through the tensor stages, stream scheduling and code generation."""

    last_phase = dumps.SCHEDULING

    def __init__(self, target: "Iree") -> None:
        self.target = target
        if target.platform.backend.endswith("spirv"):
            self.back_end = "the driver's compiler"
        #: By the file that holds it. Other data for the same module then costs no second reading.
        self._lowered: LRUCache[Path, Module | None] = LRUCache(64)
        self._lock = threading.Lock()

    def early_stops(self, case: Case) -> Sequence[str]:
        is_whole = not stage_flags(case.module) and "compile-to" not in map(flag_name, case.flags)
        return (_INPUT, "executable-targets") if is_whole and not stops_early(case.flags) else ()

    def lowered(self, case: Case, attempt: Attempt) -> Case | ToolFailure | None:
        if not self.early_stops(case) or case.module.language.name == _LINALG.name:
            return None
        with self.target.compiled(case, replace(attempt, stop_after=_INPUT)) as (outcome, binary), self._lock:
            if not isinstance(outcome, Compiled):
                return outcome if isinstance(outcome, ToolFailure) else None
            if binary.path not in self._lowered:
                text = binary.path.read_text("utf-8", "replace")
                self._lowered[binary.path] = self._read(text, case.module.entry.name, _LINALG)
            module = self._lowered[binary.path]
        return with_inputs_of(case, module) if module else None

    def _compile(self, case: Case, attempt: Attempt, *flags: str) -> tuple[str, str]:
        """Gives what the compiler prints, and the reproducer that it writes."""
        target, named = self.target, set(map(flag_name, flags))
        with target.workspace.subfolder() as folder:
            target.write(case.module, source := folder / "repro.mlir")
            if source.stat().st_size > _MODULE_CHARACTERS:
                return "", ""
            own = (flag for flag in written(target.compile_flags(case), folder) if flag_name(flag) not in named)
            added = (flag.format(folder=folder) for flag in flags)
            command = [target.toolchain.compiler, source, *own, NO_THREADS, *added, "-o", folder / "out"]
            with target.working():
                done = process.run(target.workspace, command, attempt, target.settings.env, Path.cwd(), _OUTPUT_BYTES)
            crash = folder / "crash.mlir"
            return done.output, crash.read_text("utf-8", "replace").replace(f"{folder}/", "") if crash.exists() else ""

    def failing_pass(self, case: Case, kind: FailureKind, attempt: Attempt) -> FailingPass | None:
        if kind.is_runaway:
            found = self._before_the_last(case, attempt, "--mlir-print-ir-before-all")
        else:
            flags = (
                "--mlir-pass-pipeline-crash-reproducer={folder}/crash.mlir",
                "--mlir-pass-pipeline-local-reproducer",
            )
            found = dumps.crash_reproducer(self._compile(case, attempt, *flags)[1])
        if found is None and kind is FailureKind.COMPILE_ERROR:
            # The local reproducer of some releases, such as 3.11, itself crashes on a dispatch.
            failed = dumps.failed_pass(self._compile(case, attempt, "--mlir-print-ir-after-failure")[0])
            found = self._before_the_last(case, attempt, f"--mlir-print-ir-before={failed}") if failed else None
        if found is None or not (inner := re.match(r"((?:[\w.]+\()*)([\w-]+)", found.pipeline)):
            return None
        text = re.sub(
            r' loc\((?:#loc\d*|"[^"]*":\d+:\d+|unknown)\)|^#loc\d* = .*\n', "", found.text, flags=re.MULTILINE
        )
        # The pipeline says all but what the compiler's own flags set for every pass.
        own = [flag for flag in case.flags if re.match(r"--iree-(codegen|llvm|rocm|hip|spirv|gpu)", flag)]
        own = [flag for flag in own if not isinstance(flag, FileFlag)]
        command = ("iree-opt", f"--pass-pipeline={found.pipeline}", *own, "{}")
        is_check = re.search(r"verify|check", inner[2]) is not None
        phase = dumps.phase_of(inner[2], text, inner[1])
        return FailingPass(inner[2], phase, text, is_check, command, self._replayed(command, text, attempt))

    def _before_the_last(self, case: Case, attempt: Attempt, flag: str) -> dumps.CrashReproducer | None:
        """Gives the last pass that a flag prints the module before, with that module."""
        output, _ = self._compile(case, attempt, flag, _WHOLE_MODULE)
        last = list(dumps.dumps(dumps.before_the_first_error(output)))[-1:]
        return dumps.CrashReproducer(last[0].text, dumps.nested(last[0])) if last else None

    def _replayed(self, command: tuple[str, ...], text: str, attempt: Attempt) -> ToolFailure | None:
        target = self.target
        if (tool := target.toolchain.find(command[0])) is None:
            return None
        with target.workspace.subfolder() as folder, target.working():
            (folder / "before.mlir").write_text(text, "utf-8")
            words = [tool, *command[1:-1], "before.mlir", "-o", "after.mlir"]
            done = process.run(target.workspace, words, attempt, target.settings.env, folder)
        return failure if done.status != 0 and isinstance(failure := done.failure("compile"), ToolFailure) else None

    def _dumps(self, case: Case, attempt: Attempt, end: str, *more: str) -> Iterator[dumps.Dump]:
        flags = ("--mlir-print-ir-after-all", "--mlir-print-ir-after-change", _WHOLE_MODULE, f"--compile-to={end}")
        # Constants are evaluated by a compile of another module, which is printed too.
        entry = re.compile(rf'func \w* ?@"?{re.escape(case.module.entry.name)}\b')
        return (dump for dump in dumps.dumps(self._compile(case, attempt, *flags, *more)[0]) if entry.search(dump.text))

    def stages(self, case: Case, attempt: Attempt) -> list[Stage]:
        stages: list[Stage] = []
        for name, _, _, text in self._dumps(case, attempt, "flow"):
            if not stages or text != stages[-1].text:
                stages.append(Stage(name, dumps.phase_of(name, text), text, dumps.is_pipeline(name)))
        return stages

    def lowered_stages(self, case: Case, attempt: Attempt) -> list[Stage]:
        printed = [
            dump for dump in self._dumps(case, attempt, LAST_PHASE, _BEFORE_COPY_ON_WRITE) if "!stream." in dump.text
        ]
        last = max((i for i, dump in enumerate(printed) if dump.pass_name == _COPY_ON_WRITE), default=0)
        stages: list[Stage] = []
        for position, (name, _, _, text) in enumerate(printed):
            # That pass changes what the ops mean, even where it leaves their text alone.
            if position == last or not stages or text != stages[-1].text:
                phase = CODE_GENERATION if "hal.executable.variant" in text else dumps.SCHEDULING
                stages.append(StreamStage(name, phase, text, dumps.is_pipeline(name), position >= last))
        if stages and set(re.findall(r"\b(func|llvm|spirv|vm)\.func ", stages[-1].text)) - {"llvm", "spirv"}:
            # The kernels end in a dialect that is not known, or the compile has been cut short.
            stages.append(StreamStage("the rest of code generation", CODE_GENERATION, "", is_pipeline=True))
        return stages

    def run_stage(self, stage: Stage, case: Case, attempt: Attempt, finds_hazards: bool = False) -> Ran | Inconclusive:
        assert isinstance(stage, StreamStage)
        return self.target.simulator.run_stage(stage, case, attempt, finds_hazards)

    def cases_of(self, stage: Stage, like: Case) -> Iterator[Case]:
        own = registry.language_of(stage.text)
        # While a language is being lowered, the module is partly linalg.
        is_mixed = own.name != _LINALG.name and _LINALG.recognises(stage.text)
        for language in (_LINALG, own) if is_mixed else (own,):
            if (module := self._read(stage.text, like.module.entry.name, language)) is None:
                continue
            with suppress(InvalidModule, BadInput):
                if case := with_inputs_of(like, module):
                    yield case

    def kernels(self, last: Case, attempt: Attempt) -> Mapping[str, Case] | None:
        # The interpreter takes a quarter of a second to import.
        from reducer.interpreter import kernels

        return kernels.each_alone(last, attempt) if last.module.language.name == _LINALG.name else None

    def flags_around(self, case: Case, phase: str | None) -> Iterator[str]:
        known, given = self.target.toolchain.flag_names(), set(map(flag_name, case.flags))
        on_gpu = self.target.name in ("cuda", "rocm")
        of_phase = [flag for name, flags in _OTHER_WAYS.items() if name in (phase or name) for flag in flags.split()]
        for flag in (f"--iree-{flag}" for flag in (*of_phase, *_LEVELS)):
            is_for_another = ("llvmgpu" in flag and not on_gpu) or ("llvmcpu" in flag and self.target.name != "cpu")
            is_new = flag not in case.flags and (flag != "--iree-opt-level=O0" or "iree-opt-level" in given)
            if flag_name(flag) in known and is_new and not is_for_another:
                yield flag

    def regression_tests(self, case: Case, symptom: Symptom, attempt: Attempt) -> Iterator[RegressionTest]:
        return regression.tests(self.target, case, symptom)

    def _read(self, text: str, entry: str | None, language: FrontEnd) -> Module | None:
        """Reads a module that the compiler has printed. Gives None if the language cannot read it."""
        with suppress(InvalidModule, BadInput):
            module = language.read_for(self.target.opt_tool(), text, entry)
            return edits.map_bodies(module.language.normalised(module), edits.without_dead_ops)
        return None
