"""XLA, on any PJRT platform and any jaxlib."""

import os
import re
import shutil
import sys
import time
from dataclasses import replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path

from reducer.backends import machine
from reducer.backends.base import Attempt, Backend, Broke, Outcome, Phase, Settings, Unjudged
from reducer.backends.pool import EngineFailed, Message, pool_of
from reducer.backends.workspace import Workspace
from reducer.dialects import sharding
from reducer.errors import BadInput, CannotJudge
from reducer.ir import edits, portable
from reducer.ir.case import Case
from reducer.ir.graph import Module
from reducer.ir.printer import printed

#: TF32 keeps 10 bits of an operand, and a bf16 pass 7.
_MATMUL_EPSILON = {"cpu": 0.0, "cuda": 2.0**-10, "gpu": 2.0**-10, "rocm": 2.0**-10}
_BUSY = re.compile(r"busy|already in use|in use by|lockfile|not available - Requested|resource.*unavailable", re.I)
#: The variables that XLA and libtpu read flags from.
FLAG_VARIABLES = ("XLA_FLAGS", "LIBTPU_INIT_ARGS")
#: XLA aborts on a flag that it does not know, and these are libtpu's alone.
_LIBTPU_FLAG = re.compile(r"--(?!xla_)|--xla_(tpu|jf|sc|msa|mosaic)_")
#: Exported for the user's own run. We set the count ourselves, and would fill the folder with candidates.
_NOT_INHERITED = re.compile(r"--xla_(dump_|force_host_platform_device_count)")


class Xla(Backend):
    """As a reference, it runs a partitioned module on one device."""

    #: The last process may take seconds to let go of the device.
    retry_waits = (0.5, 2, 5)

    def __init__(self, settings: Settings, workspace: Workspace, is_reference: bool = False) -> None:
        super().__init__(settings)
        self.workspace, self.is_reference = workspace, is_reference
        self.platform = settings.name.removeprefix("xla-")
        self.accelerator = None if self.platform == "cpu" else self.platform
        self.python = python_of(settings.toolchain) if settings.toolchain else Path(sys.executable)
        self.matmul_epsilon = _MATMUL_EPSILON.get(self.platform, 2.0**-7)
        self.max_jobs = None if self.platform == "cpu" else 1
        if not (settings.device or "0").isdigit():
            raise BadInput(f"--device for {self.name} is the number of a device, not {settings.device}")
        if is_reference:
            # The user's flags are meant for the target.
            env = {**settings.env, **dict.fromkeys(FLAG_VARIABLES, "")}
        else:
            self.settings = replace(settings, env={**self._exported_flags(), **settings.env})
            env = {**dict.fromkeys(FLAG_VARIABLES, ""), **self.settings.env}
        self.pool = pool_of(workspace, "xla_engine.py", self.python, env, self.accelerator)
        self.pool.start()

    def _exported_flags(self) -> dict[str, str]:
        """The flags in the user's shell. The failure may need them, so they are used and recorded like `--env`."""
        found = {}
        for name in FLAG_VARIABLES if self.platform == "tpu" else FLAG_VARIABLES[:1]:
            kept = " ".join(word for word in os.environ.get(name, "").split() if not _NOT_INHERITED.match(word))
            if kept and name not in self.settings.env:
                found[name] = kept
                self.notices.append(f"{name} is exported, and is used and recorded: {kept}")
        return found

    def flag_variables(self, flags: tuple[str, ...]) -> dict[str, str]:
        """Sorts flags into the variables that carry them."""
        found: dict[str, list[str]] = {}
        for flag in flags:
            is_libtpus = self.platform == "tpu" and _LIBTPU_FLAG.match(flag)
            found.setdefault("LIBTPU_INIT_ARGS" if is_libtpus else "XLA_FLAGS", []).append(flag)
        return {name: " ".join(words) for name, words in found.items()}

    def _setup(self, flags: tuple[str, ...] = (), partitions: int = 1) -> Message:
        options = {"platform": self.platform, "device": int(self.settings.device or 0), "partitions": partitions}
        return {"env": self.flag_variables(flags), "options": options}

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
        if case.module.is_torch:
            raise BadInput(f"{self.name} takes StableHLO, and this is a torch module")
        module = sharding.unpartitioned(case.module) if self.is_reference else case.module
        key = f"{attempt.source or printed(module).digest} {[data.shape for data in case.inputs]}"
        own_bytes = attempt.source and module.entry.name == "main"
        write = partial(_copy, attempt.source) if own_bytes and attempt.source else partial(self.write, module)
        setup = self._setup(case.flags, module.partitions)
        try:
            with self.working():
                outcome, compiled = self.pool.execute(setup, key, write, case.inputs, attempt)
        except portable.NotPortable as error:
            return Unjudged(str(error))
        except EngineFailed as error:
            return self._not_started(str(error))
        self.compiles += compiled and not attempt.is_control
        return outcome

    def uses_device(self, phase: Phase) -> bool:
        return self.accelerator is not None

    def reset(self) -> None:
        self.pool.release()

    def reconfigured(self, settings: Settings) -> "Xla":
        # An empty variable keeps the exported one out.
        return Xla(replace(settings, env={**dict.fromkeys(FLAG_VARIABLES, ""), **settings.env}), self.workspace)

    def interchangeable_devices(self) -> list[str]:
        if self.platform not in ("cuda", "rocm", "gpu"):
            return []
        kinds = self.pool.call({"env": {}, "options": {"platform": self.platform, "device": None}}, "hardware")["kinds"]
        self.reset()
        return [str(number) for number, kind in enumerate(kinds) if kind == kinds[0]]

    def hardware(self) -> dict[str, str]:
        return self._hardware if self.accelerator else {}

    @cached_property
    def _hardware(self) -> dict[str, str]:
        drivers = (self.pool.call(self._setup(), "hardware")["driver"], machine.kernel_driver(self.platform))
        return {"accelerator": self.describe()["device"], "driver": " ".join(", ".join(filter(None, drivers)).split())}

    def _not_started(self, cause: str) -> Unjudged:
        if match := re.search(
            r"Unknown flags? in XLA_FLAGS: (.*)|Couldn't interpret value.*|Flag parsing failed.*", cause
        ):
            raise BadInput(f"XLA does not take this flag: {match[1] or match[0]}")
        reason = cause.strip().splitlines()[0] if cause.strip() else "no message"
        # An accelerator that has worked is busy, full or gone.
        has_worked = self.accelerator is not None and "_description" in vars(self)
        return Unjudged(f"{self.name} did not start: {reason}", has_worked or bool(_BUSY.search(cause)))

    @cached_property
    def _description(self) -> dict[str, str]:
        waits = list(self.retry_waits)
        while True:
            try:
                return dict(self.pool.call(self._setup(), "describe"))
            except EngineFailed as error:
                if "ModuleNotFoundError" in str(error) and self.settings.toolchain:
                    raise BadInput(f"the toolchain {self.settings.toolchain} has no working jax: {error}") from None
                problem = self._not_started(str(error))
            if not problem.is_transient or not waits:
                raise CannotJudge(problem.why)
            time.sleep(waits.pop(0))

    @cached_property
    def flags_for_quick_compiles(self) -> tuple[str, ...]:
        """On the CPU these save four fifths of a compile. A later jaxlib may not know them."""
        flags = ("--xla_backend_optimization_level=0", "--xla_cpu_use_fusion_emitters=false")
        try:
            self.pool.call(self._setup(flags), "describe")
        except EngineFailed:
            return ()
        return flags

    def describe(self) -> dict[str, str]:
        return self._description

    def location(self) -> str:
        return str(self.python)

    def rule_out_usage_error(self, case: Case, attempt: Attempt, first: Broke) -> None:
        with self.workspace.subfolder() as folder:
            self.write(case.module, folder / "module.mlir")
            if error := self.pool.call(self._setup(), "parse_error", folder / "module.mlir"):
                raise BadInput(f"jaxlib {self.describe()['jaxlib']} cannot parse this module: {error}")

    def write(self, module: Module, path: Path) -> None:
        printed(edits.with_entry_named_main(module)).write(path)
        if self.settings.toolchain is None or self.describe()["jaxlib"] == version("jaxlib"):
            return
        if self.pool.call(self._setup(), "parse_error", path):
            artifact = path.with_suffix(".vhlo")
            artifact.write_bytes(portable.serialised(path.read_text("utf-8"), self.describe()["stablehlo"]))
            try:
                self.pool.call(self._setup(), "artifact_to_text", artifact, path)
            except EngineFailed as error:
                raise portable.NotPortable(
                    f"jaxlib {self.describe()['jaxlib']} cannot read the module: {error}"
                ) from None
            finally:
                artifact.unlink()

    def translate(self, text: str) -> str | None:
        if self.settings.toolchain is None:
            return None
        with self.workspace.subfolder() as folder:
            (folder / "text").write_text(text, "utf-8")
            shared = portable.shared_version(self.describe()["stablehlo"])
            try:
                self.pool.call(self._setup(), "text_to_artifact", folder / "text", folder / "artifact", shared)
            except EngineFailed:
                return None
            return portable.text_of_bytecode((folder / "artifact").read_bytes())


def _copy(source: Path, target: Path) -> None:
    shutil.copyfile(source, target)


def python_of(toolchain: Path) -> Path:
    for python in (toolchain / "bin/python", toolchain / "bin/python3"):
        if python.is_file():
            return python.absolute()
    raise BadInput(f"the toolchain {toolchain} has no bin/python; for XLA it must be a virtual environment with jax")
