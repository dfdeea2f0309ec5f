"""Given some requested sizes, finds sizes for all the others that keep the module valid."""

import bisect
import heapq
import math
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from reducer.ir.shape_relations import Derived, Dim, Product, Relation
from reducer.shapes.constraints import ShapeConstraints

#: New sizes, by the dim that stands for their class.
Solution = dict[Dim, int]

#: Relations can chase each other in a circle. Real graphs settle within two visits.
_VISITS_PER_RELATION = 4
#: How many sizes next to the present one, and next to 1, are tried where no formula gives the answer.
_SCAN = 64


class Solver:
    """With `backward`, a derived size stays where it can, and what it is derived from gives way."""

    def __init__(self, constraints: ShapeConstraints, backward: bool = False) -> None:
        self.constraints = constraints
        self.backward = backward
        self.roots = [[constraints.size_class[dim] for dim in relation.dims] for relation in constraints.relations]
        self.touching: dict[Dim, list[int]] = defaultdict(list)
        for index, roots in enumerate(self.roots):
            for root in set(roots):
                self.touching[root].append(index)

    def solve(self, requested: Mapping[Dim, int], start: Solution | None = None) -> Solution | None:
        """Finds sizes that go with the requested ones, or gives None."""
        if any(self.constraints.fixed.get(root, {size}) != {size} for root, size in requested.items()):
            return None
        pending = {index for root in requested for index in self.touching[root]}
        return self._settle({**(start or {}), **requested}, set(requested), pending)

    def repair(self) -> Solution | None:
        """Gives sizes that fit an edited op."""
        if any(len(sizes) > 1 for sizes in self.constraints.fixed.values()):
            return None
        return self._settle({}, set(), range(len(self.roots)))

    def at_most(self, limit: int) -> Solution:
        """Brings down to `limit` every size that can be, all at once."""
        solution: Solution = {}
        for root in self.constraints.free():
            if solution.get(root, self.constraints.sizes[root]) > limit:
                found = self.solve({root: limit}, solution)
                if found is not None and all(size <= self.constraints.sizes[dim] for dim, size in found.items()):
                    solution = found
        return solution

    def _settle(self, solution: Solution, pinned: set[Dim], pending: Iterable[int]) -> Solution | None:
        sizes = ChainMap(solution, self.constraints.sizes)
        settled = set(pinned)
        queue = sorted(pending)
        visits: dict[int, int] = defaultdict(int)
        while queue:
            index = heapq.heappop(queue)
            relation, roots = self.constraints.relations[index], self.roots[index]
            if relation.holds([sizes[root] for root in roots]):
                continue
            visits[index] += 1
            if visits[index] > _VISITS_PER_RELATION:
                return None
            movable = [
                root for root in dict.fromkeys(roots) if root not in self.constraints.fixed and root not in pinned
            ]
            # What this solve has not touched yet gives way first.
            for free in ([root for root in movable if root not in settled], movable):
                if change := next(_Repair(relation, roots, sizes, free).options(self.backward), None):
                    break
            else:
                return None
            solution.update(change)
            settled.update(change)
            for other in {other for root in change for other in self.touching[root]}:
                heapq.heappush(queue, other)
        return solution


class _Repair:
    """Ways to repair one broken relation by changing only `free` dims."""

    def __init__(self, relation: Relation, roots: list[Dim], sizes: Mapping[Dim, int], free: list[Dim]) -> None:
        self.relation, self.roots, self.sizes, self.free = relation, roots, sizes, free

    def options(self, backward: bool) -> Iterator[Solution]:
        if isinstance(self.relation, Derived):
            ways = [self._forward(self.relation.function), self._backward(self.relation.function)]
            changes: Iterable[Solution] = (change for way in ways[:: -1 if backward else 1] for change in way)
        elif isinstance(self.relation, Product):
            changes = self._balance(self.relation.left)
        else:
            changes = self._single_steps(self.free)
        return (change for change in changes if self.relation.holds(self._with(change)))

    def _with(self, change: Solution) -> list[int]:
        return [change.get(root, self.sizes[root]) for root in self.roots]

    def _single_steps(self, among: Iterable[Dim]) -> Iterator[Solution]:
        for root in among:
            now = self.sizes[root]
            tried = {*range(max(now - _SCAN, 1), now), *range(1, min(_SCAN, now)), *self._with({})}
            yield from ({root: size} for size in sorted(tried, reverse=True) if 0 < size < now)

    def _forward(self, function: Callable[..., int]) -> Iterator[Solution]:
        out = self.roots[0]
        if out in self.free:
            yield from self._deriving(function, [{}])
            yield from self._deriving(function, self._single_steps(root for root in self.free if root != out))

    def _deriving(self, function: Callable[..., int], changes: Iterable[Solution]) -> Iterator[Solution]:
        for change in changes:
            size = function(*self._with(change)[1:])
            if size >= min(self.sizes[self.roots[0]], 1):
                yield {**change, self.roots[0]: size}

    def _backward(self, function: Callable[..., int]) -> Iterator[Solution]:
        inputs = [root for root in self.free if root in self.roots[1:]]
        lowered: Solution = {}
        for root in inputs:

            def derived(size: int, root: Dim = root) -> int:
                return function(*self._with({**lowered, root: size})[1:])

            wanted, now = self.sizes[self.roots[0]], self.sizes[root]
            least = 1 + bisect.bisect_left(range(1, now + 1), wanted, key=derived)
            yield {**lowered, root: least}
            if wanted < derived(min(least, now)) < derived(now):
                lowered[root] = least
        yield from self._single_steps(inputs)

    def _balance(self, left: int) -> Iterator[Solution]:
        sides = sorted((self.roots[:left], self.roots[left:]), key=self._product, reverse=True)
        for side, other in (sides, sides[::-1]):
            free = [root for root in side if root in self.free]
            wanted, rest = divmod(self._product(other), self._product(r for r in side if r not in free) or 1)
            if free and not rest:
                change = {}
                for root in free:
                    change[root] = math.gcd(wanted, self.sizes[root])
                    wanted //= change[root] or 1
                change[max(free, key=lambda root: self.sizes[root] / (change[root] or 1))] *= wanted
                yield change

    def _product(self, roots: Iterable[Dim]) -> int:
        return math.prod(self.sizes[root] for root in roots)
