"""The prefix of `--run-under`: an emulator, a sanitizer or a wrapper of the user's."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass

from reducer.errors import BadInput

#: These run the command here, and many times slower than it runs alone.
_INSTRUMENTING = r"valgrind|compute-sanitizer|cuda-memcheck"
#: The tools whose names, and options, say nothing of the user.
KNOWN_TOOLS = re.compile(rf"{_INSTRUMENTING}|qemu-\w+(?:-static)?|sde(?:64)?|spike|taskset|numactl")
_OWN_WORD = re.compile(r"^\w+=|(?:^|[=,:])(?!/usr/)[^=,:]*/")


def why_not_runnable(program: str) -> str | None:
    """Says why the first word of a user's command cannot be run, or gives None."""
    if shutil.which(program):
        return None
    return "is not executable" if os.path.exists(program) else "was not found"


@dataclass(frozen=True)
class Prefix:
    """The words that go before a run command."""

    words: tuple[str, ...]

    @classmethod
    def parsed(cls, command: str) -> "Prefix":
        """Splits the user's command. Raises `BadInput`."""
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise BadInput(f"cannot read --run-under {command}: {str(error).lower()}") from None
        if not words:
            raise BadInput("--run-under is empty")
        if syntax := next((word for word in words if re.fullmatch(r"[|&;]+|\d?[<>].*", word)), None):
            raise BadInput(f"--run-under goes through no shell, so {syntax} means nothing there; put it in a script")
        program, *arguments = ["env", *words] if re.match(r"\w+=", words[0]) else words
        if cause := why_not_runnable(program):
            raise BadInput(f"the command {program} of --run-under {cause}")
        # repro.sh runs it in another folder.
        return cls((os.path.abspath(program) if "/" in program else program, *map(_with_absolute_path, arguments)))

    def __str__(self) -> str:
        return shlex.join(self.words)

    @property
    def tool(self) -> str | None:
        """The program's name, if it is a well-known one."""
        name = os.path.basename(self.words[0])
        return name if KNOWN_TOOLS.fullmatch(name) else None

    @property
    def instruments(self) -> bool:
        """Whether it only watches a command that also runs without it."""
        return re.fullmatch(_INSTRUMENTING, self.tool or "") is not None

    @property
    def is_published(self) -> bool:
        """Whether it is a well-known tool, and has no variable or file of the user's."""
        return self.tool is not None and not any(map(_OWN_WORD.search, self.words[1:]))

    @property
    def label(self) -> str:
        """What is published of it."""
        if self.tool is None:
            return "a command of the reporter's"
        return shlex.join([self.tool, *self.words[1:]]) if self.is_published else f"{self.tool}, with options"


def _with_absolute_path(word: str) -> str:
    option, equals, value = word.rpartition("=")
    is_users_path = os.path.isfile(value) or (os.path.isdir(value) and shutil.which(value) is None)
    return f"{option}{equals}{os.path.abspath(value)}" if is_users_path else word
