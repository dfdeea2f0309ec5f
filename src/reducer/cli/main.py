"""The commands. They import their work only once the usage is known to be right, so `--help` is quick."""

import errno
import io
import json
import os
import signal
import sys
import traceback
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reducer.cli import options
from reducer.errors import Interrupted, ReducerError
from reducer.safe_text import printable
from reducer.targets import registry

if TYPE_CHECKING:
    from reducer.jobs.triage.summary import TriageResult
    from reducer.session.request import Request

_MODULE = click.argument(
    "module", required=False, type=click.Path(path_type=Path, exists=True, dir_okay=False, allow_dash=True)
)


class _Commands(click.Group):
    """`reduce` is meant where no command is named."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, "-h", "--help", "--version"):
            args = ["reduce", *args]
        return super().parse_args(
            ctx, [f"--flag={word}" if _is_bare_flag(word, before) else word for before, word in pairwise(["", *args])]
        )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        click.Command.format_options(self.commands["reduce"], ctx, formatter)


def _is_bare_flag(word: str, before: str) -> bool:
    """Says whether a word is a compiler's own option, which needs no --flag before it."""
    return word.startswith(registry.FLAG_PREFIXES) and not before.endswith("-flag")


@click.group(
    cls=_Commands,
    subcommand_metavar="[COMMAND] MODULE --target T",
    options_metavar="",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="reduce-repro")
def commands() -> None:
    """Shrinks a module that fails on an ML compiler to the smallest one that fails in the same way.

    \b
    reduce-repro model.mlir --target rocm --chip gfx942
    reduce-repro model.onnx --target cpu --inputs inputs.npz
    """


def _request(module: Path | None, given: dict[str, Any]) -> "Request":
    inputs = _one_of(given.pop("inputs_file"), given.pop("input_values"), "--inputs and --input")
    expected = _one_of(given.pop("expected_file"), given.pop("expected_values"), "--expected and --expected-output")
    if not (transcript := given.pop("commands")) and not module:
        raise click.UsageError("name a MODULE, or give --commands")
    chosen = options.collected(given)
    from reducer.session.request import Request, from_commands

    request = Request(
        sys.stdin.buffer.read() if str(module) == "-" else module or b"", chosen, inputs, expected=expected
    )
    if transcript:
        return from_commands(transcript.read(), Path(getattr(transcript, "name", "")).parent, request)
    return request


def _one_of(file: Path | None, values: tuple[str, ...], names: str) -> Path | tuple[str, ...] | None:
    if file and values:
        raise click.UsageError(f"{names} cannot be used together")
    return file or values or None


def _list_passes(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from reducer.languages.registry import all_passes

        for step in all_passes():
            click.echo(f"{step.name:19}{step.edits.__doc__}")
        ctx.exit()


@commands.command()
@_MODULE
@options.judging
@options.commands
@options.inputs
@options.expected
@options.searching
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="DIR", help="Default: MODULE-STEM.reduced/")
@options.as_json
@click.option(
    "--list-passes", is_flag=True, is_eager=True, expose_value=False, callback=_list_passes, help="Name the passes."
)
def reduce(module: Path | None, output: Path | None, as_json: bool, **given: Any) -> int:
    """Reduce a failing module (the default command)."""
    request = _request(module, given)
    from reducer import progress
    from reducer.cli import display
    from reducer.jobs import reduce as job

    output = output or request.default_output
    if request.options.all:
        return _reduce_all(request, output, as_json)
    with progress.Progress(request.options.verbose) as events:
        reduction = job.reduce(request, output, events)
    if as_json:
        click.echo((output / "result.json").read_text("utf-8"), nl=False)
    else:
        display.show_record(reduction.record, output)
    return 0


def _reduce_all(request: "Request", output: Path, as_json: bool) -> int:
    from reducer import progress
    from reducer.jobs.all_bugs import find_all

    with progress.Progress(request.options.verbose) as events:
        findings = find_all(request, output, events)
    _show_findings(findings, output, as_json)
    return 0


def _show_findings(findings: "TriageResult", output: Path, as_json: bool) -> None:
    from reducer.cli import display

    if as_json:
        click.echo((output / "triage.json").read_text("utf-8"), nl=False)
    else:
        display.show_findings(findings, output)


@commands.command()
@_MODULE
@options.judging
@options.commands
@options.inputs
@options.expected
@options.searching
@click.option(
    "--errors", type=click.Path(path_type=Path), metavar="FILE", help="Write each op's own error: .csv, .png or .svg."
)
@options.as_json
def check(module: Path | None, errors: Path | None, as_json: bool, **given: Any) -> int:
    """Judge a module once. Exit 0: it passes; 1: it fails."""
    request = _request(module, given)
    from reducer import progress
    from reducer.jobs import check as job

    with progress.Progress(request.options.verbose) as events:
        verdict = job.check(request, events, errors=errors)
    click.echo(json.dumps({"format": 1, **asdict(verdict)}, indent=2) if as_json else printable(verdict.summary))
    if verdict.worst_ops and not as_json:
        from reducer.cli import op_errors

        op_errors.show(verdict.worst_ops)
    return int(verdict.failed)


@commands.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@options.judging
@options.searching
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), default="triage", metavar="DIR", help="Default: triage/"
)
@click.option(
    "--junit", is_flag=False, flag_value="", metavar="[FILE]", help="Also write JUnit XML. Default: DIR/junit.xml"
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the jobs on this Dask cluster.")
@options.as_json
def triage(
    paths: tuple[str, ...], output: Path, junit: str | None, scheduler: str | None, as_json: bool, **given: Any
) -> int:
    """Judge many modules, and reduce each distinct bug once."""
    chosen = options.collected(given)
    chosen.validate()
    from reducer import progress
    from reducer.jobs.triage import suite

    with progress.Progress() as events:
        junit_file = None if junit is None else Path(junit or output / "junit.xml")
        findings = suite.triage(paths, chosen, output, events, junit_file, scheduler)
    _show_findings(findings, output, as_json)
    return 0


@commands.command()
@click.argument("bundle", type=click.Path(path_type=Path, exists=True, file_okay=False))
@click.option("--releases", metavar="A,B", help="Consider only these releases. Default: all that pip can install.")
@click.option("--module", type=click.Path(path_type=Path, exists=True), help="Try a good release on this whole module.")
@click.option("--trust", is_flag=True, help="Run the scripts of a bundle that no run of yours wrote.")
@options.inputs
@options.as_json
def bisect(bundle: Path, releases: str | None, module: Path | None, trust: bool, as_json: bool, **given: Any) -> int:
    """Find the release that broke a bundle's module, or fixed it."""
    from reducer import progress
    from reducer.jobs import bisect as job

    whole = (
        _request(module, {**given, "commands": None, "expected_file": None, "expected_values": ()}) if module else None
    )
    with progress.Progress() as events:
        found = job.bisect(bundle, events, releases.split(",") if releases else None, whole, trust)
    click.echo(json.dumps(found.as_json(), indent=2) if as_json else "\n".join(found.sentences()))
    return 0


@commands.command()
@click.option(
    "--toolchain", type=click.Path(path_type=Path), metavar="DIR", help="Look there instead of in our own environment."
)
@options.as_json
def targets(toolchain: Path | None, as_json: bool) -> int:
    """Show what compiles and what runs here."""
    from reducer.cli import display
    from reducer.jobs import targets as job

    found = job.survey(toolchain)
    if as_json:
        click.echo(json.dumps({"format": 1, "targets": [asdict(target) for target in found]}, indent=2))
    else:
        display.show_targets(found)
    return 0


def _complain(text: str, error: BaseException) -> None:
    click.echo(printable("\n".join([text, *getattr(error, "__notes__", ())])), err=True)


def _interrupt(number: int, frame: object) -> None:
    # A second signal must not cut short the saving of the bundle.
    for name in _STOP_SIGNALS:
        signal.signal(name, signal.SIG_IGN)
    raise Interrupted


_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run(arguments: list[str] | None = None) -> int:
    """Runs a command, and gives its exit status."""
    try:
        return int(commands.main(arguments, "reduce-repro", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return 2
    except Interrupted as error:
        _complain("Interrupted.", error)
        return 130
    except ReducerError as error:
        prefix = {2: "error", 3: "nothing to reduce", 125: "cannot judge"}.get(error.exit_status, "error")
        _complain(f"{prefix}: {error}", error)
        return error.exit_status
    except Exception as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _complain(
                f"cannot go on: {'out of memory' if isinstance(error, MemoryError) else 'the disk is full'}", error
            )
            return 125
        traceback.print_exc()
        click.echo("This is a bug in reduce-repro.", err=True)
        return 70


class _Unread(io.TextIOWrapper):
    """A standard stream whose reader may go away. That changes neither the work nor the exit status."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream.buffer if stream else open(os.devnull, "wb"), errors="replace", write_through=True)  # noqa: SIM115
        self._original = stream

    def write(self, text: str) -> int:
        try:
            super().write(text)
            super().flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
        return len(text)


def main() -> None:
    """Runs the program."""
    for name in _STOP_SIGNALS:
        # Under nohup, a hang-up stays ignored.
        if name != signal.SIGHUP or signal.getsignal(name) is not signal.SIG_IGN:
            signal.signal(name, _interrupt)
    sys.stdout, sys.stderr = map(_Unread, (sys.stdout, sys.stderr))
    sys.exit(run())
