"""Implements the ops that build and rearrange vectors, in the vector dialect and in LLVM's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from reducer.interpreter.arithmetic import element_of
from reducer.interpreter.simt.attributes import integers
from reducer.interpreter.simt.machine import ThreadMachine, implementation
from reducer.interpreter.simt.values import bitcast, for_as_many_threads, static_shape, uniform, with_rank
from reducer.interpreter.values import stored
from reducer.ir import Array, Op
from reducer.languages.linalg.operands import DYNAMIC


@implementation("vector", "broadcast splat")
def _broadcast(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    source, shape = operands[0], static_shape(op.result)
    padded = source.reshape(len(source), *[1] * (len(shape) + 1 - source.ndim), *source.shape[1:])
    return np.broadcast_to(padded, (len(source), *shape))


@implementation("vector", "shape_cast")
def _shape_cast(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return operands[0].reshape(len(operands[0]), *static_shape(op.result))


@implementation("vector", "bitcast")
@implementation("llvm", "bitcast")
def _bitcast(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    if op.operands[0].type == op.result.type:
        return operands[0]
    return bitcast(operands[0], element_of(op.operands[0]), element_of(op.result), static_shape(op.result))


@implementation("vector", "transpose")
def _transpose(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return operands[0].transpose(0, *(axis + 1 for axis in op["permutation"]))


def _place(vector: Array, op: Op, dynamic: Sequence[Array]) -> tuple[Any, ...]:
    """Indexes each thread's vector. A position out of range gives poison, so any element will do."""
    given = iter(dynamic)
    if "static_position" in op.attrs:
        dynamic = [next(given) if entry == DYNAMIC else uniform(entry) for entry in op["static_position"]]
    if all(len(index) == 1 for index in dynamic):
        return slice(None), *(int(index[0]) % size for index, size in zip(dynamic, vector.shape[1:]))
    return np.arange(len(vector)), *(index % size for index, size in zip(dynamic, vector.shape[1:]))


@implementation("vector", "extract extractelement")
@implementation("llvm", "extractelement")
def _extract(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    vector = for_as_many_threads(*operands)[0]
    return np.asarray(vector[_place(vector, op, operands[1:])]).reshape(len(vector), *static_shape(op.result))


@implementation("vector", "insert insertelement")
@implementation("llvm", "insertelement")
def _insert(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    first, second = for_as_many_threads(*operands)[:2]
    vector, part = (first, second) if op.name.startswith("llvm") else (second, first)
    result, place = vector.copy(), _place(vector, op, operands[2:])
    result[place] = part.reshape(len(part), *vector.shape[len(place) :])
    return result


@implementation("vector", "extract_strided_slice")
def _extract_slice(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    parts = (slice(start, start + size) for start, size in zip(integers(op, "offsets"), integers(op, "sizes")))
    return operands[0][(slice(None), *parts)]


@implementation("vector", "insert_strided_slice")
def _insert_slice(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    part, whole = for_as_many_threads(*operands)
    sizes, result = (*[1] * (whole.ndim - part.ndim), *part.shape[1:]), whole.copy()
    parts = (slice(start, start + size) for start, size in zip(integers(op, "offsets"), sizes))
    result[(slice(None), *parts)] = part.reshape(len(part), *sizes)
    return result


@implementation("vector", "shuffle")
@implementation("llvm", "shufflevector")
def _shuffle(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    both = np.concatenate([with_rank(vector, 2) for vector in for_as_many_threads(*operands)], axis=1)
    return both[:, list(integers(op, "mask"))]


@implementation("vector", "from_elements")
def _from_elements(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return np.stack(for_as_many_threads(*operands), axis=1).reshape(-1, *static_shape(op.result))


@implementation("vector", "to_elements")
def _to_elements(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> list[Array]:
    return list(operands[0].reshape(len(operands[0]), -1).T)


@implementation("vector", "interleave")
def _interleave(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return np.stack(for_as_many_threads(*operands), axis=-1).reshape(-1, *static_shape(op.result))


@implementation("vector", "deinterleave")
def _deinterleave(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> list[Array]:
    return [operands[0][..., 0::2], operands[0][..., 1::2]]


@implementation("vector", "step")
@implementation("llvm", "intr.stepvector")
def _step(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return stored(np.arange(math.prod(static_shape(op.result))), element_of(op.result))[None]


@implementation("vector", "create_mask constant_mask")
def _mask(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    shape, limits = static_shape(op.result), operands or list(map(uniform, integers(op, "mask_dim_sizes")))
    result = np.ones((1, *shape), bool)
    for index, limit in zip(np.indices(shape, sparse=True) or [0], limits):
        result = result & (index < with_rank(limit, result.ndim))
    return result
