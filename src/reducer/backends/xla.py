"""XLA, on any PJRT platform and any jaxlib."""

import re
import shutil
import sys
import time
from dataclasses import replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path

from reducer.backends.base import Attempt, Backend, Broke, Outcome, Settings, Unjudged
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
_BUSY_WAITS = (0.5, 2, 5)


class Xla(Backend):
    """As a reference, it runs a partitioned module on one device."""

    def __init__(self, settings: Settings, workspace: Workspace, is_reference: bool = False) -> None:
        super().__init__(settings)
        self.workspace, self.is_reference = workspace, is_reference
        self.platform = settings.name.removeprefix("xla-")
        self.python = python_of(settings.toolchain) if settings.toolchain else Path(sys.executable)
        self.matmul_epsilon = _MATMUL_EPSILON.get(self.platform, 2.0**-7)
        self.max_jobs = None if self.platform == "cpu" else 1
        if not (settings.device or "0").isdigit():
            raise BadInput(f"--device for {self.name} is the number of a device, not {settings.device}")
        # The user's XLA_FLAGS are meant for the target.
        env = {**({"XLA_FLAGS": ""} if is_reference else {}), **settings.env}
        self.pool = pool_of(workspace, "xla_engine.py", self.python, env, exclusive=self.platform != "cpu")
        self.pool.start()

    def _setup(self, flags: tuple[str, ...] = (), partitions: int = 1) -> Message:
        options = {"platform": self.platform, "device": int(self.settings.device or 0), "partitions": partitions}
        inherited = self.settings.env.get("XLA_FLAGS", "")
        return {"env": {"XLA_FLAGS": " ".join((inherited, *flags))} if flags else {}, "options": options}

    def execute(self, case: Case, attempt: Attempt) -> Outcome:
        if case.module.is_torch:
            raise BadInput(f"{self.name} takes StableHLO, and this is a torch module")
        module = sharding.unpartitioned(case.module) if self.is_reference else case.module
        key = f"{attempt.source or printed(module).digest} {[data.shape for data in case.inputs]}"
        own_bytes = attempt.source and module.entry.name == "main"
        write = partial(_copy, attempt.source) if own_bytes and attempt.source else partial(self.write, module)
        setup = self._setup(case.flags, module.partitions)
        for wait in (*_BUSY_WAITS, None):
            try:
                with self.working():
                    outcome, compiled = self.pool.execute(setup, key, write, case.inputs, attempt)
            except portable.NotPortable as error:
                return Unjudged(str(error))
            except EngineFailed as error:
                if wait is None or not _BUSY.search(str(error)):
                    return self._not_started(str(error))
                time.sleep(wait)
            else:
                break
        self.compiles += compiled
        return outcome

    def _not_started(self, cause: str) -> Unjudged:
        if match := re.search(
            r"Unknown flags? in XLA_FLAGS: (.*)|Couldn't interpret value.*|Flag parsing failed.*", cause
        ):
            raise BadInput(f"XLA does not take this flag: {match[1] or match[0]}")
        return Unjudged(
            f"{self.name} did not start: {cause.strip().splitlines()[0] if cause.strip() else 'no message'}"
        )

    @cached_property
    def _description(self) -> dict[str, str]:
        try:
            return dict(self.pool.call(self._setup(), "describe"))
        except EngineFailed as error:
            if "ModuleNotFoundError" in str(error) and self.settings.toolchain:
                raise BadInput(f"the toolchain {self.settings.toolchain} has no working jax: {error}") from None
            raise CannotJudge(self._not_started(str(error)).why) from None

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
        if case.flags and isinstance(
            outcome := self.execute(replace(portable.trivial_case(), flags=case.flags), attempt), Broke
        ):
            raise BadInput(f"with these flags XLA compiles nothing at all: {outcome.diagnostics.splitlines()[0]}")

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
