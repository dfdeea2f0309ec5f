"""The functions and calls of the func and util dialects, which every language uses."""

from typing import Any

from reducer.ir import Op, edits
from reducer.ir.graph import Attributes
from reducer.ir.op_model import OpModel
from reducer.ir.printer import Printer
from reducer.ir.reader import Reader
from reducer.ir.shape_relations import OpConstraints

CALL_OP, GLOBAL_OP = "func.call", "util.global"


class FunctionReader(Reader):
    """Reads util's functions and calls as func's."""

    function_ops = ("func.func", "util.func")

    def name_and_attrs(self, operation: Any) -> tuple[str, Attributes]:
        name, attrs = super().name_and_attrs(operation)
        has_initial_value = name == GLOBAL_OP and "initial_value" in attrs
        if has_initial_value and (data := self.data(operation.attributes["initial_value"])) is not None:
            attrs = {**attrs, "initial_value": data}
        return CALL_OP if name == "util.call" else name, attrs


class FunctionPrinter(Printer):
    """Writes functions in the func dialect."""

    function_op = "func.func"
    return_op = "func.return"


class Call(OpModel):
    """An op that stands for a function of the module."""

    callee_attribute = "callee"

    def constrain(self, op: Op, s: OpConstraints) -> None:
        if (function := edits.callee(s.module, op)) is None:
            s.pin_everything()
            return
        for pair in zip(op.operands + op.results, function.body.arguments + function.body.returns):
            s.same_shape(*pair)
