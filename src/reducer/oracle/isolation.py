"""Cases in which each op stands alone, so that no error is inherited and each bound is the op's own."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.data import Data, cast
from reducer.ir.graph import Block, Module, Op, Value
from reducer.ir.limits import PROBED_VALUES
from reducer.ir.types import epsilon, is_inexact
from reducer.languages.op_model import Rounding
from reducer.reduction.order import static_values
from reducer.reduction.passes.regions import tensor_level_ops

Values = Mapping[int, Data]
_ISOLATED_BYTES = 512 << 20
#: A sum of n terms of +-1 stays within this many times the root of n, in all but a vanishing share of orders.
_DEVIATIONS = 8
_MOST_DRAWS = 16


def side_by_side(case: Case, ops: Sequence[Op], values: Values) -> Case:
    """Puts ops next to each other, each reading recorded values from arguments of its own."""
    module, ids = case.module, case.module.fresh_ids()
    static = static_values(module)
    data: dict[Value, Data] = {}
    built: list[Op] = []
    for op in ops:
        own = {v.id: Value(next(ids), v.type) for v in op.operands_and_captures if v.type.is_tensor}
        for id, value in own.items():
            if id in static or (id in case.known and id not in case.bound):
                built.append(module.language.build.constant(next(ids), value, values[id]))
            else:
                data[value] = values[id]
        built.append(edits.reading(op, own))
    body = Block((), tuple(built), tuple(value for op in ops for value in op.results if value.type.is_tensor))
    return case.edited(module.with_body(body), data)


def taken_apart(case: Case, values: Values) -> Case | None:
    """Isolates every top-level op, if there are several and all their values are known."""
    ops = [op for op in case.module.body.ops if not op.is_constant]
    is_whole = all(_is_recorded(op, values) for op in ops) and all(v.id in values for v in case.module.body.returns)
    return side_by_side(case, ops, values) if len(ops) > 1 and is_whole else None


def isolable_ops(module: Module, values: Values) -> list[Op]:
    """Lists the ops whose values are known, in loops too. Of a large model it gives one of each kind and shape."""
    everything = (op for outer in module.body.ops for op in (outer, *tensor_level_ops(module, outer)))
    ops = [
        op
        for op in everything
        if not op.is_constant and not module.model(op).is_control_flow and _is_recorded(op, values)
    ]
    if len(ops) > PROBED_VALUES or sum(map(_bytes, ops)) > _ISOLATED_BYTES:
        ops = list({(op.name, repr(op.attrs), tuple(v.type for v in op.operands)): op for op in ops}.values())
    totals = np.cumsum([_bytes(op) for op in ops])
    return [op for op, total in zip(ops[:PROBED_VALUES], totals) if total <= _ISOLATED_BYTES]


def _is_recorded(op: Op, values: Values) -> bool:
    results = [value for value in op.results if value.type.is_tensor]
    return bool(results) and all(value.id in values for value in (*op.operands_and_captures, *results))


def _bytes(op: Op) -> int:
    return sum(v.type.size * v.type.dtype.itemsize for v in (*op.operands, *op.results) if v.type.is_tensor)


def with_exact_sums(case: Case, ops: Sequence[Op], values: Values) -> Iterator[Case]:
    """Isolates the sums, on inputs for which every honest order gives the same bits. The cases share one module.

    All factors are +-1, and so few are not zero that no partial sum outgrows the mantissa. Between them the cases
    use every term, unless that would take more than `_MOST_DRAWS`.
    """
    sums = [op for op in ops if _is_plain_sum(case.module, op, values)]
    if not sums:
        return
    isolated = side_by_side(case, sums, values)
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
