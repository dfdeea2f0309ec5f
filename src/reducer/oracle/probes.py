"""Probes: a case with its intermediate values as results, so that the target shows them."""

from collections.abc import Iterable, Sequence

from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.graph import Op, Value
from reducer.ir.weights import derived_from_weights

#: With fewer ops than this, bisecting costs no more than a probe.
_WORTH_A_PROBE = 8
#: A compile's time grows faster than its number of results, and the results are held in memory.
MOST_VALUES = 2000
MOST_BYTES = 1 << 30


def is_worth_a_probe(ops: Iterable[Op]) -> bool:
    """Says whether a probe would cost less than bisecting these ops."""
    return sum(not op.is_constant for op in ops) >= _WORTH_A_PROBE


def of_every_op(case: Case) -> Case:
    """Returns the results of every top-level op; of a very large module, those that leave each short run of ops."""
    ops, derived = [op for op in case.module.body.ops if not op.is_constant], derived_from_weights(case)
    length = 1
    while True:
        values = [value for value in _leaving_runs(ops, length) if value.id not in derived]
        if length >= len(ops) or fits_in_a_probe(values):
            return _returning(case, values)
        length += max(length // 2, 1)


def of_fusion_roots(case: Case) -> Case:
    """Returns only what loops and reductions give. A dispatch or a fusion ends there anyway, so it stays as it was."""
    module = case.module
    roots = (op for op in module.body.ops if module.model(op).is_control_flow or module.model(op).terms(op) > 1)
    return _returning(case, sample([value for op in roots for value in op.results]))


def fits_in_a_probe(values: Sequence[Value]) -> bool:
    """Says whether one probe may return all these values."""
    return len(values) <= MOST_VALUES and sum(value.type.nbytes for value in values) <= MOST_BYTES


def sample(values: Sequence[Value]) -> list[Value]:
    """Picks as many of these values as one probe may return, evenly, and the last among them."""
    tensors = [value for value in values if value.type.size]
    step = max(len(tensors) // MOST_VALUES, sum(value.type.nbytes for value in tensors) // MOST_BYTES) + 1
    return tensors[::-step][::-1]


def _leaving_runs(ops: Sequence[Op], length: int) -> list[Value]:
    """Lists the values that are read outside the run of `length` ops that defines them."""
    last_reader = {value.id: position for position, op in enumerate(ops) for value in op.operands_and_captures}
    return [
        value
        for position, op in enumerate(ops)
        for value in op.results
        if value.type.size and last_reader.get(value.id, position) // length != position // length
    ]


def _returning(case: Case, values: Iterable[Value]) -> Case:
    """The module's own results come first."""
    returns = case.module.body.returns
    own = set(returns)
    return case.edited(edits.returning(case.module, (*returns, *(value for value in values if value not in own))))
