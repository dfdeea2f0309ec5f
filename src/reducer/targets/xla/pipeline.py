"""Looks into XLA's pipeline, through the HLO that it dumps after each pass."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from reducer.errors import BadInput
from reducer.failure_kind import FailureKind
from reducer.ir import Case, Module
from reducer.ir.mlir import InvalidModule
from reducer.languages import registry
from reducer.languages.bindings import text_of_bytecode
from reducer.languages.stablehlo import importer
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import ToolFailure
from reducer.targets.pipeline import (
    CODE_GENERATION,
    FailingPass,
    Pipeline,
    RegressionTest,
    Stage,
    Symptom,
    with_inputs_of,
)
from reducer.targets.xla import hlo_text, regression
from reducer.targets.xla.flags import NO_OPTIMISATION

if TYPE_CHECKING:
    from reducer.targets.xla.target import Xla

_DISABLING = "--xla_disable_hlo_passes="
_DUMP_NAME = re.compile(r"\.\d{4}\.(.+)\.after_(.+)\.before_(.+)\.txt")
_OTHER_CPU_KERNELS = ("--xla_cpu_experimental_ynn_fusion_type=", "--xla_cpu_use_fusion_emitters=false")
_OPTIMISATION = "HLO optimisation"


class _Dump(NamedTuple):
    """The module between two passes of a pipeline."""

    pipeline: str
    after: str
    before: str
    text: str


class _Dumped(NamedTuple):
    """All that one compile has left."""

    first: str
    dumps: list[_Dump]
    has_ended_its_passes: bool
    diagnostics: str


class XlaPipeline(Pipeline):
    """Follows a module through the HLO passes."""

    suffix = ".hlo"
    last_phase = f"buffer assignment or {CODE_GENERATION}"

    def __init__(self, target: "Xla") -> None:
        self.target = target
        self._dumped: dict[Case, _Dumped] = {}

    def _dump(self, case: Case, attempt: Attempt) -> _Dumped:
        if case not in self._dumped:
            with self.target.workspace.subfolder() as folder:
                # With ".*" XLA dumps only after a change, and so would not show the pass that it ends in.
                dumping = (f"--xla_dump_to={folder}", "--xla_dump_hlo_pass_re=.+", "--xla_dump_large_constants=true")
                flags = (*case.flags, *dumping)
                outcome = self.target.execute(
                    replace(case, flags=flags), replace(attempt, compile_only=True, is_control=True)
                )
                # The autotuner compiles single fusions as modules of their own, which have later numbers.
                paths = sorted(folder.glob("module_*.txt"))
                own = (path for path in paths if path.name.split(".")[0] == paths[0].name.split(".")[0])
                texts = {path.name: hlo_text.plain(path.read_text("utf-8")) for path in own}
            named = ((_DUMP_NAME.search(name), text) for name, text in texts.items())
            self._dumped[case] = _Dumped(
                next((text for name, text in texts.items() if name.endswith("before_optimizations.txt")), ""),
                [_Dump(match[1], match[2], match[3], text) for match, text in named if match],
                any("after_optimizations" in name for name in texts),
                outcome.diagnostics if isinstance(outcome, ToolFailure) else "",
            )
        return self._dumped[case]

    def failing_pass(self, case: Case, kind: FailureKind, attempt: Attempt) -> FailingPass | None:
        _, dumps, has_ended, diagnostics = self._dump(case, attempt)
        if not dumps:
            return None
        if has_ended or dumps[-1].before == "pipeline-end":
            return FailingPass("", self.last_phase if has_ended else _OPTIMISATION, dumps[-1].text)
        # The verifier runs after the dump, and names the pass whose work it rejects.
        if len(dumps) > 1 and f"after {dumps[-1].after}" in diagnostics:
            return FailingPass(dumps[-1].after, _OPTIMISATION, dumps[-2].text)
        return FailingPass(dumps[-1].before, _OPTIMISATION, dumps[-1].text, "verifier" in dumps[-1].before)

    def stages(self, case: Case, attempt: Attempt) -> list[Stage]:
        before, dumps, _, _ = self._dump(case, attempt)
        pipelines, found = {dump.pipeline for dump in dumps}, []
        for dump in dumps:
            if dump.text.partition("\n")[2] != before.partition("\n")[2]:
                is_pipeline = dump.after == "pipeline-start" or (
                    dump.after in pipelines and dump.after != dump.pipeline
                )
                found.append(Stage(dump.after, _OPTIMISATION, before := dump.text, is_pipeline))
        # Where no pass changes anything, that is worth knowing too.
        return found or [Stage(dump.after, _OPTIMISATION, dump.text, is_pipeline=True) for dump in dumps[-1:]]

    def cases_of(self, stage: Stage, like: Case) -> Iterator[Case]:
        # After partitioning, the module is one device's part.
        if like.module.partitions == 1 and (text := hlo_text.logical(stage.text)) and (case := self._read(text, like)):
            yield case

    def _read(self, text: str, like: Case) -> Case | None:
        (path := self.target.workspace.path(".hlo")).write_text(text, "utf-8")
        with suppress(BadInput, InvalidModule):
            return with_inputs_of(like, importer.from_hlo(path, self.target.workspace, _read_bytecode))
        with suppress(BadInput, InvalidModule):
            if self.target.is_later:
                module = importer.from_hlo(path, self.target.workspace, self._read_own_text, self.target.python)
                return with_inputs_of(like, module)
        return None

    def _read_own_text(self, path: Path) -> Module:
        text = path.read_text("utf-8")
        module = registry.read(self.target.translate(text) or text)
        return module.language.normalised(module)

    def without_passes(self, case: Case, names: Sequence[str]) -> Case | None:
        own = [flag.removeprefix(_DISABLING) for flag in case.flags if flag.startswith(_DISABLING)]
        others = (flag for flag in case.flags if not flag.startswith(_DISABLING))
        return replace(case, flags=(*others, _DISABLING + ",".join([*own, *names])))

    def unoptimised(self, flags: tuple[str, ...]) -> str | None:
        return None if any("optimization_level" in flag for flag in flags) else NO_OPTIMISATION

    def flags_around(self, case: Case, phase: str | None) -> Iterator[str]:
        flags = (*(_OTHER_CPU_KERNELS if self.target.platform == "cpu" else ()), self.unoptimised(case.flags))
        return (flag for flag in flags if flag and self.target.takes((flag,)))

    def regression_tests(self, case: Case, symptom: Symptom, attempt: Attempt) -> Iterator[RegressionTest]:
        if (text := self._dump(case, attempt).first) and (again := self._read(text, case)):
            yield RegressionTest("test.hlo", text, case=again)
        yield from regression.tests(self.target, case, symptom)


def _read_bytecode(path: Path) -> Module:
    module = registry.read(text_of_bytecode(path.read_bytes(), iree=False))
    return module.language.normalised(module)
