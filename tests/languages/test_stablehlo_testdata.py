"""StableHLO's own test data, where a checkout has it in ../shared. `@expected` gives what `@main` should."""

import pytest
from support import ROOT
from support.fake_oracle import has, shrunk
from support.modules import case_of, names, the_op, types_of

from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.printer import printed
from reducer.languages.registry import read
from reducer.oracle.comparison import Comparison, usual_allowance
from reducer.oracle.references import Answer, References
from reducer.runtime.attempt import Attempt
from reducer.targets.base import Settings, Target

FILES = sorted((ROOT.parent / "shared/public/stablehlo").glob("*.mlir"))
every_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)


@every_file
def test_the_reference_gives_what_is_expected_from_our_reprint(path, warm):
    module = read(path.read_text())
    reprinted = read(printed(module).text)
    assert printed(reprinted).generic == printed(module).generic
    references = References(Target(Settings("cpu"), warm))
    expected, actual = (
        references.answer(Case(edits.with_entry_named_main(edits.inline_calls(entry)), ()), Attempt(60))
        for entry in (read(path.read_text(), "expected"), reprinted)
    )
    assert isinstance(actual, Answer), actual
    assert [Comparison(e, a, usual_allowance(e)).excess <= 1 for e, a in zip(expected.results, actual.results)] == [
        True
    ] * len(expected.results)


@every_file
def test_the_main_op_shrinks_to_the_smallest_shapes(path):
    case = case_of(path.read_text())
    flat = names(case.edited(case.inlined.module))
    # Files are named after their op. Of the others, some return their input and have none.
    name = max(reversed(flat), key=lambda name: path.stem.startswith(name) * len(name), default=None)
    if name is None:
        pytest.skip("it has no op")
    op = the_op(shrunk(case, has(name)), name)
    # The size of a generator's state belongs to its algorithm.
    free = op.results[1:] if name == "rng_bit_generator" else op.operands + op.results
    assert all(value.type.size <= 1 for value in free), types_of(op)
