"""IREE, through its two command-line tools.

Each run is a new iree-run-module, at about 10 ms. So what is judged here is what repro.sh shows, with the same
fresh memory, and a fault on a device costs nothing but that run.
"""

import difflib
import re
import sys
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from reducer.backends import iree_values, process
from reducer.backends.base import Attempt, Backend, Broke, Compiled, Outcome, Ran, Settings, Unjudged
from reducer.backends.iree_toolchain import PLATFORMS, Toolchain
from reducer.backends.workspace import Workspace
from reducer.dialects import sharding
from reducer.dialects.retyping import with_elements_mapped
from reducer.dialects.validity import complaints
from reducer.errors import BadInput
from reducer.ir import portable
from reducer.ir.case import Case
from reducer.ir.data import Data, cast
from reducer.ir.graph import Module, Value
from reducer.ir.printer import printed
from reducer.ir.types import Type, bit_width

_CACHED_BINARIES = 256
_CACHED_BYTES = 1 << 30
#: The compiler's flags that change element types, and whether each is on by default.
_TYPE_FLAGS = {
    "iree-input-demote-f64-to-f32": (True, {"f64": "f32", "complex<f64>": "complex<f32>"}),
    "iree-input-demote-i64-to-i32": (False, {"i64": "i32", "ui64": "ui32"}),
    "iree-input-demote-f32-to-f16": (False, {"f32": "f16"}),
    "iree-input-promote-f16-to-f32": (False, {"f16": "f32"}),
    "iree-input-promote-bf16-to-f32": (False, {"bf16": "f32"}),
}
#: What the tool says when it, or the machine, is at fault and not the compiled code.
_NOT_THE_MODULE = re.compile(
    r"parsing function inputs|processing function outputs|creating (device|driver)|no (default )?devices? (found|avail)"
)


@dataclass
class _Binary:
    path: Path
    lock: threading.Lock = field(default_factory=threading.Lock)
    outcome: Outcome | None = None
    size: int = 0


class Iree(Backend):
    def __init__(self, settings: Settings, workspace: Workspace, is_reference: bool = False) -> None:
        super().__init__(settings)
        self.workspace, self.is_reference = workspace, is_reference
        self.platform = PLATFORMS[settings.name]
        self.toolchain = Toolchain(settings.toolchain, workspace, settings.env)
        self._binaries: dict[str, _Binary] = {}
        self._lock = threading.Lock()
        self._device_turn: AbstractContextManager[object] = threading.Lock() if self.platform.is_gpu else nullcontext()
        if settings.chip and not self.platform.chip_flags:
            raise BadInput(f"the target {self.name} takes no --chip")
        if (rival := self.toolchain.rival_on_path()) and not is_reference:
            self.notices.append(f"PATH holds another iree-compile, {rival}; --toolchain chooses that one")

    @cached_property
    def device(self) -> str:
        chosen = self.settings.device
        if chosen is None:
            return self.platform.driver
        if not chosen.isdigit():
            return chosen
        listed = self.toolchain.devices(self.platform.driver)
        return listed[int(chosen)] if int(chosen) < len(listed) else f"{self.platform.driver}://{chosen}"

    @cached_property
    def chip(self) -> str | None:
        if self.settings.chip or not self.platform.is_gpu:
            return self.settings.chip or self.platform.default_chip
        found = None if self.why_it_cannot_run() else self.toolchain.chip_of(self.platform, self.device)
        if found is None and self.platform.default_chip:
            self.notices.append(f"no device names a chip, so compiling for {self.platform.default_chip}; see --chip")
        return found or self.platform.default_chip

    def why_it_cannot_run(self) -> str | None:
        if self.toolchain.runner is None:
            return "the toolchain has no iree-run-module"
        if not self.platform.is_gpu:
            return None
        listed = self.toolchain.devices(self.platform.driver)
        if not listed:
            return f"there is no {self.platform.driver} device here; it needs {self.platform.needs}"
        if (self.settings.device or "").isdigit() and self.device not in listed:
            return f"there is no device {self.settings.device}; there are {', '.join(listed)}"
        return None

    def describe(self) -> dict[str, str]:
        found = {
            "iree": self.toolchain.version,
            "chip": self.chip,
            "device": not self.why_it_cannot_run() and self.device,
        }
        return {name: value for name, value in found.items() if isinstance(value, str)}

    def location(self) -> str:
        return str(self.toolchain.compiler)

    def narrowing(self, flags: tuple[str, ...]) -> Mapping[str, str]:
        given = {_flag_name(flag): not flag.lower().endswith(("=false", "=0")) for flag in flags}
        tables = [table for name, (default, table) in _TYPE_FLAGS.items() if given.get(name, default)]
        merged = {old: new for table in tables for old, new in table.items()}
        return {old: merged.get(new, new) if bit_width(new) < bit_width(old) else new for old, new in merged.items()}

    def _has_stale_signature(self, case: Case) -> bool:
        """In a torch module IREE changes the element types inside, and then checks callers against the old ones."""
        body, narrowing = case.module.body, self.narrowing(case.flags)
        return case.module.is_torch and any(value.type.element in narrowing for value in body.arguments + body.returns)

    def runnable(self, case: Case) -> Case:
        narrowed = with_elements_mapped(case, self.narrowing(case.flags)) if self._has_stale_signature(case) else case
        return case if complaints(narrowed.module).keys() - complaints(case.module).keys() else narrowed

    def compile_flags(self, flags: tuple[str, ...]) -> list[str]:
        """Ours, except where the user's say the same thing, and then the user's."""
        given = set(map(_flag_name, flags))
        ours = []
        if not given & {"iree-hal-target-backends", "iree-hal-target-device"}:
            ours.append(f"--iree-hal-target-backends={self.platform.backend}")
        if self.chip and not given.intersection(self.platform.chip_flags):
            spellings = self.platform.chip_flags
            known = spellings if len(spellings) == 1 else [name for name in spellings if name in self.toolchain.flags]
            ours.append(f"--{(known or spellings)[0]}={self.chip}")
        if self.name == "metal" and sys.platform != "darwin" and "iree-metal-compile-to-metallib" not in given:
            ours.append("--iree-metal-compile-to-metallib=false")
        return [*ours, *flags]

    def run_flags(self, module: Module) -> list[str]:
        chosen = any(flag.startswith("--device=") for flag in self.settings.run_flags)
        return [
            *([] if chosen else [f"--device={self.device}"]),
            f"--function={module.entry.name}",
            *self.settings.run_flags,
        ]

    def execute(self, case: Case, attempt: Attempt) -> Outcome:
        if self.is_reference:
            case = replace(case, module=sharding.unpartitioned(case.module))
        binary = self._binary(f"{attempt.source or printed(case.module).digest} {case.flags}")
        with binary.lock:
            outcome = binary.outcome
            if outcome is None or (attempt.fresh and (attempt.compile_only or not isinstance(outcome, Compiled))):
                outcome = self._compile(case, attempt, binary.path)
                binary.outcome = None if isinstance(outcome, Unjudged) else outcome
                binary.size = binary.path.stat().st_size if isinstance(outcome, Compiled) else 0
            if not isinstance(outcome, Compiled) or attempt.compile_only or self.why_it_cannot_run():
                return outcome
            return self._run(case, attempt, binary.path)

    def _binary(self, key: str) -> _Binary:
        with self._lock:
            binary = self._binaries.pop(key, None) or _Binary(self.workspace.path(".vmfb"))
            for old_key, old in list(self._binaries.items()):
                if (
                    len(self._binaries) < _CACHED_BINARIES
                    and sum(b.size for b in self._binaries.values()) < _CACHED_BYTES
                ):
                    break
                if old.lock.acquire(blocking=False):
                    old.outcome = None
                    self._binaries.pop(old_key).path.unlink(missing_ok=True)
                    old.lock.release()
            self._binaries[key] = binary
            return binary

    def _compile(self, case: Case, attempt: Attempt, output: Path, *extra: str) -> Outcome:
        with self.workspace.subfolder() as folder:
            if attempt.source is None:
                self.write(case.module, folder / "repro.mlir")
            source = attempt.source or folder / "repro.mlir"
            command = [self.toolchain.compiler, source, *self.compile_flags(case.flags), *extra, "-o", output]
            attempt.cancellation.check()
            self.compiles += not extra
            with self.working():
                done = process.run(self.workspace, command, attempt, self.settings.env, Path.cwd())
            done = replace(done, output=done.output.replace(f"{folder}/", ""))
        if match := re.search(r"Unknown command line argument '([^'=]*)", done.output):
            near = difflib.get_close_matches(match[1].lstrip("-"), sorted(self.toolchain.flags), 1)
            hint = f"; did you mean --{near[0]}?" if near else ""
            raise BadInput(f"iree-compile {self.toolchain.version} has no flag {match[1]}{hint}")
        return Compiled() if done.status == 0 else done.failure("compile")

    def rule_out_usage_error(self, case: Case, attempt: Attempt, first: Broke) -> None:
        output = self.workspace.path()
        # The shortest pipeline that it will run, which leaves little but the parser to fail.
        parsed = self._compile(case, attempt, output, "--compile-from=input", "--compile-to=abi")
        trivial = replace(portable.trivial_case(), flags=tuple(f for f in case.flags if "iree-input-type" not in f))
        # Our own flags are known to work, so only a chip or a flag of the user's calls for the second compile.
        if (
            isinstance(parsed, Broke)
            or case.flags
            or self.settings.chip not in (None, "generic", self.platform.default_chip)
        ):
            outcome = self._compile(trivial, replace(attempt, source=None), output)
            if isinstance(outcome, Broke) and outcome.how == "error":
                flags = " ".join(self.compile_flags(case.flags))
                raise BadInput(f"iree-compile compiles nothing at all with {flags}: {_headline(outcome)}")
        if isinstance(parsed, Broke) and parsed.how == "error" and _headline(parsed) == _headline(first):
            raise BadInput(f"iree-compile {self.toolchain.version} cannot parse this module: {_headline(parsed)}")

    def translate(self, text: str) -> str | None:
        if self.settings.toolchain is None or (tool := self.toolchain.find("iree-opt")) is None:
            return None
        with self.workspace.subfolder() as folder:
            (folder / "theirs").write_text(text, "utf-8")
            command = [tool, "theirs", "--mlir-print-op-generic", "-o", "ours"]
            done = process.run(self.workspace, command, Attempt(600), self.settings.env, folder)
            return (folder / "ours").read_text("utf-8") if done.status == 0 else None

    def io_types(self, case: Case, binary: Path | None = None) -> tuple[list[Type], list[Type]]:
        """The arguments and results as the compiled module has them."""
        body = case.module.body
        if binary is None and (cached := self._binaries.get(f"{printed(case.module).digest} {case.flags}")):
            binary = cached.path if isinstance(cached.outcome, Compiled) else None
        declared = binary and iree_values.compiled_elements(binary, case.module.entry.name)
        narrowing = self.narrowing(case.flags)

        def types(values: tuple[Value, ...], elements: list[str]) -> list[Type]:
            if len(elements) != len(values):
                elements = [narrowing.get(value.type.element, value.type.element) for value in values]
            return [
                value.type._replace(element=element)
                if bit_width(element) != bit_width(value.type.element)
                else value.type
                for value, element in zip(values, elements)
            ]

        return types(body.arguments, declared[0] if declared else []), types(
            body.returns, declared[1] if declared else []
        )

    def _run(self, case: Case, attempt: Attempt, binary: Path) -> Outcome:
        body = case.module.body
        if not all(value.type.is_tensor for value in body.arguments + body.returns):
            return Unjudged("only a function of tensors can be run")
        if self._has_stale_signature(case):
            return Unjudged("IREE cannot call a torch function on f64; try --flag=--iree-input-demote-f64-to-f32=false")
        arguments, results = self.io_types(case, binary)
        inputs = [as_element(data, type.element) for data, type in zip(case.inputs, arguments)]
        stored = [iree_values.packed(data) for data in inputs]
        with self.workspace.subfolder() as folder:
            outputs = [folder / f"{i}{iree_values.output_suffix(type.element)}" for i, type in enumerate(results)]
            # A model can have more arguments than a command line has room for.
            lines = [
                f"--input={iree_values.spelled_type(data)}" + f"=@{self.workspace.file_of(raw)}" * bool(data.array.size)
                for data, raw in zip(inputs, stored)
            ] + [f"--output=@{path}" for path in outputs]
            (folder / "flags").write_text("".join(f"{line}\n" for line in lines), "utf-8")
            command = [
                self.toolchain.runner,
                f"--module={binary}",
                *self.run_flags(case.module),
                f"--flagfile={folder}/flags",
            ]
            with self._device_turn, self.working():
                done = process.run(self.workspace, command, attempt, self.settings.env, Path.cwd())
            if done.status == 0:
                arrays = (iree_values.read_output(path, type) for path, type in zip(outputs, results))
                return Ran(tuple(map(Data, arrays)))
        if match := re.search(r"flag '([^']*)' not recognized", done.output):
            raise BadInput(f"iree-run-module has no flag --{match[1]}")
        if done.status and done.status > 0 and _NOT_THE_MODULE.search(done.output):
            return Unjudged(f"iree-run-module could not run it: {done.output.strip()[:300]}")
        return replace(done, output=done.output.replace(f"EXEC @{case.module.entry.name}\n", "")).failure("run")


def as_element(data: Data, element: str) -> Data:
    return data if data.element == element else Data(cast(data.array, element))


def _flag_name(flag: str) -> str:
    return flag.lstrip("-").partition("=")[0]


def _headline(broke: Broke) -> str:
    return next(iter(broke.diagnostics.strip().splitlines()), "no message")
