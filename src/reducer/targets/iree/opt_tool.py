"""iree-opt as the parser, the verifier and the printer of its own release's text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from reducer.ir.mlir import InvalidModule
from reducer.languages.linalg import renamed_ops
from reducer.lazy import cached_property
from reducer.runtime import process
from reducer.runtime.attempt import Attempt
from reducer.runtime.workspace import Workspace

#: Weights are taken out before the tool sees a module, so even a whole model takes seconds.
_SECONDS = 600
#: The file's name, as locations have it. MLIR's bindings call the text that they parse "-".
_INPUT = "./-"
GENERIC_FORM = (
    "--mlir-print-op-generic",
    "--mlir-print-local-scope",
)
_WITH_LOCATIONS_AND_NUMBERS = (
    "--mlir-print-debuginfo",
    # Releases differ in how they pack booleans into hexadecimal text.
    "--mlir-print-elementsattrs-with-hex-if-larger=-1",
)


@dataclass(frozen=True)
class IreeOpt:
    """One installation's iree-opt. It is an `OptTool`."""

    path: Path
    workspace: Workspace = field(compare=False)
    env: Mapping[str, str] = field(compare=False)

    def generic_form(self, text: str | bytes) -> str:
        """Parses and verifies text or bytecode, and prints it in the generic form. Raises `InvalidModule`."""
        generic = self._printed(text, *GENERIC_FORM, *_WITH_LOCATIONS_AND_NUMBERS).replace(f'"{_INPUT}":', '"-":')
        return renamed_ops.with_current_names(generic) if self._has_older_names else generic

    def custom_form(self, text: str) -> str:
        """Parses and verifies text, and prints it in the custom form. Raises `InvalidModule`."""
        return self._printed(text).rstrip() + "\n"

    @cached_property
    def _has_older_names(self) -> bool:
        listed = process.run(self.workspace, [self.path, "--show-dialects"], Attempt(_SECONDS), self.env)
        return renamed_ops.DIALECT not in listed.output

    def _printed(self, source: str | bytes, *flags: str) -> str:
        if isinstance(source, str):
            source = (renamed_ops.with_older_names(source) if self._has_older_names else source).encode()
        with self.workspace.subfolder() as folder:
            (folder / _INPUT).write_bytes(source)
            command = [self.path, _INPUT, "--mlir-disable-threading", *flags, "-o", "printed.mlir"]
            done = process.run(self.workspace, command, Attempt(_SECONDS), self.env, folder)
            if done.status == 0:
                return (folder / "printed.mlir").read_text("utf-8")
        if error := re.search(rf"(?m)^(?:{re.escape(_INPUT)}(:\d+:\d+)|.*?): error: (.*)", done.output):
            raise InvalidModule(error[2], f'"-"{error[1]}' if error[1] else "")
        raise InvalidModule(f"iree-opt gave no answer: {done.output.strip()[:300]}")
