"""Shrinks a module that fails on an ML compiler to the smallest one that fails in the same way."""

from reducer.api import check, reduce, reduce_jax, reduce_torch
from reducer.errors import BadInput, CannotJudge, NothingToReduce, ReducerError
from reducer.results import Check, Result, Size

__all__ = [
    "BadInput",
    "CannotJudge",
    "Check",
    "NothingToReduce",
    "ReducerError",
    "Result",
    "Size",
    "check",
    "reduce",
    "reduce_jax",
    "reduce_torch",
]
