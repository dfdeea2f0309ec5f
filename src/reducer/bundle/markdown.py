"""Markdown in which names and diagnostics stay text."""

import re


def escaped(text: str) -> str:
    """Text that Markdown shows as it is, and that mentions nobody."""
    return re.sub(r"([\\`*_\[\]<>#|~&!$])", r"\\\1", " ".join(text.split())).replace("@", "@\N{ZERO WIDTH SPACE}")


def fenced(text: str, language: str = "") -> str:
    """Puts text in a code fence that nothing in it can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    """Lays out a table of cells that are already escaped."""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ("---",) * len(header), *rows))
