"""Importing this registers every op model."""

from reducer.languages.linalg.models import arith, control_flow, flow, linalg_ext, slices, structured, tensor, tosa

__all__ = ["arith", "control_flow", "flow", "linalg_ext", "slices", "structured", "tensor", "tosa"]
