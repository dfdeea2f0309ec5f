"""Merges an elementwise structured op into its one user, which leaves one op fewer and the payloads side by side."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from reducer.ir import Case, Op, affine, edits
from reducer.ir.affine import AffineMap
from reducer.languages.linalg import structure
from reducer.languages.linalg.operands import SEGMENTS
from reducer.reduction.passes.base import Edit, PassContext, edit


def fuse(context: PassContext) -> Iterator[Edit]:
    """Compute an elementwise op inside the payload of its one user."""
    module = context.module
    returned = (value for block in module.body.blocks() for value in block.returns)
    uses = Counter([*returned, *(value for op in module.walk() for value in op.operands)])
    for user in filter(structure.is_structured, module.body.walk()):
        for position, value in enumerate(user.operands[: structure.input_count(user)]):
            producer = module.producers.get(value.id)
            is_plain = None not in structure.map_loops(structure.maps(user)[position])
            if producer and uses[value] == 1 and is_plain and _is_elementwise(producer):
                yield edit((producer.id, user.id), _fused, context.case, producer, user, position)


def _is_elementwise(op: Op) -> bool:
    if not structure.is_structured(op) or len(op.results) != 1:
        return False
    output, payload = structure.maps(op)[-1], op.regions[0]
    reads_output = payload.arguments[-1] in replace(payload, arguments=()).captured
    return not structure.reduced_loops(output) and len(output.results) == output.dimensions and not reads_output


def _fused(case: Case, producer: Op, user: Op, position: int) -> Case:
    maps, inner, outer = structure.maps(user), producer.regions[0], user.regions[0]
    # For each of the producer's loops, the user's that it becomes.
    loops = dict(zip(structure.map_loops(structure.maps(producer)[-1]), maps[position].results))

    def moved(map: AffineMap) -> AffineMap:
        results = (re.sub(r"\bd(\d+)", lambda match: loops[int(match[1])], result) for result in map.results)
        return AffineMap(maps[position].dimensions, tuple(results))

    def renumbered(op: Op) -> list[Op]:
        return [op.with_attrs(dim=affine.plain(loops[op["dim"]])) if op.name == structure.INDEX_OP else op]

    def spliced(own: Sequence[Any], theirs: Sequence[Any]) -> tuple[Any, ...]:
        return (*own[:position], *theirs[:-1], *own[position + 1 :])

    rest = edits.map_block(outer, lambda value: inner.returns[0] if value == outer.arguments[position] else value)
    ops = (*edits.rewrite_block(inner, renumbered).ops, *rest.ops)
    payload = replace(rest, arguments=spliced(outer.arguments, inner.arguments), ops=ops)
    operands, outputs = spliced(user.operands, producer.operands), len(outer.returns)
    fused_maps = spliced(maps, list(map(moved, structure.maps(producer))))
    fused = replace(structure.as_generic(user), operands=operands, regions=(payload,))
    fused = fused.with_attrs(**{structure.MAPS: fused_maps, SEGMENTS: (len(operands) - outputs, outputs)})
    return case.edited(edits.replace_op(edits.replace_op(case.module, producer), user, fused))
