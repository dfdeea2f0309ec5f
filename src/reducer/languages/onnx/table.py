"""The table in which ONNX's op models register."""

from reducer.ir.op_model import ModelTable

MODELS = ModelTable("reducer.languages.onnx", "control_flow elementwise indexing movement products reduction windows")
