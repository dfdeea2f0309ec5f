"""ONNX models in onnx's own text form, through IREE's importer."""

import onnx
import onnx.parser
from iree.compiler.extras import onnx_importer
from iree.compiler.ir import Context

from reducer.loading.source import load
from reducer.options import Options


def model(graph, opset=21):
    parsed = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]>\nmain {graph}')
    return onnx.shape_inference.infer_shapes(parsed, strict_mode=True, data_prop=True)


def imported(proto):
    """The torch-onnx text."""
    info = onnx_importer.ModelInfo(proto)
    module = info.create_module(context=Context()).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    module.verify()
    return module.get_asm()


def loaded(text, warm):
    (path := warm.path(".mlir")).write_text(text)
    return load(path, path.name, Options(), warm).module
