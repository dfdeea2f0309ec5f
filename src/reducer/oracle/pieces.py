"""Runs a module in pieces: a few of its weights at a time, or around the library code that a reference lacks."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from reducer.ir import Block, Case, Data, Module, Op, Value, edits
from reducer.ir.data import as_element
from reducer.ir.weights import derived_from_weights
from reducer.runtime.outcome import Inconclusive

#: What one piece may read or return. A reference may hold two or three times that, as it widens a narrow type.
PIECE_BYTES = 256 << 20
#: A constant of up to this many elements stays a constant, which a shape or an axis must be.
_INLINE_ELEMENTS = 64
_T = TypeVar("_T")

#: Runs one piece.
RunPiece = Callable[[Case], tuple[Data, ...] | Inconclusive]


def calls_external_code(module: Module, op: Op | None = None) -> bool:
    """Says whether an op of the module, or this op or one inside it, calls code outside the module."""
    ops = module.walk() if op is None else Block((), (op,), ()).walk()
    return any(module.model(inner).calls_external_code(inner) for inner in ops)


def is_too_large(case: Case) -> bool:
    """Says whether a case has more data than a reference is given at once."""
    return sum(data.array.nbytes for data in case.known.values() if not data.is_splat) > PIECE_BYTES


def split(ops: Iterable[_T], cost: Callable[[_T], int], most_ops: int | None = None) -> Iterator[list[_T]]:
    """Splits ops into runs, each of which ends once its ops cost `PIECE_BYTES`."""
    piece: list[_T] = []
    held = 0
    for op in ops:
        piece.append(op)
        held += cost(op)
        if held >= PIECE_BYTES or len(piece) == most_ops:
            yield piece
            piece, held = [], 0
    if piece:
        yield piece


def piece_of(
    case: Case, ops: Sequence[Op], wanted: tuple[Value, ...], values: Mapping[int, Data], recomputed: Collection[int]
) -> Case | None:
    """Makes a case of some ops that returns `wanted`. Gives None if it would read a value that is not in `values`.

    It computes again what is no tensor, the small constants, and the values whose ids are in `recomputed`.
    """
    block, producers = Block((), tuple(ops), wanted), case.module.producers
    while missing := {
        producers[value.id].id: producers[value.id]
        for value in block.captured
        if value.id in producers
        and (not value.type.is_tensor or value.id in recomputed or stays_constant(producers[value.id]))
    }:
        order = {op.id: position for position, op in enumerate(case.module.walk())}
        everything = {**missing, **{op.id: op for op in block.ops}}
        block = replace(block, ops=tuple(sorted(everything.values(), key=lambda op: order.get(op.id, len(order)))))
    block = edits.without_dead_ops(block)
    if any(value.id not in values for value in block.captured):
        return None
    module = edits.without_dead_symbols(case.module.with_body(replace(block, arguments=block.captured)))
    module = replace(module, entry=replace(module.entry, argument_attrs={}, result_attrs={}))
    piece = Case(module, tuple(values[value.id] for value in block.captured), case.flags)
    return piece.with_run_time_sizes(piece.bound)


def stays_constant(op: Op) -> bool:
    """Says whether an op is a constant that is better not fed to a piece as an argument."""
    return op.is_constant and (op.data is None or op.data.array.size <= _INLINE_ELEMENTS)


def run_in_pieces(case: Case, run: RunPiece, isolates_external_code: bool) -> tuple[Data, ...] | Inconclusive:
    """Runs the entry function piece by piece. A piece that calls external code can be made to hold nothing else."""
    case = case.inlined
    module, values = case.module, dict(case.known)
    recomputed = derived_from_weights(case) - {value.id for value in module.body.returns}

    def weight_bytes(op: Op) -> int:
        return sum(v.type.nbytes for v in op.operands_and_captures if v.id in case.known or v.id in recomputed)

    computing = [op for op in module.body.ops if op.data is None and not recomputed & {v.id for v in op.results}]
    runs = itertools.groupby(computing, lambda op: isolates_external_code and calls_external_code(module, op))
    pieces = [piece for _, ops in runs for piece in split(ops, weight_bytes)]
    for ops in pieces:
        own = {op.id for op in ops}
        read_outside = {v.id for op in module.body.ops if op.id not in own for v in op.operands_and_captures}
        read_outside |= {value.id for value in module.body.returns}
        wanted = tuple(v for op in ops for v in op.results if v.id in read_outside and v.type.is_tensor)
        if not wanted:
            continue
        if (piece := piece_of(case, ops, wanted, values, recomputed)) is None:
            return Inconclusive("an op passes on something that is no tensor")
        if isinstance(results := run(piece), Inconclusive):
            return results
        values.update({value.id: as_element(data, value.type.element) for value, data in zip(wanted, results)})
    if any(value.id not in values for value in module.body.returns):
        return Inconclusive("the module returns something that is no tensor")
    return tuple(values[value.id] for value in module.body.returns)
