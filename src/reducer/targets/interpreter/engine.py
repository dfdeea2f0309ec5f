"""StableHLO's reference interpreter. The inputs are constants in the module, which carries every element type."""

from pathlib import Path
from typing import Any

import jaxlib
from jaxlib.mlir import passmanager
from jaxlib.mlir.dialects import stablehlo

from reducer.ir import dense
from reducer.ir.mlir import bindings


class Engine:
    """Runs in a worker."""

    def __init__(self) -> None:
        stablehlo.register_stablehlo_passes()

    def compile(self, path: str, inputs: list[Any]) -> Any:
        """Parses a module, and lowers what the interpreter lacks."""
        mlir, text = bindings(iree=False), Path(path).read_text(encoding="utf-8")
        module = mlir.parse(text)
        # The interpreter aborts on CHLO and on dynamic sizes.
        passes = []
        if "chlo." in text:
            passes.append("func.func(chlo-legalize-to-stablehlo)")
        if "?" in text:
            passes += ["stablehlo-refine-shapes", "func.func(stablehlo-canonicalize-dynamism)"]
        passmanager.PassManager.parse(f"builtin.module({','.join(passes)})", mlir.context).run(module.operation)
        return module

    def run(self, module: Any, inputs: list[Any]) -> list[Any]:
        """Interprets a module."""
        with module.context:
            return [dense.from_attribute(result).array for result in stablehlo.eval_module(module, [])]

    def versions(self) -> dict[str, str]:
        """Gives the package's version."""
        return {"jaxlib": jaxlib.__version__}
