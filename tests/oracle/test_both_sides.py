"""A seeded slice of `make bench-verdicts`. The faults are INJECTED, in a stand-in compiler."""

import pytest

from benchmarks.verdicts import rewrites, trials


@pytest.mark.parametrize("seed", range(6))
def test_a_healthy_program_passes(seed, warm):
    trial = trials.healthy(seed, warm)
    assert trial.is_right, trial


@pytest.mark.parametrize("seed", range(len(rewrites.FAULTS)), ids=list(rewrites.FAULTS))
def test_a_fault_is_caught(seed, warm):
    trial = trials.faulty(seed, warm)
    assert trial.is_right, trial


def test_a_dropped_shard_reduces_to_its_collective(warm):
    trial = trials.reduced(list(rewrites.FAULTS).index("dropped shard"), warm)
    assert trial.said == "sdy.manual_computation stablehlo.all_reduce"
