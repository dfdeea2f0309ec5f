"""The kinds of failure. Their values are part of the interface."""

from enum import StrEnum


class FailureKind(StrEnum):
    """How a module fails. A crash is death by signal."""

    MISMATCH = "mismatch"
    COMPILE_ERROR = "compile-error"
    COMPILE_CRASH = "compile-crash"
    RUN_ERROR = "run-error"
    RUN_CRASH = "run-crash"
    HANG = "hang"
    #: It holds more than `--max-memory`.
    OUT_OF_MEMORY = "out-of-memory"
    #: The user's `--test` says so.
    TEST = "test"

    @property
    def is_runaway(self) -> bool:
        """Whether the tool had to be stopped, so that each sight of the failure is costly."""
        return self in (FailureKind.HANG, FailureKind.OUT_OF_MEMORY)
