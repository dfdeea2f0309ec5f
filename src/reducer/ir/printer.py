"""From our graph to text. We write the generic form; MLIR verifies it and gives the custom form."""

import hashlib
import re
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from reducer.ir import attributes, dense
from reducer.ir.data import Data
from reducer.ir.graph import OMITTED, Attributes, Block, Function, Module, Op, Value
from reducer.ir.mlir import bindings
from reducer.ir.reader import needs_iree
from reducer.ir.types import Form, Type

#: Up to here MLIR prints elements as numbers. Larger constants bypass MLIR and are spliced into the final text.
_INLINE_ELEMENTS = 100
_HELD = re.compile(r"dense_resource<held_([0-9a-f]+)[_\d]*>")


@dataclass(frozen=True)
class Printed:
    """The text of a module, with its large constants held by reference."""

    generic: str
    held: dict[str, Data]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.generic.encode()).hexdigest()[:24]

    @cached_property
    def outline(self) -> str:
        """The custom form, without the large constants' data. Raises `InvalidModule`."""
        return str(bindings(iree=needs_iree(self.generic)).parse(self.generic).operation.get_asm())

    def pieces(self) -> Iterator[str]:
        for index, piece in enumerate(_HELD.split(self.outline)):
            yield from dense.literal_pieces(self.held[piece]) if index % 2 else [piece]

    @property
    def text(self) -> str:
        return "".join(self.pieces())

    def write(self, path: Path) -> None:
        with path.open("w", encoding="utf-8") as file:
            file.writelines(self.pieces())


_printed: weakref.WeakKeyDictionary[Module, Printed] = weakref.WeakKeyDictionary()


def printed(module: Module) -> Printed:
    if module not in _printed:
        printer = _Printer(module)
        _printed[module] = Printed("\n".join(printer.lines), printer.held)
    return _printed[module]


def ops_on_lines(module: Module, lines: list[int]) -> list[int]:
    """The ids of the entry function's top-level ops that span these lines of the custom form."""
    outline = printed(module).outline
    mlir = bindings(iree=needs_iree(outline))
    parsed = mlir.parse(outline)
    entry = parsed.body.operations[len(module.declarations)]
    starts = [int(re.findall(r":(\d+):", str(op.location))[0]) for op in entry.regions[0].blocks[0].operations]
    owners = _Printer(module).entry_owners
    spans = list(zip(owners, starts, starts[1:]))
    return [owner for line in lines for owner, start, end in spans if start <= line < end and owner >= 0]


class _Printer:
    def __init__(self, module: Module) -> None:
        self.torch = module.is_torch
        self.names: dict[int, str] = {OMITTED.id: "%none"}
        self.held: dict[str, Data] = {}
        self.inlined = 0
        self.depth = 0
        #: For each op written at the top of the entry function, the id of our op that it belongs to.
        self.owners: list[int] = []
        self.lines = ['"builtin.module"() ({']
        for declaration in module.declarations:
            self.op(declaration)
        self.function(module.entry)
        self.entry_owners = list(self.owners)
        for helper in module.helpers:
            self.function(helper)
        self.lines.append(f"}}) {self.dictionary(module.attrs)} : () -> ()")

    def function(self, function: Function) -> None:
        body = function.body
        attrs = {
            **function.attrs,
            "sym_name": function.name,
            "function_type": attributes.Raw(_signature(body.arguments, body.returns)),
        }
        for name, values, table in (
            ("arg_attrs", body.arguments, function.argument_attrs),
            ("res_attrs", body.returns, function.result_attrs),
        ):
            if any(table.get(value.id) for value in values):
                attrs[name] = attributes.Raw(f"[{', '.join(self.dictionary(table.get(v.id, {})) for v in values)}]")
        self.lines.append('"func.func"() ({')
        self.block(body, needs_none=any(OMITTED in op.operands for op in body.walk()))
        self.lines.append(f"}}) {self.dictionary(attrs)} : () -> ()")

    def block(self, block: Block, needs_none: bool = False) -> None:
        if not block.terminator:
            return
        self.depth += 1
        self.lines.append(f"^bb0({', '.join(f'{self.define(value)}: {value.type}' for value in block.arguments)}):")
        if needs_none:
            self.start('%none = "torch.constant.none"() : () -> !torch.none', -1)
        for op in block.ops:
            self.op(op)
        returns = ", ".join(self.names[value.id] for value in block.returns)
        self.lines.append(f'"{block.terminator}"({returns}) : {_signature(block.returns, ())}')
        self.depth -= 1

    def op(self, op: Op) -> None:
        attrs, name = dict(op.attrs), op.name
        operands = [self.operand(op, value, attrs) for value in op.operands]
        if name.startswith("onnx."):
            entries = [f"name = {attributes.quoted(name)}", *attributes.encode_onnx(attrs, self.dense)]
            name, dictionary = "torch.operator", f"{{{', '.join(entries)}}}"
        else:
            dictionary = self.dictionary(attrs)
        results = f"{', '.join(map(self.define, op.results))} = " if op.results else ""
        self.start(f'{results}"{name}"({", ".join(text for text, _ in operands)})', op.id)
        for index, region in enumerate(op.regions):
            self.lines.append("}, {" if index else "({")
            self.block(region)
        types = f"({', '.join(str(type) for _, type in operands)}) -> ({', '.join(str(r.type) for r in op.results)})"
        self.lines.append(f"{'})' if op.regions else ''} {dictionary} : {types}")

    def operand(self, op: Op, value: Value, attrs: dict[str, Data]) -> tuple[str, Type]:
        if value.type.form is not Form.INLINE:
            return self.names[value.id], value.type
        data = attrs.pop(value.type.element)
        self.inlined += 1
        name, type = f"%k{self.inlined}", Type(data.shape, data.element, Form.TORCH)
        dictionary = f'{{name = "onnx.Constant", torch.onnx.value = {self.dense(data)}}}'
        self.start(f'{name} = "torch.operator"() {dictionary} : () -> {type}', op.id)
        return name, type

    def start(self, line: str, owner: int) -> None:
        self.lines.append(line)
        if self.depth == 1:
            self.owners.append(owner)

    def define(self, value: Value) -> str:
        self.names[value.id] = name = f"%v{len(self.names)}"
        return name

    def dictionary(self, attrs: Attributes) -> str:
        return f"{{{', '.join(attributes.encode(attrs, self.dense))}}}"

    def dense(self, data: Data) -> str:
        type = dense.tensor_type(data, torch=self.torch)
        if data.array.size <= _INLINE_ELEMENTS or data.is_splat:
            return f"{''.join(dense.literal_pieces(data))} : {type}"
        self.held[data.digest] = data
        return f"dense_resource<held_{data.digest}> : {type}"


def _signature(inputs: tuple[Value, ...], outputs: tuple[Value, ...]) -> str:
    return f"({', '.join(str(v.type) for v in inputs)}) -> ({', '.join(str(v.type) for v in outputs)})"
