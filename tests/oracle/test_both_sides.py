"""A seeded slice of `make bench-verdicts`. The faults are INJECTED, in a stand-in compiler."""

import pytest

from benchmarks.verdicts import trials

#: One kind of fault in so many is tried in `make test`. All together are slow.
QUICK = 3


def some_quick(labels):
    return [
        pytest.param(seed, id=label, marks=() if seed % QUICK == 0 else pytest.mark.slow)
        for seed, label in enumerate(labels)
    ]


@pytest.mark.parametrize("seed", [0, 2, 5, 7, 9, 14])
def test_a_healthy_program_passes(seed, warm):
    trial = trials.healthy(seed, warm)
    assert trial.is_right, trial


@pytest.mark.parametrize("seed", some_quick(trials.FAULT_LABELS))
def test_a_fault_is_caught(seed, warm):
    trial = trials.faulty(seed, warm)
    assert trial.is_right, trial


@pytest.mark.slow
def test_an_onnx_layer_norm_in_f64_may_be_computed_in_f32(warm):
    assert trials.healthy(10359, warm).outcome == "passes"


@pytest.mark.slow
def test_a_dropped_shard_reduces_to_its_collective(warm):
    trial = trials.reduced(trials.FAULT_LABELS.index("dropped shard"), warm)
    assert trial.said == "sdy.manual_computation stablehlo.all_reduce"


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(10715, id="the references differ on another op"),
        pytest.param(10740, id="only the target's own operands have a tie"),
    ],
)
def test_a_fault_of_a_few_ulps_inside_a_model_is_caught(seed, warm):
    assert trials.faulty(seed, warm).outcome == "mismatch"
