"""torch.aten text: scalars and lists as ops of their own, and `torch.operator` for what MLIR has not registered."""

import itertools
import re
import struct
from dataclasses import replace
from typing import Any

from reducer.ir import Block, Function, Op, Type, Value
from reducer.ir.graph import OMITTED, Attributes
from reducer.ir.printer import NO_OWNER
from reducer.ir.types import type_named
from reducer.languages.torch import annotations, calls
from reducer.languages.torch.calls import CALL, SCALAR_OPS, UNREGISTERED, Device
from reducer.languages.torch.syntax import LITERAL_OP, NONE_OP, TorchPrinter, TorchReader

_OPERATOR = "torch.operator"
_SCALAR_KINDS = {bool: "bool", int: "int", float: "float", str: "str", Device: "device"}


class AtenReader(TorchReader):
    """Reads an operator under its real name, and scalars as Python's."""

    constant_ops = (LITERAL_OP, *SCALAR_OPS)

    def function(self, operation: Any) -> Function:
        return annotations.taken_out(super().function(operation))

    def name_and_attrs(self, operation: Any) -> tuple[str, Attributes]:
        if operation.name in SCALAR_OPS:
            value = operation.attributes["value"].value
            return operation.name, {"value": Device(value) if operation.name.endswith("device") else value}
        name, attrs = super().name_and_attrs(operation)
        if name == _OPERATOR and len(attrs) == 1 and attrs["name"].startswith("torch."):
            return attrs["name"], {UNREGISTERED: True}
        return name, attrs

    def location(self, text: str) -> str:
        """Gives the innermost line that is not PyTorch's own, and the path of the model's module if it is named."""
        places = [f"{file}:{line}" for file, line in re.findall(r'"([^"]+)":(\d+)', text) if file != "-"]
        place = next((place for place in places if "/torch/" not in place), next(iter(places), ""))
        path = re.match(r'loc\("([\w.]+)"[()]', text)
        return f"{place} in {path[1]}".strip() if path else place


class AtenPrinter(TorchPrinter):
    """Writes the scalars and the lists of each call before it."""

    def __init__(self) -> None:
        super().__init__()
        self._ids = itertools.count(OMITTED.id - 1, -1)
        self._constants: dict[str, Value] = {}

    def function(self, function: Function) -> None:
        self._constants = {}
        super().function(annotations.put_back(function))

    def prologue(self, body: Block) -> None:
        given = (item for op in body.walk() for item in calls.arguments(op).values())
        if any(item is None or (calls.is_list(item) and None in item) for item in given):
            self.start_op(f'%none = "{NONE_OP}"() : () -> !torch.none', NO_OWNER)

    def op(self, op: Op) -> None:
        call, is_unregistered = calls.call_of(op), UNREGISTERED in op.attrs
        if CALL in op.attrs:
            types = dict(call.list_types)
            given = calls.arguments(op).items()
            op = replace(
                op, operands=tuple(self._argument(item, types.get(name), op.id) for name, item in given), attrs={}
            )
        if is_unregistered:
            op = replace(op, name=_OPERATOR, attrs={"name": op.name})
        if call.packed_result is None:
            super().op(op)
            return
        packed = Value(next(self._ids), call.packed_result)
        super().op(replace(op, results=(packed,)))
        super().op(Op(op.id, calls.UNPACK_OP, (packed,), op.results))

    def _argument(self, item: Any, list_type: Type | None, owner: int) -> Value:
        if item is None or isinstance(item, Value):
            return item or OMITTED
        if calls.is_list(item):
            items = tuple(self._argument(part, None, owner) for part in item)
            result = Value(next(self._ids), list_type or type_named("!torch.list<int>"))
            super().op(Op(owner, calls.LIST_OP, items, (result,)))
            return result
        kind = _SCALAR_KINDS[type(item)]
        if (key := f"{kind} {item!r}") in self._constants:
            return self._constants[key]
        result = Value(next(self._ids), type_named(f"!torch.{'Device' if kind == 'device' else kind}"))
        super().op(Op(owner, f"torch.constant.{kind}", (), (result,), {"value": item}))
        # One that is written inside a region is not seen after it.
        if self._depth == 1:
            self._constants[key] = result
        return result

    def attribute(self, value: Any) -> str:
        return f"0x{struct.pack('>d', value).hex()} : f64" if isinstance(value, float) else super().attribute(value)
