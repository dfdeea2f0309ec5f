"""The onnx package's own node tests, through import, our IR, export and onnxruntime.

Run as a module, this tries them all and lists those that do not come through.
"""

import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from reducer.ir.printer import printed
from reducer.languages.onnx import export
from reducer.runtime.workspace import Workspace
from support.onnx_models import imported, loaded


def node_tests():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sorted(collect_testcases(None), key=lambda test: test.name)


def _plain(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _assert_gives_the_outputs(model, test):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    inputs, outputs = ([_plain(value) for value in side] for side in test.data_sets[0])
    inputs = [np.asarray(value) if isinstance(value, np.generic) else value for value in inputs]
    names = [argument.name for argument in onnx.load_from_string(model).graph.input]
    for actual, expected in zip(session.run(None, dict(zip(names, inputs))), outputs, strict=True):
        for a, e in zip(actual, expected, strict=True) if isinstance(expected, list) else [(actual, expected)]:
            assert np.shape(a) == np.shape(e)
            np.testing.assert_allclose(a, e, rtol=test.rtol, atol=test.atol)


def outcome(test, warm):
    """ "out of scope" where the importer or onnxruntime cannot do it themselves; "passes"; or what went wrong."""
    try:
        _assert_gives_the_outputs(test.model.SerializeToString(), test)
        text = imported(onnx.shape_inference.infer_shapes(test.model, data_prop=True))
    except Exception:
        return "out of scope"
    try:
        with tempfile.TemporaryDirectory() as folder:
            export.save(loaded(printed(loaded(text, warm)).text, warm), path := Path(folder, "model.onnx"), typed=False)
            _assert_gives_the_outputs(path.read_bytes(), test)
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
    return "passes"


if __name__ == "__main__":
    with Workspace() as workspace:
        outcomes = {test.name: outcome(test, workspace) for test in node_tests()}
    counts = Counter(outcomes.values())
    print(*(f"{name}: {text}" for name, text in outcomes.items() if text not in ("passes", "out of scope")), sep="\n")
    print(f"{counts['passes']} of {len(outcomes) - counts['out of scope']} come through; {len(outcomes)} in all")
