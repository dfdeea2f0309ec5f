"""What all structured ops share: loops, a map from them to each operand, and a scalar payload."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

from reducer.ir import Block, Op, Value, affine
from reducer.ir.affine import AffineMap
from reducer.ir.attributes import Raw
from reducer.ir.axes import without
from reducer.languages.linalg.operands import SEGMENTS

GENERIC_OP, INDEX_OP = "linalg.generic", "linalg.index"
#: An attribute whose name starts so is ours, and is not printed.
OURS = "$"
#: The map of each operand, the loops that reduce, and for a named op the `outline` of the payload that its name means.
MAPS, REDUCTIONS, NAMED_PAYLOAD = "$indexing_maps", "$reductions", "$payload"
CASTS = frozenset(
    f"arith.{name}" for name in "bitcast extf truncf extsi extui trunci sitofp uitofp fptosi fptoui".split()
)
COMBINERS = frozenset(
    f"arith.{name}"
    for name in "addf addi mulf muli maximumf minimumf maxnumf minnumf maxsi minsi maxui minui andi ori xori".split()
)
#: What an op keeps when it becomes generic, beside the attributes of other dialects.
_KEPT = (MAPS, REDUCTIONS, "lowering_config", "compilation_info")


class Combiner(NamedTuple):
    """The op that folds a term into an accumulator, where the payload does nothing else with either's result."""

    op: Op
    term: Value
    #: The op that makes the term, if that is a product which serves only a sum.
    product: Op | None


class ReductionKind(IntEnum):
    """The kinds of reduction that compilers have separate lowerings for, plainest first."""

    OTHER = 0
    CONTRACTION = 1
    CONVOLUTION = 2


def is_structured(op: Op) -> bool:
    """Says whether the op has loops and a payload."""
    return MAPS in op.attrs and op.name.startswith("linalg.")


def maps(op: Op) -> tuple[AffineMap, ...]:
    """Gives the map of each operand."""
    found: tuple[AffineMap, ...] = op[MAPS]
    return found


def input_count(op: Op) -> int:
    """Counts the operands that are not written to."""
    return len(op.operands) - len(op.regions[0].returns)


def loop_sizes(maps: Sequence[AffineMap], shapes: Sequence[Sequence[int]]) -> list[int]:
    """Gives each loop the size of the first axis that it indexes alone."""
    sizes: dict[int | None, int] = {}
    for map, shape in zip(maps, shapes):
        for expression, size in zip(map.results, shape):
            sizes.setdefault(affine.plain(expression), size)
    return [sizes.get(loop, 1) for loop in range(maps[0].dimensions)]


def reduced_loops(map: AffineMap) -> list[int]:
    """Lists the loops along which an output with this map may be written more than once."""
    distinct = set(map_loops(map))
    return [loop for loop in range(map.dimensions) if loop not in distinct]


def map_loops(map: AffineMap) -> list[int | None]:
    """Gives, for each axis, the loop that indexes it alone."""
    return [affine.plain(expression) for expression in map.results]


def accumulator(op: Op, output: int) -> Value:
    """Gives the payload's argument for an output."""
    return op.regions[0].arguments[input_count(op) + output]


def combiner(op: Op, output: int) -> Combiner | None:
    """Finds how an output is accumulated, if the order of its terms is free."""
    payload, start = op.regions[0], accumulator(op, output)
    uses = [*(value for inner in payload.ops for value in inner.operands_and_captures), *payload.returns]
    producers = {inner.result: inner for inner in payload.ops if inner.results}
    last = producers.get(payload.returns[output])
    if last is None or last.name not in COMBINERS or start not in last.operands:
        return None
    if uses.count(start) != 1 or uses.count(last.result) != 1:
        return None
    term = last.operands[last.operands[0] == start]
    maker = producers.get(term)
    names = (maker.name if maker else "", last.name)
    is_product = names in (("arith.mulf", "arith.addf"), ("arith.muli", "arith.addi")) and uses.count(term) == 1
    return Combiner(last, term, maker if is_product else None)


def reduction_kind(op: Op) -> ReductionKind:
    """Classifies a structured op that reduces. A window of one element, or at one position, is none."""
    if not _sums_products(op):
        return ReductionKind.OTHER
    sizes = loop_sizes(maps(op), [value.shape for value in op.operands])
    indices = (affine.used_in(expression) for map in maps(op) for expression in map.results)
    slides = any(sum(sizes[loop] > 1 for loop in loops) > 1 for loops in indices)
    return ReductionKind.CONVOLUTION if slides else ReductionKind.CONTRACTION


def _sums_products(op: Op) -> bool:
    found = combiner(op, 0) if (input_count(op), len(op.operands)) == (2, 3) else None
    if found is None or found.product is None:
        return False
    payload = op.regions[0]
    sources = {inner.result: inner.operands[0] for inner in payload.ops if inner.name in CASTS}
    return {sources.get(factor, factor) for factor in found.product.operands} == set(payload.arguments[:2])


def outline(payload: Block) -> tuple[object, ...]:
    """Describes a payload without its casts, which follow from the types."""
    names: dict[int, object] = {value.id: position for position, value in enumerate(payload.arguments)}
    for op in payload.ops:
        operands = tuple(names.get(value.id) for value in op.operands)
        for result in op.results:
            names[result.id] = operands[0] if op.name in CASTS else (op.name, operands, op.get("value"))
    return tuple(names.get(value.id) for value in payload.returns)


def as_generic(op: Op) -> Op:
    """Spells a named op as a generic one."""
    if op.name == GENERIC_OP:
        return op
    attrs = {name: value for name, value in op.attrs.items() if name in _KEPT or "." in name}
    return replace(op, name=GENERIC_OP, attrs={**attrs, SEGMENTS: (input_count(op), len(op.regions[0].returns))})


def generic_attributes(op: Op) -> dict[str, Raw]:
    """Spells the maps and the iterator types of a generic op."""
    kinds = ("reduction" if loop in op[REDUCTIONS] else "parallel" for loop in range(maps(op)[0].dimensions))
    return {
        "indexing_maps": spelled_maps(maps(op)),
        "iterator_types": Raw(f"[{', '.join(f'#linalg.iterator_type<{kind}>' for kind in kinds)}]"),
    }


def spelled_maps(maps: Sequence[AffineMap]) -> Raw:
    """Spells a list of maps."""
    return Raw(f"[{', '.join(map(str, maps))}]")


def without_operand(op: Op, position: int) -> Op | None:
    """Gives a generic op less an operand that its payload does not read, unless a loop would lose its size."""
    payload, others = op.regions[0], without(maps(op), [position])
    payload = replace(payload, arguments=without(payload.arguments, [position]))
    sized = {loop for map in others for loop in map_loops(map)}
    if op.regions[0].arguments[position] in payload.captured or not sized.issuperset(range(maps(op)[0].dimensions)):
        return None
    counts = (len(others) - len(payload.returns), len(payload.returns))
    op = replace(op, operands=without(op.operands, [position]), regions=(payload,))
    return op.with_attrs(**{MAPS: others, SEGMENTS: counts})
