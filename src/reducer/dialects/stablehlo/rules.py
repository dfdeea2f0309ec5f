"""Importing this registers every rule of the dialect."""

from reducer.dialects.stablehlo import (
    contraction,
    control_flow,
    dynamic,
    elementwise,
    indexing,
    linear_algebra,
    movement,
    reduction,
)

__all__ = [
    "contraction", "control_flow", "dynamic", "elementwise", "indexing", "linear_algebra", "movement", "reduction",
]  # fmt: skip
