"""Moves attributes and layouts toward their plainest."""

from collections.abc import Iterator
from dataclasses import replace

from reducer.dialects import rule_for
from reducer.dialects.rule import Relayout
from reducer.dialects.solver import Solver
from reducer.dialects.ties import Ties
from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.graph import Op
from reducer.passes.base import Edit, Situation, edit
from reducer.passes.windows import with_data_variants


def attributes(s: Situation) -> Iterator[Edit]:
    """Move each attribute toward its default, with the sizes that follow from it."""
    for op in s.module.walk():
        rule = rule_for(op)
        plainest = op
        for name in rule.optional:
            plainest = rule.without_attribute(plainest, name) if name in plainest.attrs else plainest
        for simpler in (*([plainest] if plainest is not op else []), *rule.simpler(op)):
            changes = tuple((k, simpler.get(k)) for k in op.attrs if simpler.get(k) != op[k])
            for backward in (True, False):
                key = (op.id, changes, tuple(value.id for value in simpler.operands), backward)
                yield edit(key, _refitted, s, op, simpler, backward)


def _refitted(s: Situation, op: Op, simpler: Op, backward: bool) -> Iterator[Case]:
    ties = Ties(edits.replace_op(s.module, op, simpler), edited=op.id)
    if (solution := Solver(ties, backward).mend()) is not None:
        yield from (case.edited(case.module) for case in with_data_variants(s, ties, solution))


def layouts(s: Situation) -> Iterator[Edit]:
    """Put axes in their plain order, by transposing the data of arguments and constants."""
    uses = [value.id for op in s.module.walk() for value in op.operands]
    for op in s.module.body.ops:
        for relayout in rule_for(op).relayouts(op):
            value, permutation = relayout.value, relayout.permutation
            is_ours = uses.count(value.id) == (value.id in s.case.known) and value in (*op.results, *op.operands)
            if is_ours and list(permutation) != sorted(permutation) and s.module.partitions == 1:
                yield edit((op.id, value.id), _transposed, s.case, op, relayout)


def _transposed(case: Case, op: Op, relayout: Relayout) -> Case:
    moved, value, permutation = relayout
    type = value.type._replace(
        shape=tuple(value.shape[axis] for axis in permutation),
        dynamic=frozenset(map(permutation.index, value.type.dynamic)),
    )
    result = replace(case, module=edits.retype(edits.replace_op(case.module, op, moved), {value.id: type}))
    data = case.known.get(value.id)
    return result.with_data({value.id: Data(data.array.transpose(permutation))}) if data else result
