"""The table in which ONNX's op models register."""

from reducer.ir.op_model import ModelTable

MODELS = ModelTable("reducer.languages.onnx.ops")
