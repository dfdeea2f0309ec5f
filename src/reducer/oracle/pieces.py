"""Runs a module in pieces, for a reference that lacks the library code which some of its ops call."""

import itertools
from collections.abc import Callable
from dataclasses import replace

from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.graph import Block, Module, Op
from reducer.runtime.outcome import Inconclusive

#: Runs one piece. The flag says whether it holds such calls, and nothing else.
RunPiece = Callable[[Case, bool], tuple[Data, ...] | Inconclusive]


def calls_external_code(module: Module, op: Op | None = None) -> bool:
    """Says whether an op of the module, or this op or one inside it, calls code outside the module."""
    ops = module.walk() if op is None else Block((), (op,), ()).walk()
    return any(module.model(inner).calls_external_code(inner) for inner in ops)


def run_in_pieces(case: Case, run: RunPiece) -> tuple[Data, ...] | Inconclusive:
    """Cuts the entry function before and after each run of such ops, and runs the pieces in turn."""
    case = case.inlined
    module, values = case.module, dict(case.known)
    constants = [op for op in module.body.ops if op.data is not None]
    computing = [op for op in module.body.ops if op.data is None]
    pieces = [
        (is_external, tuple(ops))
        for is_external, ops in itertools.groupby(computing, lambda op: calls_external_code(module, op))
    ]
    for number, (is_external, ops) in enumerate(pieces):
        later = {v.id for _, rest in pieces[number + 1 :] for op in rest for v in op.operands_and_captures}
        later |= {value.id for value in module.body.returns}
        wanted = tuple(value for op in ops for value in op.results if value.id in later)
        block = edits.without_dead_ops(Block((), (*constants, *ops), wanted))
        if not all(value.type.is_tensor for value in (*block.captured, *wanted)):
            return Inconclusive("a custom call passes on something that is no tensor")
        if not wanted:
            continue
        entry = replace(module.entry, body=replace(block, arguments=block.captured), argument_attrs={}, result_attrs={})
        piece = Case(replace(module, entry=entry), tuple(values[value.id] for value in block.captured))
        if isinstance(results := run(piece, is_external), Inconclusive):
            return results
        values.update(zip((value.id for value in wanted), results))
    return tuple(values[value.id] for value in module.body.returns)
