"""Results that the user says are right. The wrong `power` is IREE's own."""

import numpy as np
import pytest
from support.modules import names, stablehlo

from reducer.errors import BadInput
from reducer.events import Events
from reducer.jobs.check import check
from reducer.jobs.reduce import reduce
from reducer.options import Options
from reducer.session.request import Request

X, Y = np.array([-2, 3], "f4"), np.array([2, 2], "f4")
SUM = stablehlo("%x: <2xf32>, %y: <2xf32>", "%0 = @@add %x, %y : <2xf32> \n return %0 : <2xf32>").encode()


def test_right_results_pass(warm):
    assert not check(Request(SUM, Options(target="cpu"), [X, Y], expected=[X + Y]), Events(), warm).failed


def test_results_that_nothing_bears_out_are_refused(warm):
    with pytest.raises(BadInput, match="expected results look wrong"):
        check(Request(SUM, Options(target="cpu"), [X, Y], expected=[X - Y]), Events(), warm)


def test_they_need_their_inputs(warm):
    with pytest.raises(BadInput, match="need the inputs"):
        check(Request(SUM, Options(target="cpu"), expected=[X + Y]), Events(), warm)


def test_an_expected_output_among_the_run_flags_blames_the_guilty_op(warm, tmp_path):
    body = "%0 = @@power %x, %y : <2xf32> \n %1 = @@negate %0 : <2xf32> \n return %1 : <2xf32>"
    module = stablehlo("%x: <2xf32>, %y: <2xf32>", body).encode()
    options = Options(target="cpu", run_flags=("--expected_output=2xf32=-4 -9",), explain=False)
    reduction = reduce(Request(module, options, [X, Y]), tmp_path / "out", Events(), warm)
    assert names(reduction.case) == ["power"]
