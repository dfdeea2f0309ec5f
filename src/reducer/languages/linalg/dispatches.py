"""Turns code that loads from and stores to bindings into plain ops on tensors."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from reducer.ir import Block, Form, Function, Module, Op, Type, Value, edits
from reducer.ir.attributes import Raw
from reducer.ir.types import BINDING_FORMS, type_named
from reducer.languages.linalg import scalars
from reducer.languages.linalg.operands import SEGMENTS, SIZED_AXES, segments
from reducer.languages.linalg.slice_layout import EXTRACT_OP, INSERT_OP, LOAD_OP, STORE_OP, slice_of, with_slice

OUTLINED_OP, INLINE_OP, REGION_OP = "flow.dispatch", "flow.dispatch.workgroups", "flow.dispatch.region"
SUBSPAN_OP = "hal.interface.binding.subspan"
_BUFFER_LOAD_OP, _BUFFER_STORE_OP = "iree_codegen.load_from_buffer", "iree_codegen.store_to_buffer"
_HANDING_ON = (
    "flow.dispatch.tie_shape",
    "iree_tensor_ext.dispatch.workload.ordinal",
    "amdgpu.fat_raw_buffer_cast",
    "memref.assume_alignment",
)


def is_dispatch(op: Op) -> bool:
    """Says whether the op's region is a dispatch."""
    return op.name in (OUTLINED_OP, INLINE_OP, REGION_OP)


def bindings(op: Op) -> list[tuple[Value, Value]]:
    """Pairs each of a dispatch's operands, and then each result, with its region's argument."""
    operands, arguments = segments(op)[1], op.regions[0].arguments
    tied = list(map(int, re.findall(r"-?\d+", op["tied_operands"].text))) if "tied_operands" in op.attrs else []
    own = iter(arguments[len(operands) :])
    written = (arguments[index] if index >= 0 else next(own) for index in tied or [-1] * len(op.results))
    return [*zip(operands, arguments), *zip(op.results, written)]


class _Lifter:
    """Follows what each binding holds through a block."""

    def __init__(self, ids: Iterator[int]) -> None:
        self.ids = ids
        self.ops: list[Op] = []
        #: By the id of a binding.
        self.contents: dict[int, Value] = {}
        self.renamed: dict[int, Value] = {}

    def add(self, op: Op) -> None:
        op = edits.reading(op, self.renamed)
        if op.name in _HANDING_ON:
            self.renamed |= {result.id: op.operands[0] for result in op.results}
        elif op.name in (LOAD_OP, _BUFFER_LOAD_OP) and op.operands[0].id in self.contents:
            self._load(op, self.contents[op.operands[0].id])
        elif op.name in (STORE_OP, _BUFFER_STORE_OP) and (binding := op.operands[1].id) in self.contents:
            self.contents[binding] = self._stored(op, self.contents[binding])
        else:
            self.ops.append(op)

    def _load(self, op: Op, held: Value) -> None:
        if _moves_everything(op):
            self.renamed[op.result.id] = held
        else:
            self.ops.append(self._as_slice(op, EXTRACT_OP, [held], op.result))

    def _stored(self, op: Op, held: Value) -> Value:
        if _moves_everything(op):
            return op.operands[0]
        self.ops.append(self._as_slice(op, INSERT_OP, [op.operands[0], held], Value(next(self.ids), held.type)))
        return self.ops[-1].result

    def _as_slice(self, op: Op, name: str, tensors: list[Value], result: Value) -> Op:
        found = slice_of(op)
        sliced = Op(op.id, name, tuple(tensors), (result,), {SEGMENTS: (*[1] * len(tensors), 0, 0, 0)}, (), op.location)
        return with_slice(sliced, found.offsets, found.sizes, found.strides)


def _moves_everything(op: Op) -> bool:
    if op.name in (_BUFFER_LOAD_OP, _BUFFER_STORE_OP):
        return True
    whole, part, offsets, sizes, strides = slice_of(op)
    has_all_sizes = tuple(size for size in sizes if isinstance(size, Value)) == segments(op)[-4]
    is_dense = set(offsets) <= {0} and set(strides) <= {1}
    return whole.type._replace(form=Form.TENSOR) == part.type and has_all_sizes and is_dense


def _needs_bindings(ops: Iterable[Op]) -> bool:
    inside = Block((), tuple(ops), ()).walk()
    return any(
        op.name.startswith(("hal.interface.", "flow.dispatch.workgroup."))
        or any(v.type.form in BINDING_FORMS for v in op.operands)
        for op in inside
    )


def inlined(module: Module, keeps_results: bool = False) -> Module:
    """Puts the ops of dispatches in their places, where they only load and store at their top level.

    With `keeps_results`, an op that hands values on defines the results of each.
    """
    if not any(map(is_dispatch, module.walk())):
        return module
    ids, replacements = module.fresh_ids(), dict[int, Value]()

    def giving(op: Op, values: Sequence[Value]) -> list[Op]:
        if keeps_results:
            return [Op(op.id, "util.optimization_barrier", tuple(values), op.results)]
        replacements.update(zip((result.id for result in op.results), values))
        return []

    def expand(op: Op) -> Sequence[Op]:
        if not is_dispatch(op):
            return [op]
        if op.name == REGION_OP:
            return [*op.regions[0].ops, *giving(op, op.regions[0].returns)]
        lifter, pairs, sizes = _Lifter(ids), bindings(op), iter(segments(op)[3])
        for value, argument in pairs:
            dynamic = tuple(next(sizes) for _ in value.type.dynamic) if value in op.results else ()
            if argument.type.form not in BINDING_FORMS:
                lifter.renamed[argument.id] = value
            elif argument.type._replace(form=Form.TENSOR, shape=value.shape) != value.type:
                return [op]
            elif argument.id not in lifter.contents:
                if value in op.results:
                    lifter.ops.append(empty(value := Value(next(ids), value.type), dynamic, next(ids)))
                lifter.contents[argument.id] = value
        for inner in op.regions[0].ops:
            lifter.add(inner)
        if _needs_bindings(lifter.ops):
            return [op]
        return [
            *lifter.ops,
            *giving(op, [lifter.contents[argument.id] for value, argument in pairs if value in op.results]),
        ]

    return edits.map_bodies(edits.substitute(edits.rewrite_ops(module, expand), replacements), edits.without_dead_ops)


def empty(value: Value, sizes: Sequence[Value], id: int) -> Op:
    """Builds a tensor that has no values yet, with these dynamic sizes."""
    return Op(
        id, "tensor.empty", tuple(sizes), (value,), {SIZED_AXES: tuple(sorted(value.type.dynamic))}, is_constant=True
    )


def lifted(module: Module) -> Module | None:
    """Gives an executable's function with tensors as its arguments and results, if it needs nothing else."""
    lifter = _Lifter(module.fresh_ids())
    subspans: dict[Value, Op] = {}
    for op in module.body.ops:
        if op.name == SUBSPAN_OP and (type := _held_by(op.result.type)).is_tensor:
            lifter.contents[op.result.id] = argument = Value(next(lifter.ids), type)
            subspans[argument] = edits.reading(op, lifter.renamed)
        else:
            lifter.add(op)
    arguments = sorted(subspans, key=lambda value: int(subspans[value]["binding"].text.partition(" ")[0]))
    returns = tuple(held for value in arguments if (held := lifter.contents[subspans[value].result.id]) != value)
    body = edits.without_dead_ops(Block((), tuple(lifter.ops), (*module.body.returns, *returns)))
    sizing: list[Op] = []
    sizes: dict[int, Value] = {}
    # A size is read from a tensor that is needed anyway, where there is one.
    for argument in sorted(arguments, key=lambda value: value not in body.captured):
        for axis, size in zip(sorted(argument.type.dynamic), segments(subspans[argument])[1]):
            if (size := _before_assumptions(module, size)).id not in sizes:
                sizing += scalars.size_of(argument, axis, lifter.ids)
                sizes[size.id] = sizing[-1].result
    body = edits.map_block(body, lambda value: sizes.get(value.id, value))
    body = edits.without_dead_ops(replace(body, ops=(*sizing, *body.ops)))
    if _needs_bindings(body.ops) or not body.returns:
        return None
    body = replace(body, arguments=(*module.body.arguments, *(value for value in arguments if value in body.captured)))
    function = Function("main", _with_configuration(body, module.entry.attrs.get("translation_info")))
    return replace(module, entry=function, attrs={})


def _held_by(binding: Type) -> Type:
    if binding.is_tensor:
        return binding._replace(form=Form.TENSOR)
    return type_named(re.sub(r"memref<([^,]*),.*", r"tensor<\1>", binding.element))


def _before_assumptions(module: Module, size: Value) -> Value:
    while (op := module.producers.get(size.id)) and op.name in ("util.assume.int", *_HANDING_ON):
        size = op.operands[op.results.index(size)]
    return size


def _with_configuration(body: Block, translation: Raw | None) -> Block:
    """Puts the function's configuration on the root op, which carries both on tensors."""
    configured = [op for op in body.ops if "lowering_config" in op.attrs]
    if translation is None or not configured:
        return body
    root = max(configured, key=lambda op: len(op["lowering_config"].text))
    info = f"lowering_config = {root['lowering_config'].text}, translation_info = {translation.text}"
    compilation_info = Raw(f"#iree_codegen.compilation_info<{info}>")

    def with_info(op: Op) -> list[Op]:
        return [op.with_attrs(lowering_config=None, compilation_info=compilation_info if op.id == root.id else None)]

    return edits.rewrite_block(body, with_info)
