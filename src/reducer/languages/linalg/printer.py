"""Writes what the reader has taken apart: maps, calling conventions and executables."""

import itertools
from dataclasses import replace
from typing import Any

from reducer.ir import Block, Data, Form, Function, Module, Op, Type
from reducer.ir.attributes import Raw, encode, quoted
from reducer.ir.graph import Attributes
from reducer.ir.printer import Printed
from reducer.languages.functions import CALL_OP, FunctionPrinter
from reducer.languages.linalg import abi, named_ops, structure
from reducer.languages.linalg.executables import (
    EXECUTABLE,
    OUTLINE,
    PHASE,
    WORKGROUP_COUNT,
    Executable,
    Outline,
    with_bindings,
)
from reducer.languages.linalg.operands import SEGMENTS


class LinalgPrinter(FunctionPrinter):
    """Writes a module at the stage of IREE's pipeline that it came from."""

    def __init__(self) -> None:
        super().__init__()
        #: The text of each outlined dispatch, by its name.
        self._outlined: dict[str, list[str]] = {}

    @classmethod
    def entry_in(cls, parsed: Any, module: Module) -> Any:
        if EXECUTABLE not in module.attrs:
            return super().entry_in(parsed, module)
        variant = parsed.body.operations[0].regions[0].blocks[0].operations[0]
        return variant.regions[0].blocks[0].operations[1].regions[0].blocks[0].operations[len(module.declarations)]

    def module(self, module: Module) -> Printed:
        if executable := module.attrs.get(EXECUTABLE):
            return self._executable(module, executable)
        if PHASE in module.attrs:
            self.function_op, self.return_op = "util.func", "util.return"
            module = replace(module, entry=abi.wrapped(module))
        found = super().module(module)
        outlined = [line for lines in self._outlined.values() for line in lines]
        return replace(found, generic="\n".join([*self.lines[:-1], *outlined, self.lines[-1]]))

    def _executable(self, module: Module, executable: Executable) -> Printed:
        function, export = with_bindings(module)
        inner = super().module(replace(module, entry=function, attrs={}))
        variant = self.dictionary({"sym_name": executable.variant, "target": Raw(executable.target)})
        lines = [
            '"hal.executable"() ({ "hal.executable.variant"() ({',
            export,
            *self.lines[:-1],
            *executable.others,
            self.lines[-1],
            f'"hal.executable.variant_end"() : () -> () }}) {variant} : () -> ()',
            f'"hal.executable_end"() : () -> () }}) {{sym_name = {quoted(executable.name)}}} : () -> ()',
        ]
        return replace(inner, generic="\n".join(lines))

    def op(self, op: Op) -> None:
        if outline := op.get(OUTLINE):
            symbol = f"@{quoted(self._outline(outline, op.regions[0]))}::@{quoted(outline.export_name)}"
            op = replace(op.with_attrs(entry_points=Raw(f"[{symbol}]")), regions=())
        super().op(named_ops.as_its_release_has_it(op))
        if WORKGROUP_COUNT in op.attrs:
            self.lines.insert(-1, f"}}, {{ {op[WORKGROUP_COUNT]}")

    def _outline(self, outline: Outline, body: Block) -> str:
        """Writes an executable, unless there is one with the same name and code, and gives its name."""
        inner = LinalgPrinter()
        inner.held = self.held
        inner.function(Function(outline.function, body))
        for name in (f"{outline.name}{f'_{number}' if number else ''}" for number in itertools.count()):
            lines = [
                '"flow.executable"() ({',
                outline.export,
                '"builtin.module"() ({',
                *inner.lines,
                '}) : () -> () "flow.executable_end"() : () -> ()',
                f'}}) {{sym_name = {quoted(name)}, sym_visibility = "private"}} : () -> ()',
            ]
            if self._outlined.setdefault(name, lines) == lines:
                break
        return name

    def operands(self, op: Op) -> list[tuple[str, Type]]:
        return [
            self._shape(op[value.type.element], op.id)
            if value.type.form is Form.INLINE
            else (self.names[value.id], value.type)
            for value in op.operands
        ]

    def _shape(self, entries: Data, owner: int) -> tuple[str, Type]:
        name, count = f"%shape{len(self.lines)}", entries.array.size
        type = Type((), f"!tosa.shape<{count}>", Form.OPAQUE)
        values = f"dense<{entries.array.tolist() if count else ''}> : tensor<{count}xindex>"
        self.start_op(f'{name} = "tosa.const_shape"() {{values = {values}}} : () -> {type}', owner)
        return name, type

    def name_and_dictionary(self, op: Op) -> tuple[str, str]:
        if op.name == structure.GENERIC_OP:
            op = op.with_attrs(**structure.generic_attributes(op))
        elif structure.is_structured(op):
            windows = (name for name in ("strides", "dilations") if name in op.attrs)
            op = op.with_attrs(
                **{name: Raw(f"dense<{list(op[name])}> : tensor<{len(op[name])}xi64>") for name in windows}
            )
        elif op.name == "tosa.const" and op.data:
            op = op.with_attrs(value=None, values=op.data)
        is_util_call = op.name == CALL_OP and self.function_op == "util.func"
        return "util.call" if is_util_call else op.name, self.dictionary(op.attrs)

    def dictionary(self, attrs: Attributes) -> str:
        shown = {name: value for name, value in attrs.items() if not name.startswith(structure.OURS)}
        if SEGMENTS in shown:
            shown[SEGMENTS] = Raw(encode(shown[SEGMENTS]).replace("i64", "i32"))
        return super().dictionary(shown)
