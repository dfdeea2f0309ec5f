"""Four public reports, each imitated by a stand-in whose fault is INJECTED."""

import sys

import pytest
from support import EXAMPLES
from support.modules import names, the_op, types_of

from reducer.events import Events
from reducer.jobs import reduce as reducing
from reducer.options import Options
from reducer.session.request import Request

FOLDER = EXAMPLES / "stand-ins"


@pytest.fixture
def reduce(tmp_path, warm):
    def run(module, fault, explain=False):
        inputs = (FOLDER / module).with_suffix(".npz")
        options = Options(runner=f"{sys.executable} {FOLDER}/runner.py {fault}", explain=explain)
        request = Request(FOLDER / module, options, inputs if inputs.exists() else None)
        return reducing.reduce(request, tmp_path / "out", Events(), warm)

    return run


@pytest.mark.slow
def test_nanmean(reduce):
    report = reduce("nanmean.mlir", "every-fourth-sum")
    # The division stays, because the symptom is infinity and not just a wrong count.
    assert (str(report.failure.signature), names(report.case)) == ("non-finite", ["reduce", "add", "convert", "divide"])
    assert types_of(the_op(report.case, "reduce")) == "2xi32, i32 -> 2xi32"


@pytest.mark.slow
def test_insert(reduce):
    report = reduce("insert.mlir", "scatter-as-pad")
    assert names(report.case) == ["scatter"]
    assert types_of(the_op(report.case, "scatter")) == "2xi32, i32, i32 -> 2xi32"


def test_row_sum_from_an_hlo_dump(reduce):
    report = reduce("row_sum.hlo", "invalid-bitcast", explain=True)
    assert (report.failure.kind, names(report.case), report.record["after"]["elements"]) == (
        "compile-error",
        ["reduce", "add"],
        3,
    )
    siblings = {
        trial["change"]: trial["outcome"]
        for trial in report.record["explanation"]["trials"]
        if trial["group"] == "sibling"
    }
    assert siblings == {"with maximum in place of add": "passes", "with multiply in place of add": "passes"}


@pytest.mark.slow
def test_gather_on_two_cores(reduce):
    report = reduce("gather.mlir", "two-core-gather", explain=True)
    gather = the_op(report.case, "gather")
    assert (report.failure.kind, names(report.case), report.case.module.partitions) == ("compile-crash", ["gather"], 2)
    assert (types_of(gather), gather["operand_batching_dims"]) == ("1x1xi32, 1xi32 -> 1xi32", (0,))
    assert {"2 partitions", "operand_batching_dims = [0]"} <= set(report.record["explanation"]["needs"])
