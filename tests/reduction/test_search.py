import hashlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import pytest
from support.fake_oracle import FakeTest, has, shrunk
from support.modules import case_of, stablehlo

from reducer.languages.registry import all_passes
from reducer.lazy import cached_property
from reducer.reduction.interestingness import Finding
from reducer.reduction.order import order, size
from reducer.reduction.race import OutOfTime, in_order
from reducer.reduction.search import SearchOptions, search
from reducer.reduction.trail import Trail


@pytest.fixture(scope="module")
def model():
    def function(x, w):
        return jnp.sort(jax.nn.softmax(jnp.tanh(x @ w)).T.reshape(4, -1)), x.max()

    return case_of(jax.jit(function).lower(jnp.ones((6, 5)), jnp.ones((5, 8))).as_text())


def erratic(case):
    """Answers, and takes its time, by the digest: any dependence on the order of answers would show."""
    draw = hashlib.sha256(case.digest.encode()).digest()
    time.sleep(draw[0] / 50_000)
    return has("tanh", "exponential")(case) and (draw[1] < 170 or size(case).elements > 110)


def test_the_result_is_the_same_at_any_number_of_jobs(model):
    assert len({shrunk(model, erratic, jobs=jobs).digest for jobs in (1, 2, 5)}) == 1


def test_reducing_the_result_again_gains_nothing(model):
    once = shrunk(model, erratic)
    assert shrunk(once, erratic) == once


def test_no_candidate_is_judged_twice(model):
    judge = FakeTest(has("tanh", "exponential"))
    search(Trail(Finding(model, None)), judge, all_passes(), SearchOptions())
    assert len(judge.asked) == len(set(judge.asked)) > 10


def test_the_deadline_leaves_the_best_so_far(model):
    options = SearchOptions(deadline=time.monotonic() + 0.5)
    trail = Trail(Finding(model, None), lambda step: time.sleep(0.5))
    with pytest.raises(OutOfTime):
        search(trail, FakeTest(has("tanh")), all_passes(), options)
    assert len(trail.steps) == 2
    assert order(shrunk(model, has("tanh"))) < order(trail.best.case) < order(model)


def test_a_deep_graph_needs_no_recursion_and_few_tries():
    lines = [f"%{i + 1} = @@{'tanh' if i == 1234 else 'sine'} %{i} : <2xf32>" for i in range(3000)]
    judge = FakeTest(has("tanh"))
    case = case_of(stablehlo("%0: <2xf32>", "\n".join([*lines, "return %3000 : <2xf32>"])))
    search(trail := Trail(Finding(case, None)), judge, all_passes(), SearchOptions())
    assert size(trail.best.case) == (1, 2)
    assert len(judge.asked) < 40


def test_a_race_gives_the_first_winner_in_order_and_cancels_the_overtaken():
    cancelled = []

    def attempt(number, cancellation):
        deadline = time.monotonic() + {1: 0.2, 3: 30}.get(number, 0)
        while time.monotonic() < deadline and not cancellation.requested:
            time.sleep(0.005)
        cancelled.extend([number] * cancellation.requested)
        return number in (1, 4)

    with ThreadPoolExecutor(4) as executor:
        assert list(in_order(range(9), attempt, bool, executor, 4)) == [(0, False), (1, True)]
    assert 3 in cancelled


def test_cached_properties_of_two_objects_do_not_wait_for_each_other():
    both_inside = threading.Barrier(2, timeout=5)

    class Waiting:
        @cached_property
        def arrival(self):
            return both_inside.wait()

    with ThreadPoolExecutor(2) as executor:
        assert sorted(executor.map(lambda waiting: waiting.arrival, [Waiting(), Waiting()])) == [0, 1]
