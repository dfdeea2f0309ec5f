"""Removes an op from the middle, and keeps its producer and its users connected."""

from collections.abc import Iterator

from reducer.ir import Case, Module, Op, Value, edits
from reducer.ir.verifier import verifier_errors
from reducer.reduction.loop_control import loop_control_values
from reducer.reduction.passes.base import Edit, PassContext, edit
from reducer.reduction.passes.results import without_unused_results
from reducer.shapes.retyping import with_elements


def bypass(context: PassContext) -> Iterator[Edit]:
    """Use an earlier value of the same type in the place of an op's result."""
    loop_control = loop_control_values(context.module) if context.runs else set()
    used = {value.id for op in context.module.walk() for value in op.operands}
    for function in context.module.functions:
        for block in function.body.blocks():
            is_top = block is context.module.body
            for op in reversed(block.ops):
                for result in op.results:
                    # At the top, an argument in the place of a result is what the `ops` pass has tried.
                    if result.id not in loop_control and (
                        result.id in used or (not is_top and result in block.returns)
                    ):
                        for source in _sources(context.module, op, result):
                            if not is_top or source.id not in context.case.bound or len(op.operands) > 1:
                                yield edit((result.id, source.id), _redirected, context.case, result, source)


def _sources(module: Module, op: Op, result: Value) -> list[Value]:
    """Gives the furthest ancestor along first operands, which skips a whole run of ops; then the operands."""
    ancestors = []
    producer: Op | None = op
    while producer and producer.operands_and_captures:
        ancestors.append(producer.operands_and_captures[0])
        producer = module.producers.get(producer.operands_and_captures[0].id)
    fitting = [value for value in ancestors if value.type == result.type]
    computed = [value for value in fitting if value.id in module.producers]
    operands = (value for value in op.operands_and_captures if value.type == result.type)
    return list(dict.fromkeys([*(computed or fitting)[-1:], *operands]))


def _redirected(case: Case, result: Value, source: Value) -> Case:
    return without_unused_results(case.edited(edits.substitute(case.module, {result.id: source})))


def converts(context: PassContext) -> Iterator[Edit]:
    """Fold a convert into users that take mixed types."""
    for op in context.module.body.walk():
        if context.module.model(op).is_conversion and op.result.type != op.operands[0].type:
            yield edit(op.id, _folded, context.case, op)


def _folded(case: Case, op: Op) -> Iterator[Case]:
    source = op.operands[0]
    folded = case.edited(edits.substitute(case.module, {op.result.id: source}))
    # The spec wants a dot's two operands alike, so the other one follows where it is ours to change.
    partners = [value for user in case.module.walk() if op.result in user.operands for value in user.operands]
    own = {
        v.id: source.type.element for v in partners if v.id in case.known and v.type.element == op.result.type.element
    }
    for candidate in (with_elements(folded, own), folded):
        if not verifier_errors(candidate.module):
            yield candidate
