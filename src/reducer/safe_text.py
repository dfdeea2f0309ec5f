"""Text from files and compilers, made fit to show and to publish."""

import getpass
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

#: Shorter text is replaced only as a whole word, since it also lies inside words that have nothing to do with it.
_SHORTEST_INSIDE_WORDS = 8


def printable(text: str) -> str:
    """Takes out the control characters that a terminal would obey."""
    text = without_colour(text).encode(errors="replace").decode()
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "\N{REPLACEMENT CHARACTER}", text)


def without_gpu_uuids(text: str) -> str:
    """Replaces the identifiers of single cards."""
    return re.sub(r"\b(GPU|MIG)-[0-9a-fA-F][0-9a-fA-F-]{15,}", r"\1-UUID", text)


def anonymous(text: str) -> str:
    """Takes out home folders, the user's name and the identifiers of cards."""
    text = without_gpu_uuids(text)
    with suppress(RuntimeError):
        if len(home := str(Path.home())) > 1:
            text = re.sub(rf"{re.escape(home)}(?![\w-])", "~", text)
    text = re.sub(r"/(?:home|Users)/[^/\s'\"]+", "~", text)
    with suppress(OSError, KeyError):
        user = re.escape(getpass.getuser())
        text = re.sub(rf"(?<=/)(?:[\w-]+-)?{user}(?=/)|\b{user}(?=@)", "USER", text)
    return text


def without_folders(text: str) -> str:
    """Leaves only the file's name of each path. A URL stays whole."""
    folders = r"\$[A-Z_]+/(?:[^\s/'\"]+/)*|[\w.+~-]*/(?:[^\s/'\"]+/)+"
    return re.sub(rf"(https?://\S+)|(?:{folders})(?=[\w.+$-])", r"\1", text)


def substituted(text: str, placeholders: Mapping[str, str]) -> str:
    """Puts its placeholder in the place of each of some strings. Of two that start alike, the longer goes."""
    patterns = [
        re.escape(old) if len(old) >= _SHORTEST_INSIDE_WORDS else rf"(?<![^\W_]){re.escape(old)}(?![^\W_])"
        for old in sorted(placeholders, key=len, reverse=True)
        if old in text
    ]
    return re.sub("|".join(patterns), lambda match: placeholders[match[0]], text) if patterns else text


def without_colour(text: str) -> str:
    """Takes out the codes that colour a terminal's text."""
    return re.sub(r"\x1b\[[\d;]*[mK]", "", text)
