"""The Python API. Each function imports its work when it is called, so that `import reducer` is quick."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from reducer.errors import BadInput
from reducer.options import Options
from reducer.results import Check, Result

if TYPE_CHECKING:
    from reducer.jobs.listener import Listener
    from reducer.jobs.setup import Request

PathLike = str | os.PathLike[str]
#: A file, or the text or the bytes of one.
ModuleLike = PathLike | bytes
#: An .npz file, or one array for each argument. A mapping is taken in the order of the numbers in its keys.
InputsLike = PathLike | Sequence[Any] | Mapping[str, Any]


class Choices(TypedDict, total=False):
    """As the command line's options of the same names."""

    target: str
    chip: str | None
    device: str | None
    flags: Sequence[str]
    run_flags: Sequence[str]
    env: Mapping[str, str]
    toolchain: PathLike | None
    runner: str
    test: str
    invert_test: bool
    reference: str
    reference_flags: Sequence[str]
    reference_toolchain: PathLike | None
    rtol: float | None
    atol: float | None
    match: str | None
    timeout: float | None
    function: str | None
    opset_version: int | None
    seed: int
    keep_signature: bool
    passes: Sequence[str]
    explain: bool
    max_time: float | None
    jobs: int
    resume: bool


def check(
    module: ModuleLike, *, inputs: InputsLike | None = None, progress: bool = False, **choices: Unpack[Choices]
) -> Check:
    """Judges a module once. Raises `BadInput` or `CannotJudge`."""
    from reducer.jobs import checking

    with _listener(progress) as listener:
        return checking.check(_request(module, inputs, choices), listener)


def reduce(
    module: ModuleLike,
    *,
    inputs: InputsLike | None = None,
    output: PathLike | None = None,
    progress: bool = False,
    **choices: Unpack[Choices],
) -> Result:
    """Reduces a failing module into the bundle `output`, by default MODULE-STEM.reduced.

    Raises `NothingToReduce` if the module passes, and `BadInput` or `CannotJudge`.
    """
    from reducer.jobs import reducing
    from reducer.report.bundle import read_result
    from reducer.report.wording import account

    request = _request(module, inputs, choices)
    folder = Path(output) if output else request.default_output
    with _listener(progress) as listener:
        report = reducing.reduce(request, folder, listener)
    return Result(
        bundle=folder,
        status=report.status,
        kind=report.failure.kind,
        signature=str(report.failure.signature),
        summary=account(report.failure, report.target.name, report.rate),
        before=report.before,
        after=report.after,
        module=(folder / "repro.mlir").read_text("utf-8"),
        inputs=tuple(data.array.copy() for data in report.case.inputs),
        details=read_result(folder) or {},
    )


def reduce_jax(
    function_to_lower: Callable[..., Any],
    /,
    *arguments: Any,
    output: PathLike | None = None,
    progress: bool = False,
    **choices: Unpack[Choices],
) -> Result:
    """Lowers a JAX function, jitted or not, and reduces it with these very arguments, which may be pytrees."""
    from reducer.loading.jax_function import lowered

    text, inputs = lowered(function_to_lower, arguments)
    name = re.sub(r"\W", "", getattr(function_to_lower, "__name__", "")) or "module"
    return reduce(text.encode(), inputs=inputs, output=output or f"{name}.reduced", progress=progress, **choices)


def _listener(progress: bool) -> "Listener":
    from reducer.cli.progress import Progress
    from reducer.jobs.listener import Listener

    return Progress() if progress else Listener()


def _request(module: ModuleLike, inputs: InputsLike | None, choices: Choices) -> "Request":
    from reducer.jobs.setup import Request

    if isinstance(module, str) and re.search(r"\n|\{.*\}", module) and not os.path.exists(module):
        module = module.encode()
    if not isinstance(module, str | bytes | os.PathLike):
        raise BadInput(f"the module must be a path, text or bytes, not {type(module).__name__}")
    if isinstance(inputs, Mapping):
        inputs = [inputs[name] for name in sorted(inputs, key=lambda name: int(re.sub(r"\D", "", name) or 0))]
    given = Path(inputs) if isinstance(inputs, str | os.PathLike) else inputs
    return Request(module if isinstance(module, bytes) else Path(module), _options(choices), given)


def _options(choices: Choices) -> Options:
    values: dict[str, Any] = {name: value for name, value in choices.items() if value is not None}
    defaults = {option.name: option.default for option in fields(Options)}
    for name, value in values.items():
        if name not in defaults:
            raise TypeError(f"there is no option {name!r}")
        if name.endswith("toolchain"):
            values[name] = Path(value)
        elif defaults[name] == ():
            values[name] = (value,) if isinstance(value, str) else tuple(value)
    return Options(**values)
