"""What a target makes of the flags, the commands and the dumps of its own tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reducer.targets.transcript import Pasted, Transcript


@dataclass(frozen=True)
class RunFlags:
    """The user's run flags, and the inputs and expected results that were among them."""

    others: tuple[str, ...]
    inputs: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()


class CommandLine:
    """Reads one compiler's options. This one takes them as they are."""

    def device_run_flags(self, run_flags: Sequence[str]) -> tuple[str, ...]:
        """Picks those of another target's run flags that it needs to find a device."""
        return ()

    def split_run_flags(self, run_flags: Sequence[str]) -> RunFlags:
        """Takes out of the user's run flags those that hold for the original module only."""
        return RunFlags(tuple(run_flags))

    def own_flags(self, flags: Sequence[str]) -> tuple[str, ...]:
        """Brings the user's flags into the form in which they are dropped one by one."""
        return tuple(flags)

    def read_commands(self, transcript: Transcript) -> Pasted | None:
        """Reads a job from pasted commands, if they are its tools'."""
        return None

    def options_implied_by(self, text: str, target: str | None) -> Mapping[str, Any]:
        """Reads the options that a module states itself, as a dump does its target. Raises `BadInput`."""
        return {}

    def jax_platform(self, target: str) -> str | None:
        """Names the platform for which JAX should lower a function, unless that is the caller's own."""
        return None
