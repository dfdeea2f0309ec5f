"""The shell commands that show a failure. A target spells them, and a bundle renders them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from reducer.ir import Data


@dataclass(frozen=True)
class Commands:
    """Lines of POSIX shell. They run in the bundle's folder, and may use `$work` and the functions of repro.sh."""

    #: What comes before the command that should fail, the command, and what comes after it.
    before: Sequence[str]
    command: str
    after: Sequence[str] = ()
    #: For a mismatch: the files that the command writes, as arguments of compare.py. None where it compares them
    #: itself. Python is looked for beside the tool `python_beside`.
    results: str | None = None
    python_beside: str = "python3"
    #: A condition that holds if the command has failed in the right phase.
    is_in_phase: str | None = None
    #: The commands for the issue text, and whether they need more of the bundle than repro.mlir.
    pasteable: str = "sh repro.sh"
    needs_attachment: bool = True
    #: More files for the bundle, by their relative paths. An array is written as .npy, or else as its raw bytes.
    files: Mapping[str, str | Data] = field(default_factory=dict)
    #: The same with placeholders, if these lines hold a command of the user's.
    published: "Commands | None" = None
