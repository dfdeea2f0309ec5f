"""Importing this registers every op model of the dialect."""

from reducer.languages.stablehlo import (
    collectives,
    contraction,
    control_flow,
    custom_calls,
    dynamic,
    elementwise,
    indexing,
    linear_algebra,
    movement,
    reduction,
)

__all__ = [
    "collectives", "contraction", "control_flow", "custom_calls", "dynamic", "elementwise", "indexing",
    "linear_algebra", "movement", "reduction",
]  # fmt: skip
