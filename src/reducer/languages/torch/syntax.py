"""What the torch dialect and torch-onnx spell alike."""

from typing import Any

from reducer.ir import Block
from reducer.ir.graph import OMITTED
from reducer.ir.printer import NO_OWNER
from reducer.languages.dialect_types import signed
from reducer.languages.functions import FunctionPrinter, FunctionReader

LITERAL_OP = "torch.vtensor.literal"
NONE_OP = "torch.constant.none"


class TorchReader(FunctionReader):
    """Reads `none` as an omitted operand."""

    constant_ops: tuple[str, ...] = (LITERAL_OP,)

    def absorb(self, operation: Any) -> bool:
        if operation.name != NONE_OP:
            return False
        self.values[operation.results[0]] = OMITTED
        return True


class TorchPrinter(FunctionPrinter):
    """Writes one `none` for each function that needs it, and integers with their sign."""

    def prologue(self, body: Block) -> None:
        if any(OMITTED in op.operands for op in body.walk()):
            self.start_op(f'%none = "{NONE_OP}"() : () -> !torch.none', NO_OWNER)

    def element(self, element: str) -> str:
        # A global holds a builtin tensor.
        return signed(element) if self._depth else element
