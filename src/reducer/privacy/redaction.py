"""Takes out of text what came from the user: their variables, commands, paths and names, however these look."""

import getpass
import os
import re
import shlex
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from reducer.oracle.signature import BLANK, signature_of
from reducer.oracle.verdict import Failure
from reducer.runtime import machine
from reducer.runtime.outcome import ToolFailure
from reducer.safe_text import anonymous, printable, substituted, without_folders
from reducer.session.session import Session

#: Shorter text says nothing of the user, and diagnostics are full of it.
_SHORTEST = 4
#: The same for the variables that the user has not named, most of which hold words such as `true` or `xterm`.
_SHORTEST_INHERITED = 8
#: What diagnostics are read by, and what is the same on every machine.
_COMMON = {"error", "error:", "root", "localhost", "repro.mlir", "module.mlir", "inputs.npz", "outputs.npz"}


class Redactor:
    """Knows the strings of one job that are not published."""

    def __init__(self, session: Session) -> None:
        self._match, options, settings = session.options.match, session.options, session.target.settings
        flags = (*options.flags, *options.run_flags, *options.reference_flags)
        paths = _paths_in(
            (*flags, *(word for text in machine.portable(settings.env).values() for word in text.split()))
        )
        self._file_names = {spelled: Path(path).name for path in paths for spelled in (path, os.path.abspath(path))}
        found = {value: _placeholder(name) for name, value in os.environ.items() if len(value) >= _SHORTEST_INHERITED}
        for value in machine.portable(os.environ).values():
            found.pop(value, None)
        found |= {str(Path.cwd()): "$PWD", session.request.name: "$MODULE", socket.gethostname(): "$HOST"}
        with suppress(OSError, KeyError):
            found[getpass.getuser()] = "$USER"
        found |= dict.fromkeys(_parts_of(options.runner or options.test or ""), "$COMMAND")
        if settings.run_under and not settings.run_under.is_published:
            parts = set(_parts_of(str(settings.run_under))) - {settings.run_under.tool}
            found |= dict.fromkeys(parts, "$COMMAND")
        for name, value in machine.private(settings.env).items():
            found |= dict.fromkeys([value, *value.splitlines()], _placeholder(name))
            found[f"{name}={value}"] = f"{name}={_placeholder(name)}"
        self._placeholders = {old: new for old, new in found.items() if len(old) >= _SHORTEST and old not in _COMMON}

    def file(self, text: str) -> str:
        """Makes a script or a test fit to publish. The paths in the user's flags lose their folders."""
        return anonymous(substituted(text, self._file_names))

    def code(self, text: str, names: Sequence[str]) -> str:
        """Does the same for what a compiler has made of a module that had these names."""
        renamed = {f"{mark}{name}": f"{mark}name{n}" for n, name in enumerate(names) for mark in '@"'}
        return self.file(substituted(text, renamed))

    def fields(self, value: Any) -> Any:
        """Does the same for every string in plain JSON."""
        if isinstance(value, dict):
            return {name: self.fields(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.fields(item) for item in value]
        return printable(self.file(value)) if isinstance(value, str) else value

    def failure(self, failure: Failure, names: Sequence[str], quotes_source: bool) -> Failure:
        """Gives a failure as it is published, without these names of its module.

        With `quotes_source`, its diagnostics are about the module as the user gave it.
        """
        placeholders = {**{name: "$NAME" for name in names if len(name) >= _SHORTEST}, **self._placeholders}
        signature, text = failure.signature, printable(failure.diagnostics)
        # With blanks in their place, repro.sh still finds the rest of the message.
        blanked = substituted(text, dict.fromkeys(placeholders, BLANK))
        if signature.message and blanked != text:
            again = ToolFailure(signature.phase, "crash" if signature.signal else "error", blanked, signature.signal)
            signature = replace(signature, message=signature_of(again, self._match).message)
        if quotes_source:
            # They may show any line of it, with its comments, locations and constants.
            return replace(failure, signature=signature, diagnostics=signature.message)
        text = anonymous(without_folders(substituted(text, {**placeholders, **self._file_names})))
        return replace(failure, signature=signature, diagnostics=text)


def _placeholder(name: str) -> str:
    return "$" + re.sub(r"[^A-Z_\d]|^\d", "_", name.upper())


def _paths_in(flags: Iterable[str]) -> Iterator[str]:
    for flag in flags:
        for part in re.split(r"=(?:file:|@)?|,", flag):
            is_path = part.startswith(("/", "~/", "./", "../")) or ("/" in part and os.path.exists(part))
            if is_path and Path(part).name and not part.startswith("/dev/"):
                yield part


def _parts_of(command: str) -> Iterator[str]:
    """Yields a command's words and their parts, any of which it may print."""
    for word in shlex.split(command):
        yield from (word, os.path.basename(word), os.path.abspath(word))
        yield from (part for part in re.split(r"""[\s=:,;@'"]+""", word) if not part.startswith("-"))
