"""Removes an op from the middle, and keeps its producer and its users connected."""

from collections.abc import Iterator

from reducer.dialects.retyping import with_elements
from reducer.dialects.steering import steering_values
from reducer.dialects.validity import complaints
from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.graph import Module, Op, Value
from reducer.passes.base import Edit, Situation, edit
from reducer.passes.results import without_unused_lanes


def bypass(s: Situation) -> Iterator[Edit]:
    """Use an earlier value of the same type in the place of an op's result."""
    steering = steering_values(s.module) if s.runs else set()
    used = {value.id for op in s.module.walk() for value in op.operands}
    for function in s.module.functions:
        for block in function.body.blocks():
            is_top = block is s.module.body
            for op in reversed(block.ops):
                for result in op.results:
                    # At the top, an argument in the place of a result is what the `ops` pass has tried.
                    if result.id not in steering and (result.id in used or (not is_top and result in block.returns)):
                        for source in _sources(s.module, op, result):
                            if not is_top or source.id not in s.case.bound or len(op.operands) > 1:
                                yield edit((result.id, source.id), _redirected, s.case, result, source)


def _sources(module: Module, op: Op, result: Value) -> list[Value]:
    """The furthest ancestor along first operands, which skips a whole run of ops; then the operands."""
    ancestors = []
    producer: Op | None = op
    while producer and producer.uses:
        ancestors.append(producer.uses[0])
        producer = module.producers.get(producer.uses[0].id)
    fitting = [value for value in ancestors if value.type == result.type]
    computed = [value for value in fitting if value.id in module.producers]
    return list(
        dict.fromkeys([*(computed or fitting)[-1:], *(value for value in op.uses if value.type == result.type)])
    )


def _redirected(case: Case, result: Value, source: Value) -> Case:
    return without_unused_lanes(case.edited(edits.substitute(case.module, {result.id: source})))


def converts(s: Situation) -> Iterator[Edit]:
    """Fold a convert into users that take mixed types."""
    for op in s.module.body.walk():
        if op.name in ("stablehlo.convert", "onnx.Cast") and op.result.type != op.operands[0].type:
            yield edit(op.id, _folded, s.case, op)


def _folded(case: Case, op: Op) -> Iterator[Case]:
    source = op.operands[0]
    folded = case.edited(edits.substitute(case.module, {op.result.id: source}))
    # The spec wants a dot's two operands alike, so the other one follows where it is ours to change.
    partners = [value for user in case.module.walk() if op.result in user.operands for value in user.operands]
    own = {
        v.id: source.type.element for v in partners if v.id in case.known and v.type.element == op.result.type.element
    }
    for candidate in (with_elements(folded, own), folded):
        if not complaints(candidate.module):
            yield candidate
