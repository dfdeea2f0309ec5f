"""Importing this registers every rule of the dialect."""

from reducer.dialects.onnx import control_flow, elementwise, indexing, movement, products, reduction, windows

__all__ = ["control_flow", "elementwise", "indexing", "movement", "products", "reduction", "windows"]
