"""What compiles and what runs here, found by trying."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from reducer.backends import registry
from reducer.backends.base import Attempt, Broke, Compiled, Ran, Settings, Unjudged
from reducer.backends.workspace import Workspace
from reducer.errors import BadInput, ReducerError
from reducer.ir.portable import trivial_case
from reducer.options import available_cores
from reducer.oracle.control import Control
from reducer.oracle.signature import Signature, headline

_PLUG_INS = {
    "xla-cuda": "an NVIDIA GPU, and pip install 'jax[cuda13]'",
    "xla-rocm": "an AMD GPU with ROCm 7, and pip install 'jax[rocm7-local]'",
    "xla-tpu": "a TPU, and pip install 'jax[tpu]'",
    "xla-metal": "macOS, and a --toolchain with pip install jax==0.5.0 jaxlib==0.5.0 jax-metal (it fails on later jax)",
    "xla-neuron": "a Neuron device, and a --toolchain with 'jax-neuronx[stable]' from the package index of AWS Neuron",
}


@dataclass(frozen=True)
class Availability:
    name: str
    compiles: bool
    runs: bool
    version: str | None
    note: str


def survey(toolchain: Path | None) -> list[Availability]:
    if toolchain and not toolchain.is_dir():
        raise BadInput(f"the toolchain {toolchain} is not a folder")
    with Workspace() as workspace, ThreadPoolExecutor(available_cores()) as executor:
        return list(
            executor.map(partial(_tried, toolchain, workspace), (*registry.IREE_TARGETS, *registry.XLA_TARGETS))
        )


def _tried(toolchain: Path | None, workspace: Workspace, name: str) -> Availability:
    try:
        backend = registry.backend(Settings(name, toolchain=toolchain), workspace)
        facts = backend.describe()
        outcome = backend.execute(trivial_case(), Attempt(120))
    except ReducerError as error:
        return Availability(name, False, False, None, f"needs {_PLUG_INS[name]}" if name in _PLUG_INS else str(error))
    version = f"IREE {facts['iree']}" if "iree" in facts else f"jaxlib {facts['jaxlib']}"
    if isinstance(outcome, Ran):
        if problem := Control(backend, trivial_case(), Signature("mismatch", "run"), 120).problem():
            return Availability(name, True, False, version, problem)
        return Availability(
            name, True, True, version, ", ".join(f"{k} {facts[k]}" for k in ("device", "chip") if k in facts)
        )
    if isinstance(outcome, Compiled):
        return Availability(name, True, False, version, backend.why_it_cannot_run() or "")
    note = outcome.why if isinstance(outcome, Unjudged) else headline(outcome.diagnostics)
    return Availability(name, not isinstance(outcome, Broke) or outcome.phase == "run", False, version, note)
