"""Shell commands as people paste them. They are split into words here, and never run."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from reducer.errors import BadInput

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_OPERATORS = "|&;<>()"


class Command(NamedTuple):
    """A call of one tool, with the variables that were set for it."""

    tool: str
    words: tuple[str, ...]
    env: Mapping[str, str]


@dataclass(frozen=True)
class Transcript:
    """Pasted text, and the folder in which the files that it names are looked for."""

    text: str
    folder: Path

    def file(self, name: str) -> Path:
        """Finds a file. The reporter's own folders are not here, so the bare name is tried too."""
        places = (self.folder / name, Path(name), self.folder / PurePosixPath(name).name)
        return next((place for place in places if os.path.isfile(place)), places[0])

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
                    yield Command(match[1], tuple(words), exported | _assignments(_words(" ".join(given))))


def _assignments(words: Sequence[str]) -> dict[str, str]:
    return {match[1]: match[2] for word in words if (match := _ASSIGNMENT.fullmatch(word))}


def _words(line: str) -> list[str]:
    """The words up to a comment, a pipe or a redirection."""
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


@dataclass
class Pasted:
    """What a report's commands say of a job."""

    module: Path | None = None
    #: By the names of the fields of `Options`.
    options: dict[str, Any] = field(default_factory=dict)
    inputs: Sequence[Any] | Path | None = None
    expected: Sequence[Any] | None = None
    #: The flags and variables that were not taken, because they write files or load code.
    dropped: list[str] = field(default_factory=list)
