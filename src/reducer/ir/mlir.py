"""MLIR's own parser and verifier."""

from pathlib import Path
from typing import Any, NamedTuple, Protocol

BYTECODE_MAGIC = b"ML\xefR"


class Bindings(NamedTuple):
    """One package's `ir` module, and a context of it."""

    ir: Any
    context: Any

    def parse(self, source: str | bytes) -> Any:
        """Parses and verifies a module. Raises `InvalidModule`."""
        try:
            return self.ir.Module.parse(source, self.context)
        except self.ir.MLIRError as error:
            first = error.error_diagnostics[0] if error.error_diagnostics else None
            raise InvalidModule(first.message if first else str(error), str(first.location) if first else "") from None


def builtin_bindings() -> Bindings:
    """Makes a context in which every dialect but the builtin one is opaque, so that no release's text is foreign."""
    from jaxlib.mlir import ir

    context = ir.Context()
    context.enable_multithreading(False)
    context.allow_unregistered_dialects = True
    return Bindings(ir, context)


class OptTool(Protocol):
    """The `opt` tool of a toolchain whose release is not that of our bindings."""

    @property
    def path(self) -> Path:
        """The place of its executable."""

    def generic_form(self, text: str | bytes) -> str:
        """Parses and verifies text or bytecode, and prints its generic form with no aliases. Raises `InvalidModule`."""

    def custom_form(self, text: str) -> str:
        """Parses and verifies text, and prints it in the custom form. Raises `InvalidModule`."""


class InvalidModule(Exception):
    """MLIR does not parse or verify the text."""

    def __init__(self, message: str, location: str = "") -> None:
        super().__init__(message)
        self.location = location
