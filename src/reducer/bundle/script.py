"""Renders repro.sh, which shows the failure without reduce-repro."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from reducer.failure_kind import FailureKind
from reducer.runtime.commands import Commands
from reducer.safe_text import anonymous, printable

#: The script's exit statuses.
PRESENT, ABSENT = 1, 0
_HEADER = """\
#!/bin/sh
# {summary}
# Exit status 1: the bug is present. 0: it is absent. 125: cannot tell.
cd "$(dirname "$0")" || exit 125
# IREE hands its temporary files' paths to a shell unquoted.
case "${{TMPDIR-}}" in *[!A-Za-z0-9_./-]*) export TMPDIR=/tmp ;; esac
work=$(mktemp -d) || exit 125
trap 'rm -rf "$work"' EXIT
ulimit -c 0
export ORT_DISABLE_TELEMETRY=1

present() {{ echo "The bug is present."; exit 1; }}
absent() {{ echo "The bug is absent."; exit 0; }}
unknown() {{ echo "Cannot tell: $1."; exit 125; }}
need() {{ command -v "$1" >/dev/null || unknown "$1 is not on PATH"; }}
step() {{ "$@" >"$work/log" 2>&1; status=$?; cat "$work/log"; }}
said() {{ grep -qF -e "$1" "$work/log"; }}
"""
#: The folder that holds the same files for the form as found.
AS_FOUND = "as-found"
_ABSENT_IN_BOTH = f"""\
# A fix may cover the simplified form only.
absent() {{
  [ -f {AS_FOUND}/repro.sh ] && {{ echo "Trying the form as found."; sh {AS_FOUND}/repro.sh; [ $? -eq 1 ] && exit 1; }}
  echo "The bug is absent."; exit 0
}}\
"""
#: The launchers that pip installs turn death by signal N into the exit status 256 - N.
_DIED_OF = 'died_of() { [ "$status" -eq $((128 + $1)) ] || [ "$status" -eq $((256 - $1)) ]; }'
_IN_STACK = """\
# Stack frames have names only where llvm-symbolizer is installed.
in_stack() {
  said 'llvm::sys::PrintStackTrace' && ! said 'without symbol names' || return 0
  sed 's/(anonymous namespace):://g' "$work/log" | grep -qF -e "$1"
}\
"""
_FUNCTION = re.compile(r"[\w~]+(::[\w~]+)*")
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
_WITHIN_MEMORY = """\
# Stops a command, with status 124, once it and its descendants hold over $1 KiB.
need ps
within_memory() {
  limit=$1; shift; "$@" & root=$!
  while kill -0 "$root" 2>/dev/null; do
    over=$(ps -A -o pid= -o ppid= -o rss= | awk -v root="$root" -v limit="$limit" '
      { parent[$1] = $2; held[$1] = $3 }
      END {
        for (pid in parent) {
          for (p = pid; p + 0 > 1 && p != root; p = parent[p]);
          if (p == root) { total += held[pid]; all = all " " pid }
        }
        if (total > limit) print all
      }')
    [ -n "$over" ] && { kill -9 $over; return 124; }
    sleep 0.05
  done
  wait "$root"
}\
"""
_PYTHON = """\
python="${{REPRO_PYTHON:-$(dirname "$(command -v {tool})")/python3}}"
[ -x "$python" ] || python=python3
"$python" -c 'import numpy' || unknown "there is no python3 with NumPy"\
"""


@dataclass(frozen=True)
class Expectation:
    """How the script recognises the failure."""

    summary: str
    kind: FailureKind
    signal: int
    #: Text that the diagnostics contain, or the user's pattern for them.
    fragments: Sequence[str]
    match: str | None
    timeout: float
    max_memory: int = 0


def render(reproducer: Commands, expected: Expectation, has_form_as_found: bool = False) -> str:
    """Wraps a target's commands in the checks that turn their outcome into an exit status."""
    lines = [_HEADER.format(summary=" ".join(anonymous(printable(expected.summary)).split())).rstrip("\n")]
    if has_form_as_found:
        lines.append(_ABSENT_IN_BOTH)
    command = reproducer.command
    if expected.signal:
        lines.append(_DIED_OF)
    if _function_in(expected):
        lines.append(_IN_STACK)
    if expected.kind is FailureKind.HANG:
        lines.append(_TIMEOUT)
        command = f"timeout {expected.timeout:g} {command}"
    if expected.kind is FailureKind.OUT_OF_MEMORY:
        lines.append(_WITHIN_MEMORY)
        command = f"within_memory {expected.max_memory >> 10} {command}"
    if expected.kind is FailureKind.MISMATCH and reproducer.results is not None:
        lines.append(_PYTHON.format(tool=reproducer.python_beside))
    lines += ["", *reproducer.before, f"step {command}", *reproducer.after]
    if expected.kind is FailureKind.MISMATCH:
        lines += _comparing(reproducer.results)
    elif expected.kind is FailureKind.TEST:
        lines.append("absent")
    else:
        condition = " && ".join(filter(None, [reproducer.is_in_phase, *_conditions(expected)])) or "true"
        lines += ['[ "$status" -eq 0 ] && absent', f"{condition} && present", 'unknown "it fails in another way"']
    return "\n".join(lines) + "\n"


def _conditions(expected: Expectation) -> list[str]:
    if expected.kind.is_runaway:
        return ['[ "$status" -eq 124 ]']
    conditions = [f"died_of {expected.signal}"] if expected.signal else []
    if function := _function_in(expected):
        return [*conditions, f"in_stack {shlex.quote(function)}"]
    if expected.match is None:
        return [*conditions, *(f"said {shlex.quote(fragment)}" for fragment in expected.fragments)]
    search = "import re, sys; sys.exit(not re.search(sys.argv[1], sys.stdin.read()))"
    return [*conditions, f'{shlex.join(["python3", "-c", search, expected.match])} <"$work/log"']


def _function_in(expected: Expectation) -> str | None:
    """Gives the function that a crash is known by, unless it is known by a message."""
    is_one_name = len(expected.fragments) == 1 and _FUNCTION.fullmatch(expected.fragments[0])
    return expected.fragments[0] if expected.signal and expected.match is None and is_one_name else None


def _comparing(results: str | None) -> list[str]:
    verdict = ['[ "$status" -eq 0 ] && absent', "said 'The results are wrong.' && present"]
    if results is None:
        return [*verdict, 'unknown "it does not run"']
    comparing = ['[ "$status" -eq 0 ] || unknown "it does not run"', f'step "$python" compare.py {results}']
    return [*comparing, *verdict, 'unknown "the results cannot be compared"']
