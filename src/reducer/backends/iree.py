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

from reducer.backends import iree_devices, iree_values, machine, process
from reducer.backends.base import Attempt, Backend, Broke, Compiled, Outcome, Ran, Settings, Unjudged
from reducer.backends.iree_devices import Device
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
_NOT_THE_MODULE = re.compile(r"parsing function inputs|processing function outputs")
_NO_DEVICE = re.compile(r"creating (device|driver)|no (default )?devices? (found|avail)")
#: malloc refuses only absurd sizes. Below this many bytes of values, the compiled code has miscomputed one.
_HOST_ALLOCATOR_FAILED = "allocator failed the request"
_MODEST_BYTES = 1 << 30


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
        self.accelerator = settings.name if self.platform.is_gpu else None
        self._device_turn: AbstractContextManager[object] = (
            workspace.warm.shared(("device", self.name), threading.Lock) if self.accelerator else nullcontext()
        )
        if settings.chip and not self.platform.chip_flags:
            raise BadInput(f"the target {self.name} takes no --chip")
        if (rival := self.toolchain.rival_on_path()) and not is_reference:
            self.notices.append(f"PATH holds another iree-compile, {rival}; --toolchain chooses that one")

    @property
    def _devices(self) -> list[Device]:
        flags = iree_devices.driver_flags(self.settings.run_flags)
        return self.toolchain.devices(self.platform.driver, flags) if self.accelerator else []

    @property
    def _asked_device(self) -> str:
        """A number, a URI or a driver's name."""
        by_flags = filter(None, map(iree_devices.device_chosen_by, self.settings.run_flags))
        return next(by_flags, None) or self.settings.device or self.platform.driver

    @cached_property
    def gpu(self) -> Device | None:
        """The GPU that runs the module, if it is here."""
        path = self._asked_device.rpartition("://")[2]
        if path in (self.platform.driver, ""):
            return next(iter(self._devices), None)
        found = (device for device in self._devices if path in (str(device.number), device.uri.partition("://")[2]))
        return next(found, None)

    @property
    def device(self) -> str:
        """What `--device` is given on this machine."""
        asked = self._asked_device
        if not asked.isdigit():
            return asked
        return self.gpu.uri if self.gpu else f"{self.platform.driver}://{asked}"

    @property
    def portable_device(self) -> str:
        """What `--device` is given on any machine."""
        return self.platform.driver if self.accelerator else self.device

    @cached_property
    def chip(self) -> str | None:
        if self.settings.chip or not self.accelerator:
            return self.settings.chip or self.platform.default_chip
        gpu, default = self.gpu, self.platform.default_chip
        if gpu is None or gpu.chip is None:
            if default:
                self.notices.append(f"no device names a chip, so compiling for {default}; see --chip")
            return default
        if default and not gpu.older_chips:
            return gpu.chip
        known = next(filter(self._knows, (gpu.chip, *gpu.older_chips)), None)
        if known is None and default:
            # The control then quotes the compiler's reason.
            return gpu.chip
        if known != gpu.chip:
            other = f"{known}, which the device also runs" if known else "its default"
            self.notices.append(f"iree-compile does not know the device's chip, {gpu.chip}, so compiling for {other}")
        return known

    def _knows(self, chip: str) -> bool:
        return self._compile_trivial(chip, "executable-targets").status == 0

    def _compile_trivial(self, chip: str, phase: str) -> process.Finished:
        with self.workspace.subfolder() as folder:
            self.write(portable.trivial_case().module, folder / "trivial.mlir")
            flags = [f"--iree-hal-target-backends={self.platform.backend}", self._chip_flag(chip)]
            command = [self.toolchain.compiler, folder / "trivial.mlir", *flags, f"--compile-to={phase}"]
            return process.run(self.workspace, command, Attempt(120), self.settings.env, Path.cwd())

    def _chip_flag(self, chip: str) -> str:
        spellings = self.platform.chip_flags
        known = spellings if len(spellings) == 1 else [name for name in spellings if name in self.toolchain.flags]
        return f"--{(known or spellings)[0]}={chip}"

    def wrong_chip(self, flags: tuple[str, ...]) -> str | None:
        by_flag = [flag.partition("=")[2] for flag in flags if _flag_name(flag) in self.platform.chip_flags]
        chip = by_flag[-1] if by_flag else self.settings.chip
        if chip and self.gpu and self.gpu.rejects(chip):
            return f"the chip {chip} is not the card's: {self.gpu.name} is {self.gpu.chip}"
        return None

    def reconfigured(self, settings: Settings) -> "Iree":
        return Iree(settings, self.workspace)

    def interchangeable_devices(self) -> list[str]:
        if self.gpu is None or self._asked_device != self.platform.driver:
            return []
        return [str(device.number) for device in self._devices if device.name == self.gpu.name]

    def why_it_cannot_run(self) -> str | None:
        if self.toolchain.runner is None:
            return "the toolchain has no iree-run-module"
        if not self.accelerator or self.gpu:
            return None
        if not self._devices:
            return f"there is no {self.platform.driver} device here; it needs {self.platform.needs}"
        # Another driver, or a URI with options, is the tool's to resolve.
        if re.fullmatch(rf"\d+|{self.platform.driver}://[\w-]+", self._asked_device):
            listed = ", ".join(f"{device.number} ({device.name})" for device in self._devices)
            return f"there is no device {self._asked_device}; there are {listed}"
        return None

    def describe(self) -> dict[str, str]:
        found = {"iree": self.toolchain.version, "chip": self.chip}
        if not self.why_it_cannot_run():
            is_numbered = self.gpu and self._asked_device != self.platform.driver
            found["device"] = (
                f"{self.gpu.driver}://{self.gpu.number}" if self.gpu and is_numbered else self.portable_device
            )
        return {name: value for name, value in found.items() if value}

    def hardware(self) -> dict[str, str]:
        return self._hardware

    @cached_property
    def _hardware(self) -> dict[str, str]:
        if self.gpu:
            drivers = filter(None, (self.gpu.driver_version, machine.kernel_driver(self.name)))
            return {"accelerator": self.gpu.name, "driver": ", ".join(drivers) or "unknown"}
        if self.chip == "host" and (
            match := re.search(r'cpu = "(.+?)"', self._compile_trivial("host", "stream").output)
        ):
            return {"host": match[1]}
        return {}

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
            ours.append(self._chip_flag(self.chip))
        if self.name == "metal" and sys.platform != "darwin" and "iree-metal-compile-to-metallib" not in given:
            ours.append("--iree-metal-compile-to-metallib=false")
        return [*ours, *flags]

    def run_flags(self, module: Module) -> list[str]:
        chosen = any(flag.startswith("--device=") for flag in self.settings.run_flags)
        device = [] if chosen else [f"--device={self.device}"]
        return [*device, f"--function={module.entry.name}", *self.settings.run_flags]

    def portable_run_flags(self, module: Module) -> list[str]:
        """The flags that hold on any machine: without the device, and without the paths of libraries."""
        flags = [flag for flag in self.settings.run_flags if not iree_devices.library_path(flag)]
        devices = [flag for flag in flags if iree_devices.device_chosen_by(flag)]
        # The first is `portable_device`. A module for several devices needs the others too.
        others = [re.sub(r"://GPU-[\w-]+", "", flag) for flag in devices[1:]]
        return [*others, f"--function={module.entry.name}", *(flag for flag in flags if flag not in devices)]

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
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
            self.compiles += not extra and not attempt.is_control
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
        outcome = replace(done, output=done.output.replace(f"EXEC @{case.module.entry.name}\n", "")).failure("run")
        if isinstance(outcome, Broke) and outcome.how == "error":
            why = f"iree-run-module could not run it: {done.output.strip()[:300]}"
            if _NO_DEVICE.search(done.output) or (_HOST_ALLOCATOR_FAILED in done.output and _is_huge(case.module)):
                return Unjudged(why, is_transient=True)
            if _NOT_THE_MODULE.search(done.output):
                return Unjudged(why)
        return outcome


def _is_huge(module: Module) -> bool:
    return sum(v.type.size * v.type.dtype.itemsize for v in module.values() if v.type.is_tensor) > _MODEST_BYTES


def as_element(data: Data, element: str) -> Data:
    return data if data.element == element else Data(cast(data.array, element))


def _flag_name(flag: str) -> str:
    return flag.lstrip("-").partition("=")[0]


def _headline(broke: Broke) -> str:
    return next(iter(broke.diagnostics.strip().splitlines()), "no message")
