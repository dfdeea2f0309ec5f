"""Compares results with expected.npz. Exit status 1: they are wrong.

Usage: compare.py RESULT...   (.npy or raw .bin files, one for each result; or one .npz)
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent


def numbers(array: Any, table: Any) -> Any:
    """Decodes the raw bits of bf16, f8 or i4, which NumPy lacks. `table` says what the bits mean."""
    if table is None:
        return array
    bits = array.view(f"u{array.itemsize}")
    return (bits.astype(np.uint32) << 16).view(np.float32) if array.itemsize == 2 else table[bits]


def is_wrong(results: list[Any]) -> bool:
    """Prints each result that is further from the expected one than is allowed, and says whether there was any."""
    expected, allowed = np.load(HERE / "expected.npz"), np.load(HERE / "allowed.npz")
    found = False
    for position, result in enumerate(results):
        name = f"result{position}"
        if result.dtype.name == str(allowed.get(f"wrong_type{position}")):
            print(f"{name}: has the wrong element type, {result.dtype}")
            found = True
            continue
        table = allowed.get(f"table{position}")
        want, got = numbers(expected[name], table), numbers(np.asarray(result), table)
        if got.shape != want.shape:
            print(f"{name}: expected the shape {want.shape}, got {got.shape}")
            found = True
            continue
        got = got.astype(want.dtype)
        kind = np.complex128 if want.dtype.kind == "c" else np.float64
        with np.errstate(all="ignore"):
            gap = np.nan_to_num(np.abs(got.astype(kind) - want.astype(kind)), nan=np.inf, posinf=np.inf)
        differs = (got != want) & ~((got != got) & (want != want))
        wrong = differs & ((gap > allowed[name]) | (allowed[name] == 0))
        if wrong.any():
            print(f"{name}: {wrong.sum()} of {wrong.size} elements are wrong\nexpected: {want}\nactual:   {got}")
            found = True
    return found


def read_results(paths: list[str]) -> list[Any]:
    """Reads the target's results from its files."""
    if paths[0].endswith(".npz"):
        stored = np.load(paths[0])
        return [stored[name] for name in sorted(stored.files, key=lambda name: (len(name), name))]
    expected, allowed = np.load(HERE / "expected.npz"), np.load(HERE / "allowed.npz")
    results = []
    for position, path in enumerate(paths):
        like = expected[f"result{position}"]
        array = np.load(path) if path.endswith(".npy") else np.fromfile(path, like.dtype)
        if path.endswith(".bin") and f"bits{position}" in allowed:
            width = int(allowed[f"bits{position}"])
            array = np.unpackbits(array, bitorder="little").reshape(-1, width)[: like.size] @ (1 << np.arange(width))
            array = array.astype(np.uint8)
        results.append(array.reshape(like.shape) if path.endswith(".bin") and array.size == like.size else array)
    return results


def report(results: list[Any]) -> int:
    """Prints the verdict, and gives the exit status."""
    wrong = is_wrong(results)
    print("The results are wrong." if wrong else "The results are right.")
    return int(wrong)


if __name__ == "__main__":
    sys.exit(report(read_results(sys.argv[1:])))
