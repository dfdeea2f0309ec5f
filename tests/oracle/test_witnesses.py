"""Who decides when references disagree. The compilers are real; a wrong reference is so by an INJECTED fault."""

from dataclasses import replace

import numpy as np
import pytest
from support.command_line import result_in
from support.modules import case_of, combining, stablehlo

from reducer.events import Events
from reducer.ir import edits
from reducer.ir.data import Data
from reducer.jobs.check import check
from reducer.jobs.reduce import reduce
from reducer.options import Options
from reducer.oracle.comparison import Comparison, usual_allowance
from reducer.runtime.attempt import Attempt
from reducer.session.request import Request
from reducer.targets.base import Settings
from reducer.targets.interpreter.target import Interpreter
from reducer.targets.iree.target import Iree
from reducer.targets.xla.target import Xla

FOLDED_ATAN2 = stablehlo(
    "%x: <i32>, %y: <i32>",
    """%p = @@compare GT, %x, %y : (<i32>, <i32>) -> <i1>
    %q = @@compare GT, %x, %y : (<i32>, <i32>) -> <i1>
    %never = @@xor %p, %q : <i1>
    %zero = @@convert %never : (<i1>) -> <f32>
    %angle = @@atan2 %zero, %zero : <f32>
    return %angle : <f32>""",
)


def unary(name):
    return stablehlo("%x: <3xf32>", f"%0 = {name} %x : <3xf32> {'-> <3xf32>' * ('chlo' in name)}\n return %0 : <3xf32>")


@pytest.fixture
def confusing(monkeypatch):
    """Makes some targets compute one op for another."""

    def confuse(targets, name, instead):
        for target in targets:

            def execute_once(self, case, attempt, real=target.execute_once):
                module = edits.rewrite_ops(
                    case.module, lambda op: [replace(op, name=instead) if op.name == name else op]
                )
                return real(self, replace(case, module=module), replace(attempt, source=None))

            monkeypatch.setattr(target, "execute_once", execute_once)

    return confuse


def verdict(text, target, warm):
    return check(Request(text.encode(), Options(target=target)), Events(), warm)


def test_iree_does_not_excuse_a_bug_that_it_shares_with_xla(warm):
    found = verdict(FOLDED_ATAN2, "xla-cpu", warm)
    assert "result 0 is nan, where interpreter and" in found.summary


def test_numpy_says_that_the_interpreter_is_wrong(confusing, warm):
    confusing([Interpreter], "stablehlo.sine", "stablehlo.tanh")
    found = verdict(unary("@@sine"), "xla-cpu", warm)
    assert not found.failed
    assert "the reference looks wrong: cpu agrees with xla-cpu, against interpreter" in found.summary


@pytest.mark.parametrize("target", ["xla-cpu", "cpu"])
def test_numpy_says_that_both_compilers_are_wrong(target, confusing, warm):
    confusing([Xla, Iree], "stablehlo.sine", "stablehlo.tanh")
    assert "where interpreter and NumPy (on stablehlo.sine) give" in verdict(unary("@@sine"), target, warm).summary


def test_where_numpy_lacks_the_op_the_doubt_is_said(confusing, warm):
    confusing([Interpreter], "chlo.erf", "chlo.erfc")
    found = verdict(unary("chlo.erf"), "xla-cpu", warm)
    assert found.failed
    assert "either interpreter is wrong, or xla-cpu and cpu both are" in found.notices[-1]


def test_a_disputed_reduction_is_written_with_its_doubt(confusing, warm, here):
    # The search has no patience for IREE as a second reference, so the dispute comes only at its end.
    confusing([Interpreter], "stablehlo.sine", "stablehlo.tanh")
    options = Options(target="xla-cpu", explain=False, passes=("clamp-dims",))
    reduce(Request(unary("@@sine").encode(), options), here / "out", Events(), warm)
    assert result_in("out")["status"] == "reduced"
    assert "this may be no bug of xla-cpu" in (here / "out/issue.md").read_text()


ELEMENTWISE = "abs cbrt ceil cosine exponential exponential_minus_one floor log log_plus_one logistic negate".split()
ELEMENTWISE += "round_nearest_afz round_nearest_even rsqrt sign sine sqrt tan tanh".split()
BINARY = "add atan2 divide maximum minimum multiply power remainder subtract".split()
ONE_OP = [
    *(f"@@{name} %x : <2x3xf32>" for name in ELEMENTWISE),
    *(f"@@{name} %x, %y : <2x3xf32>" for name in BINARY),
    *(f"@@{name} %i, %j : <2x3xi8>" for name in "add and multiply or remainder subtract xor".split()),
    *(f"@@compare {way}, %x, %y : (<2x3xf32>, <2x3xf32>) -> <2x3xi1>" for way in "EQ NE GE GT LE LT".split()),
    "@@convert %x : (<2x3xf32>) -> <2x3xbf16>",
    "@@convert %x : (<2x3xf32>) -> <2x3xi8>",
    "@@clamp %s, %x, %y : (<f32>, <2x3xf32>, <2x3xf32>) -> <2x3xf32>",
    "@@broadcast_in_dim %x, dims = [2, 0] : (<2x3xf32>) -> <3x4x2xf32>",
    "@@concatenate %x, %y, dim = 1 : (<2x3xf32>, <2x3xf32>) -> <2x6xf32>",
    "@@dot_general %x, %y, contracting_dims = [0] x [0] : (<2x3xf32>, <2x3xf32>) -> <3x3xf32>",
    "@@dot_general %x, %y, batching_dims = [1] x [1], contracting_dims = [0] x [0] : (<2x3xf32>, <2x3xf32>) -> <3xf32>",
    "@@dynamic_slice %x, %k, %k, sizes = [1, 2] : (<2x3xf32>, <i32>, <i32>) -> <1x2xf32>",
    "@@dynamic_update_slice %x, %y, %k, %k : (<2x3xf32>, <2x3xf32>, <i32>, <i32>) -> <2x3xf32>",
    "@@pad %x, %s, low = [1, -1], high = [0, 2], interior = [0, 1] : (<2x3xf32>, <f32>) -> <3x6xf32>",
    f'"@@reduce"(%x, %s) ({combining("maximum")}) {{dimensions = array<i64: 1>}} : (<2x3xf32>, <f32>) -> <2xf32>',
    "@@reshape %x : (<2x3xf32>) -> <3x2xf32>",
    "@@reverse %x, dims = [1] : <2x3xf32>",
    "@@slice %x [0:2, 0:3:2] : (<2x3xf32>) -> <2x2xf32>",
    "@@transpose %x, dims = [1, 0] : (<2x3xf32>) -> <3x2xf32>",
]


def test_numpy_agrees_with_stablehlos_interpreter_on_each_op(warm):
    lines = [f"%{number} = {op}" for number, op in enumerate(ONE_OP)]
    names, types = (f"%{number}" for number in range(len(ONE_OP))), (op.rpartition(" ")[2] for op in ONE_OP)
    arguments = "%x: <2x3xf32>, %y: <2x3xf32>, %i: <2x3xi8>, %j: <2x3xi8>, %s: <f32>, %k: <i32>"
    text = stablehlo(arguments, "\n".join([*lines, f"return {', '.join(names)} : {', '.join(types)}"]))
    x, y = [[-2.5, 0, 0.5], [1.5, 3.3, -0.7]], [[2, 0, -1.25], [1.5, 0.1, 4]]
    case = case_of(text, x, y, [[-128, 127, 5], [-7, 0, 99]], [[3, 2, -4], [2, -1, 77]], 0.25, 5)
    results = Interpreter(Settings("interpreter"), warm).execute(case, Attempt(60)).results
    for op, expected in zip(case.module.body.ops, results, strict=True):
        found = case.module.language.evaluate_with_numpy(op, [case.bound[value.id].array for value in op.operands])
        assert found.dtype == expected.array.dtype, op.name
        assert not Comparison(expected, Data(np.asarray(found)), usual_allowance(expected) / 50).is_wrong, op.name
