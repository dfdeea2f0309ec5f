"""The sizes of a whole module, tied together by the models of its ops."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from reducer.ir import Module, Op, edits
from reducer.ir.shape_relations import Dim, OpConstraints, Relation, dims
from reducer.lazy import cached_property
from reducer.strictness import survivable


class Classes:
    """Disjoint sets of dims. The first dim in the module stands for its set."""

    def __init__(self) -> None:
        self._parent: dict[Dim, Dim] = {}

    def __getitem__(self, dim: Dim) -> Dim:
        root = dim
        while root in self._parent:
            root = self._parent[root]
        while dim != root:
            self._parent[dim], dim = root, self._parent[dim]
        return root

    def join(self, group: Iterable[Dim]) -> None:
        """Puts these dims into one set."""
        roots = sorted({self[dim] for dim in group})
        self._parent.update(dict.fromkeys(roots[1:], roots[0]) if roots else {})


class ShapeConstraints:
    """`edited` is the id of an op whose attributes have just changed, so that its sizes need not fit yet."""

    def __init__(self, module: Module, edited: int | None = None) -> None:
        self.module = module
        self.of_op = {op.id: _of_op(module, op, op.id == edited) for op in module.walk()}
        self.size_class, self.axis_class = Classes(), Classes()
        self.dims = [dim for value in module.values() for dim in dims(value)]
        self.relations: list[Relation] = list(module.language.module_constraints(module))
        for s in self.of_op.values():
            self.dims += s.own
            self.relations += s.relations
            for group in s.equal_groups:
                self.size_class.join(group)
            for group in s.axis_groups:
                self.axis_class.join(group)
        for group in self._unnamed_ties():
            self.size_class.join(group)
        outside = list(self._signatures_used_elsewhere())
        self._fixed = [*outside, *(dim for s in self.of_op.values() for dim in s.fixed)]
        self._kept = [*outside, *(dim for s in self.of_op.values() for dim in s.kept)]

    def fix_attributes(self) -> None:
        """Keeps the attributes that would shrink like sizes, such as a window's. It must come before any solving."""
        self._fixed += (dim for s in self.of_op.values() for _, _, dim in s.attribute_dims if dim in s.own)

    def _unnamed_ties(self) -> Iterable[list[Dim]]:
        """Ties equal dynamic sizes, which a computed shape may tie in ways that no model sees."""
        if not any(self.module.model(op).reads_sizes for op in self.module.walk()):
            return []
        by_size = defaultdict(list)
        for value in self.module.values():
            for axis in value.type.dynamic:
                by_size[value.shape[axis]].append(dims(value)[axis])
        return by_size.values()

    def _signatures_used_elsewhere(self) -> Iterator[Dim]:
        ops = (op for op in self.module.walk() if edits.callee(self.module, op) is None)
        named = {name for op in ops for name in edits.symbols_in(op.attrs)} if self.module.helpers else set()
        for function in self.module.helpers:
            if function.name in named:
                yield from (dim for value in (*function.body.arguments, *function.body.returns) for dim in dims(value))

    @cached_property
    def fixed(self) -> dict[Dim, set[int]]:
        """The sizes that each fixed class must have. More than one is a contradiction."""
        found = defaultdict(set)
        for dim in self._fixed:
            found[self.size_class[dim]].add(dim.size)
        return dict(found)

    @cached_property
    def sizes(self) -> dict[Dim, int]:
        """The size of each class. After an edit its members may differ, and then the least counts."""
        found: dict[Dim, int] = {}
        for dim in self.dims:
            root = self.size_class[dim]
            found[root] = min(found.get(root, dim.size), dim.size)
        return found | {root: min(sizes) for root, sizes in self.fixed.items()}

    def free(self) -> list[Dim]:
        """Gives one dim of each class that could shrink, largest first."""
        roots = (root for root, size in self.sizes.items() if size > 1 and root not in self.fixed)
        return sorted(roots, key=lambda root: -self.sizes[root])

    def droppable(self, ones_only: bool = True) -> list[frozenset[Dim]]:
        """Sets of dims that can only be dropped together."""
        axis = self.axis_class
        edges = [(axis[a], axis[b]) for s in self.of_op.values() for a, b in s.dragged]
        members = defaultdict(list)
        for value in self.module.values():
            for dim in dims(value):
                members[axis[dim]].append(dim)
        stuck = {axis[dim] for dim in self._kept}
        stuck |= {axis[dim] for dim in self.dims if dim.size == 0 or (ones_only and dim.size != 1)}
        stuck = _reachable(stuck, _adjacent((b, a) for a, b in edges))
        onward = _adjacent(edges)
        closures = (_reachable({root}, onward) for root in members if root not in stuck)
        return list(dict.fromkeys(frozenset(dim for root in roots for dim in members[root]) for roots in closures))


def _of_op(module: Module, op: Op, edited: bool) -> OpConstraints:
    with survivable(f"the model of {op.name}"):
        s = OpConstraints(module, op)
        module.model(op).constrain(op, s)
        if edited or s.is_true():
            return s
    # The model does not describe this op, as when its dynamic sizes were never seen in a run.
    s = OpConstraints(module, op)
    s.pin_everything()
    return s


def _adjacent(edges: Iterable[tuple[Dim, Dim]]) -> dict[Dim, list[Dim]]:
    found = defaultdict(list)
    for source, target in edges:
        found[source].append(target)
    return found


def _reachable(start: set[Dim], onward: dict[Dim, list[Dim]]) -> set[Dim]:
    found, pending = set(start), list(start)
    while pending:
        for dim in onward.get(pending.pop(), ()):
            if dim not in found:
                found.add(dim)
                pending.append(dim)
    return found
