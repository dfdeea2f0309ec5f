"""MLIR's own parser and verifier."""

from typing import Any, NamedTuple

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


class InvalidModule(Exception):
    """MLIR does not parse or verify the text."""

    def __init__(self, message: str, location: str = "") -> None:
        super().__init__(message)
        self.location = location
