"""The executables around dispatches: what is kept of them on reading, and how they are written again."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from reducer.ir import Block, Form, Function, Module, Op, Type, Value, edits
from reducer.ir.attributes import Int32, Raw
from reducer.ir.printer import NO_OWNER
from reducer.languages.linalg import scalars
from reducer.languages.linalg.dispatches import SUBSPAN_OP
from reducer.languages.linalg.operands import SEGMENTS
from reducer.languages.linalg.slice_layout import LOAD_OP, STORE_OP, with_slice

#: Of a module: its `Executable`. Of an outlined dispatch: its `Outline`. Of an inline one: its second region, as text.
EXECUTABLE, OUTLINE, WORKGROUP_COUNT = "$executable", "$outline", "$workgroup_count"
#: Of a module: the phase of IREE's pipeline after which it was dumped, if it cannot start from the beginning.
PHASE = "$phase"
RESUMED_PHASES = ("preprocessing", "global-optimization", "dispatch-creation", "flow")
_LAYOUT = re.compile(r"#hal\.pipeline\.layout<(?:constants = (\d+), )?bindings = \[(.*?)\](, flags = [^>]*)?>")


@dataclass(frozen=True)
class Outline:
    """A `flow.executable` less its function's body. The export is generic text."""

    name: str
    export_name: str
    export: str
    function: str


@dataclass(frozen=True)
class Executable:
    """A `hal.executable` less its function. All but the names are generic text."""

    name: str
    variant: str
    target: str
    export: str
    function: str
    #: The other ops beside the function.
    others: tuple[str, ...]


class Interface(NamedTuple):
    """A function that reaches all its tensors through bindings, and the export that describes these."""

    function: Function
    export: str


def with_bindings(module: Module) -> Interface:
    """Gives each of the entry function's arguments and results a new binding."""
    executable, body, ids = module.attrs[EXECUTABLE], module.body, module.fresh_ids()
    layout = _LAYOUT.search(executable.export)
    assert layout
    constants = int(layout[1] or 0)
    # Those at the end that nothing uses are left out.
    used = [int(op["binding"].text.partition(" ")[0]) for op in body.walk() if op.name == SUBSPAN_OP]
    bindings = re.findall(r"#hal\.pipeline\.binding<[^>]*>", layout[2])[: max(used, default=-1) + 1]
    before: list[Op] = [zero := scalars.index_constant(0, ids)]
    after: list[Op] = []

    def pushed() -> Value:
        nonlocal constants
        word, size = Value(next(ids), Type((), "i32", Form.OPAQUE)), Value(next(ids), scalars.INDEX)
        before.append(Op(0, "hal.interface.constant.load", (), (word,), {"ordinal": Raw(f"{constants} : index")}))
        before.append(Op(0, "arith.index_castui", (word,), (size,)))
        constants += 1
        return size

    def transfer(tensor: Value, is_read: bool) -> Op:
        sizes = {axis: pushed() for axis in sorted(tensor.type.dynamic)}
        binding = Value(next(ids), tensor.type._replace(form=Form.READ_ONLY if is_read else Form.WRITE_ONLY))
        attrs = {
            SEGMENTS: (1, len(sizes)),
            "alignment": Raw("64 : index"),
            "binding": Raw(f"{len(bindings)} : index"),
            "descriptor_flags": Int32(3 if is_read else 2),
        }
        before.append(Op(0, SUBSPAN_OP, (zero.result, *sizes.values()), (binding,), attrs))
        flags = '"ReadOnly|Indirect"' if is_read else "Indirect"
        bindings.append(f"#hal.pipeline.binding<storage_buffer, {flags}>")
        name, operands, results = (LOAD_OP, [binding], [tensor]) if is_read else (STORE_OP, [tensor, binding], [])
        segments = (*[1] * len(operands), len(sizes), 0, 0, 0)
        op = Op(0, name, (*operands, *sizes.values()), tuple(results), {SEGMENTS: segments})
        return with_slice(
            op, [0] * tensor.rank, [sizes.get(axis, n) for axis, n in enumerate(tensor.shape)], [1] * tensor.rank
        )

    for argument in body.arguments:
        before.append(transfer(argument, is_read=True))
    after += (transfer(value, is_read=False) for value in body.returns)
    # IREE's parser takes no empty list.
    bindings = bindings or ["#hal.pipeline.binding<storage_buffer>"]
    spelled = f"#hal.pipeline.layout<constants = {constants}, bindings = [{', '.join(bindings)}]{layout[3] or ''}>"
    added = before if len(before) > 1 else []
    ops = (*(replace(op, id=NO_OWNER) for op in added), *body.ops, *(replace(op, id=NO_OWNER) for op in after))
    block = edits.rewrite_block(
        Block((), ops, ()),
        lambda op: [
            op.with_attrs(layout=Raw(spelled)) if op.name in (SUBSPAN_OP, "hal.interface.constant.load") else op
        ],
    )
    return Interface(
        Function(executable.function, block, module.entry.attrs), executable.export.replace(layout[0], spelled)
    )
