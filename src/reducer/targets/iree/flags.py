"""The flags of IREE's tools that we must understand: those that change element types, and those that give values."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from reducer.errors import BadInput
from reducer.ir import Module
from reducer.ir.types import bit_width
from reducer.languages.linalg.executables import EXECUTABLE, PHASE
from reducer.targets.command_line import RunFlags

#: The compiler's flags that change element types, and whether each is on by default.
_TYPE_FLAGS = {
    "iree-input-demote-f64-to-f32": (True, {"f64": "f32", "complex<f64>": "complex<f32>"}),
    "iree-input-demote-i64-to-i32": (False, {"i64": "i32", "ui64": "ui32"}),
    "iree-input-demote-f32-to-f16": (False, {"f32": "f16"}),
    "iree-input-promote-f16-to-f32": (False, {"f16": "f32"}),
    "iree-input-promote-bf16-to-f32": (False, {"bf16": "f32"}),
}
_VALUE_FLAGS = ("input", "expected_output")
_DEEPEST_FLAGFILE = 16
NO_THREADS = "--mlir-disable-threading"


def flag_name(flag: str) -> str:
    """Strips a flag of its dashes and its value."""
    return flag.lstrip("-").partition("=")[0]


def value_of(name: str, flags: Sequence[str]) -> str:
    """Gives the value of the last flag of a name, which is empty if there is none."""
    return next((flag.partition("=")[2] for flag in reversed(flags) if flag_name(flag) == name), "")


def narrowing(flags: tuple[str, ...]) -> Mapping[str, str]:
    """Maps the element types that the compiler replaces under these flags."""
    given = {flag_name(flag): not flag.lower().endswith(("=false", "=0")) for flag in flags}
    tables = [table for name, (default, table) in _TYPE_FLAGS.items() if given.get(name, default)]
    merged = {old: new for table in tables for old, new in table.items()}
    return {old: merged.get(new, new) if bit_width(new) < bit_width(old) else new for old, new in merged.items()}


def split_run_flags(run_flags: Sequence[str]) -> RunFlags:
    """Opens flagfiles, and takes out `--input` and `--expected_output`, which no candidate could satisfy."""
    flags = [flag for given in run_flags for flag in expanded(given)]
    inputs, expected = (
        tuple(flag.partition("=")[2] for flag in flags if flag_name(flag) == name) for name in _VALUE_FLAGS
    )
    return RunFlags(tuple(flag for flag in flags if flag_name(flag) not in _VALUE_FLAGS), inputs, expected)


def expanded(flag: str, locate: Callable[[str], Path] = Path, depth: int = 0) -> Iterator[str]:
    """Yields a flag, or those of the flagfile that it names: one on each line, less comments."""
    if flag_name(flag) != "flagfile":
        yield flag
        return
    path = locate(flag.partition("=")[2])
    for number, line in enumerate(map(str.strip, text_of_flags(path, depth).splitlines()), 1):
        if line.startswith("-"):
            yield from expanded(re.sub(r"^([\w-]+)\s*=\s*", r"\1=", line), locate, depth + 1)
        elif line and not line.startswith(("#", "//")):
            # The line is not quoted: this may be any file.
            raise BadInput(f"line {number} of the flagfile {path} is not a flag")


def text_of_flags(path: Path, depth: int) -> str:
    """Reads a file of flags that `depth` others have led to. Raises `BadInput`."""
    if depth > _DEEPEST_FLAGFILE:
        raise BadInput(f"the flagfile {path} includes itself")
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise BadInput(f"cannot read the flagfile {path}: {error.strerror}") from None


def stage_flags(module: Module) -> list[str]:
    """Gives the flags that start the compiler where a dump has left off."""
    if EXECUTABLE in module.attrs:
        return ["--compile-mode=hal-executable"]
    return [f"--compile-from={module.attrs[PHASE]}"] if PHASE in module.attrs else []


def stops_early(flags: Sequence[str]) -> bool:
    """Says whether the flags make the compiler write something that cannot be run."""
    return any(
        flag_name(flag) in ("compile-to", "output-format") and not flag.endswith(("=end", "=vm-bytecode"))
        for flag in flags
    )
