"""Runs MLIR in NumPy, from linalg to IREE's dispatches. Each file registers the ops of some dialects."""
