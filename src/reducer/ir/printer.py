"""From our graph to text. We write the generic form; MLIR verifies it and gives the custom form."""

import hashlib
import re
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reducer.ir import attributes, dense
from reducer.ir.data import Data
from reducer.ir.graph import NO_TERMINATOR, OMITTED, Attributes, Block, Function, Module, Op, Value
from reducer.ir.types import Type
from reducer.lazy import cached_property

if TYPE_CHECKING:
    from reducer.ir.language import Language

#: Up to here MLIR prints elements as numbers. Larger constants bypass MLIR and are spliced into the final text.
_INLINE_ELEMENTS = 100
_HELD = re.compile(r"dense_resource<held_([0-9a-f]+)[_\d]*>")
#: In the place of an op's id, for a line that the syntax adds.
NO_OWNER = -1
#: An attribute of the module, never printed: its constants are written as `dense_resource`, as importers write weights.
AS_RESOURCES = "$resources"
#: The first bytes of a resource's data state its alignment: 64, in little-endian order.
_ALIGNMENT = "40000000"


@dataclass(frozen=True)
class Printed:
    """The text of a module, with its large constants held by reference."""

    generic: str
    held: dict[str, Data]
    language: "Language"
    #: For each op written at the top of the entry function, the id of our op that it belongs to.
    owners: tuple[int, ...]
    as_resources: bool = False

    @cached_property
    def digest(self) -> str:
        """Identifies the module. Resume journals store what is made from it."""
        return hashlib.sha256((self.generic + AS_RESOURCES * self.as_resources).encode()).hexdigest()[:24]

    @cached_property
    def elided_assembly(self) -> str:
        """The custom form, without the large constants' data. Raises `InvalidModule`."""
        return self.language.custom_form(self.generic)

    def pieces(self) -> Iterator[str]:
        """Yields the custom form with all its data, a piece at a time."""
        if self.as_resources:
            yield from self._with_resources()
            return
        for index, piece in enumerate(_HELD.split(self.elided_assembly)):
            yield from dense.literal_pieces(self.held[piece]) if index % 2 else [piece]

    def _with_resources(self) -> Iterator[str]:
        names = {digest: f"constant_{number}" for number, digest in enumerate(self.held)}
        yield _HELD.sub(lambda match: f"dense_resource<{names[match[1]]}>", self.elided_assembly)
        yield "{-#\n  dialect_resources: {\n    builtin: {"
        for number, (digest, data) in enumerate(self.held.items()):
            yield f'{"," if number else ""}\n      {names[digest]}: "0x{_ALIGNMENT}'
            yield from (chunk.hex() for chunk in data.chunks())
            yield '"'
        yield "\n    }\n  }\n#-}\n"

    @property
    def text(self) -> str:
        """The custom form with all its data."""
        return "".join(self.pieces())

    def write(self, path: Path) -> None:
        """Writes the custom form, without ever holding it whole."""
        with path.open("w", encoding="utf-8") as file:
            file.writelines(self.pieces())


_printed: weakref.WeakKeyDictionary[Module, Printed] = weakref.WeakKeyDictionary()


def printed(module: Module) -> Printed:
    """Prints a module, once."""
    if module not in _printed:
        _printed[module] = module.language.printer().module(module)
    return _printed[module]


def ops_on_lines(module: Module, lines: list[int]) -> list[int]:
    """Finds the ids of the entry function's top-level ops that span these lines of the custom form."""
    parsed = module.language.parse(printed(module).elided_assembly)
    entry = module.language.printer.entry_in(parsed, module)
    starts = [int(re.findall(r":(\d+):", str(op.location))[0]) for op in entry.regions[0].blocks[0].operations]
    spans = list(zip(printed(module).owners, starts, starts[1:]))
    return [owner for line in lines for owner, start, end in spans if start <= line < end and owner != NO_OWNER]


class Printer:
    """Writes one module. A language names its function ops, and may write ops its own way."""

    function_op: str
    return_op: str

    def __init__(self) -> None:
        self.names: dict[int, str] = {OMITTED.id: "%none"}
        self.held: dict[str, Data] = {}
        self.lines: list[str] = []
        self._owners: list[int] = []
        self._depth = 0
        self._as_resources = False
        #: The data of the constant that is being written, if that is to be a resource.
        self._resource: Data | None = None

    @classmethod
    def entry_in(cls, parsed: Any, module: Module) -> Any:
        """Finds the entry function in what MLIR has parsed of our text."""
        return parsed.body.operations[len(module.declarations)]

    def module(self, module: Module) -> Printed:
        """Writes the module, with its entry function first."""
        self._as_resources = AS_RESOURCES in module.attrs
        attrs = {name: value for name, value in module.attrs.items() if name != AS_RESOURCES}
        self.lines.append('"builtin.module"() ({')
        for declaration in module.declarations:
            self.op(declaration)
        self.function(module.entry)
        owners = tuple(self._owners)
        for helper in module.helpers:
            self.function(helper)
        self.lines.append(f"}}) {self.dictionary(attrs)} : () -> ()")
        return Printed("\n".join(self.lines), self.held, module.language, owners, self._as_resources)

    def function(self, function: Function) -> None:
        """Writes a function."""
        body = function.body
        signature = attributes.Raw(_signature(body.arguments, body.returns))
        attrs = {**function.attrs, "sym_name": function.name, "function_type": signature}
        for name, values, table in (
            ("arg_attrs", body.arguments, function.argument_attrs),
            ("res_attrs", body.returns, function.result_attrs),
        ):
            if any(table.get(value.id) for value in values):
                attrs[name] = attributes.Raw(f"[{', '.join(self.dictionary(table.get(v.id, {})) for v in values)}]")
        self.lines.append(f'"{self.function_op}"() ({{')
        self.block(body)
        self.lines.append(f"}}) {self.dictionary(attrs)} : () -> ()")

    def block(self, block: Block) -> None:
        """Writes the contents of a region."""
        if block.terminator is None:
            return
        self._depth += 1
        self.lines.append(f"^bb0({', '.join(f'{self._define(value)}: {value.type}' for value in block.arguments)}):")
        if self._depth == 1:
            self.prologue(block)
        for op in block.ops:
            self.op(op)
        if block.terminator != NO_TERMINATOR:
            returns = ", ".join(self.names[value.id] for value in block.returns)
            self.lines.append(f'"{block.terminator or self.return_op}"({returns}) : {_signature(block.returns, ())}')
        self._depth -= 1

    def prologue(self, body: Block) -> None:
        """Writes what the syntax needs at the start of a function."""

    def op(self, op: Op) -> None:
        """Writes an op."""
        operands = self.operands(op)
        self._resource = op.data if self._as_resources and op.data and op.data.shape else None
        name, dictionary = self.name_and_dictionary(op)
        results = f"{', '.join(map(self._define, op.results))} = " if op.results else ""
        self.start_op(f'{results}"{name}"({", ".join(text for text, _ in operands)})', op.id)
        for index, region in enumerate(op.regions):
            self.lines.append("}, {" if index else "({")
            self.block(region)
        types = f"({', '.join(str(type) for _, type in operands)}) -> ({', '.join(str(r.type) for r in op.results)})"
        self.lines.append(f"{'})' if op.regions else ''} {dictionary} : {types}")

    def operands(self, op: Op) -> list[tuple[str, Type]]:
        """Gives the name and the type of each operand, after writing any that the op holds inline."""
        return [(self.names[value.id], value.type) for value in op.operands]

    def name_and_dictionary(self, op: Op) -> tuple[str, str]:
        """Gives what MLIR calls the op, and its attributes."""
        return op.name, self.dictionary(op.attrs)

    def start_op(self, line: str, owner: int) -> None:
        """Writes the first line of an op that belongs to our op `owner`."""
        self.lines.append(line)
        if self._depth == 1:
            self._owners.append(owner)

    def _define(self, value: Value) -> str:
        self.names[value.id] = name = f"%v{len(self.names)}"
        return name

    def dictionary(self, attrs: Attributes) -> str:
        """Spells a dictionary of attributes."""
        entries = (f"{attributes.quoted(name)} = {self.attribute(attrs[name])}" for name in sorted(attrs))
        return f"{{{', '.join(entries)}}}"

    def attribute(self, value: Any) -> str:
        """Spells one attribute."""
        if not isinstance(value, Data):
            return attributes.encode(value)
        type = f"tensor<{'x'.join([*map(str, value.shape), self.element(value.element)])}>"
        if value is not self._resource and (value.array.size <= _INLINE_ELEMENTS or value.is_splat):
            return f"{''.join(dense.literal_pieces(value))} : {type}"
        self.held[value.digest] = value
        return f"dense_resource<held_{value.digest}> : {type}"

    def element(self, element: str) -> str:
        """Spells the element type of a constant."""
        return element


def _signature(inputs: tuple[Value, ...], outputs: tuple[Value, ...]) -> str:
    return f"({', '.join(str(v.type) for v in inputs)}) -> ({', '.join(str(v.type) for v in outputs)})"
