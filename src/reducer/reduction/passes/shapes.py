"""Shrinks sizes and ranks through the whole graph."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from reducer.ir import Case, Op, Value, edits
from reducer.ir.shape_relations import Dim, dims
from reducer.ir.verifier import stays_valid
from reducer.reduction.passes.base import Edit, PassContext, edit
from reducer.reduction.passes.windows import with_data_variants
from reducer.shapes.constraints import ShapeConstraints
from reducer.shapes.resize import dropped
from reducer.shapes.solver import Solver

#: Up to here a size is found exactly. Above, to within an eighth: each finer step costs a compile and gains little.
_EXACT_UP_TO = 128


def clamp_dims(context: PassContext, keeps_attributes: bool = False) -> Iterator[Edit]:
    """Bring all sizes down at once: to 1, to 2, to 4, to 8."""
    constraints = ShapeConstraints(context.module)
    if keeps_attributes:
        constraints.fix_attributes()
    solver = Solver(constraints)
    if len(constraints.free()) > 1:
        for limit in (1, 2, 4, 8):
            if any(constraints.sizes[root] > limit for root in constraints.free()):
                yield edit(limit, _at_most, context, solver, limit)


def _at_most(context: PassContext, solver: Solver, limit: int) -> Iterator[Case]:
    return with_data_variants(context, solver.constraints, solver.at_most(limit))


def sizes(context: PassContext) -> Iterator[Edit]:
    """Shrink one size at a time, with all that is tied to it."""
    constraints = ShapeConstraints(context.module)
    solvers = Solver(constraints), Solver(constraints, backward=True)
    roots = constraints.free()
    # A slow step is most likely on the longest axis, and that should be waited for only once the rest are small.
    for root in sorted(roots, key=constraints.sizes.__getitem__) if context.accepting_is_slow else roots:
        for size in smaller_sizes(constraints.sizes[root], coarse=context.accepting_is_slow):
            for solver in solvers if root in solvers[0].touching else solvers[:1]:
                yield edit((root[:2], size, solver.backward), _solved, context, solver, {root: size})
    if not context.accepting_is_slow:
        yield from _pairs(context, solvers[0])


def _pairs(context: PassContext, solver: Solver) -> Iterator[Edit]:
    """Sizes in one relation may only be able to fall together, as an input and its window."""
    constraints = solver.constraints
    free = set(constraints.free())
    for roots in solver.roots:
        pair = [root for root in dict.fromkeys(roots) if root in free][-2:]
        if len(pair) == 2:
            requested = {root: constraints.sizes[root] - 1 for root in pair}
            yield edit(tuple((root[:2], size) for root, size in requested.items()), _solved, context, solver, requested)


def _solved(context: PassContext, solver: Solver, requested: dict[Dim, int]) -> Iterable[Case]:
    solution = solver.solve(requested)
    return () if solution is None else with_data_variants(context, solver.constraints, solution)


def smaller_sizes(size: int, coarse: bool = False) -> list[int]:
    """Lists tiny, round and odd sizes, and those of like remainder, since failure is not monotone."""
    found = {1, 2, 3, 4, size // 2}
    for part in (size // 64, size // 16, size // 4, size // 2, size * 3 // 4):
        if part >= 8:
            power = 1 << (part.bit_length() - 1)
            tile = min(power // 2, 64)
            found |= {power, power + 1, part - part % tile + size % tile}
    step = size // 4
    while step and not coarse and (size <= _EXACT_UP_TO or step >= size // 8):
        found.add(size - step)
        step //= 2
    if size <= 16:
        found |= {size - 2, size - 1}
    return sorted(candidate for candidate in found if 0 < candidate < size)


def ranks(context: PassContext) -> Iterator[Edit]:
    """Drop axes, all that can go and then one at a time."""
    constraints = ShapeConstraints(context.module)
    groups = constraints.droppable()
    if len(groups) > 1:
        yield edit("all", dropped, context.case, frozenset().union(*groups))
    for group in groups:
        yield edit(tuple(sorted(group)[:2]), dropped, context.case, group)
    # A size of 1 often takes another lowering than no axis at all.
    solver = Solver(constraints)
    for group in constraints.droppable(ones_only=False):
        if group not in groups:
            yield edit(("whole", min(group)), _shrunk_and_dropped, context, solver, group)


def _shrunk_and_dropped(context: PassContext, solver: Solver, group: frozenset[Dim]) -> Iterator[Case]:
    wanted = {dim[:2] for dim in group}
    for case in _solved(context, solver, {solver.constraints.size_class[dim]: 1 for dim in group}):
        groups = [found for found in ShapeConstraints(case.module).droppable() if {dim[:2] for dim in found} <= wanted]
        if groups and (lower := dropped(case, frozenset().union(*groups))):
            yield lower


def static(context: PassContext) -> Iterator[Edit]:
    """Replace `?` by the size that it had at run time."""
    dynamic = [(value, dims(value)[axis]) for value in context.module.values() for axis in sorted(value.type.dynamic)]
    if not dynamic:
        return
    constraints = ShapeConstraints(context.module)
    # A size that follows from the data would be true of these inputs alone.
    sources = (op for op in context.module.walk() if context.module.model(op).sizes_follow_data)
    of_data = {constraints.size_class[dim] for op in sources for value in op.results for dim in dims(value)}
    dynamic = [(value, dim) for value, dim in dynamic if constraints.size_class[dim] not in of_data]
    if dynamic:
        yield edit("all", _made_static, context.case, dynamic)
    for root in dict.fromkeys(constraints.axis_class[dim] for _, dim in dynamic):
        yield edit(
            root[:2], _made_static, context.case, [pair for pair in dynamic if constraints.axis_class[pair[1]] == root]
        )


def _made_static(case: Case, chosen: list[tuple[Value, Dim]]) -> Case | None:
    types = {value.id: value.type for value, _ in chosen}
    for value, dim in chosen:
        type = types[value.id]
        types[value.id] = type.static()._replace(dynamic=type.dynamic - {dim.axis})

    def refit(op: Op) -> list[Op]:
        return [case.module.model(op).refit(op)]

    module = edits.rewrite_ops(edits.retype(case.module, types), refit)
    # Where nothing could run, the sizes are guesses and need not fit each other.
    return replace(case, module=module) if stays_valid(module, case.module) else None
