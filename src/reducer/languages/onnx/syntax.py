"""torch-onnx text: one `torch.operator` for each ONNX node, with its attributes under a prefix."""

import struct
from typing import Any

from reducer.ir import Data, Form, Function, Op, Type
from reducer.ir.attributes import Raw, quoted
from reducer.ir.graph import Attributes
from reducer.languages.torch.syntax import LITERAL_OP, TorchPrinter, TorchReader

OPSET = "torch.onnx_meta.opset_version"
IR_VERSION = "torch.onnx_meta.ir_version"
_PREFIX = "torch.onnx."


class OnnxReader(TorchReader):
    """Reads each operator as an op of its ONNX name."""

    constant_ops = ("onnx.Constant", LITERAL_OP)

    def function(self, operation: Any) -> Function:
        if OPSET in operation.attributes:
            self.opset = operation.attributes[OPSET].value
        return super().function(operation)

    def name_and_attrs(self, operation: Any) -> tuple[str, Attributes]:
        named = operation.attributes
        if operation.name != "torch.operator" or not named["name"].value.startswith("onnx."):
            return super().name_and_attrs(operation)
        entries = (named[index] for index in range(len(named)))
        return named["name"].value, {
            entry.name.removeprefix(_PREFIX): self.data(entry.attr) or self._value(entry.attr)
            for entry in entries
            if entry.name.startswith(_PREFIX)
        }

    def _value(self, attribute: Any) -> Any:
        if isinstance(attribute, self.ir.ArrayAttr):
            items = tuple(map(self._value, attribute))
            return Raw(str(attribute)) if any(isinstance(item, Raw) for item in items) else items
        if isinstance(attribute, self.ir.IntegerAttr | self.ir.FloatAttr):
            return attribute.value
        if isinstance(attribute, self.ir.StringAttr):
            return attribute.value_bytes.decode(errors="surrogateescape")
        return Raw(str(attribute))


class OnnxPrinter(TorchPrinter):
    """Writes an operator for each op, after a constant for each operand that it holds inline."""

    _inline_operands = 0

    def operands(self, op: Op) -> list[tuple[str, Type]]:
        return [
            self._constant(op[value.type.element], op)
            if value.type.form is Form.INLINE
            else (self.names[value.id], value.type)
            for value in op.operands
        ]

    def _constant(self, data: Data, owner: Op) -> tuple[str, Type]:
        self._inline_operands += 1
        name, type = f"%k{self._inline_operands}", Type(data.shape, data.element, Form.DIALECT)
        dictionary = f'{{name = "onnx.Constant", {_PREFIX}value = {self.attribute(data)}}}'
        self.start_op(f'{name} = "torch.operator"() {dictionary} : () -> {type}', owner.id)
        return name, type

    def name_and_dictionary(self, op: Op) -> tuple[str, str]:
        if not op.name.startswith("onnx."):
            return super().name_and_dictionary(op)
        inline = {value.type.element for value in op.operands if value.type.form is Form.INLINE}
        entries = [f"{quoted(_PREFIX + name)} = {self._spell(op[name])}" for name in sorted(op.attrs.keys() - inline)]
        return "torch.operator", f"{{{', '.join([f'name = {quoted(op.name)}', *entries])}}}"

    def _spell(self, value: Any) -> str:
        match value:
            case int():
                return f"{value} : si64"
            case float():
                return f"0x{struct.pack('>f', value).hex()} : f32"
            case tuple():
                return f"[{', '.join(map(self._spell, value))}]"
        return self.attribute(value)
