"""Modules with library calls that no reference can run.

The device is a STAND-IN: XLA's CPU client, on which each such call is a negation.
"""

import re
from dataclasses import replace

import numpy as np
import pytest
from support.command_line import result_in
from support.modules import names, stablehlo

from reducer.errors import CannotJudge
from reducer.events import Events
from reducer.ir import edits
from reducer.jobs.all_bugs import find_all
from reducer.jobs.check import check
from reducer.jobs.reduce import reduce
from reducer.options import Options
from reducer.runtime.outcome import ToolFailure
from reducer.session.request import Request
from reducer.targets.xla.target import Xla

CALL = "@@custom_call @vendor_solve(%0) : (<4xf32>) -> <4xf32>"
AROUND = stablehlo(
    "%x: <4xf32>", f"%0 = @@sine %x : <4xf32>\n%1 = {CALL}\n%2 = @@tanh %1 : <4xf32>\nreturn %2 : <4xf32>"
)
IN_A_LOOP = stablehlo(
    "%x: <4xf32>",
    f"""%zero = @@constant dense<0> : <i32>
    %one = @@constant dense<1> : <i32>
    %r:2 = @@while(%i = %zero, %v = %x) : <i32>, <4xf32> cond {{
        %go = @@compare LE, %i, %one : (<i32>, <i32>) -> <i1>
        @@return %go : <i1>
    }} do {{
        %0 = @@sine %v : <4xf32>
        %1 = {CALL}
        %2 = @@tanh %1 : <4xf32>
        %3 = @@add %2, %v : <4xf32>
        %next = @@add %i, %one : <i32>
        @@return %next, %3 : <i32>, <4xf32>
    }}
    return %r#1 : <4xf32>""",
)
WITH_A_TUPLE = AROUND.replace("-> tensor<4xf32>\n%2", "-> tuple<tensor<4xf32>>\n%2").replace(
    "%2 = stablehlo.tanh %1",
    "%t = stablehlo.get_tuple_element %1[0] : (tuple<tensor<4xf32>>) -> tensor<4xf32>\n%2 = stablehlo.tanh %t",
)


@pytest.fixture
def device(monkeypatch):
    """Gives the INJECTED faults: the name of an op that is computed as a cosine, or `call` for an error in the call."""
    faults, execute, write = set(), Xla.execute_once, Xla.write

    def as_run(op):
        if op.get("call_target_name") == "vendor_solve":
            return [replace(op, name="stablehlo.negate" if op.result.type.is_tensor else "stablehlo.tuple", attrs={})]
        return [replace(op, name="stablehlo.cosine") if op.name.partition(".")[2] in faults else op]

    def execute_once(self, case, attempt):
        if self.is_reference:
            return execute(self, case, attempt)
        if "call" in faults and "custom_call" in names(case):
            return ToolFailure("run", "error", "the library has failed")
        return execute(
            self, replace(case, module=edits.rewrite_ops(case.module, as_run)), replace(attempt, source=None)
        )

    monkeypatch.setattr(Xla, "execute_once", execute_once)
    # So that repro.sh has the fault too.
    monkeypatch.setattr(
        Xla, "write", lambda self, m, path: write(self, m if self.is_reference else edits.rewrite_ops(m, as_run), path)
    )
    return faults


def request_for(text, inputs=None, **options):
    return Request(text.encode(), Options(target="xla-cpu", jobs=1, **options), inputs)


@pytest.mark.parametrize(
    ("text", "not_judged"),
    [(AROUND, "vendor_solve"), (WITH_A_TUPLE, "vendor_solve"),
     (IN_A_LOOP, "vendor_solve, and what only feeds such a call in a region")],
    ids=["around", "tuple", "loop"],
)  # fmt: skip
def test_a_healthy_rest_passes_and_the_call_is_named(text, not_judged, device, warm):
    verdict = check(request_for(text), Events(), warm)
    assert not verdict.failed
    assert re.fullmatch(f"the rest of the module passes on xla-cpu.*; not judged: {not_judged}", verdict.summary)


@pytest.mark.parametrize(("text", "op"), [(AROUND, "sine"), (AROUND, "tanh"), (IN_A_LOOP, "tanh")], ids=range(3))
def test_a_fault_on_either_side_of_the_call_is_found(text, op, device, warm):
    device.add(op)
    assert check(request_for(text), Events(), warm).kind == "mismatch"


def test_the_rest_is_judged_on_what_the_call_has_given(device, warm):
    device.add("tanh")
    verdict = check(request_for(AROUND, [np.full(4, 0.5, np.float32)]), Events(), warm)
    assert f"{np.tanh(-np.sin(0.5)):.5f}" in verdict.summary


def test_an_error_of_the_whole_is_not_excused_by_a_rest_that_passes(device, warm):
    device.add("call")
    with pytest.raises(CannotJudge, match="it fails on xla-cpu"):
        check(request_for(AROUND), Events(), warm)


def test_a_module_that_is_only_the_call_cannot_be_judged(device, warm):
    with pytest.raises(CannotJudge, match="no reference can run it"):
        check(request_for(stablehlo("%0: <4xf32>", f"%1 = {CALL}\nreturn %1 : <4xf32>")), Events(), warm)


@pytest.mark.slow
def test_a_fault_beside_the_call_is_reduced(device, here, warm):
    device.add("sine")
    assert names(reduce(request_for(AROUND), here / "out", Events(), warm).case) == ["sine"]
    assert "no reference can run vendor_solve, so the module is judged around that" in result_in("out")["notices"]
    assert result_in("out")["workaround"] is None


@pytest.mark.slow
def test_all_bugs_are_found_on_both_sides_of_the_call(device, here, warm):
    device.update(("sine", "tanh"))
    found = find_all(request_for(AROUND, explain=False), here / "out", Events(), warm)
    assert sorted(re.search("sine|tanh", bug.title)[0] for bug in found.bugs) == ["sine", "tanh"]
