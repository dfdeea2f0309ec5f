"""Whether a module is valid."""

from reducer.ir.graph import Module
from reducer.ir.mlir import InvalidModule
from reducer.ir.printer import printed

#: In the place of an op's id, for a module that MLIR rejects.
WHOLE_MODULE = -1


def verifier_errors(module: Module) -> dict[int, str]:
    """Asks MLIR and then each op's model what is wrong, and gives the messages by the id of the op."""
    try:
        printed(module).elided_assembly  # noqa: B018
    except InvalidModule as error:
        return {WHOLE_MODULE: str(error)}
    models = ((op, module.model(op)) for op in module.walk())
    return {
        op.id: found for op, model in models if (found := model.verifier_error(op) or model.operand_error(op, module))
    }


def stays_valid(edited: Module, original: Module) -> bool:
    """Says whether an edit has added no error. Real models have ops that shape inference frowns on."""
    return verifier_errors(edited).keys() <= verifier_errors(original).keys()
