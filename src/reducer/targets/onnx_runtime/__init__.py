"""The references for ONNX."""
