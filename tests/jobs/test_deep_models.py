"""Deep models in half precision, whose rounding drifts: on IREE, and on XLA with an INJECTED fault."""

import csv
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.command_line import run
from support.modules import case_of, names, stablehlo

from reducer import progress
from reducer.errors import BadInput
from reducer.events import Events
from reducer.ir import edits
from reducer.ir.data import Data, cast
from reducer.ir.graph import Value
from reducer.jobs import check as checking
from reducer.jobs import reduce as reducing
from reducer.options import Options
from reducer.oracle import error_bounds, probes
from reducer.oracle.judge import FEW_OPS, Oracle
from reducer.oracle.per_op_check import Culprit, PerOpCheck
from reducer.oracle.references import References
from reducer.oracle.verdict import Failure, Passed
from reducer.reduction.order import size
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Ran
from reducer.session.request import Request
from reducer.targets import registry
from reducer.targets.base import Settings, Target

ATTEMPT = Attempt(120)
LAYERS, TYPE = 24, "<8x32xbf16>"
RANDOM = np.random.default_rng(0)
INPUTS = [cast(RANDOM.standard_normal(shape) * scale, "bf16") for shape, scale in (((8, 32), 1), ((32, 32), 0.2))]
INPUTS.append(cast(np.full((8, 32), 2), "bf16"))


def model(odd_one="tanh %p{n}", depth=15):
    """Residual layers, of which one has another activation."""
    lines = []
    for n in range(LAYERS):
        activation = (odd_one if n == depth else "tanh %p{n}").format(n=n)
        lines += [
            f"%p{n} = @@dot_general %x{n}, %w, contracting_dims = [1] x [0] : ({TYPE}, <32x32xbf16>) -> {TYPE}",
            f'%a{n} = @@{activation} : {TYPE} loc("=model.py":{n + 1}:1)',
            f"%x{n + 1} = @@add %x{n}, %a{n} : {TYPE}",
        ]
    return stablehlo(f"%x0: {TYPE}, %w: <32x32xbf16>, %e: {TYPE}", "\n".join([*lines, f"return %x{LAYERS} : {TYPE}"]))


WITH_POWER = model("power %p{n}, %e")
IREE = Options(target="cpu", explain=False)


@pytest.fixture
def bounded_sizes(monkeypatch):
    """The ops of each case whose error bounds were evaluated."""
    sizes, evaluate = [], error_bounds.within_bounds

    def noting(comparisons, case, *more):
        sizes.append(size(case).ops)
        return evaluate(comparisons, case, *more)

    monkeypatch.setattr(error_bounds, "within_bounds", noting)
    return sizes


@pytest.mark.slow
def test_the_first_suspect_is_the_op_and_a_nan_needs_no_bounds(here, warm, bounded_sizes, caplog):
    with caplog.at_level("DEBUG", "reducer"):
        report = reducing.reduce(Request(WITH_POWER.encode(), IREE, INPUTS), here / "out", Events(), warm)
    assert names(report.case) == ["power"]
    assert report.record["before"]["ops"] == 3 * LAYERS
    assert report.record["report"]["origins"] == ["stablehlo.power: =model.py:16"]
    assert not any(line.startswith("try ops") for line in caplog.messages)
    assert not (here / "out/other-failures").exists()
    # The root-cause check judges the op's dispatch, which has two.
    assert max(bounded_sizes, default=0) <= 2


def test_a_healthy_model_drifts_and_passes_without_the_bounds_of_the_whole(warm, bounded_sizes):
    verdict = checking.check(Request(model().encode(), IREE, INPUTS), Events(), warm)
    assert not verdict.failed
    assert "each op is right on the target's own operands" in verdict.summary
    assert verdict.largest_error > 0.1
    assert max(bounded_sizes) < 10


class Faulty(Target):
    """XLA with an INJECTED fault: each op that `strikes` gives `factor` times its result."""

    def __init__(self, warm, strikes, factor):
        super().__init__(Settings("injected"), warm)
        self.xla, self.strikes, self.factor = registry.create(Settings("xla-cpu"), warm), strikes, factor

    def execute_once(self, case, attempt):
        module, ids = case.module, case.module.fresh_ids()

        def scaled(op):
            if not self.strikes(op, module):
                return [op]
            raw, factor = Value(next(ids), op.result.type), Value(next(ids), op.result.type)
            constant = module.language.build.constant(next(ids), factor, Data.filled(raw.shape, "bf16", self.factor))
            product = replace(module.language.build.multiply(raw, factor, ids), results=op.results)
            return [replace(op, results=(raw,)), constant, product]

        return self.xla.execute(replace(case, module=edits.rewrite_ops(module, scaled)), attempt)


def verdict_of(target, text):
    case = case_of(text, *INPUTS)
    return PerOpCheck(Oracle(target, References(target))).verdict(case, target.execute(case, ATTEMPT), ATTEMPT, 0)


def test_a_small_fault_in_one_of_many_alike_ops_is_found(warm):
    found = verdict_of(Faulty(warm, lambda op, module: op.location.endswith(":9"), 1.07), model())
    assert isinstance(found, Culprit)
    assert (found.op.location, names(found.finding.case)) == ("=model.py:9", ["tanh"])


def test_a_fault_that_needs_two_ops_is_grown_from_the_suspect(warm):
    def after_a_product(op, module):
        return op.name == "stablehlo.sine" and op.operands[0].id in module.producers

    found = verdict_of(Faulty(warm, after_a_product, 2), model("sine %p{n}"))
    assert names(found.finding.case) == ["dot_general", "sine"]


def test_a_fault_that_returning_every_value_hides_is_found_in_its_fusion(warm):
    def when_fused(op, module):
        return op.name == "stablehlo.sine" and op.result not in module.body.returns

    found = verdict_of(Faulty(warm, when_fused, 4), model("sine %p{n}"))
    assert isinstance(found, Culprit)
    assert "sine" in names(found.finding.case)
    assert len(names(found.finding.case)) < FEW_OPS // 2


def test_a_fault_that_no_probe_shows_is_not_taken_for_drift(warm):
    def only_in_the_whole(op, module):
        return len(module.body.returns) == 1 and len(module.body.ops) > FEW_OPS and op.result in module.body.returns

    assert isinstance(verdict_of(Faulty(warm, only_in_the_whole, -50), model()), Failure)


@pytest.mark.parametrize("layers", [LAYERS, 12])
def test_drift_beside_a_nan_is_no_further_symptom(warm, layers):
    """IREE's own rounding, with an INJECTED NaN in one element."""
    iree = registry.create(Settings("cpu"), warm)
    case = case_of(model(), *INPUTS)
    case = case.edited(edits.returning(case.module, case.module.body.ops[3 * layers - 1].results))
    drifted = iree.execute(case, ATTEMPT).results[0].array.copy()
    oracle = Oracle(iree, References(iree))
    assert oracle.verdict_on(case, Ran((Data(drifted.copy()),)), ATTEMPT, 0).may_mask_faults
    drifted[0, 0] = np.nan
    first = oracle.verdict_on(case, Ran((Data(drifted),)), ATTEMPT, 0)
    assert first.signature.symptoms == {"non-finite"}
    as_a_candidate = oracle.verdict_on(case, Ran((Data(drifted),)), ATTEMPT, 0, wanted=first.signature)
    assert first.signature.covers(as_a_candidate.signature)


def test_a_probe_of_too_many_values_still_covers_every_op(warm, monkeypatch):
    monkeypatch.setattr(probes, "_MOST_VALUES", 12)
    target = Faulty(warm, lambda op, module: op.name == "stablehlo.sine", 4)
    errors = PerOpCheck(Oracle(target, References(target))).errors(case_of(model("sine %p{n}"), *INPUTS), ATTEMPT)
    assert len(errors.errors) <= 13
    assert sum(error.ops for error in errors.errors) >= 3 * LAYERS
    worst = errors.worst_first()[0].op
    assert "stablehlo.sine" in [op.name for op in (*errors.isolator.feeders(worst), worst)]


def test_the_table_of_errors_has_each_op_and_its_place(here):
    Path("model.mlir").write_text(WITH_POWER)
    np.savez("inputs.npz", *(array.view("u2") for array in INPUTS))
    done = run("check", "model.mlir", "--inputs", "inputs.npz", "--target", "cpu", "--errors", "errors.csv", status=1)
    verdict, _, _, worst, *_ = done.stdout.splitlines()
    assert "stablehlo.power at =model.py:16" in verdict
    assert worst.split()[:2] == ["47", "stablehlo.power"]
    rows = list(csv.DictReader(Path("errors.csv").read_text().splitlines()))
    assert [int(row["number"]) for row in rows] == list(range(1, 3 * LAYERS + 1))
    assert (rows[46]["place"], rows[46]["excess"]) == ("'=model.py:16", "inf")
    assert all(float(row["excess"]) < 2 for row in rows[:46])


def test_the_table_of_errors_as_a_plot_and_in_no_other_form(here, warm):
    request = Request(WITH_POWER.replace("=model", "<$x$").encode(), IREE, INPUTS)
    with pytest.raises(BadInput, match=r"\.csv"):
        checking.check(request, Events(), warm, here / "errors.xlsx")
    assert checking.check(request, Events(), warm, here / "errors.svg").worst_ops[0].op == "stablehlo.power"
    assert "stablehlo.power &lt;$x$.py:16" in Path("errors.svg").read_text()


def test_a_log_is_never_silent_for_long(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_SILENT_SECONDS", 0.05)
    with progress.Progress() as events:
        events.doing("checking op 3 of 9")
        time.sleep(0.5)
    assert "checking op 3 of 9" in capsys.readouterr().err


def test_a_narrow_result_of_dynamic_shape_is_read_with_its_shape(warm):
    case = case_of(stablehlo("%x: <?x?xbf16>", "%0 = @@negate %x : <?x?xbf16>\nreturn %0 : <?x?xbf16>"), INPUTS[0])
    case = replace(
        case, module=edits.retype(case.module, {v.id: v.type._replace(shape=(1, 1)) for v in case.module.values()})
    )
    iree = registry.create(Settings("cpu"), warm)
    assert isinstance(Oracle(iree, References(iree)).judge(case, ATTEMPT), Passed)
