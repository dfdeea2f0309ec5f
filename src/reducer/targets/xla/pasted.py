"""Reads a job from the Python snippet of one of our issues. The snippet is parsed, and never run."""

import ast
import re
from typing import Any

import ml_dtypes  # noqa: F401
import numpy as np

from reducer.errors import BadInput
from reducer.ir import limits
from reducer.targets.command_line import CommandLine
from reducer.targets.harmless.flags import XLA, admits_variable
from reducer.targets.transcript import LeftOut, Pasted, Transcript
from reducer.targets.xla.flags import VARIABLES

_PLATFORM = re.compile(r"^(?:device = jax\.devices\(|device = get_topology_desc\('', |engine = Engine\()'(\w+)'", re.M)


class XlaCommandLine(CommandLine):
    """XLA's variables, and the snippets that we write."""

    def read_commands(self, transcript: Transcript) -> Pasted | None:
        return read(transcript)

    def jax_platform(self, target: str) -> str | None:
        return {"xla-metal": "METAL", "xla-gpu": "cuda"}.get(target, target.removeprefix("xla-"))


def read(transcript: Transcript) -> Pasted | None:
    """Finds the platform, the flags and the inputs. Gives None if the text names no platform."""
    text = transcript.text
    if not (platform := _PLATFORM.search(text)):
        return None
    pasted, flags, env = Pasted(transcript.find("repro.mlir"), "repro.mlir"), [], {}
    settings = "".join(re.findall(r"^os\.environ\.update\(.*", text, re.MULTILINE))
    for _, name, _, value in re.findall(r"""(['"])(\w+)\1: *(['"])(.*?)\3""", settings):
        if name in VARIABLES:
            # XLA takes a value that is no flag for the name of a file of flags.
            flags += value.split()
        elif admits_variable(name, value):
            env[name] = value
        else:
            pasted.left_out.append(LeftOut.variable(name))
    pasted.left_out += (LeftOut.flag(flag) for flag in flags if not XLA.admits(flag))
    taken = tuple(f"--{flag.lstrip('-')}" for flag in flags if XLA.admits(flag))
    pasted.options = {"target": f"xla-{platform[1].lower()}", "flags": taken, "env": env}
    if chip := re.search(r"^# The GPU that is compiled for, (sm_\d+)\.", text, re.MULTILINE):
        pasted.options["chip"] = chip[1]
    if line := re.search(r"^inputs = (\[.*\])$", text, re.MULTILINE):
        try:
            pasted.inputs = transcript.file("inputs.npz") if "np.load" in line[1] else _arrays(line[1])
        except BadInput as error:
            pasted.refusals["inputs"] = error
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
