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
