"""Cleans a module's text of what editors, shells and web pages add. Line numbers stay as they were."""

import codecs
import re

import numpy as np

from reducer.errors import BadInput
from reducer.ir.limits import NESTING

_FENCED = re.compile(r"^[ \t]*(`{3,}|~{3,})[^\n`]*\n(.*?)^[ \t]*\1", re.MULTILINE | re.DOTALL)
_STRINGS_AND_COMMENTS = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*|->')
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, by its byte-order mark or by the zeros between its letters."""
    if marked := next((name for mark, name in _BOMS.items() if head.startswith(mark)), None):
        return marked
    if re.match(rb"(?:[\t-~]\0){8}", head):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(?:\0[\t-~]){8}", head) else None


def cleaned(raw: bytes) -> str:
    text = raw.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{ZERO WIDTH NO-BREAK SPACE}", "").rstrip("\x1a")
    fences = [fence for fence in _FENCED.finditer(text) if re.search(r"func|HloModule", fence[2])]
    if len(fences) > 1:
        raise BadInput(f"the file holds several modules ({len(fences)} code fences); keep one and try again")
    return "\n" * text.count("\n", 0, fences[0].start(2)) + fences[0][2] if fences else text


def check_nesting(text: str) -> None:
    codes = np.frombuffer(_STRINGS_AND_COMMENTS.sub("", text).encode(), np.uint8)
    steps = np.zeros(256, np.int8)
    steps[list(b"([{<")], steps[list(b")]}>")] = 1, -1
    if (depth := int(np.cumsum(steps[codes], dtype=np.int32).max(initial=0))) > NESTING:
        raise BadInput(f"the module nests {depth:,} deep; the limit is {NESTING}")
