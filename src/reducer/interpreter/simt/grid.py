"""The threads of a launch: their workgroups, waves and lanes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from reducer.ir import Array
from reducer.lazy import cached_property

Extent = tuple[int, ...]
#: So many threads run at once. More no longer save time, and their vectors leave the cache.
_MOST_THREADS = 1 << 13


@dataclass(frozen=True, eq=False)
class Grid:
    """Some workgroups of a launch. Each is padded to whole waves, with threads that never run."""

    workgroup_count: Extent = (1, 1, 1)
    workgroup_size: Extent = (1, 1, 1)
    wave_size: int = 1
    #: The numbers of its workgroups, where x changes fastest.
    workgroups: Array = field(default_factory=lambda: np.zeros(1, np.int64))

    def batches(self, workgroups: Array) -> Iterator["Grid"]:
        """Splits workgroups into grids that run one after another."""
        step = max(_MOST_THREADS // self.padded_size, 1)
        for start in range(0, len(workgroups), step):
            yield Grid(self.workgroup_count, self.workgroup_size, self.wave_size, workgroups[start : start + step])

    @property
    def padded_size(self) -> int:
        """The threads of one workgroup, with its padding."""
        return -(-math.prod(self.workgroup_size) // self.wave_size) * self.wave_size

    @cached_property
    def threads(self) -> Array:
        """Each thread's position on the threads' axis."""
        return np.arange(len(self.workgroups) * self.padded_size)

    @cached_property
    def workgroup_position(self) -> Array:
        """Each thread's position in `workgroups`."""
        return self.threads // self.padded_size

    @cached_property
    def flat_thread_id(self) -> Array:
        """Each thread's number in its workgroup."""
        return self.threads % self.padded_size

    @cached_property
    def lane(self) -> Array:
        """Each thread's number in its wave."""
        return self.threads % self.wave_size

    @cached_property
    def wave(self) -> Array:
        """The number of each thread's wave in its workgroup."""
        return self.flat_thread_id // self.wave_size

    @cached_property
    def launched(self) -> Array:
        """Which threads are no padding."""
        return self.flat_thread_id < math.prod(self.workgroup_size)

    def thread_id(self, axis: int) -> Array:
        """Gives each thread's position in its workgroup along x, y or z."""
        return _coordinate(self.flat_thread_id, self.workgroup_size, axis)

    def workgroup_id(self, axis: int) -> Array:
        """Gives the position of each thread's workgroup along x, y or z."""
        numbers = self.workgroups[self.workgroup_position] if len(self.workgroups) > 1 else self.workgroups
        return _coordinate(numbers, self.workgroup_count, axis)

    def by_wave(self, array: Array) -> Array:
        """Splits the threads' axis into waves and lanes."""
        return np.broadcast_to(array, (len(self.threads), *array.shape[1:])).reshape(
            -1, self.wave_size, *array.shape[1:]
        )

    def in_any_lane(self, mask: Array) -> Array:
        """Widens a mask to whole waves."""
        return np.repeat(self.by_wave(mask).any(1), self.wave_size)

    def from_lane(self, array: Array, lanes: Array) -> Array:
        """Gives each thread the value of a lane of its own wave."""
        return array if len(array) == 1 else array[self.threads - self.lane + lanes % self.wave_size]


def _coordinate(numbers: Array, extent: Extent, axis: int) -> Array:
    return numbers // math.prod(extent[:axis]) % extent[axis] if extent[axis] > 1 else np.zeros(1, np.int64)
