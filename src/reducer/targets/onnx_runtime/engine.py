"""Runs an ONNX model."""

import math
from typing import Any

import numpy as np
import onnx
import onnxruntime


def _exact_erf() -> Any:
    """Makes an Erf for the reference evaluator, whose own gives f32 whatever the type."""
    from onnx.reference.op_run import OpRun

    class Erf(OpRun):  # type: ignore[misc]
        op_domain = ""

        def _run(self, x: Any) -> tuple[Any]:
            return (np.vectorize(math.erf, otypes=[np.float64])(x).astype(x.dtype),)

    return Erf


class Engine:
    """Runs in a worker, on onnxruntime or on the reference evaluator."""

    def __init__(self, runtime: str) -> None:
        self.runtime = runtime

    def compile(self, path: str, inputs: list[Any]) -> Any:
        """Loads a model."""
        if self.runtime != "onnxruntime":
            from onnx.reference import ReferenceEvaluator

            return ReferenceEvaluator(onnx.load(path, format="protobuf"), new_ops=[_exact_erf()])
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def run(self, session: Any, inputs: list[Any]) -> list[Any]:
        """Runs a model."""
        feeds = {f"arg{index}": array for index, array in enumerate(inputs)}
        with np.errstate(all="ignore"):
            return list(session.run(None, feeds))

    def versions(self) -> dict[str, str]:
        """Gives the packages' versions."""
        return {
            "onnx": onnx.__version__,
            **({self.runtime: onnxruntime.__version__} if self.runtime == "onnxruntime" else {}),
        }
