"""From MLIR's parsed module to our graph."""

import itertools
import re
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

from reducer.errors import BadInput
from reducer.ir import attributes, dense, opaque
from reducer.ir.data import Data
from reducer.ir.graph import NO_TERMINATOR, Attributes, Block, Function, Module, Op, Value
from reducer.ir.types import Type, type_named

if TYPE_CHECKING:
    from reducer.ir.language import Language

#: Gives the data of `dense_resource<key>`, which MLIR's Python bindings cannot read.
Resources = Callable[[str, Type], Data]


def no_resources(key: str, type: Type) -> Data:
    """Refuses every resource."""
    raise BadInput(f"the module names the resource {key} but does not hold its data")


class Reader:
    """Walks one parsed module. A language says which ops are functions and constants, and may read ops its own way."""

    function_ops: Collection[str] = ()
    constant_ops: Collection[str] = ()

    def __init__(self, language: "Language", ir: Any, resources: Resources) -> None:
        self.language, self.ir, self.resources = language, ir, resources
        self.ids = itertools.count()
        self.values: dict[Any, Value] = {}
        self.opset = 0

    def module(self, operation: Any, entry_name: str | None) -> Module:
        """Reads a module, or the one module inside it."""
        members = [op.operation for op in operation.regions[0].blocks[0].operations]
        if count := sum(op.name == operation.name for op in members):
            if len(members) > 1:
                raise BadInput(f"the file holds several modules ({max(count, 2)}); keep one and try again")
            return self.module(members[0], entry_name)
        return self.of_members(members, self.attrs(operation.attributes), entry_name)

    def of_members(self, members: list[Any], attrs: Attributes, entry_name: str | None) -> Module:
        """Reads the functions and declarations of a module."""
        defined = [op.name in self.function_ops and len(op.regions[0].blocks) > 0 for op in members]
        functions = [self.function(op) for op, has_body in zip(members, defined) if has_body]
        declarations = tuple(self.op(op) for op, has_body in zip(members, defined) if not has_body)
        entry = _entry(functions, entry_name)
        helpers = tuple(function for function in functions if function is not entry)
        return Module(entry, helpers, declarations, attrs, language=self.language)

    def function(self, operation: Any) -> Function:
        """Reads a function that has a body."""
        body = self.region(operation.regions[0])
        body = Block(body.arguments, body.ops, body.returns)
        attrs = dict(self.attrs(operation.attributes))
        for structural in ("sym_name", "function_type", "arg_attrs", "res_attrs"):
            attrs.pop(structural, None)

        def by_value(name: str, values: tuple[Value, ...]) -> dict[int, Attributes]:
            listed = operation.attributes[name] if name in operation.attributes else ()  # noqa: SIM401
            return {value.id: self.attrs(entry) for value, entry in zip(values, listed) if len(entry)}

        name = attributes.unquoted(str(operation.attributes["sym_name"]))
        return Function(name, body, attrs, by_value("arg_attrs", body.arguments), by_value("res_attrs", body.returns))

    def region(self, region: Any) -> Block:
        """Reads a region of at most one block."""
        if len(region.blocks) > 1:
            raise BadInput("the module branches between blocks; only structured control flow can be reduced")
        if len(region.blocks) == 0:
            return Block((), (), (), terminator=None)
        block = region.blocks[0]
        arguments = tuple(self.define(argument) for argument in block.arguments)
        operations = [op.operation for op in block.operations]
        if self.lacks_terminator(region.owner.operation):
            return Block(arguments, tuple(map(self.op, operations)), (), NO_TERMINATOR)
        *inner, last = operations
        ops = tuple(self.op(operation) for operation in inner if not self.absorb(operation))
        return Block(arguments, ops, tuple(self.values[value] for value in last.operands), last.name)

    def lacks_terminator(self, operation: Any) -> bool:
        """Says whether the last op of this op's regions is like any other."""
        return False

    def absorb(self, operation: Any) -> bool:
        """Takes in an op that does not become one of ours, and says whether this is such an op."""
        return False

    def op(self, operation: Any) -> Op:
        """Reads an op and defines its results."""
        id = next(self.ids)
        name, attrs = self.name_and_attrs(operation)
        operands = tuple(self.values[value] for value in operation.operands)
        regions = tuple(self.region(region) for region in operation.regions)
        results = tuple(self.define(result) for result in operation.results)
        location = self.location(str(operation.location))
        return Op(id, name, operands, results, attrs, regions, location, self.opset, name in self.constant_ops)

    def name_and_attrs(self, operation: Any) -> tuple[str, Attributes]:
        """Gives what our op is called, and its attributes. A constant has only its `value`."""
        if operation.name in self.constant_ops and (data := self._constant(operation)) is not None:
            return operation.name, {"value": data}
        return operation.name, self.attrs(operation.attributes)

    def location(self, text: str) -> str:
        """Gives the innermost file position, unless it is only the position in the text that we parsed."""
        match = re.search(r'"([^"]+)":(\d+)', text)
        return f"{match[1]}:{match[2]}" if match and match[1] != "-" else ""

    def define(self, value: Any) -> Value:
        """Gives an MLIR value its id."""
        self.values[value] = Value(next(self.ids), type_named(self.text(value.type)))
        return self.values[value]

    def text(self, parsed: Any) -> str:
        """Spells a type or an attribute as the module did."""
        return opaque.restored(str(parsed))

    def attrs(self, named: Any) -> Attributes:
        """Reads a dictionary of attributes."""
        found: dict[str, Any] = {}
        for index in range(len(named)):
            found |= self.decode(named[index].name, named[index].attr)
        return found

    def decode(self, name: str, attribute: Any) -> Attributes:
        """Gives the entries that stand for one attribute."""
        value = attributes.decode(attribute, self.ir)
        return {name: attributes.Raw(self.text(attribute)) if value is None else value}

    def _constant(self, operation: Any) -> Data | None:
        try:
            return self.data(operation.attributes["value"])
        except TypeError:
            # jaxlib's bindings raise on any access to complex elements.
            text = operation.get_asm(use_local_scope=True)
            return dense.from_text(text, type_named(str(operation.results[0].type)))

    def data(self, attribute: Any) -> Data | None:
        """Reads an attribute that holds a tensor, and gives None for any other."""
        if isinstance(attribute, self.ir.DenseElementsAttr):
            return dense.from_attribute(attribute) if dense.type_of(attribute).is_tensor else None
        match = re.match(r'dense_resource<"?(.*?)"?> : ', str(attribute))
        return self.resources(match[1], dense.type_of(attribute)) if match else None


def _entry(functions: list[Function], name: str | None) -> Function:
    if not functions:
        raise BadInput("the module has no function")
    by_name = {function.name: function for function in functions}
    public = [function for function in functions if function.attrs.get("sym_visibility", "public") == "public"]
    if name is not None:
        if name.removeprefix("@") not in by_name:
            raise BadInput(f"the module has no function {name}; it has {', '.join(by_name)}")
        return by_name[name.removeprefix("@")]
    if len(public or functions) == 1:
        return (public or functions)[0]
    if "main" in by_name:
        return by_name["main"]
    names = ", ".join(function.name for function in public or functions)
    raise BadInput(f"the entry function is ambiguous; choose one of {names} with --function")
