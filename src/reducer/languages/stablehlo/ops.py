"""Importing this registers every op model of the dialect."""

from reducer.languages.stablehlo import (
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
