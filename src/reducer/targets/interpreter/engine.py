"""StableHLO's reference interpreter. The inputs are constants in the module, which carries every element type."""

import io
from pathlib import Path
from typing import Any

import jaxlib
from jaxlib import _jax
from jaxlib.mlir import passmanager
from jaxlib.mlir.dialects import stablehlo

from reducer.ir import dense
from reducer.languages.bindings import bindings


class Engine:
    """Runs in a worker."""

    def __init__(self) -> None:
        stablehlo.register_stablehlo_passes()

    def compile(self, path: str, inputs: list[Any]) -> Any:
        """Parses a module, and lowers what the interpreter lacks."""
        mlir, text = bindings(iree=False), Path(path).read_text(encoding="utf-8")
        module = mlir.parse(text)
        # The interpreter aborts on dynamic sizes and on CHLO. Refining the sizes also checks an export's assertions.
        if "?" in text:
            module.operation.write_bytecode(bytecode := io.BytesIO())
            module = mlir.parse(_jax.mlir.refine_polymorphic_shapes(bytecode.getvalue(), validate_static_shapes=False))
        if "chlo." in text:
            lowering = "builtin.module(func.func(chlo-legalize-to-stablehlo))"
            passmanager.PassManager.parse(lowering, mlir.context).run(module.operation)
        return module

    def run(self, module: Any, inputs: list[Any]) -> list[Any]:
        """Interprets a module."""
        with module.context:
            return [dense.from_attribute(result).array for result in stablehlo.eval_module(module, [])]

    def versions(self) -> dict[str, str]:
        """Gives the package's version."""
        return {"jaxlib": jaxlib.__version__}
