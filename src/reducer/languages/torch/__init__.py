"""The torch dialect, as iree-turbine and torch-mlir write it."""
