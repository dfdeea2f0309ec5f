import pytest

from reducer.failure_kind import FailureKind
from reducer.oracle.signature import Signature, signature_of
from reducer.runtime.outcome import Inconclusive, ToolFailure
from reducer.runtime.process import Finished


def error(text, match=None):
    return signature_of(ToolFailure("compile", "error", text), match)


def crash(*frames, signal=11):
    handler = ["llvm::sys::PrintStackTrace(llvm::raw_ostream&, int)", "(/lib/libc.so.6+0x3c050)"]
    text = "\n".join(f"#{i} 0x00007f{id(frames):x} {frame}" for i, frame in enumerate([*handler, *frames]))
    return signature_of(ToolFailure("compile", "crash", text, signal))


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
        ('loc("0"): error: expected a tensor', "repro.mlir:3:10: error: expected a tensor"),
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


USER = ("iree::Explorer::walkDefiningOps(mlir::Value, bool)", "iree::Affinity::updateValue(mlir::Value)")


@pytest.mark.parametrize(
    "accessors",
    [
        ["mlir::Value::getDefiningOp() const Value.cpp:0:0"],
        ["iree::Explorer::getTraversalAction(mlir::Operation*) Explorer.cpp:0:0"],
        ["mlir::Block::getParent() const", "mlir::Value::getParentBlock()"],
        ["bool llvm::isa<mlir::AddOp, mlir::Operation*>(mlir::Operation* const&)"],
        ["llvm::DenseMapBase<llvm::DenseMap<int, int>, int>::find(int const&)"],
    ],
)
def test_a_stray_pointer_is_known_by_its_user_whichever_accessor_faults(accessors):
    assert crash(*accessors, *USER) == crash(*USER)
    assert crash(*USER).message == "iree::Explorer::walkDefiningOps < iree::Affinity::updateValue"


@pytest.mark.parametrize(
    ("one", "other", "callers", "signal"),
    [
        ("iree::tile(mlir::Operation*)", "iree::fuse(mlir::Operation*)", USER, 11),
        ("iree::Conv::getTiled(mlir::OpBuilder&, int)", "iree::Sort::getTiled(mlir::OpBuilder&, int)", USER, 11),
        ("iree::Conv::getRank()", "iree::Sort::getRank()", USER, 8),
        ("iree::Conv::getRank()", "iree::Sort::getRank()", ["void llvm::function_ref<void ()>::callback_fn<X>()"], 11),
    ],
    ids=["no accessors", "more than getters", "no pointer", "called by a driver"],
)
def test_other_crashes_under_one_caller_stay_apart(one, other, callers, signal):
    assert crash(one, *callers, signal=signal) != crash(other, *callers, signal=signal)


def test_one_accessor_under_two_users_is_two_crashes():
    accessor = "mlir::Value::getType() const"
    assert crash(accessor, *USER) != crash(accessor, "iree::Explorer::walkUses(mlir::Value, bool)", USER[1])


def test_match_takes_the_place_of_the_message():
    assert (
        error("error: one\nnote: needle", "need.e")
        == error("error: two, needle", "need.e")
        != error("error: one", "need.e")
    )


def test_a_mismatch_may_lose_a_symptom_but_not_gain_one():
    def mismatch(*symptoms):
        return Signature(FailureKind.MISMATCH, "run", symptoms=frozenset(symptoms))

    assert mismatch("value", "non-finite").covers(mismatch("value"))
    assert not mismatch("value").covers(mismatch("non-finite"))
    assert not mismatch("value").covers(mismatch("shape"))


MAC_DUMP = """Stack dump without symbol names
0  libIREECompiler.dylib    0x0000000111c314f4 llvm::sys::PrintStackTrace(llvm::raw_ostream&, int) + 56
1  libsystem_platform.dylib 0x000000019ffcea24 _sigtramp + 56
2  libIREECompiler.dylib    0x0000000113ed06c4 {} + {}
3  libIREECompiler.dylib    0x0000000113ed16c4 mlir::Pass::run() + 12"""


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (MAC_DUMP.format("mlir::link(mlir::ModuleOp)", 80), "mlir::link < mlir::Pass::run"),
        (MAC_DUMP.format("ireeOptRunMain", 1 << 20), "ireeOptRunMain+0x100000 < mlir::Pass::run"),
        (
            "Memory access fault by GPU node-2 (Agent handle: 0x55d0) on address 0x7f10. Reason: Unknown.",
            "Memory access fault by GPU",
        ),
        ("double free or corruption (out)\nAborted (core dumped)", "double free or corruption (out)"),
        ("W0101 12:00:00.1 a.cc:1] slow\nFatal Python error: Segmentation fault\n  File x", ""),
    ],
)
def test_a_crash_is_known_by_whatever_it_says(output, message):
    assert signature_of(ToolFailure("run", "crash", output, 6)).message == message


ALLOCATOR_WARNING = "W0101 1:2:3 bfc_allocator.cc:310] Allocator (GPU_0_bfc) ran out of memory trying to allocate 2GiB."


@pytest.mark.parametrize(
    "finished",
    [
        Finished(-9, ""),
        Finished(-6, "what(): std::bad_alloc"),
        Finished(1, "error: No space left on device"),
        Finished(1, "a.c:1: RESOURCE_EXHAUSTED; HIP driver error 'hipErrorOutOfMemory' (2)"),
        Finished(1, "a.c:1: RESOURCE_EXHAUSTED; CUDA error 'CUDA_ERROR_OUT_OF_MEMORY' (2)"),
        Finished(1, "a.c:1: RESOURCE_EXHAUSTED; [vkAllocateMemory] VK_ERROR_OUT_OF_DEVICE_MEMORY"),
        Finished(1, "a.m:1: RESOURCE_EXHAUSTED; unable to allocate buffer"),
        Finished(1, "JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 4GiB"),
        Finished(1, "ValueError: RESOURCE_EXHAUSTED: Attempting to allocate 8.00M. That was not possible."),
        Finished(1, "JaxRuntimeError: RESOURCE_EXHAUSTED: Ran out of memory in memory space hbm."),
        Finished(-11, "E0101 1:2:3 a.cc:1] failed to allocate 4GiB: CUDA_ERROR_OUT_OF_MEMORY"),
    ],
)
def test_running_out_of_memory_or_disk_is_no_bug_of_the_target(finished):
    outcome = finished.failure("compile")
    assert isinstance(outcome, Inconclusive)
    assert outcome.is_transient


@pytest.mark.parametrize(
    "output",
    [
        f"{ALLOCATOR_WARNING}\nJaxRuntimeError: INTERNAL: bad layout",
        "JaxRuntimeError: INTERNAL: bad layout\nE0101 1:2:3 a.cc:1] failed to allocate: CUDA_ERROR_OUT_OF_MEMORY",
        "JaxRuntimeError: RESOURCE_EXHAUSTED: Shared memory size limit exceeded",
        "JaxRuntimeError: RESOURCE_EXHAUSTED: Ran out of memory in memory space vmem.",
        "a.c:1: RESOURCE_EXHAUSTED; CUDA error 'CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES' (701)",
        "out_of_memory_test.mlir:1:1: error: failed to legalize",
    ],
)
def test_a_compilers_own_error_is_no_shortage(output):
    assert isinstance(Finished(1, output).failure("compile"), ToolFailure)
