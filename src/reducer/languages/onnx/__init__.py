"""torch-onnx: each `torch.operator "onnx.X"` is one ONNX node."""
