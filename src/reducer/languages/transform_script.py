"""Cuts whole pieces out of a transform script's text.

The script is in the spelling of the user's release, which our bindings may not parse. So this finds only where pieces
start and end. If it errs, the compiler cannot parse the candidate, and that is rejected as another failure.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from reducer.reduction.passes.base import all_then_chunks

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_SYMBOL = rf"@(?:[\w$.]+(?:-(?!>)[\w$.]*)*|{_STRING})"
_LOCATION = re.compile(rf"({_STRING})|^#loc\d* = .*|\s+loc\((?:{_STRING}|[^()\"]|\((?:{_STRING}|[^()\"])*\))*\)", re.M)
#: A line with which an op or an alias starts, and not one with which an attribute or a type goes on.
_START = re.compile(r'\s*(?:%[^=\n]*=|[a-z_]+\.[\w.]+|"\s*"\(|module\b|[#!][\w$.-]+ *=|\^)')
_OP = re.compile(r"\s*(?:(%[^=\n]*)=\s*)?([\w.]+)")
_DEFINITION = re.compile(
    rf"\b(?:module|named_sequence|func|pattern|global|executable)\s+(?:(?:private|public|nested)\s+)?({_SYMBOL})"
)
_ALIAS = re.compile(r"\s*([#!][\w$.-]+) *=")
_USE = re.compile(rf"{_SYMBOL}|[#!%][\w$.]+(?:-(?!>)[\w$.]*)*")
_PAIR = re.compile(rf"{_SYMBOL}\s*->\s*{_SYMBOL}")
_PAIRS = re.compile(rf"{_PAIR.pattern}(?:\s*,\s*{_PAIR.pattern})*")
#: These choose or configure ops. The conditions of a matcher stay, since its configuration was chosen for the shapes
#: that they name; and so do the steps that rewrite ops, since each may rely on those before it.
_OPTIONAL = frozenset(
    f"transform.{name}"
    for name in """annotate collect_matching foreach foreach_match get_parent_op include param.constant print
    structured.match""".split()
)


class _Piece(NamedTuple):
    """Whole lines that hold one op or alias."""

    start: int
    end: int
    #: What it is called, whatever else has gone.
    key: Hashable


def without_comments(text: str) -> str:
    """Takes out comments and locations. Every line keeps its number."""
    text = re.sub(rf"({_STRING})|[ \t]*//[^\n\r]*", lambda match: match[1] or "", text)
    return _LOCATION.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)


def symbols(text: str) -> list[str]:
    """Lists the symbols that a script defines, each with its `@`."""
    return list(dict.fromkeys(_DEFINITION.findall(text)))


def mentions(text: str) -> list[str]:
    """Lists the symbols that a script names, and its strings other than the names of ops."""
    found = re.findall(rf"{_SYMBOL}|{_STRING}", text)
    names = (
        name if name.startswith("@") else name[1:-1] for name in found if not re.fullmatch(r'"(\w+\.[\w.]+)?"', name)
    )
    return list(dict.fromkeys(names))


def renamed(text: str, names: Mapping[str, str]) -> str:
    """Gives symbols other names."""
    return re.sub(rf"{_SYMBOL}|{_STRING}", lambda match: names.get(match[0], match[0]), text)


def reductions(text: str, entry_points: Collection[str]) -> Iterator[tuple[Hashable, Callable[[], str]]]:
    """Yields cuts: of matchers with their actions, of what nothing uses, of entry points, and of single ops."""
    pairs = [_Piece(*match.span(), " ".join(match[0].split())) for match in _PAIR.finditer(text)]
    for cut, pieces in ((_without_pairs, pairs), *((_without, pieces) for pieces in _unused(text, entry_points))):
        for chunk in all_then_chunks(pieces, lambda piece: piece.start):
            # A `foreach_match` needs a matcher.
            if cut is not _without_pairs or len(chunk) < len(pairs):
                yield tuple(piece.key for piece in chunk), partial(cut, text, chunk)


def _without(text: str, pieces: Sequence[_Piece]) -> str:
    kept, position = [], 0
    for piece in sorted(pieces, key=lambda piece: piece.start):
        kept.append(text[position : piece.start])
        position = max(position, piece.end)
    return re.sub(r"(?m)^\s*\n", "", "".join([*kept, text[position:]]))


def _without_pairs(text: str, pieces: Sequence[_Piece]) -> str:
    gone = {piece.start for piece in pieces}

    def shortened(pairs: re.Match[str]) -> str:
        kept = [pair[0] for pair in _PAIR.finditer(text, *pairs.span()) if pair.start() not in gone]
        indent = re.search(r"[ \t]*\Z", text[: pairs.start()].rpartition("\n")[2])
        return f",\n{indent[0] if indent else ''}".join(kept) or pairs[0]

    return _PAIRS.sub(shortened, text)


def _unused(text: str, entry_points: Collection[str]) -> tuple[list[_Piece], list[_Piece], list[_Piece]]:
    """Finds the definitions that nothing uses, the entry points, and the optional ops whose results nothing uses."""
    masked, uses = re.sub(_STRING, lambda match: f'"{" " * (len(match[0]) - 2)}"', text), Counter(_USE.findall(text))
    dead, entries, ops = list[_Piece](), list[_Piece](), list[_Piece]()
    pending = list(_pieces(masked, 0, len(masked)))
    for start, end in pending:
        own, op = text[start:end], _OP.match(masked, start)
        inner = list(_pieces(masked, masked.find("\n", start, end) + 1 or end, end, depth=_opened(masked, start, end)))
        if alias := _ALIAS.match(own):
            dead += [_Piece(start, end, alias[1])] if uses[alias[1]] == 1 else []
        elif op and op[2] in ("module", "builtin.module"):
            pending += inner
        elif op and not op[1] and (definition := _DEFINITION.search(own)):
            name = definition[1]
            is_entry = name in entry_points or name.startswith("@__") or "_entrypoint" in own
            if uses[name] == 1:
                (entries if is_entry else dead).append(_Piece(start, end, name))
            ops += _optional_ops(text, name, inner, Counter(_USE.findall(own)))
    return dead, entries, ops


def _optional_ops(text: str, owner: str, spans: Sequence[tuple[int, int]], uses: Counter[str]) -> Iterator[_Piece]:
    for start, end in spans:
        op = _OP.match(text, start)
        if op and op[2] in _OPTIONAL and all(uses[result] == 1 for result in _USE.findall(op[1] or "")):
            yield _Piece(start, end, (owner, text[start:end].strip()))


def _balance(line: str) -> int:
    return sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))


def _opened(masked: str, start: int, end: int) -> int:
    """Gives the depth, counted from the inside of a piece's region, at which its second line starts."""
    return _balance(masked[start:end].partition("\n")[0]) - 1


def _pieces(masked: str, start: int, end: int, depth: int = 0) -> Iterator[tuple[int, int]]:
    """Yields the spans of the ops and aliases that start at depth 0. The strings of the text must be blank."""
    opened, position = None, start
    for line in masked[start:end].splitlines(keepends=True):
        starts, after = depth == 0 and _START.match(line), depth + _balance(line)
        if opened is not None and (starts or after < 0):
            yield opened, position
            opened = None
        if starts and after >= 0:
            opened = position
        depth, position = after, position + len(line)
    if opened is not None:
        yield opened, position
