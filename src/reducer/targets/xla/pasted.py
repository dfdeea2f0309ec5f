"""Reads a job from the Python snippet of one of our issues. The snippet is parsed, and never run."""

import ast
import re
from typing import Any

import ml_dtypes  # noqa: F401
import numpy as np

from reducer.errors import BadInput
from reducer.ir import limits
from reducer.targets.transcript import Pasted, Transcript

_LOADING_OR_WRITING = re.compile(r"dump|_path|_dir|_file|plugin|cache")


def read(transcript: Transcript) -> Pasted | None:
    """Finds the platform, the flags and the inputs. Gives None if the text names no platform."""
    text = transcript.text
    if not (platform := re.search(r"^(?:device = jax\.devices|engine = Engine)\('(\w+)'", text, re.MULTILINE)):
        return None
    flags = re.findall(r"--xla_[^\s'\"]+", "".join(re.findall(r"^os\.environ\.update\(.*", text, re.MULTILINE)))
    dropped = [flag for flag in flags if _LOADING_OR_WRITING.search(flag.partition("=")[0])]
    options = {"target": f"xla-{platform[1].lower()}", "flags": tuple(flag for flag in flags if flag not in dropped)}
    pasted = Pasted(transcript.file("repro.mlir"), options, dropped=dropped)
    if line := re.search(r"^inputs = (\[.*\])$", text, re.MULTILINE):
        pasted.inputs = transcript.file("inputs.npz") if "np.load" in line[1] else _arrays(line[1])
    return pasted


def _arrays(source: str) -> list[Any]:
    try:
        return [_array(node) for node in ast.parse(source, mode="eval").body.elts]  # type: ignore[attr-defined]
    except (SyntaxError, ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise BadInput(f"cannot read the inputs of the snippet: {error}") from None


def _array(call: Any) -> Any:
    name, arguments = call.func.attr, [ast.literal_eval(node) for node in call.args]
    if name == "array":
        return np.array(*arguments)
    if name == "full":
        shape, value, dtype = arguments
        limits.check_tensor_bytes(int(np.prod(shape, dtype=float)) * np.dtype(dtype).itemsize, "an input")
        return np.full(shape, value, dtype)
    if name not in ("view", "reshape"):
        raise ValueError(f"it calls {name}")
    return getattr(_array(call.func.value), name)(*arguments)
