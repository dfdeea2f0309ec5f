"""Everything that a user can say about a job. The command line and the Python API both fill this in."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True, kw_only=True)
class Options:
    target: str | None = None
    chip: str | None = None
    device: str | None = None
    flags: tuple[str, ...] = ()
    run_flags: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    toolchain: Path | None = None
    runner: str | None = None
    test: str | None = None
    invert_test: bool = False

    reference: str = "auto"
    reference_flags: tuple[str, ...] = ()
    reference_toolchain: Path | None = None
    rtol: float | None = None
    atol: float | None = None
    match: str | None = None
    timeout: float | None = None

    function: str | None = None
    opset_version: int | None = None
    seed: int = 0

    keep_signature: bool = False
    passes: tuple[str, ...] = ()
    explain: bool = True
    max_time: float | None = None
    #: Speculation beyond this gains little: most tries are overtaken.
    jobs: int = field(default_factory=lambda: min(available_cores(), 8))
    resume: bool = False


#: These may change between a run and its resumption.
NOT_PART_OF_THE_SEARCH = ("explain", "max_time", "jobs", "resume")
