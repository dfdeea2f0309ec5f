"""The shape constraints of any op, found by doubling its sizes and asking PyTorch what comes of it."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from reducer.ir import Op, Shape
from reducer.ir.shape_relations import Dim, OpConstraints, dims
from reducer.languages.torch import calls, parameters

#: How many sets of dims are tried as the partners of one, before all that have its size are taken.
_MOST_PROBES = 80


class _Probe:
    """An op whose operands' sizes and whose numbers can be varied."""

    def __init__(self, op: Op, s: OpConstraints) -> None:
        self.op = op
        self.numbers = {s.attribute(name, index): (name, index) for name, index in parameters.size_like(op)}
        self.dims = [*(dim for value in dict.fromkeys(op.operands) for dim in dims(value)), *self.numbers]

    def result_sizes(self, sizes: Mapping[Dim, int]) -> Shape | None:
        """Gives the sizes of all results in one row, or None if the op is invalid or has results of other ranks."""
        op = self.op
        for dim in self.numbers.keys() & sizes.keys():
            op = parameters.with_entry(op, *self.numbers[dim], sizes[dim])
        types = {v.id: v.type.static(tuple(sizes.get(dim, dim.size) for dim in dims(v))) for v in op.operands}
        found = calls.infer(op, types).types
        if found is None or [len(type[0]) if type else 0 for type in found] != [v.rank for v in op.results]:
            return None
        return tuple(size for type in found if type for size in type[0])

    def doubled(self, group: Sequence[Dim]) -> Shape | None:
        return self.result_sizes({dim: 2 * dim.size for dim in group})

    def partners(self, dim: Dim) -> Sequence[Dim]:
        """Finds the fewest dims that must grow with this one."""
        alike = [other for other in self.dims if other.size == dim.size and other != dim]
        subsets = (subset for count in range(len(alike)) for subset in itertools.combinations(alike, count))
        groups = ((dim, *subset) for subset in (*itertools.islice(subsets, _MOST_PROBES), alike))
        return next((group for group in groups if self.doubled(group) is not None), (dim,))

    def groups(self) -> Iterator[Sequence[Dim]]:
        seen: set[Dim] = set()
        for dim in self.dims:
            if dim not in seen:
                seen.update(group := self.partners(dim) if dim.size else (dim,))
                yield group


def constrain_by_probing(op: Op, s: OpConstraints) -> None:
    """Ties the sizes that must grow together, and derives the results' from them."""
    probe = _Probe(op, s)
    results = [dim for value in op.results for dim in dims(value)]
    movers: dict[Dim, list[tuple[Dim, bool]]] = {dim: [] for dim in results}
    # After an attribute has changed, the op may not be valid at its present sizes.
    if (now := probe.result_sizes({})) is not None:
        for group in probe.groups():
            grown = probe.doubled(group) or now
            moved = [(dim, old, new) for dim, old, new in zip(results, now, grown) if old != new]
            for dim, old, new in moved:
                movers[dim].append((group[0], (old, new) == (group[0].size, 2 * group[0].size)))
            s.equal(*group)
            s.along(*(dim for dim in group if dim not in probe.numbers), *(dim for dim, _, _ in moved))

    def size_of(position: int, *sizes: int) -> int:
        found = probe.result_sizes(dict(zip(probe.dims, sizes)))
        return -1 if found is None else found[position]

    # An axis that is dynamic only because of the data has a size that the next run will tell.
    of_data = calls.infer(op).needs_data
    dynamic = {(value.id, axis) for value in op.results for axis in value.type.dynamic if of_data}
    for position, dim in enumerate(results):
        if dim[:2] not in dynamic:
            s.derive(dim, partial(size_of, position), *probe.dims)
            if len(movers[dim]) == 1 and movers[dim][0][1]:
                s.equal(dim, movers[dim][0][0])
    s.require(lambda *sizes: probe.result_sizes(dict(zip(probe.dims, sizes))) is not None, *probe.dims)
