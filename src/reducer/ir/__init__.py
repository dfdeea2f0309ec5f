"""An immutable graph, read and verified by MLIR."""
