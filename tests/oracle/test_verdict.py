"""What the oracle calls a bug. The references are real; a target that is wrong is so by an INJECTED fault."""

from dataclasses import replace

import numpy as np
import pytest
from support import ROOT
from support.modules import THREE_OPS, case_of, combining, stablehlo
from support.onnx_models import imported, model

from reducer import strictness
from reducer.bug import repeats
from reducer.bug.bug import Bug
from reducer.bug.interestingness import InterestingnessTest
from reducer.bug.other_failures import OtherFailures
from reducer.bug.pass_context import PassContexts
from reducer.bug.rejections import RejectionLog
from reducer.errors import NothingToReduce
from reducer.events import Events
from reducer.failure_kind import FailureKind
from reducer.ir.data import Data, cast
from reducer.jobs import reduce as reducing
from reducer.options import Options
from reducer.oracle.comparison import Tolerance
from reducer.oracle.judge import Oracle
from reducer.oracle.references import References
from reducer.oracle.verdict import Failure, Opinion, Passed
from reducer.reduction.interestingness import Finding
from reducer.runtime.attempt import Attempt, Cancellation
from reducer.runtime.outcome import Inconclusive, Ran
from reducer.session.request import Request
from reducer.targets.base import Settings, Target
from reducer.targets.interpreter.target import Interpreter

ATTEMPT = Attempt(60)


class Injected(Target):
    """The interpreter, with `fault` applied to each result."""

    def __init__(self, warm, fault, name="injected"):
        super().__init__(Settings(name), warm)
        self.real, self.fault = Interpreter(Settings("interpreter"), warm), fault

    def execute(self, case, attempt):
        results = self.real.execute(case, attempt).results
        return Ran(tuple(Data(cast(self.fault(data.array), data.element)) for data in results))


@pytest.fixture
def oracle(warm):
    def with_fault(fault, reference_fault=None, **options):
        target = Injected(warm, fault)
        references = References(target)
        references.chosen = reference_fault and Injected(warm, reference_fault, "injected reference")
        return Oracle(target, references, **options)

    return with_fault


INNOCENT = {
    "bf16-chain": "rounding",
    "cancellation": "rounding",
    "float-to-int-overflow": "float-to-integer conversion that overflows",
    "floor-of-rounding": "rounding",
    "unstable-sort-ties": "ties in an unstable sort",
}


@pytest.mark.parametrize("name", INNOCENT)
def test_an_innocent_module_has_nothing_to_reduce(name, warm, tmp_path):
    folder = ROOT / "benchmarks/innocent" / name
    request = Request(folder / "module.mlir", Options(target="cpu"), folder / "inputs.npz")
    with pytest.raises(NothingToReduce, match=INNOCENT[name]):
        reducing.reduce(request, tmp_path / "out", Events(), warm)
    assert not (tmp_path / "out").exists()


def binary(op, type):
    return stablehlo(f"%x: <{type}>, %y: <{type}>", f"%0 = @@{op} %x, %y : <{type}> \n return %0 : <{type}>")


def reduction(op, start):
    return stablehlo(
        "%x: <3xf32>",
        f"""%c = @@constant dense<{start}> : <f32>
        %0 = "@@reduce"(%x, %c) ({combining(op)}) {{dimensions = array<i64: 0>}} : (<3xf32>, <f32>) -> <f32>
        return %0 : <f32>""",
    )


def scatter(body, attributes=""):
    return stablehlo(
        "%x: <2xf32>, %i: <2x1xi32>, %u: <2xf32>",
        f"""%0 = "@@scatter"(%x, %i, %u) ({body}) {{{attributes} scatter_dimension_numbers = #stablehlo.scatter<
          inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}
          : (<2xf32>, <2x1xi32>, <2xf32>) -> <2xf32>
        return %0 : <2xf32>""",
    )


REPLACING = "{ ^bb0(%p: <f32>, %q: <f32>): @@return %q : <f32> }"
CHOLESKY = stablehlo("%x: <2x2xf32>", "%0 = @@cholesky %x, lower = true : <2x2xf32> \n return %0 : <2x2xf32>")
RANDOM = stablehlo(
    "%s: <2xui64>",
    """%0:2 = @@rng_bit_generator %s, algorithm = DEFAULT : (<2xui64>) -> (<2xui64>, <2xui32>)
    return %0#1 : <2xui32>""",
)

# The module, its inputs, what the target adds to the result, and the excuse. None: it is a bug.
OPEN = [
    (binary("divide", "2xi32"), ([4, 4], [0, 2]), [7, 0], "division by zero"),
    (binary("divide", "2xi32"), ([4, 4], [0, 2]), [7, 1], None),
    (reduction("subtract", 0.0), ([1, 2, 4],), 2, "the order of a reduction"),
    (reduction("add", 0.0), ([1, 2, 4],), 2, None),
    (reduction("add", 0.0), ([1e8, 1, -1e8],), 1, "rounding"),
    (scatter(REPLACING), ([0, 0], [[1], [1]], [5, 6]), [0, -1], "duplicate indices"),
    (scatter(REPLACING), ([0, 0], [[1], [0]], [5, 6]), [0, -1], None),
    (scatter(combining("add")), ([0, 0], [[1], [1]], [5, 6]), [0, -5], None),
    (scatter(combining("add"), "unique_indices = true,"), ([0, 0], [[1], [1]], [5, 6]), [0, -5], "unique_indices"),
    (scatter(REPLACING, "indices_are_sorted = true,"), ([0, 0], [[1], [0]], [5, 6]), [1, 0], "indices_are_sorted"),
    (CHOLESKY, ([[4, 2], [2, 5]],), [[0, 2], [0, 0]], "unused triangle"),
    (CHOLESKY, ([[4, 2], [2, 5]],), [[0, 0], [2, 0]], None),
]


@pytest.mark.parametrize(("text", "inputs", "error", "excuse"), OPEN, ids=[str(row[3]) for row in OPEN])
def test_only_what_the_spec_leaves_open_is_excused(text, inputs, error, excuse, warm):
    target = Injected(warm, lambda array: array + np.asarray(error))
    target.real = References(target)._named("xla-cpu")
    verdict = Oracle(target, References(target)).judge(case_of(text, *inputs), ATTEMPT)
    assert excuse in verdict.tolerated_difference if excuse else isinstance(verdict, Failure)


def test_random_bits_are_excused(warm):
    target = Injected(warm, lambda array: array ^ 1)
    target.real = References(target)._named("xla-cpu")
    assert "random bits" in Oracle(target, References(target)).judge(case_of(RANDOM), ATTEMPT).tolerated_difference


def test_a_loss_of_precision_is_caught_on_one_element(oracle):
    case = case_of(binary("multiply", "f32"), 1.0003, 1.0001)
    assert oracle(lambda array: array.astype("f2")).judge(case, ATTEMPT).kind == "mismatch"
    assert isinstance(oracle(lambda array: np.nextafter(array, np.float32(9))).judge(case, ATTEMPT), Passed)


def test_rtol_and_atol_take_the_place_of_the_noise_analysis(oracle):
    case = case_of(reduction("add", 0.0), [1e8, 1, -1e8])
    assert isinstance(oracle(lambda array: array + 1, tolerance=Tolerance(0, 0.5)).judge(case, ATTEMPT), Failure)
    assert isinstance(oracle(lambda array: array + 1e3, tolerance=Tolerance(0, 2e3)).judge(case, ATTEMPT), Passed)


def test_a_platforms_lower_matmul_precision_is_no_bug_unless_the_highest_was_asked_for(oracle):
    def dot(precision):
        body = f"%0 = @@dot_general %x, %x, contracting_dims = [0] x [0]{precision} : (<2xf32>, <2xf32>) -> <f32>"
        return case_of(stablehlo("%x: <2xf32>", f"{body} \n return %0 : <f32>"), [1.2345, 0.777])

    like_tf32 = oracle(lambda array: array * (1 + 2**-10))
    like_tf32.target.matmul_epsilon = 2**-10
    assert isinstance(like_tf32.judge(dot(""), ATTEMPT), Passed)
    assert isinstance(like_tf32.judge(dot(", precision = [HIGHEST, HIGHEST]"), ATTEMPT), Failure)


@pytest.mark.parametrize(
    ("target_error", "reference_error", "opinion"),
    [(1, 0, Opinion.AGREES), (0, 1, Opinion.SIDES_WITH_TARGET), (1, 2, Opinion.DIFFERS)],
)
def test_a_second_reference_says_who_is_wrong(target_error, reference_error, opinion, oracle):
    judge = oracle(lambda array: array + target_error, lambda array: array + reference_error)
    assert judge.judge(case_of(THREE_OPS), ATTEMPT).opinion is opinion


def real_test(oracle, signature, timeout=60):
    contexts = PassContexts(oracle, signature.phase, ATTEMPT)
    return InterestingnessTest(Bug(signature), oracle, timeout, contexts, RejectionLog(), OtherFailures(), None)


def interestingness_of(oracle, case):
    failure = oracle.judge(case, ATTEMPT)
    test = real_test(oracle, failure.signature)
    return lambda candidate: isinstance(test(candidate, Finding(case, failure), False, Cancellation()), Finding)


def test_a_candidate_never_acquires_open_behaviour(oracle):
    still_fails = interestingness_of(oracle(lambda array: array + 1), case_of(reduction("add", 0.0), [1, 2, 4]))
    assert still_fails(case_of(reduction("add", 0.0), [1, 1, 1]))
    assert not still_fails(case_of(reduction("add", 5.0), [1, 1, 1]))


def test_a_float_mismatch_never_turns_into_a_flipped_step(oracle):
    def ending_in(op):
        body = f"%0 = @@exponential %x : <f32> \n %1 = @@{op} %0 : <f32> \n return %1 : <f32>"
        return case_of(stablehlo("%x: <f32>", body), 0.4)

    still_fails = interestingness_of(oracle(lambda array: array + 1), ending_in("sine"))
    assert still_fails(ending_in("cosine"))
    assert not still_fails(ending_in("floor"))


@pytest.mark.parametrize(("later_error", "recurs"), [(0.001, True), (1e-7, False)])
def test_a_nan_that_comes_back_as_a_wrong_number_is_the_same_bug(oracle, later_error, recurs):
    errors = iter([np.nan])
    judge, case = oracle(lambda array: array + np.float32(next(errors, later_error))), case_of(THREE_OPS)
    first = Finding(case, judge.judge(case, ATTEMPT))
    again = repeats.rerun(Bug(first.failure.signature), first, judge, ATTEMPT)
    assert (again and again.signature.symptoms) == ({"value"} if recurs else None)


def test_time_outs_follow_the_measured_time_and_a_hang_needs_a_wide_margin(oracle):
    judge = oracle(lambda array: array + 1)
    failure = judge.judge(case := case_of(THREE_OPS), ATTEMPT)
    found = [Finding(case, replace(failure, seconds=seconds)) for seconds in (0.1, 4, 100)]
    assert list(map(real_test(judge, failure.signature, 300).timeout_near, found)) == [15, 40, 300]
    assert real_test(judge, replace(failure.signature, kind=FailureKind.HANG), 300).timeout_near(found[0]) == 600


def test_in_onnx_an_index_out_of_range_is_never_evidence(warm):
    """onnxruntime refuses such an index by itself, so the reference here is a stand-in that wraps it around."""
    text = imported(model("(float[3] x, int64[1] i) => (y) { y = Gather(x, i) }"))
    target, reference = Target(Settings("injected"), warm), Target(Settings("wrapping"), warm)
    target.execute = lambda case, attempt: Ran((Data(np.float32([-1])),))
    reference.execute = lambda case, attempt: Ran((Data(np.take(*(d.array for d in case.inputs), mode="wrap")),))
    references = References(target)
    references.chosen = reference
    assert isinstance(Oracle(target, references).judge(case_of(text, [1, 2, 3], [2]), ATTEMPT), Failure)
    verdict = Oracle(target, references).judge(case_of(text, [1, 2, 3], [3]), ATTEMPT)
    assert "an index out of range in onnx.Gather" in verdict.tolerated_difference


def test_for_a_user_a_check_that_raises_gives_no_verdict(oracle, monkeypatch):
    monkeypatch.delenv(strictness.VARIABLE)
    case = case_of(binary("divide", "2xi32"), [4, 4], [1, 2])
    monkeypatch.setattr(type(case.module.model(case.module.body.ops[0])), "undefined_behaviour", lambda *_: 1 / 0)
    with strictness.counting_exceptions() as exceptions:
        assert isinstance(oracle(lambda array: array + 1).judge(case, ATTEMPT), Inconclusive)
    assert exceptions == {"the checks of a verdict": 1}
