"""Shrinks a module that fails on an ML compiler to the smallest one that fails in the same way."""

import os

from reducer.api import check, reduce, reduce_all, reduce_jax, reduce_torch
from reducer.errors import BadInput, CannotJudge, NothingToReduce, ReducerError
from reducer.results import AllBugs, Check, Result, Size

# onnxruntime reads this when it is imported. Here it holds for our own process, for a Dask worker, and for all that
# either of them starts.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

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
