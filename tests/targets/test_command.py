"""`--runner` and `--test`, with scripts whose faults are INJECTED."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from support import CORPUS, ROOT
from support.command_line import script, shell
from support.modules import THREE_OPS, names

from reducer.errors import BadInput, CannotJudge, NothingToReduce
from reducer.events import Events
from reducer.jobs import check as checking
from reducer.jobs import reduce as reducing
from reducer.options import Options
from reducer.oracle.references import QUICK_SECONDS, Answer, References
from reducer.oracle.verdict import Opinion
from reducer.oracle.witnesses import Witnesses
from reducer.session.request import Request

FAULTY = f"{sys.executable} {ROOT}/tests/support/faulty_runner.py"
ON_TANH = 'grep -q tanh "$1" || exit 0'
COMPILED = 'touch "$REDUCE_REPRO_COMPILED"'


@pytest.fixture
def reduce(here, warm):
    Path("model.mlir").write_text(THREE_OPS)

    def run(module=Path("model.mlir"), events=None, **options):
        request = Request(module, Options(**{"explain": False, **options}))
        return reducing.reduce(request, Path("out"), events or Events(), warm)

    return run


@pytest.mark.parametrize(
    ("kind", "signature", "ending"),
    [
        ("compile-error", "error: no tanh", "echo 'INTERNAL error: no tanh'; exit 3"),
        ("compile-crash", "SIGSEGV", "kill -SEGV $$"),
        ("run-error", "error: no tanh", f"{COMPILED}; echo 'INTERNAL error: no tanh'; exit 1"),
        ("run-crash", "SIGABRT", f"{COMPILED}; exit 134"),
        ("hang", "the compile does not end", "exec sleep 60"),
    ],
)
def test_each_kind_of_failure_is_found_and_held(kind, signature, ending, reduce):
    report = reduce(runner=script("runner", f"{ON_TANH}\n{ending}"), timeout=0.5 if kind == "hang" else None)
    assert (report.failure.kind, names(report.case), report.record["after"]["elements"]) == (kind, ["tanh"], 2)
    assert signature in str(report.failure.signature)
    assert shell("sh repro.sh", "out").returncode == 1


SECOND_BUG = f"""{ON_TANH}
grep -q '<4x' "$1" && echo 'error: too many rows, said 4' || echo 'error: another bug altogether'; exit 1"""


def test_another_failure_is_kept_and_never_followed(reduce):
    report = reduce(runner=script("runner", SECOND_BUG))
    assert [data.shape for data in report.case.inputs] == [(4,)]
    (other,) = Path("out/other-failures").iterdir()
    assert "another bug altogether" in (other / "failure.txt").read_text()
    assert "tensor<f32>" in (other / "repro.mlir").read_text()


def test_match_says_what_identifies_the_failure(reduce):
    assert reduce(runner=script("runner", SECOND_BUG), match="error: (too|another)").record["after"] == {
        "ops": 1,
        "elements": 2,
    }
    with pytest.raises(BadInput, match="--match finds nothing"):
        reduce(runner=script("runner", SECOND_BUG), match="unheard of")


def test_a_slow_candidate_is_no_hang_and_a_killed_one_no_crash(reduce):
    text = f"""{ON_TANH}
    grep -q stablehlo.sine "$1" || exec sleep 60
    grep -q stablehlo.cosine "$1" || kill -KILL $$
    kill -SEGV $$"""
    report = reduce(runner=script("runner", text), timeout=0.5, passes=("ops",))
    assert (names(report.case), Path("out/other-failures").exists()) == (["sine", "tanh", "cosine"], False)


def test_could_not_judge_is_retried_and_never_evidence(reduce, here):
    every_other = f"rm {here}/was-busy 2>/dev/null || {{ touch {here}/was-busy; exit 255; }}\necho 'error: x'; exit 1"
    verdict = checking.check(Request(Path("model.mlir"), Options(runner=script("runner", every_other))), Events())
    assert verdict.kind == "compile-error"
    with pytest.raises(CannotJudge, match=r"exit 125.*no board"):
        checking.check(
            Request(Path("model.mlir"), Options(runner=script("runner", "echo no board; exit 125")), ["4x3xf32"]),
            Events(),
        )


def test_flags_and_env_reach_the_runner_and_the_script(reduce):
    text = """case "$MODE $REDUCE_REPRO_FLAGS" in "a b "*--needed*) echo 'error: x'; exit 1;; esac"""
    report = reduce(runner=script("runner", f"{ON_TANH}\n{text}"), flags=("--idle", "--needed"), env={"MODE": "a b"})
    assert report.case.flags == ("--needed",)
    assert shell("sh repro.sh", "out").returncode == 1


@pytest.mark.slow
def test_an_error_of_one_percent_in_one_op_of_a_model(reduce):
    report = reduce(CORPUS / "xla-inplace-shift/module.mlir", runner=f"{FAULTY} one-percent exponential")
    assert (report.record["before"]["ops"], names(report.case), report.record["after"]["elements"]) == (
        189,
        ["exponential"],
        2,
    )


@pytest.mark.slow
def test_a_failure_in_one_run_of_three(reduce, here):
    env = {"RUNS_FILE": str(here / "runs")}
    report = reduce(runner=f"{FAULTY} one-run-in-three tanh", env=env, jobs=1, passes=("ops",))
    assert names(report.case) == ["tanh"]
    assert any("flaky" in notice for notice in report.record["notices"])
    assert 0 < report.record["rate"]["failures"] < report.record["rate"]["runs"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('grep -q tanh "$1"', {}),
        ("test -f inputs.npz && test -f arg0.npy && grep -q tanh model.mlir", {}),
        ('! grep -q tanh "$1"', {"invert_test": True}),
    ],
    ids=["llvm-reduce", "c-vise", "mlir-reduce"],
)
def test_the_scripts_of_other_reducers_work_unchanged(text, options, reduce):
    script("interesting.sh", text)
    report = reduce(test="./interesting.sh", **options)
    assert (names(report.case), report.record["after"]["elements"]) == (["tanh"], 2)
    assert shell("sh repro.sh", "out").returncode == 1


def test_the_command_and_its_output_are_shown_at_the_start(reduce, here):
    events, facts = Events(), []
    events.fact = facts.append
    reduce(test=script("t.sh", 'grep -c tanh "$1"'), events=events)
    assert f"$ {here}/t.sh model.mlir\nexit status 0\n1" in facts


def test_a_test_that_accepts_anything_or_nothing_is_refused(reduce):
    with pytest.raises(BadInput, match="also accepts an empty module"):
        reduce(test="true")
    with pytest.raises(NothingToReduce, match="--invert-test"):
        reduce(test="false")


def test_keep_signature(reduce):
    report = reduce(test='grep -q "tanh" model.mlir', keep_signature=True)
    assert (names(report.case), np.load("out/inputs.npz")["arg0"].shape) == (["tanh"], (4, 3))


def test_names_and_diagnostics_stay_text(reduce, here):
    nasty = "error: $(touch ~/pwned) `touch pwned` '; ``` <b>[red]@someone</b> \x1b[2J"
    Path("message").write_text(nasty)
    reduce(runner=script("it's a runner", f"{ON_TANH}\ncat {here}/message; exit 1").join('""'))
    assert shell(f"HOME={here} sh repro.sh", "out").returncode == 1
    assert not list(here.rglob("pwned"))
    issue = Path("out/issue.md").read_text()
    prose = "".join(issue.split("````")[::2]).replace("```mlir", "")
    assert "\x1b" not in issue
    outside_code_spans = re.sub(r"(?<!\\)`[^`\n]*`", "", prose)
    assert "pwned" in outside_code_spans
    assert not any(markup in outside_code_spans for markup in ("<b>", "@someone", " `touch"))


def test_the_result_goes_back_to_the_last_case_on_which_the_references_agree(reduce, monkeypatch):
    real = References.second_answer

    def second_answer(self, first, case, attempt, seconds):
        """Too slow to be asked on the way, and on the target's side once one op is left."""
        if seconds <= QUICK_SECONDS:
            return None
        answer = real(self, first, case, attempt, seconds)
        return Answer(answer.by, self.target.execute(case, attempt).results) if len(names(case)) == 1 else answer

    monkeypatch.setattr(References, "second_answer", second_answer)
    monkeypatch.setattr(Witnesses, "_disputed_ops", lambda *_: None)
    report = reduce(runner=f"{FAULTY} one-percent tanh", passes=("ops",))
    assert (len(names(report.case)) > 1, report.failure.opinion) == (True, Opinion.AGREES)
    assert "the reference looks wrong" in report.record["notices"][-1]
