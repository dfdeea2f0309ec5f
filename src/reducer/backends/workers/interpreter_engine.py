"""StableHLO's reference interpreter. The inputs are constants in the module, which carries every element type."""

from pathlib import Path
from typing import Any

import jaxlib
from jaxlib.mlir import passmanager
from jaxlib.mlir.dialects import stablehlo

from reducer.ir import dense
from reducer.ir.mlir import bindings


class Engine:
    def __init__(self) -> None:
        stablehlo.register_stablehlo_passes()

    def compile(self, path: str, inputs: list[Any]) -> Any:
        mlir, text = bindings(iree=False), Path(path).read_text(encoding="utf-8")
        module = mlir.parse(text)
        # The interpreter aborts on CHLO and on dynamic sizes.
        passes = ["func.func(chlo-legalize-to-stablehlo)"] * ("chlo." in text)
        passes += ["stablehlo-refine-shapes", "func.func(stablehlo-canonicalize-dynamism)"] * ("?" in text)
        passmanager.PassManager.parse(f"builtin.module({','.join(passes)})", mlir.context).run(module.operation)
        return module

    def run(self, module: Any, inputs: list[Any]) -> list[Any]:
        with module.context:
            return [dense.from_attribute(result).array for result in stablehlo.eval_module(module, [])]

    def describe(self) -> dict[str, str]:
        return {"jaxlib": jaxlib.__version__, "stablehlo": stablehlo.get_current_version()}
