"""Rewrites a dump of HLO so that it converts to StableHLO with the meaning that it has in XLA's pipeline."""

import re
from typing import NamedTuple

_ARRAY = r"(?P<element>\w+)\[(?P<sizes>[\d,]*)\](?:\{(?P<order>[\d,]*)(?::(?P<more>[^}]*))?\})?"
_DEFINITION = re.compile(rf"\s*(?:ROOT )?(?P<name>%?[\w.-]+) = {_ARRAY} ")
_BITCAST = re.compile(r"bitcast\((?:[^()%]* )?(%?[\w.-]+)\)")
_LAYOUT = re.compile(r"(?<=\])\{[\d,]*(?::[^}]*)?\}")
#: The parts of a layout that move no element: the memory space, and the bits of a packed element.
_IN_PLACE = re.compile(r"[SE]\(\d+\)")


class _Array(NamedTuple):
    """The shape of one instruction."""

    element: str
    sizes: tuple[int, ...]
    #: The axes in the order of memory, the slowest first.
    major_to_minor: tuple[int, ...]
    is_tiled: bool

    def spelled(self, axes: tuple[int, ...]) -> str:
        """Spells the shape with its axes in this order."""
        return f"{self.element}[{','.join(str(self.sizes[axis]) for axis in axes)}]"


def plain(text: str) -> str:
    """Takes out of HLO what says where it came from."""
    text = re.sub(r"(?ms)^(FileNames|FunctionNames|FileLocations|StackFrames)\n.*?\n\n+", "", text)
    return re.sub(r', metadata=\{(?:[^"}]|"(?:[^"\\]|\\.)*")*\}', "", text)


def logical(text: str) -> str | None:
    """Rewrites fusions as calls, and drops copies and layouts. Gives None if a bitcast's meaning is not known."""
    arrays: dict[str, _Array] = {}
    lines = []
    for line in text.splitlines():
        if defined := _DEFINITION.match(line):
            arrays[defined["name"]] = _array(defined)
            if bitcast := _BITCAST.match(line, defined.end()):
                if (moves := _as_moves(defined, bitcast[1], arrays)) is None:
                    return None
                lines += moves
                continue
        # Library code reads its operands in their layouts, and by its configuration.
        lines.append(line if " custom-call(" in line else _without_backend_details(line))
    return None if any(" bitcast(" in line for line in lines) else "\n".join(lines) + "\n"


def _without_backend_details(line: str) -> str:
    line = re.sub(r" fusion(\(.*\)), kind=\w+, calls=", r" call\1, to_apply=", line)
    line = re.sub(r", backend_config=\{.*\}$|, is_scheduled=true", "", line)
    return _LAYOUT.sub("", line).replace(" copy(", " reshape(")


def _array(defined: re.Match[str]) -> _Array:
    sizes, order = (tuple(map(int, re.findall(r"\d+", defined[part] or ""))) for part in ("sizes", "order"))
    is_tiled = bool(_IN_PLACE.sub("", defined["more"] or ""))
    return _Array(defined["element"], sizes, order[::-1] or tuple(range(len(sizes))), is_tiled)


def _as_moves(defined: re.Match[str], operand: str, arrays: dict[str, _Array]) -> list[str] | None:
    """Spells a bitcast as what it does: its result has the operand's elements, in the same order in memory."""
    name = defined["name"]
    source, result = arrays.get(operand), arrays[name]
    if source is None or source.is_tiled or result.is_tiled or _bits(source.element) != _bits(result.element):
        return None
    there, axes = result.major_to_minor, tuple(range(len(result.sizes)))
    back = tuple(there.index(axis) for axis in axes)
    retyping = "reshape" if source.element == result.element else "bitcast-convert"
    start = defined.string[: defined.start("element")]
    return [
        f"  {name}.stored = {source.spelled(source.major_to_minor)} {_transpose(operand, source.major_to_minor)}",
        f"  {name}.resized = {result._replace(element=source.element).spelled(there)} reshape({name}.stored)",
        f"  {name}.retyped = {result.spelled(there)} {retyping}({name}.resized)",
        f"{start}{result.spelled(axes)} {_transpose(f'{name}.retyped', back)}",
    ]


def _transpose(operand: str, axes: tuple[int, ...]) -> str:
    if axes == tuple(sorted(axes)):
        return f"reshape({operand})"
    return f"transpose({operand}), dimensions={{{','.join(map(str, axes))}}}"


def _bits(element: str) -> list[str]:
    return re.findall(r"\d+", element)[:1]
