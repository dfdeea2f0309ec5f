"""Importing this registers every op model of the dialect."""

from reducer.languages.onnx import control_flow, elementwise, indexing, movement, products, reduction, windows

__all__ = ["control_flow", "elementwise", "indexing", "movement", "products", "reduction", "windows"]
