"""Shrinks a module that fails on an ML compiler to the smallest one that fails in the same way."""

from reducer.api import check, reduce, reduce_all, reduce_jax, reduce_torch
from reducer.errors import BadInput, CannotJudge, NothingToReduce, ReducerError
from reducer.results import AllBugs, Check, Result, Size

__all__ = [
    "AllBugs",
    "BadInput",
    "CannotJudge",
    "Check",
    "NothingToReduce",
    "ReducerError",
    "Result",
    "Size",
    "check",
    "reduce",
    "reduce_all",
    "reduce_jax",
    "reduce_torch",
]
