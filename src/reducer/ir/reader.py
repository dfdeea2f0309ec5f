"""From MLIR's parsed module to our graph."""

import itertools
import re
from collections.abc import Callable
from typing import Any

from reducer.errors import BadInput
from reducer.ir import attributes, dense
from reducer.ir.data import Data
from reducer.ir.graph import CONSTANTS, OMITTED, Attributes, Block, Function, Module, Op, Value
from reducer.ir.mlir import fresh_bindings
from reducer.ir.types import Type, type_named

#: Gives the data of `dense_resource<key>`, which MLIR's Python bindings cannot read.
Resources = Callable[[str, Type], Data]

_IREE_DIALECTS = ("torch", "util", "flow", "stream", "hal", "iree_linalg_ext")
_NEEDS_IREE = re.compile(rf'!torch\.|\b(?:{"|".join(_IREE_DIALECTS)})\.[a-z_.]+"?[ (<]+[^= ]')
OPSET = "torch.onnx_meta.opset_version"
_FUNCTIONS = ("func.func", "util.func")


def needs_iree(text: str) -> bool:
    if not any(f"{name}." in text for name in _IREE_DIALECTS):
        return False
    return _NEEDS_IREE.search(re.sub(r"loc\(.*|//.*", "", text)) is not None


def _no_resources(key: str, type: Type) -> Data:
    raise BadInput(f"the module names the resource {key} but does not hold its data")


def read(text: str, function: str | None = None, resources: Resources = _no_resources) -> Module:
    """Raises `InvalidModule` for text that does not parse or verify."""
    mlir = fresh_bindings(iree=needs_iree(text))
    parsed = mlir.parse(text)
    with mlir.context:
        return _Reader(mlir.ir, resources).module(parsed.operation, function)


class _Reader:
    def __init__(self, ir: Any, resources: Resources) -> None:
        self.ir = ir
        self.resources = resources
        self.ids = itertools.count()
        self.values: dict[Any, Value] = {}
        self.opset = 0

    def module(self, operation: Any, entry_name: str | None) -> Module:
        members = [op.operation for op in operation.regions[0].blocks[0].operations]
        if count := sum(op.name == "builtin.module" for op in members):
            if len(members) > 1:
                raise BadInput(f"the file holds several modules ({max(count, 2)}); keep one and try again")
            return self.module(members[0], entry_name)
        defined = [op.name in _FUNCTIONS and len(op.regions[0].blocks) > 0 for op in members]
        functions = [self.function(op) for op, has_body in zip(members, defined) if has_body]
        declarations = tuple(self.op(op) for op, has_body in zip(members, defined) if not has_body)
        entry = _entry(functions, entry_name)
        helpers = tuple(function for function in functions if function is not entry)
        return Module(entry, helpers, declarations, self.attrs(operation.attributes))

    def function(self, operation: Any) -> Function:
        if OPSET in operation.attributes:
            self.opset = operation.attributes[OPSET].value
        body = self.region(operation.regions[0])
        body = Block(body.arguments, body.ops, body.returns)
        attrs = dict(self.attrs(operation.attributes))
        for structural in ("sym_name", "function_type", "arg_attrs", "res_attrs"):
            attrs.pop(structural, None)

        def by_value(name: str, values: tuple[Value, ...]) -> dict[int, Attributes]:
            listed = operation.attributes[name] if name in operation.attributes else ()  # noqa: SIM401
            return {value.id: self.attrs(entry) for value, entry in zip(values, listed) if len(entry)}

        name = operation.attributes["sym_name"].value
        return Function(name, body, attrs, by_value("arg_attrs", body.arguments), by_value("res_attrs", body.returns))

    def region(self, region: Any) -> Block:
        if len(region.blocks) > 1:
            raise BadInput("the module branches between blocks; only structured control flow can be reduced")
        if len(region.blocks) == 0:
            return Block((), (), (), terminator="")
        block = region.blocks[0]
        arguments = tuple(self.define(argument) for argument in block.arguments)
        *inner, last = (op.operation for op in block.operations)
        ops = []
        for operation in inner:
            if operation.name == "torch.constant.none":
                self.values[operation.results[0]] = OMITTED
            else:
                ops.append(self.op(operation))
        return Block(arguments, tuple(ops), tuple(self.values[value] for value in last.operands), last.name)

    def op(self, operation: Any) -> Op:
        id, name = next(self.ids), operation.name.replace("util.call", "func.call")
        if name == "torch.operator" and operation.attributes["name"].value.startswith("onnx."):
            name, attrs = operation.attributes["name"].value, self.onnx_attrs(operation.attributes)
        elif name in CONSTANTS and (data := self.constant(operation)) is not None:
            attrs = {"value": data}
        else:
            attrs = self.attrs(operation.attributes)
        operands = tuple(self.values[value] for value in operation.operands)
        regions = tuple(self.region(region) for region in operation.regions)
        results = tuple(self.define(result) for result in operation.results)
        return Op(id, name, operands, results, attrs, regions, _source_location(str(operation.location)), self.opset)

    def define(self, value: Any) -> Value:
        self.values[value] = Value(next(self.ids), type_named(str(value.type)))
        return self.values[value]

    def attrs(self, named: Any) -> Attributes:
        found: dict[str, Any] = {}
        for index in range(len(named)):
            found |= attributes.decode(named[index].name, str(named[index].attr))
        return found

    def onnx_attrs(self, named: Any) -> Attributes:
        found = {}
        for index in range(len(named)):
            name, attribute = named[index].name, named[index].attr
            if name.startswith(attributes.ONNX_PREFIX):
                value = self.data(attribute) or attributes.decode_onnx(attribute, self.ir)
                found[name.removeprefix(attributes.ONNX_PREFIX)] = value
        return found

    def constant(self, operation: Any) -> Data | None:
        try:
            return self.data(operation.attributes["value"])
        except TypeError:
            # jaxlib's bindings raise on any access to complex elements.
            text = operation.get_asm(use_local_scope=True)
            return dense.from_text(text, type_named(str(operation.results[0].type)))

    def data(self, attribute: Any) -> Data | None:
        if isinstance(attribute, self.ir.DenseElementsAttr):
            return dense.from_attribute(attribute) if dense.type_of(attribute).is_tensor else None
        match = re.match(r'dense_resource<"?(.*?)"?> : ', str(attribute))
        return self.resources(match[1], dense.type_of(attribute)) if match else None


def _source_location(text: str) -> str:
    """The innermost file position, unless it is only the position in the text that we parsed."""
    match = re.search(r'"([^"]+)":(\d+)', text)
    return f"{match[1]}:{match[2]}" if match and match[1] != "-" else ""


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
