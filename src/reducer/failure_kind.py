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
    #: The user's `--test` says so.
    TEST = "test"
