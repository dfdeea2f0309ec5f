"""`prim.If` and `prim.Loop`, and the passes that turn what is decided at run time into constants."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from reducer.ir import Block, Case, Data, Form, Op, Type, Value, edits
from reducer.ir.op_model import Exact, RunRegion, steps_toward
from reducer.ir.shape_relations import OpConstraints
from reducer.languages.shared_models import Branch
from reducer.languages.torch import calls
from reducer.languages.torch.base import MODELS
from reducer.reduction.passes.base import Edit, PassContext, all_then_chunks, edit

_SIZE_OPS = ("torch.aten.size.int", "torch.aten.sym_size.int")

#: For an op that only the reference sees.
_SPARE_ID = 1 << 40


@MODELS.register("torch.prim", "If")
class If(Branch):
    """A branch with two arms."""

    def iterations(self, op: Op, operands: Sequence[Data | None], run: RunRegion) -> Iterator[Mapping[int, Data]]:
        if (is_true := _number(calls.arguments(op)["condition"], run)) is not None:
            yield run(op.regions[0 if is_true else 1], ())


@MODELS.register("torch.prim", "Loop")
class Loop(Exact):
    """A loop with a most number of trips and a condition. Its body takes the trip's number first."""

    is_loop = True

    def constrain(self, op: Op, s: OpConstraints) -> None:
        body = op.regions[0]
        for start, *values in zip(_starts(op), body.arguments[1:], body.returns[1:], op.results):
            s.same_shape(*values, *calls.values_in(start))

    def iterations(self, op: Op, operands: Sequence[Data | None], run: RunRegion) -> Iterator[Mapping[int, Data]]:
        body, data = op.regions[0], {value.id: operand for value, operand in zip(op.operands, operands)}
        trips, goes_on = (_number(item, run) for item in list(calls.arguments(op).values())[:2])
        carried = [data[start.id] if isinstance(start, Value) else None for start in _starts(op)]
        condition = _as_tensor(body.returns[0])
        for trip in range(trips or 0):
            if not goes_on:
                return
            ops = (_scalar(op.id, body.arguments[0], trip), *body.ops, condition)
            values = run(Block(body.arguments[1:], ops, ()), carried)
            yield values
            carried = [values.get(value.id) for value in body.returns[1:]]
            goes_on = int(values[_SPARE_ID].array) if _SPARE_ID in values else None

    def exit_conditions(self, op: Op) -> Sequence[Value]:
        controls = list(calls.arguments(op).values())[:2]
        return (*(value for item in controls for value in calls.values_in(item)), op.regions[0].returns[0])

    def simpler(self, op: Op) -> Iterator[Op]:
        if type(trips := op.get("max_trip_count")) is int:
            yield from (op.with_attrs(max_trip_count=fewer) for fewer in steps_toward(trips, 1))

    def cost(self, op: Op) -> int:
        return len(op.operands) + (abs(trips - 1) if type(trips := op.get("max_trip_count")) is int else 0)


def _starts(loop: Op) -> list[object]:
    return list(calls.arguments(loop).values())[2:]


def _as_tensor(scalar: Value) -> Op:
    result = Value(_SPARE_ID, Type((), "i64", Form.DIALECT))
    return Op(_SPARE_ID, "torch.prim.NumToTensor.Scalar", (scalar,), (result,))


def _number(item: Any, run: RunRegion) -> int | None:
    """Gives a constant argument, or has the reference compute one."""
    if not isinstance(item, Value):
        return int(item)
    data = run(Block((), (_as_tensor(item),), ()), ()).get(_SPARE_ID)
    return None if data is None else int(data.array)


def _scalar(id: int, result: Value, value: object) -> Op:
    return Op(id, f"torch.constant.{type(value).__name__}", (), (result,), {"value": value}, is_constant=True)


def unroll(context: PassContext) -> Iterator[Edit]:
    """Replace a torch loop by its first iteration."""
    for op in context.module.body.ops:
        if context.module.model(op).is_loop:
            yield edit(op.id, _unrolled, context.case, op)


def _unrolled(case: Case, loop: Op) -> Case:
    body, ids = loop.regions[0], case.module.fresh_ids()
    constants, arguments = [], []
    for like, start in zip(body.arguments, [0, *_starts(loop)]):
        if not isinstance(start, Value):
            constants.append(_scalar(next(ids), Value(next(ids), like.type), start))
        arguments.append(start if isinstance(start, Value) else constants[-1].result)
    copy = edits.copy_block(body, arguments, ids)
    module = edits.replace_op(case.module, loop, *constants, *copy.ops)
    unrolled = case.edited(edits.substitute(module, {old.id: new for old, new in zip(loop.results, copy.returns[1:])}))
    return replace(unrolled, module=edits.in_program_order(unrolled.module))


def fold_sizes(context: PassContext) -> Iterator[Edit]:
    """Replace the sizes that torch ops read and compute at run time by the numbers that they were."""
    known: dict[Op, object] = {}
    numbers: dict[int, object] = {}
    for op in context.module.body.ops:
        if (number := _evaluated(op, numbers)) is not None:
            known[op] = numbers[op.result.id] = number
    for chunk in all_then_chunks(list(known), lambda op: op.id):
        yield edit(frozenset(op.id for op in chunk), _with_numbers, context.case, {op: known[op] for op in chunk})


def _evaluated(op: Op, numbers: dict[int, object]) -> object:
    if op.name in _SIZE_OPS and type(axis := list(calls.arguments(op).values())[1]) is int:
        return op.operands[0].shape[axis]
    pytorch = calls.call_of(op).pytorch
    is_scalar = len(op.results) == 1 and op.result.type.element in ("!torch.int", "!torch.float", "!torch.bool")
    if pytorch and is_scalar and all(value.id in numbers for value in op.operands):
        return pytorch.scalar(op.name, calls.described(op, lambda value: numbers[value.id]))
    return None


def _with_numbers(case: Case, numbers: dict[Op, object]) -> Case:
    by_id = {op.id: _scalar(op.id, op.result, number) for op, number in numbers.items()}
    return case.edited(edits.rewrite_ops(case.module, lambda op: [by_id.get(op.id, op)]))
