"""Whether a module is valid, and its normal form."""

from reducer.dialects import rule_for
from reducer.ir.graph import Module
from reducer.ir.mlir import InvalidModule
from reducer.ir.printer import printed

#: In the place of an op's id, for a module that MLIR rejects.
WHOLE_MODULE = -1


def is_onnx(module: Module) -> bool:
    return module.is_torch and any(op.name.startswith("onnx.") for op in module.walk())


def normalised(module: Module) -> Module:
    if not is_onnx(module):
        return module
    from reducer.dialects.onnx.operands import with_static_operands_inline

    return with_static_operands_inline(module)


def complaints(module: Module) -> dict[int, str]:
    """What is wrong, by the id of the op."""
    try:
        printed(module).outline  # noqa: B018
    except InvalidModule as error:
        return {WHOLE_MODULE: str(error)}
    return {op.id: found for op in module.walk() if (found := rule_for(op).complaint(op))}
