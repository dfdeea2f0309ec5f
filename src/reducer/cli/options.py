"""The options that the commands share. Nothing here is slow to import."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from reducer.backends import registry
from reducer.options import Options

_F = TypeVar("_F", bound=Callable[..., Any])
_PATH = click.Path(path_type=Path)
_POSITIVE = click.FloatRange(0, min_open=True)


def _together(*options: Callable[[_F], _F]) -> Callable[[_F], _F]:
    def decorate(command: _F) -> _F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


judging = _together(
    click.option(
        "--target", metavar="T", help="cpu, vmvx, vulkan, cuda, rocm or metal (IREE); xla-cpu, xla-cuda, xla-NAME."
    ),
    click.option("--chip", metavar="NAME", help="gfx942, sm_90, generic, ... Default: the device present."),
    click.option("--device", metavar="N", help="Which device, by its number or by IREE's URI."),
    click.option("--flag", "flags", multiple=True, metavar="F", help="A compiler flag. Repeatable."),
    click.option("--run-flag", "run_flags", multiple=True, metavar="F", help="A flag for iree-run-module. Repeatable."),
    click.option("--env", multiple=True, metavar="K=V", help="A variable for the target's process. Repeatable."),
    click.option(
        "--toolchain", type=_PATH, metavar="DIR", help="A virtual environment, or an IREE build or install folder."
    ),
    click.option("--runner", metavar="CMD", help="Your own target: CMD module.mlir inputs.npz outputs.npz."),
    click.option("--test", metavar="CMD", help="Your own oracle: exit 0 means that the candidate still fails."),
    click.option("--invert-test", is_flag=True, help="Exit 0 from --test means that the candidate passes."),
    click.option("--reference", default="auto", metavar="R", help="auto, interpreter, onnxruntime, or any target."),
    click.option(
        "--reference-flag", "reference_flags", multiple=True, metavar="F", help="A compiler flag for the reference."
    ),
    click.option("--reference-toolchain", type=_PATH, metavar="DIR", help="Where the reference comes from."),
    click.option(
        "--rtol",
        type=click.FloatRange(0),
        metavar="X",
        help="Your own relative tolerance, in place of the noise analysis.",
    ),
    click.option("--atol", type=click.FloatRange(0), metavar="X", help="Your own absolute tolerance."),
    click.option("--match", metavar="REGEX", help="The diagnostics that identify the failure."),
    click.option(
        "--timeout", type=_POSITIVE, metavar="S", help="For one compile or run; longer is a hang. Default: 300 and up."
    ),
    click.option("--function", metavar="NAME", help="The entry function. Default: the only public one, else main."),
    click.option(
        "--opset-version", type=click.IntRange(1), metavar="N", help="Convert an .onnx file to this opset on import."
    ),
    click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="The seed of generated inputs."),
)
inputs = _together(
    click.option(
        "--inputs", "inputs_file", type=_PATH, metavar="F.npz", help="Arrays arg0, arg1, ... Default: generated."
    ),
    click.option(
        "--input", "input_values", multiple=True, metavar="V", help="@a.npy, 2x3xf32=1 or 4xf32=@a.bin. Repeatable."
    ),
)
searching = _together(
    click.option("--keep-signature", is_flag=True, help="Leave the entry function's arguments as they are."),
    click.option("--passes", default="", metavar="A,B", help="Run only these passes."),
    click.option(
        "--explain/--no-explain", default=True, help="Try the result's neighbours, to say what the failure needs."
    ),
    click.option("--max-time", type=_POSITIVE, metavar="S", help="Stop a reduction's search after this long."),
    click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Workers. Default: the cores, up to 8."),
    click.option("--resume", is_flag=True, help="Go on from what the output folder holds."),
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def collected(given: dict[str, Any]) -> Options:
    if not any(given[name] for name in ("target", "runner", "test")):
        raise click.UsageError("say where the module fails: --target, --runner or --test")
    if given["target"]:
        registry.canonical(given["target"])
    if given["reference"] != "auto":
        registry.canonical(given["reference"], is_reference=True)
    if malformed := [entry for entry in given["env"] if not entry.partition("=")[0].isidentifier() or "=" not in entry]:
        raise click.UsageError(f"--env takes NAME=VALUE, not {malformed[0]}")
    given["env"] = dict(entry.split("=", 1) for entry in given["env"])
    given["passes"] = tuple(filter(None, map(str.strip, given.get("passes", "").split(","))))
    return Options(**{name: value for name, value in given.items() if value is not None})
