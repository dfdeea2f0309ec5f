"""Reduces per-device code: to one device's body, or to one collective on as few devices as will do."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from reducer.ir import Block, Case, Data, Function, Module, Op, Value
from reducer.ir.attributes import Int32, Raw
from reducer.languages.stablehlo import collectives, lockstep, sharding
from reducer.reduction.passes.base import Edit, PassContext, edit

#: Small whole numbers are exact in every type. A prime number of them, so that the devices' parts differ.
_DISTINCT_VALUES = 13


def per_device(context: PassContext) -> Iterator[Edit]:
    """Keep one device's code alone, or one collective on fewer devices."""
    module = context.module
    for manual in collectives.manual_computations(module):
        yield edit(("body", manual.id), _body_alone, context.case, manual)
    counts = sorted(
        {count for count in (2, 3, module.partitions // 2, module.partitions) if 2 <= count <= module.partitions}
    )
    for op in module.walk():
        if collectives.is_collective(module.model(op)):
            for count in counts:
                yield edit(("collective", op.id, count), _collective_alone, context.case, op, count)


def _distinct(value: Value) -> Data:
    return Data((np.arange(value.type.size) % _DISTINCT_VALUES + 1).reshape(value.shape).astype(value.type.dtype))


def _body_alone(case: Case, manual: Op) -> Case:
    """Gives the body as a program of its own. What it gets from other devices becomes arguments."""
    (body,) = manual.regions
    talking = [op for op in body.ops if lockstep.depends_on_device(case.module, op)]
    arguments = (*body.arguments, *(result for op in talking for result in op.results))
    sent = (value for op in talking for value in op.operands)
    returns = tuple(value for value in dict.fromkeys((*body.returns, *sent)) if value not in arguments)
    block = Block(arguments, tuple(op for op in body.ops if op not in talking), returns or body.returns)
    module = sharding.without_shardings(replace(case.module, entry=Function("main", block)))
    return replace(case, module=module, inputs=tuple(map(_distinct, arguments)))


def _collective_alone(case: Case, op: Op, count: int) -> Case:
    """Gives one collective over a line of `count` devices, each of which gets a part of the argument's first axis."""
    ids = case.module.fresh_ids()
    shape = [min(size, 2) for size in op.operands[0].shape] or [1]
    split = op.get("scatter_dimension", op.get("split_dimension"))
    joined = op.get("all_gather_dim", op.get("concat_dimension"))
    if split is not None:
        shape[split] = count
    after = [
        size // (count if axis == split else 1) * (count if axis == joined else 1) for axis, size in enumerate(shape)
    ]

    def value(like: Value, sizes: list[int], parts: int) -> Value:
        return Value(next(ids), like.type._replace(shape=(sizes[0] * parts, *sizes[1:])))

    operand, argument = (value(op.operands[0], shape, parts) for parts in (1, count))
    result, returned = (value(op.result, after, parts) for parts in (1, count))
    alone = _among(replace(op, operands=(operand,), results=(result,)), count)
    axes = ", ".join(['{"d"}', *["{}"] * (len(shape) - 1)])
    shardings = Raw(f"#sdy.sharding_per_value<[<@mesh, [{axes}]>]>")
    attrs = {"in_shardings": shardings, "out_shardings": shardings, "manual_axes": Raw('#sdy<manual_axes{"d"}>')}
    body = Block((operand,), (alone,), (result,), "sdy.return")
    manual = Op(next(ids), collectives.MANUAL, (argument,), (returned,), attrs, (body,))
    mesh = Op(next(ids), "sdy.mesh", (), (), {"sym_name": "mesh", "mesh": Raw(f'#sdy.mesh<["d"={count}]>')})
    entry = Function("main", Block((argument,), (manual,), (returned,)))
    module = Module(entry, (), (mesh,), {sharding.PARTITIONS: Int32(count)}, language=case.module.language)
    return replace(case, module=module, inputs=(_distinct(argument),))


def _among(op: Op, count: int) -> Op:
    """Gives the collective with all of `count` devices as its one group, or as its ring."""
    if "source_target_pairs" in op.attrs:
        ring = [[device, (device + 1) % count] for device in range(count)]
        return op.with_attrs(source_target_pairs=Raw(f"dense<{ring}> : tensor<{count}x2xi64>"))
    group = Raw(f"dense<{[list(range(count))]}> : tensor<1x{count}xi64>")
    return op.with_attrs(replica_groups=group, split_count=count if "split_count" in op.attrs else None)
