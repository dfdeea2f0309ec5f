"""repro.sh, which shows the failure without reduce-repro. Exit 1: the bug is there; 0: it is not; 125: cannot tell."""

import os
import shlex
import sys
from pathlib import Path

from reducer.backends import iree_devices, iree_values, machine, process
from reducer.backends.base import Attempt, Backend
from reducer.backends.command import Runner, Test
from reducer.backends.iree import Iree, as_element
from reducer.backends.workspace import Workspace
from reducer.backends.xla import FLAG_VARIABLES, Xla
from reducer.ir.data import Data
from reducer.report.report import Report
from reducer.safe_text import printable

_HEADER = """\
#!/bin/sh
# {summary}
# Exit status 1: the bug is present. 0: it is absent. 125: cannot tell.
cd "$(dirname "$0")" || exit 125
work=$(mktemp -d) || exit 125
trap 'rm -rf "$work"' EXIT
ulimit -c 0

present() {{ echo "The bug is present."; exit 1; }}
absent() {{ echo "The bug is absent."; exit 0; }}
unknown() {{ echo "Cannot tell: $1."; exit 125; }}
need() {{ command -v "$1" >/dev/null || unknown "$1 is not on PATH"; }}
step() {{ "$@" >"$work/log" 2>&1; status=$?; cat "$work/log"; }}
said() {{ grep -qF -e "$1" "$work/log"; }}
"""
#: The launchers that pip installs turn death by signal N into the exit status 256 - N.
_DIED_OF = 'died_of() { [ "$status" -eq $((128 + $1)) ] || [ "$status" -eq $((256 - $1)) ]; }'
#: It stops the whole process group, because pip's launchers start the real tool as a child.
_TIMEOUT = """\
# macOS has perl, but no timeout.
command -v timeout >/dev/null || need perl
command -v timeout >/dev/null || timeout() {
  perl -MTime::HiRes=alarm -e '
    $seconds = shift; $child = fork or do { setpgrp; exec @ARGV; exit 127 };
    $SIG{ALRM} = sub { kill -9, $child; exit 124 }; $SIG{INT} = sub { kill -9, $child; exit 130 };
    alarm $seconds; wait; exit($? & 127 ? 128 + ($? & 127) : $? >> 8)' "$@"
}\
"""
_PYTHON = """\
python="${{REPRO_PYTHON:-$(dirname "$(command -v {tool})")/python3}}"
[ -x "$python" ] || python=python3
"$python" -c 'import numpy' || unknown "there is no python3 with NumPy"\
"""


def text(report: Report) -> str:
    target, signature = report.target, report.failure.signature
    summary = " ".join(printable(f"{signature.kind} on {target.name}: {signature}").split())
    lines = [_HEADER.format(summary=summary).rstrip("\n"), *[_DIED_OF] * bool(signature.signal), ""]
    lines += (
        f"export {shlex.quote(f'{name}={value}')}" for name, value in machine.portable(target.settings.env).items()
    )
    lines += [_TIMEOUT] * (signature.kind == "hang")
    if isinstance(target, Iree):
        lines += _for_iree(report, target)
    elif isinstance(target, Xla):
        lines += _for_xla(report)
    elif isinstance(target, Runner):
        lines += _for_runner(report, target)
    elif isinstance(target, Test):
        lines += _for_test(report, target)
    return "\n".join(lines) + "\n"


def _step(report: Report, command: str) -> str:
    return f"step {f'timeout {report.timeout:g} ' * (report.failure.kind == 'hang')}{command}"


def _ending(report: Report, also: str = "") -> list[str]:
    """For the step that should break."""
    signature, match = report.failure.signature, report.options.match
    if signature.kind == "hang":
        tests = ['[ "$status" -eq 124 ]']
    else:
        tests = [f"died_of {signature.signal}"] if signature.signal else []
        if match is not None:
            search = "import re, sys; sys.exit(not re.search(sys.argv[1], sys.stdin.read()))"
            tests.append(f'{shlex.join(["python3", "-c", search, match])} <"$work/log"')
        elif " < " not in signature.message:
            # Stack frames have names only where a symboliser is installed.
            tests += (f"said {shlex.quote(fragment)}" for fragment in signature.fragments())
    condition = " && ".join(filter(None, [also, *tests])) or "true"
    return ['[ "$status" -eq 0 ] && absent', f"{condition} && present", 'unknown "it fails in another way"']


def _comparing(results: str) -> list[str]:
    return [
        '[ "$status" -eq 0 ] || unknown "it does not run"',
        f'step "$python" compare.py {results}',
        '[ "$status" -eq 0 ] && absent',
        "said 'The results are wrong.' && present",
        'unknown "the results cannot be compared"',
    ]


def iree_inputs(report: Report, target: Iree) -> tuple[list[str], dict[str, Data]]:
    """The `--input` flags, and the files that they name."""
    flags, files = [], {}
    for index, (data, type) in enumerate(zip(report.case.inputs, target.io_types(report.case)[0])):
        data = as_element(data, type.element)
        if (value := iree_values.inline(data)) is None:
            files[f"inputs/arg{index}.bin"] = iree_values.packed(data)
            value = f"{iree_values.spelled_type(data)}=@inputs/arg{index}.bin"
        flags.append(f"--input={value}")
    return flags, files


def _for_iree(report: Report, target: Iree) -> list[str]:
    failure = report.failure
    flags = shlex.join(target.compile_flags(report.case.flags))
    lines = ["need iree-compile"]
    spellings = target.platform.chip_flags
    if len(spellings) > 1 and (used := next((name for name in spellings if f"--{name}=" in flags), None)):
        lines += [
            "# Releases differ in what they call this flag.",
            f"for chip_flag in {' '.join(spellings)}; do",
            '  iree-compile --help-hidden | grep -q -e "--$chip_flag=" && break',
            "done",
        ]
        flags = flags.replace(f"--{used}=", '--"$chip_flag"=')
    compile = f'iree-compile repro.mlir {flags} -o "$work/repro.vmfb"'
    if failure.signature.phase == "compile":
        return [*lines, _step(report, compile), *_ending(report)]
    outputs = [
        f'"$work/{i}{iree_values.output_suffix(t.element)}"' for i, t in enumerate(target.io_types(report.case)[1])
    ]
    lines += ["# REPRO_DEVICE chooses another device.", f"device={shlex.quote(target.portable_device)}", "set --"]
    for flag in target.settings.run_flags:
        if path := iree_devices.library_path(flag):
            absolute = os.path.abspath(path)
            lines.append(f'[ -e {shlex.quote(absolute)} ] && set -- "$@" {shlex.quote(flag.replace(path, absolute))}')
    arguments = map(shlex.quote, (*target.portable_run_flags(report.case.module), *iree_inputs(report, target)[0]))
    start = 'iree-run-module --module="$work/repro.vmfb" --device="${REPRO_DEVICE:-$device}" "$@"'
    run = " \\\n  ".join([start, *arguments, *(f"--output=@{path}" for path in outputs)])
    lines += ["need iree-run-module", *[_PYTHON.format(tool="iree-compile")] * (failure.kind == "mismatch")]
    lines += [f"step {compile}", '[ "$status" -eq 0 ] || unknown "it does not compile"', _step(report, run)]
    return lines + (_comparing(" ".join(outputs)) if failure.kind == "mismatch" else _ending(report))


def _for_xla(report: Report) -> list[str]:
    lines = [
        "need python3",
        _step(report, "python3 repro.py"),
        "said 'Compiling.' || unknown 'jax, or its device, is not here'",
    ]
    if report.failure.kind == "mismatch":
        return [
            *lines,
            '[ "$status" -eq 0 ] && absent',
            "said 'The results are wrong.' && present",
            'unknown "it does not run"',
        ]
    return lines + _ending(report, f"{'! ' * (report.failure.signature.phase == 'compile')}said 'Compiled.'")


def _for_runner(report: Report, target: Runner) -> list[str]:
    lines = [
        'export REDUCE_REPRO_COMPILED="$work/compiled"',
        f"export REDUCE_REPRO_FLAGS={shlex.quote(shlex.join(report.case.flags))}",
        'cp repro.mlir "$work/module.mlir" && cp inputs.npz "$work" && here=$PWD && cd "$work" || exit 125',
        _step(report, f'{target.location()} "$work/module.mlir" "$work/inputs.npz" "$work/outputs.npz"'),
        'cd "$here" || exit 125',
        'case $status in 125 | 126 | 127 | 255) unknown "the runner could not judge it" ;; esac',
    ]
    if report.failure.kind == "mismatch":
        return [_PYTHON.format(tool="python3"), *lines, *_comparing('"$work/outputs.npz"')]
    if report.failure.signature.phase == "compile":
        return [*lines, '[ -e "$work/compiled" ] && absent', *_ending(report)]
    return lines + _ending(report, '[ -e "$work/compiled" ]')


def _for_test(report: Report, target: Test) -> list[str]:
    candidate = f'"$work"/{shlex.quote(target.file_name)}'
    return [
        f"export REDUCE_REPRO_FLAGS={shlex.quote(shlex.join(report.case.flags))}",
        f'cp repro.mlir {candidate} && cp inputs.npz "$work" || exit 125',
        '[ -d inputs ] && cp inputs/*.npy "$work"',
        'cd "$work" || exit 125',
        f"step {target.location()} {candidate}",
        'case $status in 125 | 126 | 127) unknown "the test did not come to an answer" ;; esac',
        f'[ "$status" -{"ne" if target.inverted else "eq"} 0 ] && present',
        "absent",
    ]


def run(folder: Path, target: Backend, workspace: Workspace, timeout: float) -> int | None:
    """The script's exit status, with the target's own tools first on PATH."""
    tools: list[Path | None] = [Path(sys.executable)]
    here = machine.device_selection(target.settings.env)
    if isinstance(target, Iree):
        tools = [target.toolchain.compiler, target.toolchain.runner, *tools]
        here["REPRO_DEVICE"] = target.device if target.accelerator else ""
    elif isinstance(target, Xla):
        tools = [target.python]
        here |= {"REPRO_DEVICE": target.settings.device or "0", **dict.fromkeys(FLAG_VARIABLES, "")}
        target.pool.release()
    folders = [str(tool.parent) for tool in tools if tool]
    # The user's own command must find the programs that it found during the search.
    inherited = os.environ.get("PATH", "")
    path = [inherited, *folders] if isinstance(target, Runner | Test) else [*folders, inherited]
    env = {"PATH": os.pathsep.join(path), "REPRO_PYTHON": sys.executable, **here}
    with target.working():
        return process.run(workspace, ["sh", folder / "repro.sh"], Attempt(timeout), env).status
