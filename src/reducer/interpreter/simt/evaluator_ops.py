"""Lends the threads the evaluator's ops.

An op on scalars or vectors runs once, with the threads as one more axis. An op on tensors or memrefs runs once for
each set of threads that have the same operands.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from reducer.interpreter import machine as evaluator
from reducer.interpreter.simt import elements
from reducer.interpreter.simt.attributes import literal
from reducer.interpreter.simt.machine import ThreadMachine, implementation, implementation_of_all
from reducer.interpreter.simt.values import (
    MemRef,
    Tensors,
    aligned,
    differs_in_bits,
    garbage,
    merged,
    of_thread,
)
from reducer.interpreter.values import CannotEvaluate, Cause, Tensor, layout_of
from reducer.ir import Array, Block, Function, Module, Op, Value
from reducer.ir.types import ELEMENTS
from reducer.languages.linalg import structure
from reducer.languages.linalg.language import Linalg
from reducer.languages.linalg.operands import SEGMENTS

#: How many of its last operands an op on memrefs writes, where its attributes do not say so and it is not one.
_OUTPUT_COUNTS = {"topk": 2, "scan": 2, "fft": 2, "arg_compare": 2, "online_attention": 3}


def is_tensor(value: Value) -> bool:
    """Says whether a value is a tensor, with or without an encoding."""
    return value.type.is_tensor or value.type.element.startswith("tensor<")


@cache
def _empty_module() -> Module:
    return Module(Function("", Block((), (), ())), language=Linalg())


def _evaluated(machine: ThreadMachine, op: Op, values: dict[int, Tensor]) -> list[Array]:
    inner = evaluator.Machine(_empty_module(), machine.run.attempt)
    inner.values = values
    return [_plain(result) for result in inner.run(Block((), (op,), op.results), ())]


def _plain(result: Tensor) -> Array:
    if result.poison is None:
        return result.array
    return np.where(result.causes == Cause.UNWRITTEN, garbage((), ELEMENTS[result.array.dtype]), result.array)


@implementation_of_all(r"(arith|math|complex|affine|tensor|linalg|iree_linalg_ext|bufferization|iree_tensor_ext)\..*")
@implementation("flow", "tensor.bitcast tensor.reshape")
def evaluate(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    """Runs one of the evaluator's ops."""
    if op.regions or any(map(is_tensor, op.results)) or not all(isinstance(o, np.ndarray) for o in operands):
        return for_each_distinct(machine, op)
    arrays = aligned(*operands) if operands else []
    results = _evaluated(machine, op, {value.id: Tensor(array) for value, array in zip(op.operands, arrays)})
    return [np.atleast_1d(result) for result in results]


def distinct_threads(machine: ThreadMachine, values: Sequence[Any]) -> tuple[Array, Array]:
    """Picks a running thread for each combination of values, and gives each thread the position of its own."""
    running = np.flatnonzero(machine.active)
    varying = [array for array in (v.which if isinstance(v, Tensors) else v for v in values) if len(array) > 1]
    if not varying:
        return running[:1], np.zeros(1, np.int64)
    rows = np.hstack(
        [np.ascontiguousarray(array[running]).reshape(len(running), -1).view(np.uint8) for array in varying]
    )
    _, firsts, inverse = np.unique(rows.view(f"V{rows.shape[1]}").ravel(), return_index=True, return_inverse=True)
    which = np.zeros(len(machine.active), np.int64)
    which[running] = inverse
    return running[firsts], which if len(firsts) > 1 else which[:1]


def for_each_distinct(machine: ThreadMachine, op: Op) -> list[Any]:
    """Runs an op for each distinct thread. All threads read their memrefs before any writes, as in lockstep."""
    used = op.operands_and_captures
    given = {
        value.id: elements.contents(machine, held) if isinstance(held, MemRef) else held
        for value, held in zip(used, machine.read(used))
    }
    outputs = () if op.results else _outputs(op)
    op = replace(op, results=op.results or tuple(Value(-2 - i, value.type) for i, value in enumerate(outputs)))
    threads, which = distinct_threads(machine, list(given.values()))
    rows = [_evaluated(machine, op, {id: _own(held, thread) for id, held in given.items()}) for thread in threads]
    results = [Tensors(column, which) for column in zip(*rows)]
    for output, result in zip(outputs, results):
        # A thread may write only a few elements of a view that it shares.
        changes = [differs_in_bits(new, given[output.id].of(thread)) for new, thread in zip(result.distinct, threads)]
        elements.fill(machine, machine.values[output.id], result, Tensors(changes, which))
    return [] if outputs else [held if is_tensor(value) else held.stacked() for value, held in zip(op.results, results)]


def _own(held: Any, thread: int) -> Tensor:
    return Tensor(held.of(thread) if isinstance(held, Tensors) else of_thread(held, thread))


def _outputs(op: Op) -> Sequence[Value]:
    if structure.is_structured(op):
        return op.operands[structure.input_count(op) :]
    name = op.name.partition(".")[2]
    if name in ("pack", "unpack", "im2col"):
        return op.operands[1:2]
    if len(op.get(SEGMENTS, ())) == 2:
        return op.operands[op[SEGMENTS][0] :]
    if not op.operands or not op.operands[-1].type.element.startswith("memref<"):
        raise CannotEvaluate(f"it has no {op.name}")
    return op.operands[-_OUTPUT_COUNTS.get(name, 1) :]


@implementation("arith", "constant")
def _constant(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    array = literal(op["value"], layout_of(op.result.type))
    return Tensors([array]) if is_tensor(op.result) else array[None]


@implementation("ub", "poison")
def _poison(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    sizes, element = layout_of(op.result.type)
    array = garbage(tuple(size or 0 for size in sizes), element)
    return Tensors([array]) if is_tensor(op.result) else array[None]


@implementation("arith", "select")
@implementation("llvm", "select")
def _select(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    condition, first, second = operands
    if isinstance(condition, Tensors):
        return for_each_distinct(machine, op)
    if condition.size == 1:
        return first if condition.item() else second
    return merged(condition, first, second)


@implementation("util", "assume.int optimization_barrier")
@implementation("iree_codegen", "index_hint")
@implementation("iree_tensor_ext", "dispatch.workload.ordinal")
@implementation("iree_vector_ext", "to_layout")
@implementation("flow", "dispatch.tie_shape")
@implementation("memref", "assume_alignment cast memory_space_cast")
@implementation("iree_gpu", "buffer_resource_cast")
def handed_on(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    """Gives the first operands as the results."""
    return list(operands[: len(op.results)])
