"""Everything that a user can say about a job. The command line and the Python API are both made from this."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple

from reducer.errors import BadInput


class Spelling(NamedTuple):
    """How the command line offers one option."""

    flags: tuple[str, ...]
    help: str
    metavar: str | None = None
    #: A list or a dict is given by repeating the option, and names by separating them with commas.
    form: Literal["text", "path", "integer", "number", "switch", "list", "dict", "names"] = "text"
    #: The least value of a number, and whether it is itself excluded.
    minimum: int = 0
    is_exclusive: bool = False
    #: Whether it only bears on a reduction, and whether it may change when one is resumed.
    is_for_search: bool = False
    may_change_on_resume: bool = False


def _option(default: Any, flags: str, metavar: str | None, help: str, **more: Any) -> Any:
    metadata = {"spelling": Spelling(tuple(flags.split()), help, metavar, **more)}
    if callable(default):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


#: What `--chip` is given to leave the choice to the compiler.
COMPILERS_CHIP = "default"


def available_cores() -> int:
    """Counts the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _parse_size(text: str) -> int:
    """Reads a size such as 8G, 1.5GiB or 512M. A plain number counts bytes."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])I?)?B?", text.strip().upper())
    size = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else 0
    if size < 1 << 20:
        raise BadInput(f"--max-memory takes a size of at least 1M, such as 8G or 512M, and not {text}")
    return size


_POSITIVE: dict[str, Any] = {"form": "number", "is_exclusive": True}
_PER_RUN: dict[str, Any] = {"is_for_search": True, "may_change_on_resume": True}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of a job. The fields' names are the API's keywords, and the keys of a resume journal's header."""

    target: str | None = _option(None, "--target", "T", "{targets}.")
    chip: str | None = _option(
        None, "--chip", "NAME", "gfx942, sm_90, generic, ... Default: the device present. `default`: the compiler's."
    )
    device: str | None = _option(None, "--device", "N", "Which device, by its number or by its URI.")
    flags: tuple[str, ...] = _option((), "--flag", "F", "A compiler flag. Repeatable.", form="list")
    run_flags: tuple[str, ...] = _option((), "--run-flag", "F", "A flag for the runtime. Repeatable.", form="list")
    run_under: str | None = _option(
        None, "--run-under", "CMD", "A prefix for the target's run command: an emulator, a sanitizer."
    )
    simulate: bool = _option(
        False, "--simulate", None, "For rocm: run the kernels on our simulator, with no GPU.", form="switch"
    )
    env: Mapping[str, str] = _option(
        dict, "--env", "K=V", "A variable for the target's process. Repeatable.", form="dict"
    )
    toolchain: Path | None = _option(
        None, "--toolchain", "DIR", "A virtual environment, or a build or install folder.", form="path"
    )
    runner: str | None = _option(None, "--runner", "CMD", "Your own target: CMD module.mlir inputs.npz outputs.npz.")
    test: str | None = _option(None, "--test", "CMD", "Your own oracle: exit 0 means that the candidate still fails.")
    invert_test: bool = _option(
        False, "--invert-test", None, "Exit 0 from --test means that the candidate passes.", form="switch"
    )
    reference: str = _option("auto", "--reference", "R", "auto, {references}, or any target.")
    reference_flags: tuple[str, ...] = _option(
        (), "--reference-flag", "F", "A compiler flag for the reference.", form="list"
    )
    reference_toolchain: Path | None = _option(
        None, "--reference-toolchain", "DIR", "Where the reference comes from.", form="path"
    )
    rtol: float | None = _option(
        None, "--rtol", "X", "Your own relative tolerance, in place of the error bounds.", form="number"
    )
    atol: float | None = _option(None, "--atol", "X", "Your own absolute tolerance.", form="number")
    match: str | None = _option(None, "--match", "REGEX", "The diagnostics that identify the failure.")
    timeout: float | None = _option(
        None, "--timeout", "S", "For one compile or run; longer is a hang. Default: 300 and up.", **_POSITIVE
    )
    max_memory: str | int | None = _option(
        None,
        "--max-memory",
        "SIZE",
        "For one compile or run: 8G, 512M. Default: three quarters of the machine's.",
        may_change_on_resume=True,
    )
    function: str | None = _option(
        None, "--function", "NAME", "The entry function. Default: the only public one, else main."
    )
    opset_version: int | None = _option(
        None, "--opset-version", "N", "Convert an .onnx file to this opset on import.", form="integer", minimum=1
    )
    seed: int = _option(0, "--seed", "N", "The seed of generated inputs.", form="integer")
    verbose: bool = _option(
        False,
        "-v --verbose",
        None,
        "Log every try, with its command and its verdict.",
        form="switch",
        may_change_on_resume=True,
    )
    all: bool = _option(
        False,
        "--all",
        None,
        "Go on past each bug, until the rest of the module passes.",
        form="switch",
        is_for_search=True,
    )
    known: tuple[str, ...] = _option(
        (),
        "--known",
        "DIR",
        "An earlier bundle or triage, whose bugs are not reduced again. Repeatable.",
        form="list",
        **_PER_RUN,
    )
    keep_signature: bool = _option(
        False,
        "--keep-signature",
        None,
        "Leave the entry function's arguments as they are.",
        form="switch",
        is_for_search=True,
    )
    passes: tuple[str, ...] = _option((), "--passes", "A,B", "Run only these passes.", form="names", **_PER_RUN)
    explain: bool = _option(
        True,
        "--explain/--no-explain",
        None,
        "Try the result's neighbours, to say what the failure needs.",
        form="switch",
        **_PER_RUN,
    )
    max_time: float | None = _option(
        None, "--max-time", "S", "Stop a reduction's search after this long.", **_POSITIVE, **_PER_RUN
    )
    #: Speculation beyond eight gains little: most tries are overtaken.
    jobs: int = _option(
        lambda: min(available_cores(), 8),
        "-j --jobs",
        "N",
        "Workers. Default: the cores, up to 8.",
        form="integer",
        minimum=1,
        **_PER_RUN,
    )
    resume: bool = _option(
        False, "--resume", None, "Go on from what the output folder holds.", form="switch", **_PER_RUN
    )

    @property
    def max_memory_bytes(self) -> int | None:
        """`max_memory` as a number, if it is set. Raises `BadInput`."""
        return None if self.max_memory is None else _parse_size(str(self.max_memory))

    def validate(self, needs_target: bool = True) -> None:
        """Raises `BadInput` for options that do not go together."""
        ways = [name for name in ("target", "runner", "test") if getattr(self, name)]
        if not ways and needs_target:
            raise BadInput("say where the module fails: --target, --runner or --test")
        if len(ways) > 1:
            raise BadInput(f"--{ways[0]} and --{ways[1]} cannot be used together")
        if self.max_memory is not None:
            _parse_size(str(self.max_memory))
        if self.invert_test and not self.test:
            raise BadInput("--invert-test needs --test")
        has_own_reference = self.reference_flags or self.reference_toolchain
        if self.reference == "auto" and (self.runner or self.test) and has_own_reference:
            raise BadInput("--reference-flag and --reference-toolchain need a --reference")
        try:
            re.compile(self.match or "")
        except re.error as error:
            raise BadInput(f"--match is not a regular expression: {error}") from None


SPELLINGS: Mapping[str, Spelling] = {option.name: option.metadata["spelling"] for option in fields(Options)}
