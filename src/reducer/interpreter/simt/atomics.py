"""Atomic updates. They are ordered, so they are no races."""

from collections.abc import Callable

import numpy as np

from reducer.interpreter.simt import memory
from reducer.interpreter.simt.machine import ThreadMachine
from reducer.interpreter.simt.values import Pointer, merged
from reducer.interpreter.values import dtype_of
from reducer.ir import Array
from reducer.ir.types import is_float


def update(machine: ThreadMachine, pointer: Pointer, element: str, function: Callable[[Array], Array]) -> Array:
    """Replaces what each thread points at by a function of it, and gives what each has found there."""
    watch, found = machine.watch, None
    if watch and is_float(element):
        watch.has_float_atomics = True
    machine.watch = None
    for turn in memory.atomic_turns(machine, pointer):
        old = memory.load(machine, pointer, dtype_of(element), turn)
        memory.store(machine, pointer, function(old), turn)
        found = merged(turn, old, found)
    machine.watch = watch
    return np.asarray(found)
