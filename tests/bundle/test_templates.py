"""The scripts that a bundle holds, which run without reduce-repro."""

import json
from pathlib import Path

import numpy as np
import pytest

from reducer.bundle.templates import compare, restore


@pytest.mark.parametrize(
    ("expected", "allowed", "actual", "status"),
    [
        (np.float32([1, np.nan]), {"result0": 0.1}, np.float32([1.05, np.nan]), 0),
        (np.float32([1, 2]), {"result0": 0.1}, np.float32([1.2, 2]), 1),
        (np.float32([1, 2]), {"result0": 0.1}, np.float32([np.nan, 2]), 1),
        (np.float32([1, 2]), {"result0": 9}, np.float32([1, 2, 3]), 1),
        # 1 in bf16, against its neighbour and against 2.
        (np.uint16([0x3F80]), {"result0": 0.01, "table0": np.zeros(256)}, np.uint16([0x3F81]), 0),
        (np.uint16([0x3F80]), {"result0": 0.01, "table0": np.zeros(256)}, np.uint16([0x4000]), 1),
        # Two i4 in one byte.
        (np.uint8([1, 2]), {"result0": 0, "table0": np.arange(256), "bits0": 4}, np.uint8([0x21]), 0),
        (np.uint8([1, 2]), {"result0": 0, "table0": np.arange(256), "bits0": 4}, np.uint8([0x12]), 1),
    ],
)
def test_raw_results_are_compared_within_their_bounds(here, monkeypatch, expected, allowed, actual, status):
    monkeypatch.setattr(compare, "HERE", here)
    np.savez("expected.npz", result0=expected)
    np.savez("allowed.npz", **allowed)
    actual.tofile("0.bin")
    assert compare.report(compare.read_results(["0.bin"])) == status


def test_weights_are_read_back_unless_their_file_has_changed(here):
    Path("bundle").mkdir()
    np.savez("bundle/inputs.npz", arg0=np.ones(2), arg1=np.zeros(0))
    np.arange(6, dtype="<f4").tofile(source := here / "weights")
    weight = {"argument": 1, "file": str(source), "offset": 8, "dtype": "<f4", "shape": [4], "copies": ["inputs/a.bin"]}
    record = {"files": ["inputs.npz"], "left_out": [{**weight, "modified": source.stat().st_mtime_ns}]}
    Path("bundle/result.json").write_text(json.dumps(record))
    restore.restore(Path("bundle"), Path("copy"))
    assert (
        np.load("copy/inputs.npz")["arg1"].tolist() == np.fromfile("copy/inputs/a.bin", "<f4").tolist() == [2, 3, 4, 5]
    )
    source.unlink()
    with pytest.raises(SystemExit, match="is gone"):
        restore.restore(Path("bundle"), Path("copy"))
