"""Everything that one job on one module needs: its target, its references, its oracle and the module itself."""

import re
import time
from dataclasses import dataclass, replace
from pathlib import Path

from reducer.backends import registry
from reducer.backends.base import Backend, Settings
from reducer.backends.command import Runner, Test
from reducer.backends.workspace import Workspace
from reducer.errors import BadInput
from reducer.jobs.listener import Listener
from reducer.loading import parameters
from reducer.loading.inputs import Given, fitted
from reducer.loading.source import Source, load
from reducer.options import Options
from reducer.oracle.comparison import Tolerance
from reducer.oracle.judge import Oracle
from reducer.oracle.references import References

#: The default time-out is generous, since running past it is called a hang.
_BASE_SECONDS = 300
_SECONDS_PER_OP = 0.25


@dataclass(frozen=True)
class Request:
    """`module` is a file, or the bytes of one."""

    module: Path | bytes
    options: Options
    inputs: Given | None = None
    #: The GPU that a batch has set aside for this job. Unlike `--device`, it may differ when the job is resumed.
    leased_device: str | None = None

    @property
    def name(self) -> str:
        return self.module.name if isinstance(self.module, Path) else "module.mlir"

    @property
    def default_output(self) -> Path:
        return Path(f"{Path(self.name).stem}.reduced")


class Setup:
    def __init__(self, request: Request, workspace: Workspace, listener: Listener) -> None:
        self.started = time.monotonic()
        self.request, self.options, self.workspace, self.listener = request, request.options, workspace, listener
        self.notices: list[str] = []
        options = replace(self.options, device=self.options.device or request.leased_device)
        validate(options)
        self.target = make_target(options, workspace, request.name)
        self.references = References(self.target, workspace, _chosen_reference(options), options.reference_flags)
        given = options.rtol is not None or options.atol is not None
        tolerance = Tolerance(options.rtol or 0, options.atol or 0) if given else None
        self.oracle = Oracle(self.target, self.references, tolerance, options.match)
        listener.counts_compiles_with(lambda: self.target.compiles)
        listener.doing("reading")
        self.source = self._load()
        if request.leased_device and self.source.module.partitions > 1:
            # It needs several GPUs, counting from the first.
            self.target.settings = replace(self.target.settings, device=None)
        arguments = self.source.module.body.arguments
        #: Those that take inputs. The rest were parameters.
        self.arguments = arguments[: len(arguments) - len(self.source.parameters)]
        self.inputs = None if request.inputs is None else fitted(request.inputs, self.arguments, self.notice)
        ops = sum(1 for _ in self.source.module.walk())
        self.timeout = options.timeout or round(_BASE_SECONDS + _SECONDS_PER_OP * ops, -1)
        self.jobs = min(options.jobs, self.target.max_jobs or options.jobs)

    def _load(self) -> Source:
        module = self.request.module
        if isinstance(module, bytes) or (module.exists() and not module.is_file() and not module.is_dir()):
            # A pipe can be read only once.
            (path := self.workspace.path(".mlir")).write_bytes(
                module if isinstance(module, bytes) else module.read_bytes()
            )
            module = path
        source = load(module, self.request.name, self.options, self.target, self.workspace)
        if source.parameters:
            kept = tuple(flag for flag in self.options.run_flags if not flag.startswith(parameters.FLAG))
            self.target.settings = replace(self.target.settings, run_flags=kept)
        for text in source.notices:
            self.notice(text)
        return source

    def notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
            self.listener.notice(text)

    def announce_target(self) -> None:
        facts = ", ".join(f"{name} {value}" for name, value in self.target.describe().items())
        self.listener.fact(f"target: {self.target.name}{f' ({facts})' * bool(facts)}: {self.target.location()}")
        for text in self.target.notices:
            self.notice(text)


def make_target(options: Options, workspace: Workspace, file_name: str) -> Backend:
    name = options.target or ("runner" if options.runner else "test")
    settings = Settings(name, options.chip, options.device, options.toolchain, options.run_flags, options.env)
    if options.runner:
        return Runner(replace(settings, name="runner"), workspace, options.runner)
    if options.test:
        name = file_name if file_name.endswith((".mlir", ".txt")) else f"{Path(file_name).stem}.mlir"
        return Test(replace(settings, name="test"), workspace, options.test, name, options.invert_test)
    return registry.backend(settings, workspace)


def _chosen_reference(options: Options) -> Settings | None:
    customised = options.reference_flags or options.reference_toolchain
    if options.reference == "auto" and not customised:
        return None
    name = registry.canonical(
        options.target or "" if options.reference == "auto" else options.reference, is_reference=True
    )
    is_target = options.target is not None and name == registry.canonical(options.target)
    if is_target and options.reference_flags == options.flags and options.reference_toolchain == options.toolchain:
        raise BadInput(
            "the reference would be the target itself; give it a --reference-flag or a --reference-toolchain"
        )
    target = Settings(options.target or "", options.chip, options.device, None, options.run_flags, options.env)
    return replace(registry.beside(target, name), toolchain=options.reference_toolchain)


def validate(options: Options) -> None:
    ways = [name for name in ("target", "runner", "test") if getattr(options, name)]
    if not ways:
        raise BadInput("say where the module fails: --target, --runner or --test")
    if len(ways) > 1:
        raise BadInput(f"--{ways[0]} and --{ways[1]} cannot be used together")
    if options.invert_test and not options.test:
        raise BadInput("--invert-test needs --test")
    if options.reference == "auto" and not options.target and (options.reference_flags or options.reference_toolchain):
        raise BadInput("--reference-flag and --reference-toolchain need a --reference")
    if options.chip and (options.target or "").startswith("xla-"):
        raise BadInput("XLA compiles for the device that is present, so it takes no --chip")
    try:
        re.compile(options.match or "")
    except re.error as error:
        raise BadInput(f"--match is not a regular expression: {error}") from None
