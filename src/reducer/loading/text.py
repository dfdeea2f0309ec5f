"""Cleans a module's text of what editors, shells and web pages add. Line numbers stay as they were."""

import re

import numpy as np

from reducer.errors import BadInput
from reducer.ir.limits import NESTING

_FENCED = re.compile(r"^[ \t]*(`{3,}|~{3,})[^\n`]*\n(.*?)^[ \t]*\1", re.MULTILINE | re.DOTALL)
_STRINGS_AND_COMMENTS = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*|->')


def decoded(raw: bytes) -> str:
    """Decodes text, with plain line ends and spaces."""
    text = raw.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{ZERO WIDTH NO-BREAK SPACE}", "").rstrip("\x1a")


def cleaned(raw: bytes) -> str:
    """Decodes text, and takes the module out of whatever surrounds it."""
    text = decoded(raw)
    fences = [
        fence
        for fence in _FENCED.finditer(text)
        if re.search(r"\bfunc\.func\b|\butil\.func\b|^HloModule\b", fence[2], re.MULTILINE)
    ]
    if len(fences) > 1:
        raise BadInput(f"the file holds several modules ({len(fences)} code fences); keep one and try again")
    return "\n" * text.count("\n", 0, fences[0].start(2)) + fences[0][2] if fences else text


def check_nesting(text: str) -> None:
    """Raises `BadInput` for brackets that would overflow MLIR's parser."""
    codes = np.frombuffer(_STRINGS_AND_COMMENTS.sub("", text).encode(), np.uint8)
    steps = np.zeros(256, np.int8)
    steps[list(b"([{<")], steps[list(b")]}>")] = 1, -1
    if (depth := int(np.cumsum(steps[codes], dtype=np.int32).max(initial=0))) > NESTING:
        raise BadInput(f"the module nests {depth:,} deep; the limit is {NESTING}")
