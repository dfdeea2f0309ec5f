"""The ways a job ends without a result. Each carries its exit status."""


class ReducerError(Exception):
    """A cause that can be told to the user in one message."""

    exit_status = 70


class BadInput(ReducerError):
    """Bad usage, or input that cannot be read."""

    exit_status = 2


class NothingToReduce(ReducerError):
    """The module passes, or differs only by rounding or by behaviour that the spec leaves open."""

    exit_status = 3


class CannotJudge(ReducerError):
    """A device or a reference is missing here."""

    exit_status = 125


class Unsupported(CannotJudge):
    """The module has something that we cannot take apart."""


class Cancelled(Exception):
    """Nobody wants the answer any more. It ends one try, and never a job."""


class Interrupted(BaseException):
    """A signal has asked the program to stop. It takes the place of KeyboardInterrupt, which click would swallow."""
