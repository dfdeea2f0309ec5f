import numpy as np
import pytest

from reducer.bug.rate import Rate
from reducer.ir.data import Data, cast
from reducer.oracle.comparison import Comparison, Tolerance, allowance
from reducer.oracle.exactness import Exactness

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("element", "expected", "actual", "symptoms"),
    [
        ("i64", [2**60], [2**60 + 1], {"value"}),
        ("i1", [1], [0], {"value"}),
        ("f32", [1, 1e-3], [1.00001, 1.00001e-3], set()),
        ("f32", [1], [1.001], {"value"}),
        ("f64", [1], [1.0000001], {"value"}),
        ("bf16", [1], [1.007], set()),
        ("bf16", [1], [1.1], {"value"}),
        ("f32", [NAN, INF, 0.0], [NAN, INF, -0.0], set()),
        ("f32", [3e38], [INF], {"non-finite"}),
        ("f32", [NAN], [INF], {"non-finite"}),
        ("f32", NAN, 0, {"finite"}),
        ("bf16", [INF, 1], [1, NAN], {"finite", "non-finite"}),
        ("complex<f32>", [complex(1, NAN)], [1], {"finite"}),
        ("f32", [1, 2], [NAN, 3], {"non-finite", "value"}),
        ("f32", [1, 2], [1], {"shape"}),
        ("f32", [], [], set()),
        ("complex<f32>", [1 + 1j], [1 - 1j], {"value"}),
    ],
)
def test_what_counts_as_wrong(element, expected, actual, symptoms):
    expected, actual = Data(cast(expected, element)), Data(cast(actual, element))
    assert Comparison(expected, actual, allowance(expected, Exactness.APPROXIMATED)).symptoms == symptoms


@pytest.mark.parametrize(
    ("exactness", "allowed"),
    [
        (Exactness.EXACT, [0, 0]),
        (Exactness.CONVERTED, [0, 0]),
        (Exactness.ROUNDED, [2**-13, 2**-43]),
        (Exactness.APPROXIMATED, [2**10 * 1e-4, 2**-20 * 1e-4]),
    ],
)
def test_an_elements_allowance_owes_nothing_to_its_neighbours(exactness, allowed):
    assert allowance(Data(np.float32([2**10, 2**-20])), exactness).tolist() == allowed


def test_the_users_tolerance_takes_the_place_of_ours():
    expected = Data(np.float32([10, 0]))
    assert allowance(expected, Exactness.EXACT, Tolerance(rtol=0.5, atol=1)).tolist() == [6, 1]


@pytest.mark.parametrize(("period", "is_kept"), [(1, True), (3, True), (10, False)])
def test_a_flaky_failure_must_keep_its_rate(period, is_kept):
    runs = iter(range(1000))
    assert Rate(10, 30).is_kept_by(lambda: next(runs) % period == 0) == is_kept
