"""Cuts ops out of the entry function. What they gave to the others comes in as recorded data."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from reducer.ir import Case, Module, Op, Value
from reducer.ir.types import BINDING_FORMS
from reducer.reduction.order import static_values
from reducer.reduction.passes.base import Edit, PassContext, chunks

#: Up to this many ops, a second way to cut each one is worth a compile.
_FEW_OPS = 8
#: Larger values come in as arguments even if they were constant, to keep the text short.
_FOLDED_ELEMENTS = 1024
#: How far the subgraph around a suspect grows, in steps upstream and downstream.
_REACHES = ((0, 0), (1, 0), (2, 2), (6, 3), (24, 6))


def ops(context: PassContext) -> Iterator[Edit]:
    """Cut out halves of the ops, then quarters, down to single ops."""
    everything = computing(context.module)
    ids = frozenset(op.id for op in everything)
    for chunk in chunks(everything, lambda op: op.id):
        removed = frozenset(op.id for op in chunk)
        yield Edit(removed, partial(extract_subgraph, context, ids - removed), keeps_values=True)


def suspects(context: PassContext) -> Iterator[Edit]:
    """Keep only the op that the diagnostics or its own error point at, or ever more of its neighbourhood."""
    count = len(computing(context.module))
    for upstream, downstream in _REACHES if count > 2 else ():
        for suspect in context.suspects()[: 2 if upstream else 6]:
            kept = _neighbourhood(context, suspect, upstream, downstream)
            # How an op is fused depends on who else reads its operands.
            for ids in (kept, kept | _siblings(context, suspect)) if upstream == 1 else (kept,):
                if 2 * len(ids) <= count:
                    yield Edit(ids, partial(extract_subgraph, context, ids), keeps_values=True)


def backward_slice(context: PassContext) -> Iterator[Edit]:
    """Keep only what leads to one op; then cut out an op together with one that feeds it."""
    everything = computing(context.module)
    if len(everything) > 2 * _FEW_OPS:
        return
    ids = frozenset(op.id for op in everything)
    for op in everything:
        kept = _neighbourhood(context, op.id, upstream=len(everything), downstream=0)
        yield Edit(kept, partial(extract_subgraph, context, kept), keeps_values=True)
    for op in everything if len(everything) <= _FEW_OPS else ():
        for feeder in sorted(_neighbourhood(context, op.id, upstream=1, downstream=0) - {op.id}):
            yield Edit((feeder, op.id), partial(extract_subgraph, context, ids - {feeder, op.id}), keeps_values=True)


def operands_to_args(context: PassContext) -> Iterator[Edit]:
    """Cut out single ops again, with a constant where there was an argument, and the reverse."""
    everything = computing(context.module)
    ids = frozenset(op.id for op in everything)
    used = {value.id for op in everything for value in op.operands_and_captures}
    for op in everything if len(everything) <= _FEW_OPS else ():
        if any(result.id in used for result in op.results):
            without_it = partial(extract_subgraph, context, ids - {op.id})
            yield Edit((op.id, "argument"), partial(without_it, lambda value: False), keeps_values=True)
            yield Edit((op.id, "constant"), partial(without_it, lambda value: True), keeps_values=True)


def computing(module: Module) -> list[Op]:
    """Lists the top-level ops, without those that come and go with their users."""
    return [op for op in module.body.ops if not op.is_constant and not _is_scaffolding(op)]


def _is_scaffolding(op: Op) -> bool:
    return bool(op.results) and not any(value.type.is_tensor for value in op.results)


def _neighbourhood(context: PassContext, centre: int, upstream: int, downstream: int) -> frozenset[int]:
    everything, producers = computing(context.module), context.module.producers
    by_id, found = {op.id: op for op in everything}, {centre}
    for _ in range(downstream):
        found |= {
            op.id
            for op in everything
            if any(v.id in producers and producers[v.id].id in found for v in op.operands_and_captures)
        }
    frontier = {centre}
    for _ in range(upstream):
        read = (value for id in frontier & by_id.keys() for value in by_id[id].operands_and_captures)
        frontier = {producers[value.id].id for value in read if value.id in producers}
        found |= frontier
    return frozenset(op.id for op in everything if op.id in found)


def _siblings(context: PassContext, centre: int) -> frozenset[int]:
    feeders = _neighbourhood(context, centre, upstream=1, downstream=0) - {centre}
    return frozenset().union(*(_neighbourhood(context, id, upstream=0, downstream=1) for id in feeders))


def extract_subgraph(
    context: PassContext, ids: Iterable[int], as_constant: Callable[[Value], bool] | None = None
) -> Case | None:
    """Gives the case with only these top-level ops. By default, what was constant before stays so."""
    body, wanted = context.module.body, set(ids)
    kept: list[Op] = []
    needed: dict[int, Value] = {}
    for op in reversed(body.ops):
        asked = [value for value in op.results if value.id in needed]
        cannot_be_cut = op.is_constant or any(not _can_be_fed(context, value) for value in asked)
        if op.id in wanted or (asked and cannot_be_cut):
            kept.append(op)
            needed.update({value.id: value for value in op.operands_and_captures})
    kept.reverse()
    defined = {value.id for op in kept for value in op.results}
    incoming = [value for op in body.ops for value in op.results if value.id in needed and value.id not in defined]
    seen_outside = {value.id for op in body.ops for value in op.operands_and_captures}
    returns = [
        value for value in body.returns if value.id in defined and context.module.producers[value.id].id in wanted
    ]
    for op in kept:
        # Returning a value that is also used can change fusion, so only the ends of the graph are added.
        if not any(value.id in needed for value in op.results):
            ends = [value for value in op.results if value.type.is_tensor and value not in returns]
            was_returned = any(value in returns for value in op.results)
            seen = [value for value in ends if value.id in seen_outside]
            returns += seen if seen or was_returned else ends[:1]
    writes_memory = any(not op.results and any(value.type.is_tensor for value in op.operands) for op in kept)
    if not returns and not writes_memory:
        return None
    is_constant = as_constant or _was_constant(context)
    fresh = context.module.fresh_ids()
    data = {value: context.value(value) for value in incoming}
    build = context.module.language.build
    folded = [build.constant(next(fresh), value, data.pop(value)) for value in incoming if is_constant(value)]
    module = context.module.with_body(replace(body, ops=(*folded, *kept), returns=tuple(returns)))
    return context.case.edited(module, data)


def _can_be_fed(context: PassContext, value: Value) -> bool:
    is_data = value.type.is_tensor and value.type.form not in BINDING_FORMS
    return is_data and (not context.runs or context.real_value(value) is not None)


def _was_constant(context: PassContext) -> Callable[[Value], bool]:
    constant: set[int] = set()
    for op in context.module.body.ops:
        if all(value.id in constant for value in op.operands_and_captures):
            constant.update(value.id for value in op.results)
    constant |= static_values(context.module)

    def decide(value: Value) -> bool:
        data = context.real_value(value) if value.id in constant else None
        return data is not None and (data.array.size <= _FOLDED_ELEMENTS or data.is_splat)

    return decide
