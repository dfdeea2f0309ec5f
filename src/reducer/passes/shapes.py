"""Shrinks sizes and ranks through the whole graph."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from reducer.dialects import rule_for
from reducer.dialects.relations import Dim, dims
from reducer.dialects.resize import dropped
from reducer.dialects.solver import Solver
from reducer.dialects.ties import Ties
from reducer.dialects.validity import complaints
from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.graph import Op, Value
from reducer.passes.base import Edit, Situation, edit
from reducer.passes.windows import with_data_variants

#: Up to here a size is found exactly. Above, to within an eighth: each finer step costs a compile and gains little.
_EXACT_UP_TO = 128


def plain(s: Situation) -> Iterator[Edit]:
    """Bring all sizes down at once: to 1, to 2, to 4, to 8."""
    ties = Ties(s.module)
    solver = Solver(ties)
    if len(ties.free()) > 1:
        for limit in (1, 2, 4, 8):
            if any(ties.sizes[root] > limit for root in ties.free()):
                yield edit(limit, _at_most, s, solver, limit)


def _at_most(s: Situation, solver: Solver, limit: int) -> Iterator[Case]:
    return with_data_variants(s, solver.ties, solver.at_most(limit))


def sizes(s: Situation) -> Iterator[Edit]:
    """Shrink one size at a time, with all that is tied to it."""
    ties = Ties(s.module)
    solvers = Solver(ties), Solver(ties, backward=True)
    for root in ties.free():
        for size in smaller_sizes(ties.sizes[root], coarse=s.gains_are_slow):
            for solver in solvers if root in solvers[0].touching else solvers[:1]:
                yield edit((root[:2], size, solver.backward), _solved, s, solver, {root: size})
    if not s.gains_are_slow:
        yield from _pairs(s, solvers[0])


def _pairs(s: Situation, solver: Solver) -> Iterator[Edit]:
    """Sizes in one relation may only be able to fall together, as an input and its window."""
    ties = solver.ties
    free = set(ties.free())
    for roots in solver.roots:
        pair = [root for root in dict.fromkeys(roots) if root in free][-2:]
        if len(pair) == 2:
            wishes = {root: ties.sizes[root] - 1 for root in pair}
            yield edit(tuple((root[:2], size) for root, size in wishes.items()), _solved, s, solver, wishes)


def _solved(s: Situation, solver: Solver, wishes: dict[Dim, int]) -> Iterable[Case]:
    solution = solver.solve(wishes)
    return () if solution is None else with_data_variants(s, solver.ties, solution)


def smaller_sizes(size: int, coarse: bool = False) -> list[int]:
    """Failure is not monotone in a size, so these are of several kinds: tiny, round, odd, and of like remainder."""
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


def ranks(s: Situation) -> Iterator[Edit]:
    """Drop axes, all that can go and then one at a time."""
    ties = Ties(s.module)
    groups = ties.droppable()
    if len(groups) > 1:
        yield edit("all", dropped, s.case, frozenset().union(*groups))
    for group in groups:
        yield edit(tuple(sorted(group)[:2]), dropped, s.case, group)
    # A size of 1 often takes another lowering than no axis at all.
    solver = Solver(ties)
    for group in ties.droppable(ones_only=False):
        if group not in groups:
            yield edit(("whole", min(group)), _shrunk_and_dropped, s, solver, group)


def _shrunk_and_dropped(s: Situation, solver: Solver, group: frozenset[Dim]) -> Iterator[Case]:
    wanted = {dim[:2] for dim in group}
    for case in _solved(s, solver, {solver.ties.size_class[dim]: 1 for dim in group}):
        groups = [found for found in Ties(case.module).droppable() if {dim[:2] for dim in found} <= wanted]
        if groups and (lower := dropped(case, frozenset().union(*groups))):
            yield lower


def static(s: Situation) -> Iterator[Edit]:
    """Replace `?` by the size that it had at run time."""
    dynamic = [(value, dims(value)[axis]) for value in s.module.values() for axis in sorted(value.type.dynamic)]
    if not dynamic:
        return
    ties = Ties(s.module)
    # A size that follows from the data would be true of these inputs alone.
    sources = (op for op in s.module.walk() if rule_for(op).sizes_follow_data)
    of_data = {ties.size_class[dim] for op in sources for value in op.results for dim in dims(value)}
    dynamic = [(value, dim) for value, dim in dynamic if ties.size_class[dim] not in of_data]
    if dynamic:
        yield edit("all", _made_static, s.case, dynamic)
    for root in dict.fromkeys(ties.axis_class[dim] for _, dim in dynamic):
        yield edit(root[:2], _made_static, s.case, [pair for pair in dynamic if ties.axis_class[pair[1]] == root])


def _made_static(case: Case, chosen: list[tuple[Value, Dim]]) -> Case | None:
    types = {value.id: value.type for value, _ in chosen}
    for value, dim in chosen:
        type = types[value.id]
        types[value.id] = type.static()._replace(dynamic=type.dynamic - {dim.axis})

    def refit(op: Op) -> list[Op]:
        return [rule_for(op).refit(op)]

    module = edits.rewrite_ops(edits.retype(case.module, types), refit)
    # Where nothing could run, the sizes are guesses and need not fit each other.
    return None if complaints(module).keys() - complaints(case.module).keys() else replace(case, module=module)
