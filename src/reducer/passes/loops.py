"""Reduces loops: to one iteration, to fewer carries, to fewer trips."""

from collections.abc import Iterator
from dataclasses import replace

from reducer.dialects.steering import steering_values
from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.graph import Block, Op, Value
from reducer.ir.types import is_integer
from reducer.passes.base import Edit, Situation, Values, edit
from reducer.passes.regions import inner_value, spliced
from reducer.passes.results import without_unused_lanes

_LOOPS = ("stablehlo.while", "onnx.Loop", "onnx.Scan")


def _whiles(s: Situation) -> list[Op]:
    return [op for op in s.module.body.walk() if op.name == "stablehlo.while"]


def iteration(s: Situation) -> Iterator[Edit]:
    """Replace a loop by one iteration of its body, with the values recorded there."""
    for op in s.module.body.ops:
        if op.name in _LOOPS and all(value.type.is_tensor for value in op.regions[-1].arguments):
            yield edit((op.id, "alone"), _body_alone, s, op)
    for op in _whiles(s):
        yield edit((op.id, "in place"), spliced, s.case, op, op.regions[1], op.operands)


def _body_alone(s: Situation, op: Op) -> Iterator[Case]:
    body, recorded = op.regions[-1], s.iterations(op)
    inside = Block((), body.ops, tuple(dict.fromkeys(v for v in body.returns if v.id in s.module.producers)))
    constants = [s.module.producers[v.id] for v in body.captured if v.id in s.case.known and v.id not in s.case.bound]
    incoming = [v for v in (*body.arguments, *body.captured) if all(v != constant.result for constant in constants)]
    module = s.module.with_body(replace(inside, ops=(*constants, *body.ops)))
    # A late iteration often shows what the first, on zeros, does not.
    chosen: list[Values] = [*recorded[-1:], *recorded[:1], *recorded[1:-1][: 8 * s.data_is_cheap]] or [{}]
    for values in chosen if inside.returns and all(value.type.is_tensor for value in incoming) else ():
        yield s.case.edited(module, {value: values.get(value.id) or s.value(value) for value in incoming})


def carries(s: Situation) -> Iterator[Edit]:
    """Let a loop read a value from outside instead of carrying it."""
    steering = steering_values(s.module) if s.runs else set()
    for op in _whiles(s):
        body = op.regions[1]
        lanes = range(len(op.results))
        invariant = [lane for lane in lanes if body.returns[lane] == body.arguments[lane]]
        others = [[lane] for lane in lanes if lane in invariant or body.arguments[lane].id not in steering]
        for chosen in [invariant, *others] if invariant else others:
            yield edit(tuple(op.results[lane].id for lane in chosen), _uncarried, s.case, op, chosen)


def _uncarried(case: Case, op: Op, lanes: list[int]) -> Case:
    condition, body = op.regions
    replacements = {block.arguments[lane].id: op.operands[lane] for lane in lanes for block in (condition, body)}
    replacements |= {op.results[i].id: op.operands[i] for i in lanes if body.returns[i] == body.arguments[i]}
    return without_unused_lanes(case.edited(edits.substitute(case.module, replacements)))


def expose(s: Situation) -> Iterator[Edit]:
    """Return what an op inside a loop gave in the last iteration, and drop all that comes after."""
    steering = steering_values(s.module)
    for op in _whiles(s):
        if op in s.module.body.ops:
            inner = [inner for inner in op.regions[1].ops if inner.results and not inner.is_constant]
            for value in (inner.result for inner in inner):
                if value.type.is_tensor and value.id not in steering:
                    yield edit(value.id, _exposed, s, op, value)


def inner_suspects(s: Situation) -> Iterator[Edit]:
    """Keep of a loop only what leads to the first wrong value inside it."""
    for op in s.module.body.ops:
        for value in s.suspects_inside(op)[:3] if op.name == "stablehlo.while" else ():
            yield edit(value.id, _exposed, s, op, value)


def _exposed(s: Situation, op: Op, value: Value) -> Case:
    wider = edits.with_more_carries(op, [value], s.module.fresh_ids())
    module = edits.returning(edits.replace_op(s.module, op, wider), wider.results[-1:])
    return without_unused_lanes(s.case.edited(module, {wider.operands[-1]: inner_value(s, op, value)}))


def trips(s: Situation) -> Iterator[Edit]:
    """Lower the bound that a loop counts up to."""
    bounds = [op.operands[0] for op in s.module.walk() if op.name == "onnx.Loop"]
    for op in _whiles(s):
        condition, body = op.regions
        compare = s.module.producers.get(condition.returns[0].id)
        if compare and compare.name == "stablehlo.compare" and compare["comparison_direction"].text.endswith("LT>"):
            carried = zip(condition.arguments, op.operands, body.arguments, body.returns)
            starts = {argument: start for argument, start, before, after in carried if before == after}
            bounds.append(starts.get(compare.operands[1], compare.operands[1]))
    for bound in bounds:
        if (data := s.case.known.get(bound.id)) and is_integer(data.element) and data.array.size == 1:
            now = int(data.array.item())
            for count in sorted(count for count in {1, 2, 3, now // 2} if 0 < count < now):
                yield edit(
                    (bound.id, count), s.case.with_data, {bound.id: Data.filled(data.shape, data.element, count)}
                )
