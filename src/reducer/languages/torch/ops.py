"""Importing this registers the models of all torch ops."""

from reducer.languages.torch import arithmetic, control_flow, indexing, movement  # noqa: F401
