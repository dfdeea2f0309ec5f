"""What hardware shows only by luck is found every time, and what IREE does on purpose is no finding."""

import numpy as np
import pytest
from support.kernels import in_llvm

from reducer.interpreter.values import CannotEvaluate

X = np.arange(128) * 3 + 1
EXCHANGE = """
  %own = llvm.getelementptr %lds[%l] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i32
  llvm.store %x, %own : i32, !llvm.ptr<3>
  {barrier}
  %partner = llvm.xor %l, {distance} : i32
  %other = llvm.getelementptr %lds[%partner] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i32
  %y = llvm.load %other : !llvm.ptr<3> -> i32"""
BARRIER = "rocdl.s.barrier"


def values_of(ran):
    assert ran.hazard is None
    return ran.results[0].array.tolist()


def test_waves_exchange_values_across_a_barrier():
    ran = in_llvm(EXCHANGE.format(barrier=BARRIER, distance="%c64"), [*X, *-X], threads=128)
    assert values_of(ran) == [*np.roll(X, 64), *np.roll(-X, 64)]


def test_without_the_barrier_it_is_a_race_with_its_op_and_address():
    ran = in_llvm(EXCHANGE.format(barrier="", distance="%c64"), X)
    assert ran.hazard.kind == "race"
    assert "of lds in wave" in ran.hazard.where
    assert ran.hazard.where.startswith("llvm.")
    assert ran.other_results[0].array.tolist() == np.roll(X, 64).tolist() != ran.results[0].array.tolist()


def test_the_lanes_of_one_wave_need_no_barrier():
    assert values_of(in_llvm(EXCHANGE.format(barrier="", distance="%c1"), X)) == X[np.arange(128) ^ 1].tolist()


INCREMENT = f"""
  llvm.store %c0, %lds : i32, !llvm.ptr<3>
  {BARRIER}
  %old = llvm.load %lds : !llvm.ptr<3> -> i32
  %new = llvm.{{op}}
  llvm.store %new, %lds : i32, !llvm.ptr<3>
  {BARRIER}
  %y = llvm.load %lds : !llvm.ptr<3> -> i32"""


def test_a_read_modify_write_by_all_lanes_of_a_wave_happens_once():
    assert values_of(in_llvm(INCREMENT.format(op="add %old, %c1 : i32"), X[:64])) == [1] * 64


def test_the_same_by_two_waves_is_a_race():
    assert in_llvm(INCREMENT.format(op="add %old, %c1 : i32"), X).hazard.kind == "race"


def test_a_conflict_that_no_order_can_show_is_no_finding():
    assert values_of(in_llvm(INCREMENT.format(op="or %old, %c2 : i32"), X)) == [2] * 128


def test_workgroups_race_in_global_memory():
    body = """llvm.store %x, %to : i32, !llvm.ptr<1>
      rocdl.s.barrier
      %v = llvm.load %out : !llvm.ptr<1> -> i32
      %y = llvm.add %v, %c0 : i32"""
    hazard = in_llvm(body, X, threads=64).hazard
    assert (hazard.kind, "workgroup 1" in hazard.where) == ("race", True)


def test_two_waves_that_store_different_values_race():
    body = f"""%wave = llvm.udiv %l, %c64 : i32
      llvm.store %wave, %lds : i32, !llvm.ptr<3>
      {BARRIER}
      %y = llvm.load %lds : !llvm.ptr<3> -> i32"""
    assert in_llvm(body, X).hazard.kind == "race"


@pytest.mark.parametrize("update", ["add", "umax"])
def test_atomic_updates_do_not_race(update):
    body = f"""llvm.store %c0, %lds : i32, !llvm.ptr<3>
      {BARRIER}
      %old = llvm.atomicrmw {update} %lds, %x monotonic : !llvm.ptr<3>, i32
      {BARRIER}
      %y = llvm.load %lds : !llvm.ptr<3> -> i32"""
    assert values_of(in_llvm(body, X)) == [X.sum() if update == "add" else X.max()] * 128


def test_unwritten_memory_counts_only_where_the_results_depend_on_it():
    body = """%unused = llvm.load %to : !llvm.ptr<1> -> i32
      %nothing = llvm.and %unused, %c0 : i32
      %garbage = llvm.load %lds : !llvm.ptr<3> -> i32
      %masked = llvm.and %garbage, {mask} : i32
      %y = llvm.add %masked, %nothing : i32"""
    assert values_of(in_llvm(body.format(mask="%c0"), X)) == [0] * 128
    assert (
        str(in_llvm(body.format(mask="%x"), X).hazard) == "read of unwritten memory: llvm.load in k reads byte 0 of lds"
    )


def test_a_result_that_is_never_written():
    body = """%is_first = llvm.icmp "ult" %l, %c3 : i32
      llvm.cond_br %is_first, ^write, ^skip
    ^skip:
      llvm.return
    ^write:
      %y = llvm.add %x, %c0 : i32"""
    assert in_llvm(body, X).hazard.where == "byte 12 of result 0 is returned"


NEXT = """%next = llvm.getelementptr {base}[%t] : (!llvm.ptr<{space}>, i32) -> !llvm.ptr<{space}>, i32
  %beyond = llvm.getelementptr %next[1] : (!llvm.ptr<{space}>) -> !llvm.ptr<{space}>, i32
  %y = llvm.load %beyond : !llvm.ptr<{space}> -> i32"""
RESOURCE = """%stride = llvm.mlir.constant(0 : i16) : i16
  %length = llvm.mlir.constant({length} : i32) : i32
  %fat = "rocdl.make.buffer.rsrc"(%in, %stride, %length, %c0) : (!llvm.ptr<1>, i16, i32, i32) -> !llvm.ptr<7>
"""


def test_a_load_out_of_bounds_is_a_fault():
    hazard = in_llvm(NEXT.format(base="%in", space=1), X).hazard
    assert str(hazard) == "access out of bounds: llvm.load in k reads byte 512 of argument 0, which has 512 bytes"
    assert hazard.is_fault


def test_through_a_range_checked_buffer_it_gives_zero():
    assert values_of(in_llvm(RESOURCE.format(length=512) + NEXT.format(base="%fat", space=7), X)) == [*X[1:], 0]


def test_the_range_check_takes_a_dword_as_a_whole():
    body = """%pair = llvm.load %fat : !llvm.ptr<7> -> vector<2xi16>
      %y = llvm.bitcast %pair : vector<2xi16> to i32"""
    assert values_of(in_llvm(RESOURCE.format(length=2) + body, X)) == [0] * 128
    assert values_of(in_llvm(RESOURCE.format(length=4) + body, X)) == [1] * 128


ONE_SIDED = f"""%is_first = llvm.icmp "ult" %l, %c64 : i32
  llvm.cond_br %is_first, ^first, ^second
^first:
  {BARRIER}
  llvm.br ^end
^second:
  {{other}}
  llvm.br ^end
^end:
  %y = llvm.add %x, %c0 : i32"""


def test_a_barrier_that_not_all_reach():
    hazard = in_llvm(ONE_SIDED.format(other=""), X).hazard
    assert (
        str(hazard)
        == "barrier that not all reach: rocdl.s.barrier in k waits for wave 1 of workgroup 0, which has ended"
    )


def test_waves_may_wait_at_different_barriers_as_in_a_ping_pong_schedule():
    assert values_of(in_llvm(ONE_SIDED.format(other=BARRIER), X)) == X.tolist()


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("%y = llvm.intr.bitreverse(%x) : (i32) -> i32", "llvm.intr.bitreverse"),
        ('%y = llvm.call_intrinsic "llvm.amdgcn.sad.u8"(%x, %x, %x) : (i32, i32, i32) -> i32', "llvm.amdgcn.sad.u8"),
        ('%y = llvm.inline_asm "v_mov_b32 $0, $1", "=v,v" %x : (i32) -> i32', "llvm.inline_asm"),
    ],
)
def test_what_it_does_not_know_is_named(body, name):
    with pytest.raises(CannotEvaluate, match=f"it has no {name}"):
        in_llvm(body, X)
