"""Shell commands as people paste them. They are split into words here, and never run."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from reducer.confinement import confined, is_inside
from reducer.errors import BadInput
from reducer.runtime.prefix import KNOWN_TOOLS

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_FENCED = re.compile(r"^[ \t]*(`{3,}|~{3,})[^\n`]*\n(.*?)^[ \t]*\1", re.MULTILINE | re.DOTALL)
_OPERATORS = "|&;<>()"


class Command(NamedTuple):
    """A call of one tool, with the variables that were set for it."""

    tool: str
    words: tuple[str, ...]
    env: Mapping[str, str]
    #: The sanitizer or the emulator that it was run under, if that is a well-known one.
    prefix: str | None = None


@dataclass(frozen=True)
class Transcript:
    """Pasted text, and the only folder from which the files that it names are read."""

    text: str
    folder: Path

    def find(self, name: str) -> Path | None:
        """Finds a file in the folder or below. The reporter's folders are not here, so the bare name is tried too."""
        places = (self.folder / name, self.folder / PurePosixPath(name).name)
        return next((place for place in places if is_inside(place, self.folder) and os.path.isfile(place)), None)

    def file(self, name: str) -> Path:
        """Gives where a file is or should be. Raises `BadInput` if that is outside the folder."""
        return self.find(name) or confined(name, self.folder, "the text of --commands")

    def commands(self, tools: Sequence[str]) -> Iterator[Command]:
        """Yields the calls of these tools. What comes before a tool's name, such as a prompt, is skipped."""
        exported: dict[str, str] = {}
        for line in re.sub(r"[\\^][ \t]*\n[ \t]*(?:> )?", " ", self.text).splitlines():
            if match := re.match(r"\W*export (.*)", line):
                exported |= _assignments(_words(match[1]))
            pattern = rf"(?:^|[\s/`])({'|'.join(map(re.escape, tools))})(?:\.exe)? +(?=\S)([^`]*?)(?=$|`| (?:&&|;|\|) )"
            for match in re.finditer(pattern, line):
                words, before = _words(match[2]), line[: match.start()]
                # Prose names the tools too, but gives them no flags.
                if any(word.startswith("-") for word in words):
                    given = re.findall(r"""\b[A-Z_][A-Z_\d]*=(?:"[^"]*"|'[^']*'|\S*)""", before)
                    prefix = re.search(rf"(?<![\w-])(?:{KNOWN_TOOLS.pattern})(?= [^|;&]*$|$)", before)
                    env = exported | _assignments(_words(" ".join(given)))
                    yield Command(match[1], tuple(words), env, prefix[0] if prefix else None)

    def fenced(self, name: str, content: str) -> str | None:
        """Gives the code fence with some content that stands for a file: the only one, or else that after its name."""
        fences = [fence for fence in _FENCED.finditer(self.text) if re.search(content, fence[2])]
        starts = [0, *(fence.end() for fence in fences)]
        named = [fence for start, fence in zip(starts, fences) if name in self.text[start : fence.start()][-200:]]
        chosen = named if len(fences) > 1 else fences
        return chosen[0][2] if len(chosen) == 1 else None


def _assignments(words: Sequence[str]) -> dict[str, str]:
    return {match[1]: match[2] for word in words if (match := _ASSIGNMENT.fullmatch(word))}


def _words(line: str) -> list[str]:
    """Gives the words up to a comment, a pipe or a redirection."""
    lexer = shlex.shlex(re.sub(r"\s(#|\d>).*", "", line), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace_split, lexer.commenters = True, ""
    words = []
    try:
        for word in lexer:
            if word and not word.strip(_OPERATORS):
                break
            words.append(word)
    except ValueError as error:
        if " --" in line:
            raise BadInput(f"cannot read the command that has {line[:80]}: {str(error).lower()}") from None
    return words


class LeftOut(NamedTuple):
    """A flag, a pass or a variable that is not known to be harmless. Its value is not kept, as it may be private."""

    name: str
    #: How to pass it on purpose.
    way: str

    @classmethod
    def flag(cls, flag: str, option: str = "--flag") -> "LeftOut":
        """Names a flag that our `option` would pass."""
        name = re.match(r"-+(\w[\w-]{0,99})(=|$)", flag)
        return cls(f"--{name[1]}" if name else "a malformed flag", f"{option}=--NAME=VALUE")

    @classmethod
    def variable(cls, name: str) -> "LeftOut":
        """Names an environment variable."""
        return cls(name if re.fullmatch(r"\w{1,100}", name) else "a malformed variable", "--env NAME=VALUE")


@dataclass
class Pasted:
    """What a report's commands say of a job."""

    #: The module's file if it is in the folder, and what the commands call it.
    module: Path | None = None
    module_name: str | None = None
    #: By the names of the fields of `Options`.
    options: dict[str, Any] = field(default_factory=dict)
    #: Those among their flags and run flags that choose devices, and so hold only for their own target.
    device_flags: set[str] = field(default_factory=set)
    inputs: Sequence[Any] | Path | None = None
    expected: Sequence[Any] | None = None
    left_out: list[LeftOut] = field(default_factory=list)
    #: Why some of those were, by their names.
    reasons: dict[str, str] = field(default_factory=dict)
    #: Why its "inputs" or "expected" cannot be read. That matters only if the user gives none.
    refusals: dict[str, BadInput] = field(default_factory=dict)
