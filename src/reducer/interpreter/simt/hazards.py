"""Watches a run for what hardware shows only by luck: races, unwritten memory, stray accesses and stranded barriers."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from reducer.interpreter.simt.grid import Grid
from reducer.ir import Array
from reducer.runtime.outcome import Hazard

#: The fields of a stamp, from its lowest bits: the wave, the barriers that it has passed, and the workgroup.
_EPOCH_SHIFT, _WORKGROUP_SHIFT = 8, 32


class Wave(NamedTuple):
    """One wave of a launch."""

    workgroup: int
    number: int

    @classmethod
    def of(cls, stamp: int) -> "Wave":
        """Reads a stamp."""
        return cls(int(stamp) >> _WORKGROUP_SHIFT, int(stamp) % (1 << _EPOCH_SHIFT))

    def __str__(self) -> str:
        return f"wave {self.number} of workgroup {self.workgroup}"


class Conflict(NamedTuple):
    """Two waves at one address with no barrier between them, where one of them changes it."""

    description: str
    #: Which of the program's launches it is in.
    launch: int
    wave: Wave
    other: Wave


class Schedule(NamedTuple):
    """Runs one wave of each workgroup, or one workgroup of a launch, before or after all others."""

    is_first: bool
    wave: int | None = None
    launch: int | None = None
    workgroup: int | None = None


@dataclass
class Watch:
    """The terms of one run, and what has been seen in it. Both dictionaries go by the id of the op."""

    #: None runs all waves in lockstep.
    schedule: Schedule | None = None
    #: The ops to which unwritten memory holds other garbage than usual.
    with_other_garbage: Collection[int] = ()
    launches: int = 0
    conflicts: dict[int, Conflict] = field(default_factory=dict)
    unwritten_reads: dict[int, str] = field(default_factory=dict)
    #: The first access out of bounds, or barrier that not all reach.
    fault: Hazard | None = None
    #: Whether floats have been added atomically, so that the results rightly depend on the schedule.
    has_float_atomics: bool = False


def stamps(grid: Grid, epoch: int) -> Array:
    """Gives each thread the mark that its accesses leave."""
    return np.asarray(grid.workgroups[grid.workgroup_position] << _WORKGROUP_SHIFT | epoch << _EPOCH_SHIFT | grid.wave)


def _are_unordered(earlier: Array, later: Array) -> Array:
    """Says which accesses are of different waves, with no barrier of their workgroup between them."""
    difference = earlier ^ later
    is_same_epoch = (difference > 0) & (difference < 1 << _EPOCH_SHIFT)
    return np.asarray(is_same_epoch | (difference >= 1 << _WORKGROUP_SHIFT))


class Shadow:
    """Remembers, for one launch, who has last written and read each part of a buffer."""

    def __init__(self, size: int, unit: int) -> None:
        self._unit = unit
        # -1 is nobody, and is ordered with all. A second reader is kept so that a wave cannot hide another's read.
        self._writer, self._reader, self._other_reader = (np.full(size // unit, -1, np.int64) for _ in range(3))

    def _cells(self, addresses: Array, unit: int) -> Array:
        if unit < self._unit:
            stamped = (self._writer, self._reader, self._other_reader)
            self._writer, self._reader, self._other_reader = (np.repeat(one, self._unit // unit) for one in stamped)
            self._unit = unit
        return np.asarray(addresses[:, None] // self._unit + np.arange(unit // self._unit))

    def read(self, addresses: Array, unit: int, stamps: Array) -> tuple[int, int] | None:
        """Notes reads of `unit` bytes each. Gives the position of one that conflicts, and the other's stamp."""
        cells = self._cells(addresses, unit)
        own, before = np.broadcast_to(stamps[:, None], cells.shape), self._reader[cells]
        self._reader[cells] = own
        after = self._reader[cells]
        for hidden, is_hidden in ((before, _are_unordered(before, after)), (own, own != after)):
            self._other_reader[cells[is_hidden]] = hidden[is_hidden]
        return _first(self._writer[cells], own)

    def write(self, addresses: Array, unit: int, stamps: Array, changes: Array) -> tuple[int, int] | None:
        """Notes writes, as `read` does. One that leaves the value as it is conflicts with nothing."""
        cells = self._cells(addresses, unit)
        own = np.broadcast_to(stamps[:, None], cells.shape)
        earlier = [stamped[cells] for stamped in (self._writer, self._reader, self._other_reader)]
        self._writer[cells] = own
        return next(filter(None, (_first(others, own, changes[:, None]) for others in earlier)), None)

    def overwritten(self, addresses: Array, unit: int, stamps: Array, is_lost: Array) -> tuple[int, int] | None:
        """Finds a write that has lost to another wave's in the same op."""
        return _first(self._writer[self._cells(addresses, unit)], stamps[:, None], is_lost[:, None])


def _first(others: Array, own: Array, counts: Array | bool = True) -> tuple[int, int] | None:
    conflicts = _are_unordered(others, own) & counts
    if not conflicts.any():
        return None
    position, cell = np.argwhere(conflicts)[0]
    return int(position), int(others[position, cell])
