"""Cases in which each op stands alone, so that no error is inherited and each bound is the op's own."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from reducer.ir import Block, Case, Data, Module, Op, Value, edits
from reducer.ir.data import cast
from reducer.ir.op_model import Rounding
from reducer.ir.types import epsilon, is_inexact
from reducer.oracle import pieces
from reducer.reduction.order import static_values
from reducer.reduction.passes.regions import tensor_level_ops

Values = Mapping[int, Data]
#: What one case of isolated ops may hold.
_ISOLATED_OPS, _ISOLATED_BYTES = 600, 512 << 20
#: From bf16 to f32, and a copy in the reference.
_WIDENING = 4
#: A sum of n terms of +-1 stays within this many times the root of n, in all but a vanishing share of orders.
_DEVIATIONS = 8
_MOST_DRAWS = 16


class Isolator:
    """Takes ops out of a case, with `values` for their operands."""

    def __init__(self, case: Case, values: Values) -> None:
        self.case, self.values = case, values
        self._static = static_values(case.module)
        self._positions = {op.id: position for position, op in enumerate(case.module.walk())}

    def results(self, op: Op) -> list[Value]:
        """Lists those of an op's results that have values."""
        return [value for value in op.results if value.id in self.values]

    def feeders(self, op: Op) -> list[Op]:
        """Lists, in program order, the ops that must come along because their results have no values."""
        found: dict[int, Op] = {}
        pending = [op]
        for reader in pending:
            for value in reader.operands_and_captures:
                producer = self.case.module.producers.get(value.id)
                if value.id not in self.values and producer and producer.id not in found:
                    found[producer.id] = producer
                    pending.append(producer)
        return sorted(found.values(), key=lambda feeder: self._positions[feeder.id])

    def can_isolate(self, op: Op) -> bool:
        """Says whether all that an op and its feeders read has a value."""
        return all(value.id in self.values for value in Block((), (*self.feeders(op), op), ()).captured)

    def in_groups(self, ops: Sequence[Op]) -> Iterator[list[Op]]:
        """Splits ops into groups whose data is small enough to be held in a wider type."""
        return pieces.split(ops, lambda op: _WIDENING * sum(map(_bytes, (*self.feeders(op), op))), _ISOLATED_OPS)

    def side_by_side(self, ops: Sequence[Op], keeps_constants: bool = True) -> Case:
        """Puts ops next to each other, each with its feeders and with arguments of its own.

        Without `keeps_constants`, only those that must be are constants, so that alike layers give the same text.
        """
        module, ids = self.case.module, self.case.module.fresh_ids()
        data: dict[Value, Data] = {}
        built: list[Op] = []
        for op in ops:
            feeders = tuple(self.feeders(op))
            read = Block((), (*feeders, op), ()).captured
            own = [Value(next(ids), value.type) for value in read]
            for old, new in zip(read, own):
                if self._is_constant(old, keeps_constants):
                    built.append(module.language.build.constant(next(ids), new, self.values[old.id]))
                else:
                    data[new] = self.values[old.id]
            copied = edits.copy_block(Block(read, feeders, op.operands_and_captures), own, ids)
            operands = {old.id: new for old, new in zip(op.operands_and_captures, copied.returns)}
            built += (*copied.ops, edits.reading(op, operands))
        body = Block((), tuple(built), tuple(value for op in ops for value in self.results(op)))
        return self.case.edited(module.with_body(body), data)

    def _is_constant(self, value: Value, keeps_constants: bool) -> bool:
        if value.id in self._static:
            return True
        producer = self.case.module.producers.get(value.id)
        if producer is None or producer.data is None:
            return False
        return keeps_constants or pieces.stays_constant(producer)


def taken_apart(case: Case, values: Values) -> Case | None:
    """Isolates every top-level op, if all their values are known."""
    ops = [op for op in case.module.body.ops if not op.is_constant]
    is_whole = all(_is_recorded(op, values) for op in ops) and all(v.id in values for v in case.module.body.returns)
    return Isolator(case, values).side_by_side(ops) if ops and is_whole else None


def isolable_ops(module: Module, values: Values) -> list[Op]:
    """Lists the ops whose values are known, in loops too. Of a large model it gives one of each kind and shape."""
    everything = (op for outer in module.body.ops for op in (outer, *tensor_level_ops(module, outer)))
    plain = (op for op in everything if not op.is_constant and not module.model(op).is_control_flow)
    ops = [op for op in plain if _is_recorded(op, values)]
    if len(ops) > _ISOLATED_OPS or sum(map(_bytes, ops)) > _ISOLATED_BYTES:
        ops = one_of_each_form(ops)
    totals = np.cumsum([_bytes(op) for op in ops])
    return [op for op, total in zip(ops[:_ISOLATED_OPS], totals) if total <= _ISOLATED_BYTES]


def one_of_each_form(ops: Sequence[Op]) -> list[Op]:
    """Picks one of the ops that have the same name, attributes and operand types."""
    return list({(op.name, repr(op.attrs), tuple(v.type for v in op.operands)): op for op in ops}.values())


def _is_recorded(op: Op, values: Values) -> bool:
    results = [value for value in op.results if value.type.is_tensor]
    return bool(results) and all(value.id in values for value in (*op.operands_and_captures, *results))


def _bytes(op: Op) -> int:
    return sum(value.type.nbytes for value in (*op.operands, *op.results))


def with_exact_sums(case: Case, ops: Sequence[Op], values: Values) -> Iterator[Case]:
    """Isolates the sums, on inputs for which every honest order gives the same bits. The cases share one module.

    All factors are +-1, and so few are not zero that no partial sum outgrows the mantissa. Between them the cases
    use every term, unless that would take more than `_MOST_DRAWS`.
    """
    sums = [op for op in one_of_each_form(ops) if _is_plain_sum(case.module, op, values)]
    if not sums:
        return
    isolated = Isolator(case, values).side_by_side(sums)
    static = static_values(isolated.module)
    isolated = isolated.with_constants_as_arguments(
        op for op in isolated.module.body.ops if op.data and op.result.id not in static
    )
    alone = [op for op in isolated.module.body.ops if not op.is_constant]
    shares = {op: math.ceil(case.module.model(op).terms(op) / _most_terms(op)) for op in alone}
    random = np.random.default_rng(0)
    for draw in range(min(max(shares.values()), _MOST_DRAWS)):
        data = {}
        for op in alone:
            for position, value in enumerate(
                v for v in op.operands if v.id in isolated.bound and is_inexact(v.type.element)
            ):
                signs = random.integers(0, 2, value.shape, np.int8) * 2 - 1
                if position == 0 and shares[op] > 1:
                    # The same partition in every draw, of which each takes its own part.
                    signs = signs * (
                        np.random.default_rng(op.id).integers(0, shares[op], value.shape) == draw % shares[op]
                    )
                data[value.id] = Data(cast(signs, value.type.element))
        yield isolated.with_data(data)


def _is_plain_sum(module: Module, op: Op, values: Values) -> bool:
    model, tensors = module.model(op), [value for value in op.operands if value.type.is_tensor]
    if model.rounding(op) is not Rounding.SUM or not is_inexact(op.result.type.element) or model.terms(op) < 2:
        return False
    is_sized = all(value.type.size and values[value.id].shape == value.shape for value in (*tensors, op.result))
    return is_sized and model.summands(op, [values[value.id].array for value in tensors], np.zeros(1, int)) is not None


def _most_terms(op: Op) -> float:
    largest_whole = 2 / epsilon(op.result.type.element)
    return max((largest_whole / _DEVIATIONS) ** 2, 2)
