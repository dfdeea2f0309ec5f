"""The search and the diagnosis on the FAKE compiler, whose bugs are all INJECTED."""

import itertools
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support.command_line import result_in
from support.fake_compiler import FakeCompiler, FakePipeline, Planted, has, length_of, ops_of

from reducer.errors import CannotJudge
from reducer.events import Events
from reducer.oracle.judge import Oracle
from reducer.oracle.verdict import Passed

CHAIN = "absf negf floor trunc ceil"


def result(reduction):
    return ops_of(reduction.case), length_of(reduction.case)


def trials(reduction):
    return {trial["need"]: trial["outcome"] for trial in reduction.record["explanation"]["trials"]}


@pytest.mark.parametrize("guilty", ["lower", "fuse", "emit"])
@pytest.mark.parametrize("effect", [{}, {"message": "no floor"}, {"seconds": 1e9}], ids=["wrong", "error", "hang"])
def test_each_kind_of_bug_is_reduced_and_blamed_on_its_pass(fake, guilty, effect):
    reduction = fake(CHAIN, Planted(guilty, has("floor", at_least=3), **effect))
    assert result(reduction) == (["floor"], 3)
    assert reduction.record["blame"]["pass"] == guilty


@pytest.mark.parametrize("effect", [{"seconds": 1e9}, {"gives_no_answer": True}])
def test_a_time_out_or_no_answer_is_no_pass_no_cure_and_no_need(fake, effect):
    def is_near(case):
        return "floor" in ops_of(case) and ("--tile" not in case.flags or "--no-fuse" in case.flags)

    bug = Planted("fuse", lambda case: has("floor")(case) and "--tile" in case.flags)
    reduction = fake(
        CHAIN,
        bug,
        Planted("lower", lambda case: is_near(case) and "--no-lower" not in case.flags, **effect),
        flags=("--tile",),
    )
    assert reduction.record["flags"] == ["--tile"]
    assert "--tile" not in trials(reduction)
    assert ["fuse"] not in reduction.record["blame"]["cures"]
    assert "leave out" not in str(reduction.record["workaround"])


def test_a_pass_behind_a_wide_bound_is_no_need(fake, monkeypatch):
    def with_wide_bounds(self, case, *more, **options):
        verdict = verdict_on(self, case, *more, **options)
        return Passed(may_mask_faults=True) if isinstance(verdict, Passed) else verdict

    verdict_on = Oracle.verdict_on
    monkeypatch.setattr(Oracle, "verdict_on", with_wide_bounds)
    record = fake(CHAIN, Planted("fuse", has("floor", at_least=3))).record
    assert (record["explanation"]["needs"], record["blame"]["cures"], record["workaround"]) == ([], [], None)


def test_a_flaky_bug_is_reduced_and_no_clean_run_is_its_cure(fake):
    reduction = fake(
        CHAIN, Planted("fuse", has("floor", at_least=2), period=3), flags=("--idle",), passes=("ops", "sizes")
    )
    assert result(reduction) == (["floor"], 2)
    assert reduction.search.bug.rate.is_flaky
    assert trials(reduction)["--idle"] == "fails too"
    assert reduction.record["blame"]["cures"] == [["fuse"]]
    assert reduction.record["workaround"]["advice"] == "disable fuse"


def test_another_failure_is_neither_the_bug_nor_its_cure(fake):
    other = Planted("emit", lambda case: "--no-fuse" in case.flags or ops_of(case) == ["floor"], message="no kernel")
    reduction = fake(CHAIN, Planted("fuse", has("floor"), message="no floor"), other)
    assert reduction.record["signature"] == "no floor"
    assert reduction.record["blame"]["cures"] == [["fuse", "emit"]]
    assert reduction.record["workaround"]["advice"] == "disable fuse and emit"


def test_a_failure_that_hides_the_bug_is_kept_as_a_find(fake):
    other = Planted("lower", lambda case: ops_of(case) == ["floor"], message="all alone")
    reduction = fake(CHAIN, Planted("fuse", has("floor"), message="no floor"), other)
    assert len(ops_of(reduction.case)) == 2
    assert "all alone" in next(Path("out/other-failures").glob("*/failure.txt")).read_text()


@pytest.mark.parametrize("explain", [True, False])
def test_of_two_bugs_with_one_symptom_the_first_is_kept_with_or_without_the_explanation(fake, explain):
    def is_single(case):
        return has("floor")(case) and length_of(case) == 1

    reduction = fake(CHAIN, Planted("fuse", has("floor", at_least=4)), Planted("emit", is_single), explain=explain)
    assert result(reduction) == (["floor"], 4)
    assert reduction.search.bug.cause.pass_name == "fuse"
    assert any("another cause" in notice for notice in reduction.record["notices"])


@pytest.mark.parametrize("explain", [True, False])
def test_a_bug_that_needs_a_flag_is_not_traded_for_one_that_does_not(fake, explain):
    tiled = Planted(
        "emit", lambda case: has("floor", at_least=4)(case) and "--tile" in case.flags, shows_in_stages=False
    )
    single = Planted("emit", lambda case: has("floor")(case) and length_of(case) == 1, shows_in_stages=False)
    reduction = fake(CHAIN, tiled, single, flags=("--tile",), explain=explain)
    assert (result(reduction), reduction.case.flags) == ((["floor"], 4), ("--tile",))


def test_a_bug_that_a_proxy_cannot_see_is_reduced_by_the_real_test(fake):
    reduction = fake(CHAIN, Planted("lower", has("floor", at_least=3), shows_in_stages=False))
    assert result(reduction) == (["floor"], 3)


def misleading_stages(monkeypatch):
    """The printed stage is wrong for every floor, and the target only from three elements on."""
    monkeypatch.setattr(FakePipeline, "lowered", lambda self, case, _: self.miscompiled(case, 100 * has("floor")(case)))
    return Planted("lower", has("floor", at_least=3))


def test_a_step_that_only_a_proxy_accepts_is_taken_back_and_the_search_goes_on(fake, monkeypatch):
    assert result(fake(CHAIN, misleading_stages(monkeypatch))) == (["floor"], 3)


def test_a_proxys_rejections_are_not_the_real_tests(fake, monkeypatch):
    def lowered(self, case, attempt):
        return self.miscompiled(case, 100 * (has("floor")(case) and length_of(case) in (1, 8)))

    monkeypatch.setattr(FakePipeline, "lowered", lowered)
    assert result(fake(CHAIN, Planted("lower", has("floor", at_least=2)), passes=("ops", "sizes"))) == (["floor"], 2)


def test_a_slow_compile_that_a_short_limit_took_for_the_hang_is_taken_back(fake):
    hang, slow = Planted("emit", has("floor", "ceil"), seconds=1e9), Planted("fuse", has("ceil"), seconds=20)
    assert ops_of(fake(CHAIN, hang, slow).case) == ["floor", "ceil"]


def test_a_race_that_was_taken_for_the_deterministic_bug_is_taken_back(fake):
    """From four elements on it is wrong in every run. Below that it is wrong in the first ten runs of each size."""
    runs = Counter()

    def is_wrong(case):
        runs[ops := (*ops_of(case), length_of(case))] += 1
        return "floor" in ops and (length_of(case) >= 4 or runs[ops] <= 10)

    race = Planted("emit", is_wrong, itertools.count(100).__next__, shows_in_stages=False)
    reduction = fake(CHAIN, race, explain=False, passes=("ops", "sizes"))
    assert result(reduction) == (["floor"], 4)
    assert not any("repro.sh" in notice for notice in reduction.record["notices"])


def test_a_candidate_that_ran_past_the_time_out_is_not_stored_as_rejected(fake):
    slow = Planted("lower", lambda case: ops_of(case) == ["floor"], seconds=1e9)
    fake(CHAIN, Planted("emit", has("floor")), slow, explain=False)
    entries = map(json.loads, Path("out/resume.jsonl").read_text().splitlines())
    timed_out = {case.digest for case, _ in FakeCompiler.attempts if slow.trigger(case)}
    assert timed_out and not timed_out & {entry.get("rejected") for entry in entries}


def test_a_symptom_that_repeats_reveal_makes_a_wider_bug_with_a_new_cache(fake):
    """Stray memory: a number and then NaN from four elements down, and below four only NaN."""
    errors = itertools.cycle([100, np.nan])
    planted = [
        Planted("emit", has("floor", at_least=5), shows_in_stages=False),
        Planted(
            "emit", lambda case: has("floor")(case) and length_of(case) == 4, errors.__next__, shows_in_stages=False
        ),
        Planted("emit", lambda case: has("floor")(case) and length_of(case) < 4, np.nan, shows_in_stages=False),
    ]
    reduction = fake(CHAIN, *planted, explain=False, passes=("ops", "sizes"))
    assert (result(reduction), reduction.record["held"]["symptoms"]) == ((["floor"], 1), ["non-finite", "value"])


def test_the_search_goes_on_after_the_script_has_sent_it_back(fake):
    only_in_search = Planted("emit", has("floor"), shows_in_script=False)
    reduction = fake(CHAIN, only_in_search, Planted("emit", has("floor", "ceil", at_least=3)), explain=False)
    assert result(reduction) == (["floor", "ceil"], 3)
    assert any("repro.sh" in notice for notice in reduction.record["notices"])


def test_a_bug_that_no_script_shows_is_not_reported(fake):
    with pytest.raises(CannotJudge, match="does not show in the bundle's own repro"):
        fake(CHAIN, Planted("emit", has("floor"), shows_in_script=False))


class InterruptAt(Events):
    """Presses Ctrl-C as soon as a step has reached a size."""

    def __init__(self, size):
        self.size = size

    def reached(self, size, by_pass=""):
        if size.startswith(self.size):
            raise KeyboardInterrupt


@pytest.mark.parametrize("guilty", ["lower", "emit"])
@pytest.mark.parametrize("effect", [{}, {"message": "no floor"}], ids=["wrong", "error"])
def test_ctrl_c_loses_no_accepted_step(fake, guilty, effect):
    with pytest.raises(KeyboardInterrupt):
        fake(CHAIN, Planted(guilty, has("floor"), **effect), events=InterruptAt("1 op,"), passes=("ops",))
    assert (result_in("out")["status"], result_in("out")["after"]["ops"]) == ("interrupted", 1)


def test_ctrl_c_writes_no_step_that_only_a_proxy_has_accepted(fake, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        fake(CHAIN, misleading_stages(monkeypatch), events=InterruptAt("1 op, 2 el"), passes=("ops", "sizes"))
    assert result_in("out")["after"] == {"ops": 1, "elements": 16}


def test_a_resumed_search_does_not_repeat_its_rejections(fake):
    bug = Planted("emit", has("floor", at_least=3), message="no floor")
    first = fake(CHAIN, bug, explain=False, passes=("ops", "sizes"))
    FakeCompiler.attempts.clear()
    again = fake(CHAIN, bug, explain=False, passes=("ops", "sizes"), resume=True)
    assert result(again) == result(first)
    assert all(length_of(case) >= 3 for case, _ in FakeCompiler.attempts)


def test_out_of_time_leaves_a_confirmed_result(fake):
    reduction = fake(CHAIN, Planted("lower", has("floor")), max_time=1e-9)
    assert (reduction.record["status"], ops_of(reduction.case)) == ("out-of-time", CHAIN.split())
