"""Spells out per-device code for one device, so that any reference can run it.

Every op is copied once for each device, and a collective becomes the slices, joins and sums that its spec describes.
"""

import functools
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reducer.errors import Unsupported
from reducer.ir import Block, Data, Module, Op, Value, edits
from reducer.languages.stablehlo import collectives, sharding
from reducer.languages.stablehlo.collectives import MANUAL

_DEVICE_IDS = ("stablehlo.partition_id", "stablehlo.replica_id")
#: For each device, what stands for each value of the per-device code.
_Scopes = list[dict[int, Value]]


def unpartitioned(module: Module) -> Module:
    """Gives the same computation on one device. Raises `Unsupported`."""
    if any(collectives.manual_computations(module)):
        module = edits.inline_calls(module)
        module = edits.rewrite_ops(module, _Lockstep(module).spelled_out)
    return sharding.without_shardings(module)


def depends_on_device(module: Module, op: Op) -> bool:
    """Says whether the op, or one inside it, talks to other devices or asks which one it is on."""
    ops = (op, *(inner for region in op.regions for inner in region.walk()))
    return any(item.name in _DEVICE_IDS or collectives.is_collective(module.model(item)) for item in ops)


class _Lockstep:
    """Builds the ops that do all devices' work."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.ids = module.fresh_ids()
        self.devices = range(module.partitions)
        self.ops: list[Op] = []

    def spelled_out(self, op: Op) -> list[Op]:
        if op.name != MANUAL:
            return [op]
        (body,), self.ops = op.regions, []
        sizes, places = self._mesh(op)
        scopes: _Scopes = [{} for _ in self.devices]
        for whole, argument, axes in zip(op.operands, body.arguments, collectives.manual_axes(op, "in_shardings")):
            for scope, place in zip(scopes, places):
                scope[argument.id] = whole
                for dim, names in enumerate(axes):
                    index = functools.reduce(lambda index, name: index * sizes[name] + place[name], names, 0)
                    scope[argument.id] = self._part(
                        scope[argument.id], dim, index, math.prod(map(sizes.__getitem__, names))
                    )
        self._run(body, scopes)
        for result, local, axes in zip(op.results, body.returns, collectives.manual_axes(op, "out_shardings")):
            parts = {tuple(place.values()): scope[local.id] for scope, place in zip(scopes, places)}
            whole = self._assembled(parts, sizes, axes, dict.fromkeys(sizes, 0))
            self.ops.append(Op(next(self.ids), "stablehlo.reshape", (whole,), (result,), location=op.location))
        return self.ops

    def _mesh(self, op: Op) -> tuple[dict[str, int], list[dict[str, int]]]:
        """Gives the sizes of the op's mesh, and where each device is on it."""
        used = set(edits.symbols_in(op.attrs))
        meshes = tuple(mesh for mesh in self.module.declarations if mesh.get("sym_name") in used)
        sizes = sharding.mesh_sizes(replace(self.module, declarations=meshes))
        if len(meshes) != 1 or math.prod(sizes.values()) != len(self.devices):
            raise Unsupported("a manual computation whose mesh is not one of all the module's devices")
        listed = re.search(r"device_ids=\[([\d, ]+)\]", meshes[0]["mesh"].text)
        order = [int(device) for device in listed[1].split(",")] if listed else list(self.devices)
        places = dict(zip(order, itertools.product(*map(range, sizes.values()))))
        return sizes, [dict(zip(sizes, places[device])) for device in self.devices]

    def _assembled(
        self,
        parts: Mapping[tuple[int, ...], Value],
        sizes: Mapping[str, int],
        axes: Sequence[Sequence[str]],
        place: dict[str, int],
        dim: int = 0,
    ) -> Value:
        if dim == len(axes):
            return parts[tuple(place.values())]
        along = itertools.product(*(range(sizes[name]) for name in axes[dim]))
        places = [{**place, **dict(zip(axes[dim], indices))} for indices in along]
        return self._joined([self._assembled(parts, sizes, axes, each, dim + 1) for each in places], dim)

    def _run(self, block: Block, scopes: _Scopes) -> None:
        for op in block.ops:
            if op.name in _DEVICE_IDS:
                for device, scope in enumerate(scopes):
                    scope[op.result.id] = self._filled(op.result, device if op.name == _DEVICE_IDS[0] else 0)
            elif collectives.is_collective(self.module.model(op)):
                for operand, result in zip(op.operands, op.results):
                    received = self._exchanged(op, [scope[operand.id] for scope in scopes])
                    for scope, value in zip(scopes, received):
                        scope[result.id] = value
            elif any(inner.name == MANUAL for inner in Block((), (op,), ()).walk()):
                raise Unsupported("nested manual computations")
            elif depends_on_device(self.module, op):
                self._together(op, scopes)
            else:
                for scope in scopes:
                    read = op.operands_and_captures
                    copy = edits.copy_block(Block(read, (op,), op.results), [scope[v.id] for v in read], self.ids)
                    self.ops += copy.ops
                    scope.update(zip((result.id for result in op.results), copy.returns))

    def _together(self, op: Op, scopes: _Scopes) -> None:
        """Makes one loop or branch for all devices. They must agree on its course, or they would wait for ever."""
        model = self.module.model(op)
        if not model.is_control_flow:
            raise Unsupported(f"a collective inside {op.name}")
        operands = _of_all(op.operands, scopes if model.is_loop else scopes[:1])
        regions = []
        for region in op.regions:
            outer, self.ops = self.ops, []
            arguments = self._defined(region.arguments, scopes)
            self._run(region, scopes)
            is_condition = model.is_loop and region is op.regions[0]
            returns = _of_all(region.returns, scopes[:1] if is_condition else scopes)
            regions.append(Block(arguments, tuple(self.ops), returns, region.terminator))
            self.ops = outer
        results = self._defined(op.results, scopes)
        self.ops.append(replace(op, id=next(self.ids), operands=operands, results=results, regions=tuple(regions)))

    def _defined(self, values: Sequence[Value], scopes: _Scopes) -> tuple[Value, ...]:
        for scope in scopes:
            scope.update({value.id: Value(next(self.ids), value.type) for value in values})
        return _of_all(values, scopes)

    def _exchanged(self, op: Op, sent: Sequence[Value]) -> list[Value]:
        """Gives what each device gets from a collective. One that nothing is sent to gets zeros."""
        received: dict[int, Value] = {}
        if op.name == "stablehlo.collective_permute":
            received = {target: sent[source] for source, target in collectives.id_table(op, "source_target_pairs")}
        else:
            for group in self._groups(op):
                received.update(zip(group, self._within_group(op, [sent[device] for device in group])))
        return [received.get(device) or self._filled(sent[device], 0) for device in self.devices]

    def _groups(self, op: Op) -> list[list[int]]:
        """Gives the spec's process groups, for one replica."""
        if "channel_handle" not in op.attrs or "handle = 0," in op["channel_handle"].text:
            return [[device] for device in self.devices]
        names_devices = "use_global_device_ids" in op.attrs or op.name.endswith(("all_to_all", "broadcast"))
        return (collectives.id_table(op, "replica_groups") if names_devices else []) or [list(self.devices)]

    def _within_group(self, op: Op, sent: list[Value]) -> list[Value]:
        count = len(sent)
        match op.name.removeprefix("stablehlo."):
            case "collective_broadcast":
                return [sent[0]] * count
            case "all_gather":
                return [self._joined(sent, op["all_gather_dim"])] * count
            case "all_to_all":
                parts = ([self._part(value, op["split_dimension"], i, count) for value in sent] for i in range(count))
                return [self._joined(each, op["concat_dimension"]) for each in parts]
            case "all_reduce":
                return [self._reduced(op, sent)] * count
        total = self._reduced(op, sent)
        return [self._part(total, op["scatter_dimension"], index, count) for index in range(count)]

    def _reduced(self, op: Op, values: list[Value]) -> Value:
        (body,) = op.regions
        element = body.arguments[0].type.element
        if element != values[0].type.element:
            values = [self._add("convert", [v], v._replace(type=v.type._replace(element=element))) for v in values]

        def combined(left: Value, right: Value) -> Value:
            if len(body.ops) == 1 and set(body.ops[0].operands) == set(body.arguments):
                return self._add(body.ops[0].name.removeprefix("stablehlo."), [left, right], left)
            region = edits.copy_block(body, (), self.ids)
            return self._add("map", [left, right], left, (region,), dimensions=tuple(range(left.rank)))

        return functools.reduce(combined, values)

    def _part(self, value: Value, dim: int, index: int, count: int) -> Value:
        if count == 1:
            return value
        size = value.shape[dim] // count
        return self._add(
            "slice",
            [value],
            _resized(value, dim, size),
            strides=(1,) * value.rank,
            start_indices=tuple(index * size if axis == dim else 0 for axis in range(value.rank)),
            limit_indices=_resized(value, dim, (index + 1) * size).shape,
        )

    def _joined(self, values: list[Value], dim: int) -> Value:
        if len(values) == 1:
            return values[0]
        return self._add(
            "concatenate", values, _resized(values[0], dim, values[0].shape[dim] * len(values)), dimension=dim
        )

    def _filled(self, like: Value, number: int) -> Value:
        value = Value(next(self.ids), like.type)
        data = Data(np.full(like.shape, number, like.type.dtype))
        self.ops.append(self.module.language.build.constant(next(self.ids), value, data))
        return value

    def _add(
        self, name: str, operands: Sequence[Value], like: Value, regions: tuple[Block, ...] = (), **attrs: Any
    ) -> Value:
        result = Value(next(self.ids), like.type)
        self.ops.append(Op(next(self.ids), f"stablehlo.{name}", tuple(operands), (result,), attrs, regions))
        return result


def _of_all(values: Sequence[Value], scopes: _Scopes) -> tuple[Value, ...]:
    return tuple(scope[value.id] for scope in scopes for value in values)


def _resized(value: Value, dim: int, size: int) -> Value:
    shape = tuple(size if axis == dim else old for axis, old in enumerate(value.shape))
    return value._replace(type=value.type._replace(shape=shape))
