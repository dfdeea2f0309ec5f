"""Probes: a case with its intermediate values as results, so that the target shows them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from reducer.ir import Case, Module, Op, Value, edits
from reducer.ir.op_model import Rounding
from reducer.ir.weights import derived_from_weights

#: With fewer ops than this, bisecting costs no more than a probe.
_WORTH_A_PROBE = 8
#: IREE's scheduling takes time by the square of a function's results: 10 s for 1,200. Up to the first number that does
#: not show, and the second is the most that a probe returns.
_FEW_VALUES, _MOST_VALUES = 400, 1200
_MOST_BYTES = 1 << 30
#: Without an end after this many ops, a residual connection would join all layers into one fusion.
_LONG_CHAIN = 8


def is_worth_a_probe(ops: Iterable[Op]) -> bool:
    """Says whether a probe would cost less than bisecting these ops."""
    return sum(not op.is_constant for op in ops) >= _WORTH_A_PROBE


def of_every_op(case: Case) -> Case:
    """Returns the results of every top-level op, however long that takes to compile, if they fit in memory."""
    return _returning(case, _spaced(case, derived_from_weights(case), math.inf))


def of_computing_ops(case: Case) -> Case:
    """Returns the results of the top-level ops. In a large module, ops that only move data go with their users."""
    left_out = derived_from_weights(case)
    if sum(not op.is_constant for op in case.module.body.ops) > _FEW_VALUES:
        left_out |= _moved_or_constant(case.module)
    return _returning(case, _spaced(case, left_out, _MOST_VALUES))


def of_fusion_roots(case: Case) -> Case:
    """Returns only the values at which a dispatch or a fusion ends anyway, so that those stay as they were.

    They are the results of loops and reductions, and a value with several users at the end of a long chain of ops.
    """
    module, derived = case.module, derived_from_weights(case)
    users = Counter(value.id for op in module.body.ops for value in set(op.operands_and_captures))
    roots: list[Value] = []
    chain: dict[int, int] = {}
    for op in module.body.ops:
        length = 1 + max((chain.get(value.id, 0) for value in op.operands_and_captures), default=0)
        is_root = module.model(op).is_control_flow or module.model(op).terms(op) > 1
        for value in op.results:
            if is_root or (length >= _LONG_CHAIN and users[value.id] > 1 and value.id not in derived):
                roots.append(value)
            else:
                chain[value.id] = length
    return _returning(case, sample(roots))


def sample(values: Sequence[Value]) -> list[Value]:
    """Picks as many of these values as one probe may return, evenly, and the last among them."""
    tensors = [value for value in values if value.type.size]
    step = max(len(tensors) // _MOST_VALUES, sum(value.type.nbytes for value in tensors) // _MOST_BYTES) + 1
    return tensors[::-step][::-1]


def _moved_or_constant(module: Module) -> set[int]:
    """Finds the ids of the values that only constants go into, and of those that rearrange or repeat one other."""
    constant: set[int] = set()
    moved: set[int] = set()
    for op in module.body.ops:
        read, model = op.operands_and_captures, module.model(op)
        if all(value.id in constant for value in read):
            constant.update(value.id for value in op.results)
        elif len(read) == 1 and model.rounding(op) is Rounding.NONE and not model.is_control_flow:
            moved.update(value.id for value in op.results if value.type.size >= read[0].type.size)
    return constant | moved


def _spaced(case: Case, left_out: set[int], most_values: float) -> list[Value]:
    """Picks all results but those `left_out`; if they are too many, only those that leave each short run of ops."""
    ops = [op for op in case.module.body.ops if not op.is_constant]
    length = 1
    while True:
        values = [value for value in _leaving_runs(ops, length, left_out) if value.id not in left_out]
        fits = len(values) <= most_values and sum(value.type.nbytes for value in values) <= _MOST_BYTES
        if fits or length >= len(ops):
            return values
        length += max(length // 2, 1)


def _leaving_runs(ops: Sequence[Op], length: int, left_out: set[int]) -> list[Value]:
    """Lists the values that are read outside the run of `length` ops that defines them."""
    last_reader: dict[int, int] = {}
    for position, op in reversed(list(enumerate(ops))):
        # An op that is left out is evaluated with its last user.
        until = max([position, *(last_reader.get(value.id, 0) for value in op.results if value.id in left_out)])
        for value in op.operands_and_captures:
            last_reader[value.id] = max(last_reader.get(value.id, 0), until)
    return [
        value
        for position, op in enumerate(ops)
        for value in op.results
        if value.type.size and last_reader.get(value.id, position) // length != position // length
    ]


def _returning(case: Case, values: Iterable[Value]) -> Case:
    """Adds values to a case's results. Its own come first."""
    returns = case.module.body.returns
    own, language = set(returns), case.module.language
    added = (value for value in values if value not in own and language.can_pass(case.module, value.type))
    return case.edited(edits.returning(case.module, (*returns, *added)))
