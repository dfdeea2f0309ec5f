"""The passes that only linalg has: for dispatches, scalars, and the operands of structured ops."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from reducer.ir import Case, Data, Form, Module, Op, Type, Value, edits
from reducer.ir.affine import AffineMap
from reducer.ir.types import MX_SCALE
from reducer.languages.linalg import dispatches, scalars, structure
from reducer.languages.linalg.executables import EXECUTABLE, PHASE
from reducer.languages.linalg.fusion import fuse
from reducer.languages.linalg.operands import SEGMENTS
from reducer.reduction.loop_control import loop_control_values
from reducer.reduction.passes.base import Edit, Pass, PassContext, edit

#: Single scalars are only worth a compile each once this few are left.
_FEW_SCALARS = 40
_NUMBERS = (1, 0)


def inline_dispatches(context: PassContext) -> Iterator[Edit]:
    """Put a dispatch's own ops in its place, and compile from the start."""
    if any(map(dispatches.is_dispatch, context.module.walk())):
        yield edit("all", _from_the_start, context.case, dispatches.inlined(context.module))
    elif EXECUTABLE in context.module.attrs and (module := dispatches.lifted(context.module)):
        ones = tuple(Data.filled(value.shape, value.type.element, 1) for value in module.body.arguments)
        yield edit("lifted", Case, module, ones, context.case.flags)


def _from_the_start(case: Case, module: Module) -> Case:
    attrs = {name: value for name, value in module.attrs.items() if name not in (PHASE, "stream.affinity.default")}
    return case.edited(edits.in_program_order(replace(module, attrs=attrs)))


def checks(context: PassContext) -> Iterator[Edit]:
    """Drop run-time assertions, and put constants in the place of sizes that are static."""
    module = context.module

    def folded(op: Op) -> list[Op]:
        if module.model(op).reads_sizes and op.operands[0].type.is_tensor:
            axis, type = scalars.number_of(module.producers.get(op.operands[1].id)), op.operands[0].type
            if axis is not None and axis not in type.dynamic:
                return [scalars.constant(type.shape[int(axis)], op.result, op.id)]
        return [] if op.name == "cf.assert" else [op]

    yield Edit("all", partial(context.case.edited, edits.rewrite_ops(module, folded)), keeps_values=True)


def payloads(context: PassContext) -> Iterator[Edit]:
    """Put a payload's argument, an earlier scalar or a constant in the place of a scalar that is computed."""
    control = loop_control_values(context.module) if context.runs else set()
    single = ((block, op) for block in context.module.body.blocks() for op in block.ops if len(op.results) == 1)
    computed = ((block, op) for block, op in single if scalars.is_scalar(op.result.type) and not op.is_constant)
    found = [(block, op) for block, op in computed if op.result.id not in control]
    for block, op in reversed(found[-_FEW_SCALARS:]):
        earlier = [*block.arguments, *(value for other in block.ops[: block.ops.index(op)] for value in other.results)]
        fitting = [value for value in earlier if value.type == op.result.type and value not in op.operands]
        for source in _ancestors_first(context.module, op, fitting)[:3]:
            yield edit((op.id, source.id), _with_scalar, context.case, op, source)
        for number in _NUMBERS:
            yield edit((op.id, "constant", number), _with_constant, context.case, op, number)


def _ancestors_first(module: Module, op: Op, values: list[Value]) -> list[Value]:
    ancestors, pending = set(), list(op.operands)
    while pending:
        if (value := pending.pop()) not in ancestors:
            ancestors.add(value)
            pending += module.producers[value.id].operands if value.id in module.producers else ()
    variable = (
        value for value in values if value.id not in module.producers or not module.producers[value.id].is_constant
    )
    return sorted(variable, key=lambda value: value not in ancestors)


def _with_scalar(case: Case, op: Op, source: Value) -> Case:
    return _tidied(case, edits.substitute(case.module, {op.result.id: source}))


def _with_constant(case: Case, op: Op, number: int) -> Case | None:
    if number == 0 and op.result.type.element == MX_SCALE:
        return None
    return _tidied(case, edits.replace_op(case.module, op, scalars.constant(number, op.result, op.id)))


def _tidied(case: Case, module: Module) -> Case:
    return case.edited(edits.rewrite_ops(case.edited(module).module, lambda op: [_without_unread_inputs(op)]))


def _without_unread_inputs(op: Op) -> Op:
    if structure.is_structured(op):
        for position in reversed(range(structure.input_count(op))):
            op = structure.without_operand(structure.as_generic(op), position) or op
    return op


def operands(context: PassContext) -> Iterator[Edit]:
    """Drop what a payload does not read: an input altogether, and of any other operand its values."""
    for op in filter(structure.is_structured, context.module.walk()):
        if (narrower := _without_unread_inputs(op)) is not op:
            yield edit((op.id, "inputs"), context.case.edited, edits.replace_op(context.module, op, narrower))
        payload = op.regions[0]
        read = {*payload.returns, *(value for inner in payload.ops for value in inner.operands_and_captures)}
        for position, (value, argument) in enumerate(zip(op.operands, payload.arguments)):
            is_empty = (producer := context.module.producers.get(value.id)) and producer.name == "tensor.empty"
            if argument not in read and value.type.form is Form.TENSOR and not value.type.dynamic and not is_empty:
                yield edit((op.id, position), _with_empty_operand, context.case, op, position)
        for position in range(structure.input_count(op)):
            if len(op.operands) > 2 and payload.arguments[position] in read:
                yield edit((op.id, position, "constant"), _with_constant_input, context.case, op, position)


def _with_empty_operand(case: Case, op: Op, position: int) -> Case:
    ids = case.module.fresh_ids()
    empty = dispatches.empty(Value(next(ids), op.operands[position].type), (), next(ids))
    changed = replace(op, operands=(*op.operands[:position], empty.result, *op.operands[position + 1 :]))
    return case.edited(edits.replace_op(case.module, op, empty, changed))


def _with_constant_input(case: Case, op: Op, position: int) -> Case | None:
    ids, argument = case.module.fresh_ids(), op.regions[0].arguments[position]
    if not scalars.is_scalar(argument.type):
        return None
    one = scalars.constant(1, Value(next(ids), argument.type), next(ids))
    narrower = structure.without_operand(structure.as_generic(edits.reading(op, {argument.id: one.result})), position)
    return case.edited(edits.replace_op(case.module, op, one, narrower)) if narrower else None


def broadcasts(context: PassContext) -> Iterator[Edit]:
    """Put a broadcast in the place of a user. It has no payload, and is not folded away as a copy is."""
    module = context.module
    for op in filter(structure.is_structured, module.body.ops):
        if op.regions[0].ops and len(op.results) == 1:
            for value in op.operands[: structure.input_count(op)]:
                is_computed = value.id in module.producers and not module.producers[value.id].is_constant
                if is_computed and value.type.form is Form.TENSOR and not value.type.dynamic:
                    yield edit((op.id, value.id), _broadcast_variants, context, op, value)


def _broadcast_variants(context: PassContext, op: Op, source: Value) -> Iterator[Case]:
    yield (case := _with_broadcast(context.case, op, source))
    # With the op's other operands gone, zeros may be all that is left to expect.
    zeros = {id: data for id, data in case.bound.items() if context.compares and not data.array.any()}
    if zeros:
        yield case.with_data({id: Data.filled(data.shape, data.element, 1) for id, data in zeros.items()})


def _with_broadcast(case: Case, op: Op, source: Value) -> Case:
    ids, type = case.module.fresh_ids(), source.type.static((*source.shape, 2))
    empty = dispatches.empty(Value(next(ids), type), (), next(ids))
    element, unread = (Value(next(ids), Type((), type.element, Form.OPAQUE)) for _ in range(2))
    loops = tuple(f"d{loop}" for loop in range(type.rank))
    attrs = {
        structure.MAPS: (AffineMap(type.rank, loops[:-1]), AffineMap(type.rank, loops)),
        structure.REDUCTIONS: (),
        SEGMENTS: (1, 1),
    }
    payload = replace(op.regions[0], arguments=(element, unread), ops=(), returns=(element,))
    result = Value(next(ids), type)
    broadcast = Op(op.id, structure.GENERIC_OP, (source, empty.result), (result,), attrs, regions=(payload,))
    module = edits.replace_op(case.module, op, empty, broadcast)
    if any(op.result in user.operands_and_captures for user in case.module.body.ops):
        return case.edited(edits.returning(module, [result]))
    return case.edited(edits.substitute(module, {op.result.id: result}))


def numbers(context: PassContext) -> Iterator[Edit]:
    """Move scalar constants toward 0 and 1."""
    control = loop_control_values(context.module) if context.runs else set()
    found = [op for op in context.module.walk() if scalars.number_of(op) not in (None, *_NUMBERS)]
    for op in found if len(found) <= _FEW_SCALARS else ():
        number = scalars.number_of(op) or 0
        halved = [int(number) // 2] if isinstance(number, int) and 4 <= number < 1 << 16 else []
        for smaller in (
            [*_NUMBERS[: 1 if op.result.id in control else None], 2, *halved] if math.isfinite(number) else ()
        ):
            yield edit((op.id, smaller), _with_constant, context.case, op, smaller)


def number_cost(number: float) -> int:
    """Says how far a scalar constant is from 0 and 1."""
    if not math.isfinite(number) or number in _NUMBERS:
        return 0
    return int(abs(number)).bit_length() + (number < 0) + 3 * (number != int(number))


PASSES = (
    Pass("checks", checks, after="inline", is_preprocessing=True),
    Pass("dispatches", inline_dispatches, after="ops"),
    Pass("payloads", payloads, after="clamp-dims"),
    Pass("operands", operands, after="payloads"),
    Pass("fuse", fuse, after="operands"),
    Pass("broadcasts", broadcasts, after="cheap-ops"),
    Pass("numbers", numbers, after="merge"),
)
