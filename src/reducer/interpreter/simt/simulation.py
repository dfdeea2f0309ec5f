"""Calls a program, and finds out whether its results depend on the order of waves or on unwritten memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from reducer.interpreter import program as _evaluator_ops  # noqa: F401
from reducer.interpreter.simt import (
    amd,  # noqa: F401
    matrices,  # noqa: F401
    nvidia,  # noqa: F401
    resources,
    spirv,  # noqa: F401
    stream,  # noqa: F401
    transfers,  # noqa: F401
    vectors,  # noqa: F401
)
from reducer.interpreter.simt.functions import Call
from reducer.interpreter.simt.grid import Grid
from reducer.interpreter.simt.hazards import Schedule, Watch
from reducer.interpreter.simt.machine import Interface, Run, ThreadMachine
from reducer.interpreter.simt.memory import OTHER_GARBAGE
from reducer.interpreter.simt.reader import members, symbols_of
from reducer.interpreter.simt.resources import BufferView
from reducer.interpreter.values import CannotEvaluate
from reducer.ir import Data, packing
from reducer.runtime.outcome import UNWRITTEN_READ, Hazard, Ran

Results = tuple[Data, ...]
#: So many waves, and so many loads, are tried by themselves. Each costs a run or two.
_MOST_SUSPECTS = 4
#: Stands for the host's reading of the results, among the ids of ops.
_RESULT_READ = -1


def call(state: Run, entry: str, inputs: Sequence[Data]) -> Results:
    """Calls a function of the program once. Raises `CannotEvaluate` or `OutOfTime`."""
    symbols = symbols_of(state.module)
    if entry not in symbols:
        raise CannotEvaluate(f"the compiled module has no function {entry}")
    host = ThreadMachine(state, symbols, Grid(), Interface())
    views = [
        BufferView(resources.holding(packing.to_bytes(data), f"argument {number}"), data.shape, data.element)
        for number, data in enumerate(inputs)
    ]
    if len(views) != len(symbols[entry].regions[0].arguments):
        raise CannotEvaluate(f"the compiled function {entry} takes other arguments")
    try:
        with np.errstate(all="ignore"):
            for op in members(state.module):
                if op.name == "util.initializer":
                    Call(host, op).run(())
            returned = Call(host, symbols[entry]).run(views)
    except (ValueError, LookupError, AttributeError, TypeError, StopIteration) as error:
        # Any release may have a form of a known op that is not known here.
        raise CannotEvaluate(f"it does not understand this form of an op: {error!r}") from error
    return tuple(_result(number, view, state.watch) for number, view in enumerate(returned))


def _result(number: int, view: BufferView, watch: Watch | None) -> Data:
    if not isinstance(view, BufferView):
        raise CannotEvaluate("only a function of tensors can be run")
    content, unwritten = resources.span(view.start, packing.byte_count(view.shape, view.element))
    if watch and unwritten.any():
        watch.unwritten_reads.setdefault(_RESULT_READ, f"byte {np.argmax(unwritten)} of result {number} is returned")
        if _RESULT_READ in watch.with_other_garbage:
            content = np.where(unwritten, np.uint8(OTHER_GARBAGE), content)
    if view.element == "i1":
        return Data((content != 0).reshape(view.shape))
    return Data(packing.from_bytes(content.copy(), view.shape, view.element))


def simulate(state: Run, entry: str, inputs: Sequence[Data]) -> Ran:
    """Runs a program with its waves in lockstep, and again in each way that could change its results.

    A conflict between waves, or a read of unwritten memory, is a hazard only if some run shows that it matters.
    """

    def run_with(watch: Watch) -> Results:
        return call(replace(state, watch=watch, globals={}, addressed=[]), entry, inputs)

    results = run_with(first := Watch())
    found = _race(first, results, run_with) or _unwritten_read(first, results, run_with)
    if found is None:
        return Ran(results, hazard=first.fault)
    hazard, other = found
    return Ran(other, hazard=first.fault or hazard, other_results=results)


def _schedules(watch: Watch) -> Iterator[Schedule]:
    for conflict in watch.conflicts.values():
        for is_first in (True, False):
            if conflict.wave.workgroup == conflict.other.workgroup:
                yield Schedule(is_first, wave=min(conflict.wave.number, conflict.other.number))
            else:
                yield Schedule(is_first, launch=conflict.launch, workgroup=conflict.wave.workgroup)


def _race(first: Watch, results: Results, run_with: Callable[[Watch], Results]) -> tuple[Hazard, Results] | None:
    if first.has_float_atomics:
        return None
    for schedule in list(dict.fromkeys(_schedules(first)))[: 2 * _MOST_SUSPECTS]:
        if (other := run_with(watch := Watch(schedule))) != results:
            conflict = next(iter((watch.conflicts or first.conflicts).values()))
            return Hazard("race", conflict.description), other
    return None


def _unwritten_read(
    first: Watch, results: Results, run_with: Callable[[Watch], Results]
) -> tuple[Hazard, Results] | None:
    suspects = list(first.unwritten_reads)
    if not suspects or (other := run_with(Watch(with_other_garbage=suspects))) == results:
        return None
    while len(suspects) > 1:
        half = suspects[: len(suspects) // 2]
        suspects = half if run_with(Watch(with_other_garbage=half)) != results else suspects[len(half) :]
    return Hazard(UNWRITTEN_READ, first.unwritten_reads[suspects[0]]), other
