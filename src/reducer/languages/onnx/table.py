"""The table in which ONNX's op models register."""

from reducer.languages.op_model import ModelTable

MODELS = ModelTable("reducer.languages.onnx.ops")
