"""The torch dialect. It has no op models, so its ops are cut but not resized."""

from reducer.ir.graph import Value
from reducer.ir.types import Form
from reducer.languages.base import Language
from reducer.languages.builders import Builders
from reducer.languages.op_model import ModelTable
from reducer.languages.torch.syntax import LITERAL_OP, TorchPrinter, TorchReader


class _Builders(Builders):
    """Builds torch.aten ops."""

    constant_op = LITERAL_OP
    negate_op = "torch.aten.neg"
    logical_not_op = "torch.aten.logical_not"
    bitwise_not_op = "torch.aten.bitwise_not"
    multiply_op = "torch.aten.mul.Tensor"

    def can_multiply(self, value: Value, in_region: bool) -> bool:
        return value.type.element in ("bf16", "f16", "f32", "f64")


class Torch(Language):
    """torch.aten ops on value tensors."""

    name = "torch"
    reader = TorchReader
    printer = TorchPrinter
    build = _Builders()
    models = ModelTable()
    tensor_form = Form.TORCH

    def recognises(self, code: str) -> bool:
        return "!torch." in code
