"""The Python API. Each function imports its work when it is called, so that `import reducer` is quick."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reducer.errors import BadInput, CannotJudge
from reducer.options import SPELLINGS, Options
from reducer.results import AllBugs, Check, Result, Size
from reducer.runtime.private_calls import needs_libraries

if TYPE_CHECKING:
    from reducer.events import Events
    from reducer.session.request import Request

PathLike = str | os.PathLike[str]
#: A file, or the text or the bytes of one.
ModuleLike = PathLike | bytes
#: An .npz file, or one array for each argument. A mapping has the model's own names, or numbered ones.
InputsLike = PathLike | Sequence[Any] | Mapping[str, Any]


@needs_libraries
def check(
    module: ModuleLike,
    *,
    inputs: InputsLike | None = None,
    errors: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Check:
    """Judges a module once, and writes each op's own error to `errors`. Raises `BadInput` or `CannotJudge`."""
    from reducer.jobs import check as job

    with _events(progress, options) as events:
        return job.check(_request(module, inputs, options), events, errors=Path(errors) if errors else None)


@needs_libraries
def reduce(
    module: ModuleLike,
    *,
    inputs: InputsLike | None = None,
    output: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Reduces a failing module into the bundle `output`, by default MODULE-STEM.reduced.

    Raises `NothingToReduce` if the module passes, and `BadInput` or `CannotJudge`.
    """
    from reducer.jobs import reduce as job

    request = _request(module, inputs, options)
    folder = Path(output) if output else request.default_output
    with _events(progress, options) as events:
        reduction = job.reduce(request, folder, events)
    record = reduction.record
    return Result(
        bundle=folder,
        status=record["status"],
        kind=record["kind"],
        signature=record["signature"],
        summary=record["report"]["summary"],
        before=Size(**record["before"]),
        after=Size(**record["after"]),
        module=(folder / "repro.mlir").read_text("utf-8"),
        inputs=tuple(data.array.copy() for data in reduction.case.inputs),
        details=record,
    )


@needs_libraries
def reduce_all(
    module: ModuleLike,
    *,
    inputs: InputsLike | None = None,
    output: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> AllBugs:
    """Reduces every distinct bug of a module into the folder `output`, as `--all` does. It raises as `reduce` does."""
    from reducer.jobs.all_bugs import find_all

    request = _request(module, inputs, {**options, "all": True})
    folder = Path(output) if output else request.default_output
    with _events(progress, options) as events:
        findings = find_all(request, folder, events)
    details = json.loads((folder / "triage.json").read_text("utf-8"))
    return AllBugs(folder, findings.headline(), tuple(details["bugs"]), details["rest"][0]["passes"], details)


def reduce_jax(
    function_to_lower: Callable[..., Any],
    /,
    *arguments: Any,
    output: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Lowers a JAX function, jitted or not, and reduces it with these very arguments, which may be pytrees."""
    from reducer.languages.stablehlo.jax_function import lowered

    platform = _jax_platform(options["target"]) if options.get("target") else None
    text, inputs = lowered(function_to_lower, arguments, platform)
    name = re.sub(r"\W", "", getattr(function_to_lower, "__name__", "")) or "module"
    return reduce(text.encode(), inputs=inputs, output=output or f"{name}.reduced", progress=progress, **options)


def reduce_torch(
    model: Any,
    /,
    *arguments: Any,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    output: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Exports a PyTorch module or function, and reduces it with these very arguments and `kwargs`.

    An `ExportedProgram` is taken as it is, by default with its example inputs.
    """
    try:
        from reducer.languages.torch import fx_import
    except ImportError as error:
        raise CannotJudge(
            f"reduce_torch needs PyTorch and the FX importer of iree-base-compiler in the caller's environment: {error}"
        ) from None

    program = fx_import.exported(model, arguments, dict(kwargs or {}), dynamic_shapes)
    given = (arguments, dict(kwargs or {})) if arguments or kwargs else program.example_inputs
    name = re.sub(r"\W", "", getattr(model, "__name__", type(model).__name__)) or "module"
    with tempfile.TemporaryDirectory(prefix="reduce-repro-") as folder:
        fx_import.write_module(program, module := Path(folder) / f"{name}.mlir")
        inputs = None if given is None else fx_import.arrays_of(program, given)
        return reduce(module, inputs=inputs, output=output, progress=progress, **options)


@needs_libraries
def _jax_platform(target: str) -> str | None:
    from reducer.targets import registry

    name = registry.canonical(target)
    return registry.implementation(name).command_line.jax_platform(name)


def _events(progress: bool, options: Mapping[str, Any]) -> "Events":
    from reducer.events import Events
    from reducer.progress import Progress

    verbose = bool(options.get("verbose"))
    return Progress(verbose) if progress or verbose else Events()


def _request(module: ModuleLike, inputs: InputsLike | None, options: Mapping[str, Any]) -> "Request":
    from reducer.session.request import Request

    if isinstance(module, str) and re.search(r"\n|\{.*\}", module) and not os.path.exists(module):
        module = module.encode()
    if not isinstance(module, str | bytes | os.PathLike):
        raise BadInput(f"the module must be a path, text or bytes, not {type(module).__name__}")
    source = module if isinstance(module, bytes) else Path(module)
    expected = _given(options.get("expected"))
    return Request(source, _options({**options, "expected": None}), _given(inputs), expected=expected)


def _given(arrays: InputsLike | None) -> Path | Sequence[Any] | Mapping[str, Any] | None:
    return Path(arrays) if isinstance(arrays, str | os.PathLike) else arrays


def _options(given: Mapping[str, Any]) -> Options:
    values = {name: value for name, value in given.items() if value is not None}
    for name, value in values.items():
        if name not in SPELLINGS:
            raise TypeError(f"there is no option {name!r}")
        if SPELLINGS[name].form == "path":
            values[name] = Path(value)
        elif SPELLINGS[name].form in ("list", "names"):
            values[name] = tuple(map(os.fspath, [value] if isinstance(value, str | os.PathLike) else value))
    return Options(**values)
