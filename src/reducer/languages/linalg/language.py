"""Upstream MLIR on tensors. It has no op models, so its ops are cut but not resized."""

import re

from reducer.ir.graph import Value
from reducer.ir.types import is_float
from reducer.languages.base import Language
from reducer.languages.builders import Builders
from reducer.languages.functions import FunctionReader
from reducer.languages.op_model import ModelTable


class _Reader(FunctionReader):
    """Knows arith's constant."""

    constant_ops = ("arith.constant",)


class _Builders(Builders):
    """Builds arith ops."""

    constant_op = "arith.constant"
    negate_op = "arith.negf"
    # The arith dialect has no `not`, and no negation of integers.
    logical_not_op = bitwise_not_op = ""
    multiply_op = "arith.mulf"

    def has_cheap_op(self, value: Value) -> bool:
        return is_float(value.type.element)


class Linalg(Language):
    """linalg, tensor, arith, math and TOSA."""

    name = "linalg"
    reader = _Reader
    build = _Builders()
    models = ModelTable()

    def recognises(self, code: str) -> bool:
        return re.search(r'[ "](linalg|tensor|arith|math|tosa|iree_linalg_ext|flow)\.\w', code) is not None
