"""The backends, by the names that users give them."""

import difflib
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from reducer.errors import BadInput

if TYPE_CHECKING:
    from reducer.backends.base import Backend, Settings
    from reducer.backends.workspace import Workspace

IREE_TARGETS = ("cpu", "vmvx", "vulkan", "cuda", "rocm", "metal")
XLA_TARGETS = ("xla-cpu", "xla-cuda", "xla-rocm", "xla-tpu", "xla-metal", "xla-neuron")
REFERENCES = ("interpreter", "onnxruntime", "onnx-reference")
_ALIASES = {"hip": "rocm"}


def canonical(name: str, is_reference: bool = False) -> str:
    known = (*IREE_TARGETS, *_ALIASES, *XLA_TARGETS, *(REFERENCES if is_reference else ()))
    if name in known or re.fullmatch(r"xla-\w+", name):
        return _ALIASES.get(name, name)
    near = difflib.get_close_matches(name.lower(), known, 1, 0.5)
    hint = f"did you mean {near[0]}?" if near else f"choose from {', '.join(known)}"
    raise BadInput(f"unknown {'reference' if is_reference else 'target'} {name}; {hint}")


def accelerator_of(name: str) -> str | None:
    """The kind of device that a backend runs on, unless that is the CPU."""
    kind = _ALIASES.get(name, name).removeprefix("xla-")
    return None if kind in ("cpu", "vmvx", *REFERENCES) else kind


def beside(target: "Settings", name: str) -> "Settings":
    """Settings for another backend, with what the user has said of this machine's devices."""
    from reducer.backends.iree_devices import driver_flags

    is_same = name == _ALIASES.get(target.name, target.name)
    chip, device = (target.chip, target.device) if is_same else (None, None)
    if accelerator_of(name) is None:
        return type(target)(name, chip, device)
    if accelerator_of(name) == accelerator_of(target.name) and (target.device or "").isdigit():
        device = target.device
    return type(target)(name, chip, device, None, driver_flags(target.run_flags), target.env)


def backend(settings: "Settings", workspace: "Workspace", is_reference: bool = False) -> "Backend":
    # Imported here, so that checking a name stays fast.
    from reducer.backends import interpreter, iree, onnx_runtime, xla

    settings = replace(settings, name=canonical(settings.name, is_reference))
    if settings.name in IREE_TARGETS:
        return iree.Iree(settings, workspace, is_reference)
    if settings.name.startswith("xla-"):
        return xla.Xla(settings, workspace, is_reference)
    if settings.name == "interpreter":
        return interpreter.Interpreter(settings, workspace)
    return onnx_runtime.OnnxRuntime(settings, workspace)
