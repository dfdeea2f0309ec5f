"""The options that the commands share, made from `Options`. Nothing here is slow to import."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from reducer.options import SPELLINGS, Options, Spelling
from reducer.targets import registry

_F = TypeVar("_F", bound=Callable[..., Any])
_PATH = click.Path(path_type=Path)


def _together(*options: Callable[[_F], _F]) -> Callable[[_F], _F]:
    def decorate(command: _F) -> _F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _option(name: str, spelling: Spelling) -> Callable[[_F], _F]:
    by_form: dict[str, dict[str, Any]] = {
        "path": {"type": _PATH},
        "integer": {"type": click.IntRange(spelling.minimum)},
        "number": {"type": click.FloatRange(spelling.minimum, min_open=spelling.is_exclusive)},
        "switch": {"is_flag": True, "default": None},
        "list": {"multiple": True},
        "dict": {"multiple": True},
    }
    help = spelling.help.format(
        targets=", ".join(registry.target_names()), references=", ".join(registry.reference_names())
    )
    return click.option(*spelling.flags, name, metavar=spelling.metavar, help=help, **by_form.get(spelling.form, {}))


judging = _together(*(_option(name, spelling) for name, spelling in SPELLINGS.items() if not spelling.is_for_search))
searching = _together(*(_option(name, spelling) for name, spelling in SPELLINGS.items() if spelling.is_for_search))
inputs = _together(
    click.option(
        "--inputs", "inputs_file", type=_PATH, metavar="F.npz", help="Arrays arg0, arg1, ... Default: generated."
    ),
    click.option(
        "--input", "input_values", multiple=True, metavar="V", help="@a.npy, 2x3xf32=1 or 4xf32=@a.bin. Repeatable."
    ),
)
expected = _together(
    click.option("--expected", "expected_file", type=_PATH, metavar="F.npz", help="The right results: result0, ..."),
    click.option(
        "--expected-output",
        "--expected_output",
        "expected_values",
        multiple=True,
        metavar="V",
        help="One right result, spelt like --input. Repeatable.",
    ),
)
commands = click.option(
    "--commands", type=click.File("rb"), metavar="FILE", help="Take the job from the commands in an issue. - is stdin."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def collected(given: dict[str, Any]) -> Options:
    """Makes `Options` of what click has parsed, and checks them before anything slow is imported."""
    options = Options(**{name: _value(SPELLINGS[name], value) for name, value in given.items() if value is not None})
    options.validate(needs_target=False)
    registry.check_names(options)
    return options


def _value(spelling: Spelling, given: Any) -> Any:
    if spelling.form == "names":
        return tuple(filter(None, map(str.strip, given.split(","))))
    if spelling.form == "dict":
        for entry in given:
            if "=" not in entry or not entry.partition("=")[0].isidentifier():
                raise click.UsageError(f"{spelling.flags[0]} takes NAME=VALUE, not {entry}")
        return dict(entry.split("=", 1) for entry in given)
    return given
