"""Markdown in which names and diagnostics stay text."""

import re

#: What Markdown, or GitHub, makes something of. An underscore inside a word is plain, and so is a bracket by itself.
_SPECIAL = re.compile(r"[\\`*<>#~&!$]|@\w|\b_|_\b|\][(:\[]|\[\^")


def escaped(text: str) -> str:
    """Gives text that Markdown shows as it is, and that mentions nobody: a word with special characters is code."""
    return " ".join(map(_word, text.split())).replace("|", "\\|")


def _word(word: str) -> str:
    if not _SPECIAL.search(word):
        return word
    if "`" not in word and "\\" not in word:
        return f"`{word}`"
    return re.sub(r"([\\`*_\[\]<>#~&!$])", r"\\\1", word).replace("@", "@\N{ZERO WIDTH SPACE}")


def fenced(text: str, language: str = "") -> str:
    """Puts text in a code fence that nothing in it can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    """Lays out a table of cells that are already escaped."""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ("---",) * len(header), *rows))
