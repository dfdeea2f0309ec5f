import pytest

from reducer.backends.base import Broke, Unjudged
from reducer.backends.process import Finished
from reducer.oracle.signature import Signature, signature_of


def error(text, match=None):
    return signature_of(Broke("compile", "error", text), match)


def crash(*frames, signal=11):
    handler = ["llvm::sys::PrintStackTrace(llvm::raw_ostream&, int)", "(/lib/libc.so.6+0x3c050)"]
    text = "\n".join(f"#{i} 0x00007f{id(frames):x} {frame}" for i, frame in enumerate([*handler, *frames]))
    return signature_of(Broke("compile", "crash", text, signal))


@pytest.mark.parametrize(
    ("large", "small"),
    [
        (
            "/tmp/a/model.mlir:412:10: error: 'tensor.pad' op padding must be non-negative, got -3",
            "repro.mlir:3:10: error: 'tensor.pad' op padding must be non-negative, got -1",
        ),
        (
            "a.mlir:9:1: error: 'vector.mask' op cannot mask tensor<8x?x128xf16> in @main_dispatch_41_generic",
            "a.mlir:3:1: error: 'vector.mask' op cannot mask tensor<?xf32> in @main_dispatch_0_generic",
        ),
        ("INTERNAL: bad shape f32[8,128]{1,0} of %dot.42", "INTERNAL: bad shape s32[] of %dot.1"),
    ],
)
def test_shapes_ids_paths_and_lines_are_no_part_of_a_signature(large, small):
    assert error(large) == error(small)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("error: failed to legalize operation 'stablehlo.sort'", "error: failed to legalize operation 'stablehlo.fft'"),
        (
            """error: failed to legalize operation 'torch.operator': %1 = "torch.operator"(%0) <{name = "onnx.Pad"}>""",
            """error: failed to legalize operation 'torch.operator': %1 = "torch.operator"(%0) <{name = "onnx.Abs"}>""",
        ),
    ],
)
def test_the_name_of_the_op_is(one, other):
    assert error(one) != error(other)


def test_a_crash_is_known_by_its_signal_and_its_top_frames():
    same = crash("mlir::A::f(int)", "mlir::B::g()", "main")
    assert same == crash("mlir::A::f(int)", "mlir::B::g()", "elsewhere")
    assert same != crash("mlir::C::h(int)", "mlir::B::g()", "main")
    assert same != crash("mlir::A::f(int)", "mlir::B::g()", "main", signal=6)


def test_match_takes_the_place_of_the_message():
    assert (
        error("error: one\nnote: needle", "need.e")
        == error("error: two, needle", "need.e")
        != error("error: one", "need.e")
    )


def test_a_mismatch_may_lose_a_symptom_but_not_gain_one():
    def mismatch(*symptoms):
        return Signature("mismatch", "run", symptoms=frozenset(symptoms))

    assert mismatch("value", "non-finite").covers(mismatch("value"))
    assert not mismatch("value").covers(mismatch("non-finite"))
    assert not mismatch("value").covers(mismatch("shape"))


@pytest.mark.parametrize(
    "finished",
    [Finished(-9, ""), Finished(-6, "what(): std::bad_alloc"), Finished(1, "error: No space left on device")],
)
def test_running_out_of_memory_or_disk_is_no_bug_of_the_target(finished):
    assert isinstance(finished.failure("compile"), Unjudged)
