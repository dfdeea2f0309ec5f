"""Structured ops. Their indexing maps give all their shape constraints."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from reducer.ir import Array, Op, Value, affine, edits
from reducer.ir.affine import AffineMap
from reducer.ir.axes import Gone, disorder, renumbered, without
from reducer.ir.data import wide
from reducer.ir.op_model import ABSENT, Exact, OpModel, Relayout, Rounding, distance, steps_toward
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.ir.summands import Summands
from reducer.ir.types import is_float, is_inexact, is_mx
from reducer.languages.linalg import scalars, structure, tuning
from reducer.languages.linalg.operands import DYNAMIC, SEGMENTS, segments
from reducer.languages.linalg.table import MODELS

_CONFIGURATION = ("lowering_config", "compilation_info")
_WINDOW = ("strides", "dilations")
_WIDENING_OPS = ("arith.extf", "arith.scaling_extf")


def constrain_by_maps(maps: Sequence[AffineMap], operands: Sequence[Value], s: OpConstraints) -> None:
    """Ties each axis to the loops that index it."""
    sizes = structure.loop_sizes(maps, [value.shape for value in operands])
    loops = [s.number(size) for size in sizes]
    for map, value in zip(maps, operands):
        for expression, dim in zip(map.results, dims(value)):
            used = affine.used_in(expression)
            if (loop := affine.plain(expression)) is not None:
                s.same(loops[loop], dim)
            elif (form := affine.linear(expression, len(loops))) and min(form[0], default=0) >= 0:
                extent = partial(_extent, [form[0][loop] for loop in used], form[1])
                # One more than the elements at the end that no loop reaches.
                spare = s.number(max(dim.size - extent(0, *(sizes[loop] for loop in used)), 1))
                s.derive(dim, extent, spare, *(loops[loop] for loop in used))
            elif (block := _block_size(expression)) and dim.size == _block_count(block, sizes[used[0]]):
                s.derive(dim, partial(_block_count, block), loops[used[0]])
            else:
                s.require(partial(_is_in_bounds, expression, used), dim, *(loops[loop] for loop in used))


def _block_size(expression: str) -> int | None:
    """Reads the divisor of an index that gives each block of a loop one element, as a scale's does."""
    match = re.fullmatch(r"d\d+ floordiv ([1-9]\d*)", expression)
    return int(match[1]) if match else None


def _block_count(block: int, size: int) -> int:
    return -(-size // block)


def _extent(factors: Sequence[int], constant: int, spare: int, *sizes: int) -> int:
    return constant + spare + sum(factor * (size - 1) for factor, size in zip(factors, sizes))


def _is_in_bounds(expression: str, used: Sequence[int], size: int, *loops: int) -> bool:
    """Tries each loop along its whole length, with the others at either end."""
    for end in (0, 1):
        for moving, length in zip(used, loops):
            position: Any = {loop: (count - 1) * end for loop, count in zip(used, loops)}
            reached = affine.evaluate(expression, {**position, moving: np.arange(length)})  # type: ignore[arg-type]
            if np.min(reached, initial=0) < 0 or np.max(reached, initial=0) >= size:
                return False
    return True


def loops_gone(maps: Sequence[AffineMap], operands: Sequence[Value], gone: Gone) -> frozenset[int]:
    """Finds the loops whose axes are dropped."""
    loops = (structure.map_loops(map)[axis] for map, value in zip(maps, operands) for axis in gone(value))
    return frozenset(loop for loop in loops if loop is not None)


def maps_without(maps: Sequence[AffineMap], operands: Sequence[Value], gone: Gone) -> tuple[AffineMap, ...]:
    """Gives the maps once axes, and the loops that index them, are dropped."""
    loops = loops_gone(maps, operands, gone)
    shorter = (replace(map, results=without(map.results, gone(value))) for map, value in zip(maps, operands))
    return tuple(affine.without_dimensions(map, loops) for map in shorter)


class Configurable(OpModel):
    """An op that may tell code generation how to tile it."""

    def defaults(self, op: Op) -> Mapping[str, Any]:
        return {**super().defaults(op), **{name: ABSENT for name in _CONFIGURATION if name in op.attrs}}

    def drop(self, op: Op, gone: Gone) -> Op | None:
        # Only indexing maps say which of the configuration's loops an axis is.
        return None if tuning.is_tuned(op) else super().drop(op, gone)


@MODELS.register("linalg", "*", is_plain_sum=True)
class Structured(Configurable):
    """A generic op, or a named one, which becomes generic where its name no longer fits."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        if not structure.is_structured(op) or any(
            map.results and not value.type.is_tensor for map, value in zip(structure.maps(op), op.operands)
        ):
            s.pin_everything()
            return
        constrain_by_maps(structure.maps(op), op.operands, s)
        for pair in zip(op.operands[structure.input_count(op) :], op.results):
            s.same_shape(*pair)

    def verifier_error(self, op: Op) -> str | None:
        # MLIR checks the bounds only of some forms of index.
        if not structure.is_structured(op) or any(value.type.dynamic for value in op.operands):
            return None
        sizes = structure.loop_sizes(structure.maps(op), [value.shape for value in op.operands])
        for map, value in zip(structure.maps(op), op.operands):
            for expression, size in zip(map.results, value.shape):
                block = _block_size(expression)
                if block and size < (needed := _block_count(block, sizes[affine.used_in(expression)[0]])):
                    return f"{op.name} has {size} elements for {needed} blocks of {block}"
        return None

    def drop(self, op: Op, gone: Gone) -> Op | None:
        maps = structure.maps(op)
        loops = loops_gone(maps, op.operands, gone)
        has_any_rank = all(structure.map_loops(map) in ([], list(range(map.dimensions))) for map in maps)
        names_axes = {"indexing_maps", "permutation", "dimensions"} & op.attrs.keys()
        if not has_any_rank or op[structure.REDUCTIONS] or names_axes:
            op = structure.as_generic(op)
        changes = {
            structure.MAPS: maps_without(maps, op.operands, gone),
            structure.REDUCTIONS: renumbered(op[structure.REDUCTIONS], loops),
        }
        payload = edits.rewrite_block(op.regions[0], partial(_renumbered_index, loops))
        return tuning.without_loops(replace(op.with_attrs(**changes), regions=(payload,)), loops, maps[0].dimensions)

    def simpler(self, op: Op) -> Iterator[Op]:
        yield from super().simpler(op)
        if not structure.is_structured(op):
            return
        for name in (name for name in _WINDOW if name in op.attrs):
            yield from (_with_window(op.with_attrs(**{name: entries})) for entries in steps_toward(op[name], 1))
        if op.name != structure.GENERIC_OP:
            return
        maps = structure.maps(op)
        for position, map in enumerate(maps):
            for axis, expression in enumerate(map.results):
                for plainer in _plainer(expression, map.dimensions):
                    changed = replace(map, results=(*map.results[:axis], plainer, *map.results[axis + 1 :]))
                    yield op.with_attrs(**{structure.MAPS: (*maps[:position], changed, *maps[position + 1 :])})

    def cost(self, op: Op) -> int:
        if not structure.is_structured(op):
            return super().cost(op)
        maps = structure.maps(op)
        expressions = sum(_expression_cost(result, map.dimensions) for map in maps for result in map.results)
        return super().cost(op) + expressions + sum(map(_disorder, maps))

    def features(self, op: Op) -> Iterator[str]:
        yield from super().features(op)
        yield from (name for name in _WINDOW if distance(op.get(name, ()), 1))

    def leading_attribute(self, changed: Sequence[str]) -> str:
        return next((name for name in changed if name != structure.MAPS), structure.MAPS)

    def spelled_attribute(self, op: Op, name: str) -> str:
        if name != structure.MAPS:
            return super().spelled_attribute(op, name)
        return ", ".join(f"({', '.join(map.results)})" for map in structure.maps(op))

    def relayouts(self, op: Op) -> Iterator[Relayout]:
        maps = structure.maps(op) if op.name == structure.GENERIC_OP else ()
        for position, map in enumerate(maps[: structure.input_count(op)] if maps else ()):
            order = _rising(map)
            plain = replace(map, results=tuple(map.results[axis] for axis in order))
            moved = op.with_attrs(**{structure.MAPS: (*maps[:position], plain, *maps[position + 1 :])})
            yield Relayout(moved, op.operands[position], order)

    def without_result(self, op: Op, index: int) -> Op | None:
        if not structure.is_structured(op) or len(op.results) < 2:
            return None
        payload = edits.without_dead_ops(replace(op.regions[0], returns=without(op.regions[0].returns, [index])))
        narrower = replace(structure.as_generic(op), regions=(payload,), results=without(op.results, [index]))
        return structure.without_operand(narrower, structure.input_count(op) + index)

    def rounding(self, op: Op) -> Rounding:
        if not structure.is_structured(op):
            return Rounding.APPROXIMATE
        kinds = {MODELS.named(inner.name).rounding(inner) for inner in _float_ops(op)} - {Rounding.NONE}
        if kinds and self.terms(op) > 1 and any(_accumulates(op, output) for output in range(len(op.results))):
            return Rounding.SUM
        return Rounding.APPROXIMATE if Rounding.APPROXIMATE in kinds else Rounding.ONCE if kinds else Rounding.NONE

    def has_absolute_error(self, op: Op) -> bool:
        if self.rounding(op) is not Rounding.APPROXIMATE or not structure.is_structured(op):
            return super().has_absolute_error(op)
        return any(MODELS.named(inner.name).has_absolute_error(inner) for inner in _float_ops(op))

    def only_converts(self, op: Op) -> bool:
        rounded = [inner for inner in _float_ops(op) if MODELS.named(inner.name).rounding(inner) is not Rounding.NONE]
        return all(MODELS.named(inner.name).only_converts(inner) for inner in rounded)

    def rounded_inside(self, op: Op) -> Sequence[Op]:
        if not structure.is_structured(op):
            return ()
        combiners = filter(None, (structure.combiner(op, output) for output in range(len(op.results))))
        last = {inner.id for found in combiners for inner in (found.op, found.product) if inner}
        floats = (inner for inner in _float_ops(op) if is_float(inner.result.type.element))
        rounded = [inner for inner in floats if MODELS.named(inner.name).rounding(inner) is not Rounding.NONE]
        is_alone = len(rounded) == 1 and rounded[0].result in op.regions[0].returns
        return [] if is_alone else [inner for inner in rounded if inner.id not in last]

    def payload_arguments(self, op: Op) -> Iterable[tuple[Value, Value]]:
        return zip(op.operands, op.regions[0].arguments) if structure.is_structured(op) else ()

    def dequantised(self, op: Op, position: int) -> Value | None:
        if not structure.is_structured(op):
            return None
        payload = op.regions[0]
        users = (inner for inner in payload.ops if payload.arguments[position] in inner.operands)
        return next((inner.result for inner in users if inner.name in _WIDENING_OPS), None)

    def with_factor(self, op: Op, position: int, factor: Value, ids: Iterator[int]) -> Op:
        scalar, payload, first = self.dequantised(op, position), op.regions[0], structure.input_count(op)
        assert scalar is not None
        raw, argument = (Value(next(ids), scalar.type) for _ in range(2))
        product = Op(next(ids), "arith.mulf", (raw, argument), (scalar,))
        payload = edits.rewrite_block(
            payload, lambda inner: [replace(inner, results=(raw,)), product] if scalar in inner.results else [inner]
        )
        payload = replace(payload, arguments=(*payload.arguments[:first], argument, *payload.arguments[first:]))
        operands, maps = (*op.operands[:first], factor, *op.operands[first:]), structure.maps(op)
        changes = {
            structure.MAPS: (*maps[:first], maps[position], *maps[first:]),
            SEGMENTS: (first + 1, len(op.operands) - first),
        }
        return replace(structure.as_generic(op), operands=operands, regions=(payload,)).with_attrs(**changes)

    def is_discontinuous(self, op: Op) -> bool:
        has_steps = any(_has_steps(inner) for region in op.regions for inner in region.walk())
        return has_steps or super().is_discontinuous(op)

    def terms(self, op: Op) -> int:
        maps = structure.maps(op)
        sizes = structure.loop_sizes(maps, [value.shape for value in op.operands])
        outputs = maps[structure.input_count(op) :]
        return max(math.prod(sizes[loop] for loop in structure.reduced_loops(map)) for map in outputs)

    def summands(self, op: Op, operands: Sequence[Array], outputs: Array) -> Summands | None:
        found, maps, first = structure.combiner(op, 0), structure.maps(op), structure.input_count(op)
        if not found or found.op.name != "arith.addf" or len(operands) != len(op.operands):
            return None
        sources = [_inputs_behind(op, value) for value in (found.product.operands if found.product else [found.term])]
        if not all(sources):
            return None
        sizes, reduced = structure.loop_sizes(maps, [a.shape for a in operands]), structure.reduced_loops(maps[first])
        steps = np.indices([sizes[loop] for loop in reduced]).reshape(len(reduced), -1)
        places = np.unravel_index(outputs, operands[first].shape or (1,))
        loops = dict(zip(structure.map_loops(maps[first]), (place[:, None] for place in places))) | dict(
            zip(reduced, steps)
        )
        position, shape = [loops[loop] for loop in range(len(sizes))], (len(outputs), steps.shape[1])
        read = [[np.broadcast_to(operands[i][tuple(maps[i](position))], shape) for i in group] for group in sources]
        factors = [parts[0] if len(parts) == 1 else wide(parts[0]) * wide(parts[1]) for parts in read]
        return Summands(factors, operands[first].reshape(-1)[outputs])


def _float_ops(op: Op) -> list[Op]:
    inside = op.regions[0].walk()
    return [inner for inner in inside if inner.results and is_inexact(inner.result.type.element) and not inner.regions]


def _has_steps(op: Op) -> bool:
    quantises = op.name == "arith.truncf" and is_mx(op.result.type.element)
    return quantises or MODELS.named(op.name).has_steps or op.name.startswith("arith.fpto")


def _accumulates(op: Op, output: int) -> bool:
    """Says whether an output rounds again and again, unlike a maximum."""
    if found := structure.combiner(op, output):
        return found.op.name in ("arith.addf", "arith.mulf")
    carried = {structure.accumulator(op, output)}
    for inner in op.regions[0].ops:
        if carried.intersection(inner.operands_and_captures):
            if inner in _float_ops(op) and MODELS.named(inner.name).rounding(inner) is not Rounding.NONE:
                return True
            carried.update(inner.results)
    return False


def _inputs_behind(op: Op, value: Value) -> list[int]:
    """Gives the position of the operand that a scalar is read from, perhaps widened, and that of its scale."""
    payload = op.regions[0]
    widened = {inner.result: inner.operands for inner in payload.ops if inner.name in _WIDENING_OPS}
    values = widened.get(value, (value,))
    return [payload.arguments.index(v) for v in values] if set(values) <= set(payload.arguments) else []


def _renumbered_index(gone: frozenset[int], op: Op) -> list[Op]:
    if op.name != structure.INDEX_OP:
        return [op]
    if op["dim"] in gone:
        return [scalars.constant(0, op.result, op.id)]
    return [op.with_attrs(dim=renumbered([op["dim"]], gone)[0])]


def _with_window(op: Op) -> Op:
    """Brings the map of a convolution's or a pool's input in line with its strides and dilations."""
    image, *others = structure.maps(op)
    count, results = image.dimensions, list(image.results)
    spatial = [axis for axis, expression in enumerate(results) if len(affine.used_in(expression)) == 2]
    for axis, stride, dilation in zip(spatial, *(op.get(name, [1] * len(spatial)) for name in _WINDOW)):
        steps = {
            loop: dilation if loop in op[structure.REDUCTIONS] else stride for loop in affine.used_in(results[axis])
        }
        results[axis] = affine.spelled([steps.get(loop, 0) for loop in range(count)])
    return op.with_attrs(**{structure.MAPS: (replace(image, results=tuple(results)), *others)})


def _plainer(expression: str, count: int) -> Iterator[str]:
    used = affine.used_in(expression)
    if affine.plain(expression) is not None:
        return
    yield from (f"d{loop}" for loop in used)
    if (form := affine.linear(expression, count)) is None:
        return
    factors, constant = form
    if constant:
        yield affine.spelled(factors)
    for loop in used:
        for factor in steps_toward(factors[loop], 1):
            yield affine.spelled((*factors[:loop], factor, *factors[loop + 1 :]), constant)


def _expression_cost(expression: str, count: int) -> int:
    if (form := affine.linear(expression, count)) is None:
        return 1 << 20
    return max(sum(map(abs, form[0])) - 1, 0) + abs(form[1]) + sum(factor < 0 for factor in form[0])


def _rising(map: AffineMap) -> tuple[int, ...]:
    return tuple(sorted(range(len(map.results)), key=lambda axis: affine.used_in(map.results[axis])))


def _disorder(map: AffineMap) -> int:
    return disorder(_rising(map))


@MODELS.register("linalg", "index")
@MODELS.register("affine", "apply min max linearize_index delinearize_index")
@MODELS.register("cf", "assert")
class OnIndices(Exact):
    """Has no tensors."""


@MODELS.register("linalg", "softmax", is_composite=True)
class Softmax(Configurable):
    """Normalises exponentials along one axis."""

    rounds = Rounding.SUM
    names_axes = {"dimension": 0}

    def constrain(self, op: Op, s: OpConstraints) -> None:
        s.same_shape(*op.operands, *op.results)
        s.keep(dims(op.operands[0])[op["dimension"]])

    def terms(self, op: Op) -> int:
        return int(op.operands[0].shape[op["dimension"]])


@MODELS.register("linalg", "pack unpack")
class Pack(Exact):
    """Cuts a tensor into tiles, or joins them."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        if DYNAMIC in op["static_inner_tiles"] or not op.results:
            s.pin_everything()
            return
        s.same_shape(op.operands[1], op.result)
        plain, packed = op.operands[:2] if op.name == "linalg.pack" else op.operands[1::-1]
        s.keep(*dims(plain), *dims(packed))
        tiles = dict(zip(op["inner_dims_pos"], dims(packed)[plain.rank :]))
        for index, tile in enumerate(tiles.values()):
            s.mirror("static_inner_tiles", index, tile)
        has_padding = op.name == "linalg.unpack" or bool(segments(op)[2])
        for axis, outer in zip(op.get("outer_dims_perm") or range(plain.rank), dims(packed)):
            if axis not in tiles:
                s.equal(outer, dims(plain)[axis])
            elif has_padding:
                s.derive(outer, lambda size, tile: -(-size // tile), dims(plain)[axis], tiles[axis])
            else:
                s.product([dims(plain)[axis]], [outer, tiles[axis]])
