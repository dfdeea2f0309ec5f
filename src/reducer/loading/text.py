"""Cleans a module's text of what editors, shells and web pages add. Line numbers stay as they were."""

import re

import numpy as np

from reducer.errors import BadInput
from reducer.ir.limits import NESTING
from reducer.safe_text import without_colour

_FENCED = re.compile(r"^[ \t]*(`{3,}|~{3,})[^\n`]*\n(.*?)^[ \t]*\1", re.MULTILINE | re.DOTALL)
_STRINGS_AND_COMMENTS = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*|->')
#: A line with which a function or an HLO module starts.
_START = re.compile(
    r'^[ \t]*(?:(?:module\b[^\n{]*\{[ \t]*)?"?(?:func|util|vhlo)\.func(?:_v1)?\b|HloModule\s)', re.MULTILINE
)
_DIAGNOSTIC = re.compile(r"^\S+:\d+(:\d+)?: (error|note|warning): ", re.MULTILINE)
_PROMPT = re.compile(
    r"^(?:\(\S+\) )?(?:\S+@\S+(?: \S+)? ?[$#%]|\[[^]\n]*\][$#]|PS [^>\n]*>|[$%\u276f])(?: .*)?$", re.MULTILINE
)
_DUMP_HEADER = re.compile(r"^(?:// )?\*\*\* IR Dump .*", re.MULTILINE)
_SEPARATOR = re.compile(r"^[ \t]*// (?:-----(?:// IR Dump .*)?|\*\*\* IR Dump .*)[ \t]*$", re.MULTILINE)
_QUOTED = re.compile(r"""(\s*)('{1,3}|"{3}|"|`)(?=\s*(?:module|func|util|HloModule|#|//))(.*[}\n])\2\s*""", re.DOTALL)


def decoded(raw: bytes) -> str:
    """Decodes text, with plain line ends and spaces, and without colour."""
    text = without_colour(raw.decode("utf-8-sig", errors="replace")).replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{ZERO WIDTH NO-BREAK SPACE}", "").rstrip("\x1a")


def cleaned(raw: bytes) -> str:
    """Decodes text, and takes the module out of whatever surrounds it."""
    text = decoded(raw)
    if not re.search(r"^[^>\n]", text, re.MULTILINE):
        text = re.sub(r"(?m)^(> ?)+", "", text)
    fences = [fence for fence in _FENCED.finditer(text) if _START.search(fence[2]) and not _DIAGNOSTIC.search(fence[2])]
    # A transform script beside the module may hold functions too.
    fences = [fence for fence in fences if "transform.named_sequence" not in fence[2]] or fences
    if len(fences) > 1:
        raise BadInput(f"the file holds several modules ({len(fences)} code fences); keep one and try again")
    text = "\n" * text.count("\n", 0, fences[0].start(2)) + fences[0][2] if fences else text
    text = _DUMP_HEADER.sub(lambda header: f"// {header[0].removeprefix('// ')}", _PROMPT.sub("", text))
    if quoted := _QUOTED.fullmatch(text):
        text = quoted[1] + quoted[3]
    if (count := sum(bool(re.search(r"^[ \t]*(?!//)\S", part, re.MULTILINE)) for part in _SEPARATOR.split(text))) > 1:
        raise BadInput(f"the file holds several modules ({count} sections); keep one and try again")
    return text


def check_nesting(text: str) -> None:
    """Raises `BadInput` for brackets that would overflow MLIR's parser."""
    codes = np.frombuffer(_STRINGS_AND_COMMENTS.sub("", text).encode(), np.uint8)
    steps = np.zeros(256, np.int8)
    steps[list(b"([{<")], steps[list(b")]}>")] = 1, -1
    if (depth := int(np.cumsum(steps[codes], dtype=np.int32).max(initial=0))) > NESTING:
        raise BadInput(f"the module nests {depth:,} deep; the limit is {NESTING}")
