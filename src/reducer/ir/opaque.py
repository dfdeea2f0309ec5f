"""Parses the generic form of any release, in a context that knows no dialect but the builtin one."""

import re
from collections.abc import Iterator

from reducer.ir.attributes import quoted, unquoted

_STRING = r'"(?:[^"\\]|\\.)*"'
#: An op up to where its properties would start. The printer starts each op on a line of its own.
_OP_HEAD = re.compile(rf"\s*(?:%[^=]*= )?{_STRING}\([^)]*\)(?:\[[^\]]*\])?")
_TOKEN = re.compile(rf"{_STRING}|->|>=|<=|[<>(){{}}\[\]#]")
_MEMREF = re.compile(rf"{_STRING}|\bmemref<")
_WRAPPED = re.compile(r'"\$opaque:([^"]*)"')


def readable(generic: str) -> str:
    """Rewrites what MLIR's parser or its bindings cannot take of a dialect that is not registered."""
    return "\n".join(_with_properties_as_attributes(_with_memory_spaces_wrapped(generic).split("\n")))


def restored(text: str) -> str:
    """Gives the text of a type, an attribute or an op as it was before `readable`."""
    return _WRAPPED.sub(lambda match: unquoted(match[1]), text) if "$opaque:" in text else text


def _with_properties_as_attributes(lines: list[str]) -> Iterator[str]:
    """Moves each op's properties into its attribute dictionary. The bindings show none of an unregistered op."""
    #: Those of the ops whose regions are open.
    pending: list[str] = []
    for line in lines:
        if head := _OP_HEAD.match(line):
            start, properties, rest = head[0], "", line[head.end() :]
            if rest.startswith(" <{"):
                end = _closing(rest, 1)
                properties, rest = rest[3 : end - 1], rest[end + 1 :]
            if rest == " ({":
                pending.append(properties)
                yield start + rest
            else:
                yield start + _joined(properties, rest)
        elif end_of_regions := re.match(r"\s*\}\)", line):
            yield end_of_regions[0] + _joined(pending.pop(), line[end_of_regions.end() :])
        else:
            yield line


def _joined(properties: str, rest: str) -> str:
    if not properties:
        return rest
    return f" {{{properties}, {rest[2:]}" if rest.startswith(" {") else f" {{{properties}}}{rest}"


def _with_memory_spaces_wrapped(text: str) -> str:
    """Makes a string of a memref's dialect attributes. MLIR refuses an unregistered one as a memory space."""
    if "memref<" not in text:
        return text
    pieces, position = [], 0
    for match in _MEMREF.finditer(text):
        if match[0] != "memref<" or match.start() < position:
            continue
        opening = match.end() - 1
        first = next((at for token, at, depth in _tokens(text, opening) if token == "#" and depth == 1), None)
        if first is not None:
            end = _closing(text, opening)
            pieces += [text[position:first], quoted(f"$opaque:{text[first:end]}")]
            position = end
    return "".join([*pieces, text[position:]])


def _tokens(text: str, opening: int) -> Iterator[tuple[str, int, int]]:
    """Yields each token with its position and the depth after it, from a bracket to the one that closes it."""
    depth = 0
    for match in _TOKEN.finditer(text, opening):
        if match[0] in ("<", "(", "{", "["):
            depth += 1
        elif match[0] in (">", ")", "}", "]"):
            depth -= 1
        yield match[0], match.start(), depth
        if depth == 0:
            return


def _closing(text: str, opening: int) -> int:
    *_, (_, position, _) = _tokens(text, opening)
    return position
