"""Another release of IREE reads, verifies and prints its own text."""

import sys
from pathlib import Path

import pytest
from support.command_line import result_in, run, script, unzipped_script

from benchmarks import harness
from benchmarks.round_trip import kernels
from benchmarks.round_trip.__main__ import trial, written
from reducer.ir import opaque, printed
from reducer.ir.mlir import InvalidModule, builtin_bindings
from reducer.languages import registry
from reducer.targets.iree.opt_tool import IreeOpt
from reducer.targets.iree.toolchain import Toolchain

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMED_OPS = """
func.func @main(%a: tensor<2x3x4xf32>, %b: tensor<4x2x3xf32>, %c: tensor<2x4xf32>, %s: f32) -> tensor<2x3x4xf32> {
  %0 = linalg.transpose ins(%a : tensor<2x3x4xf32>) outs(%b : tensor<4x2x3xf32>) permutation = [2, 0, 1]
  %1 = linalg.reduce {arith.addf} ins(%a : tensor<2x3x4xf32>) outs(%c : tensor<2x4xf32>) dimensions = [1]
  %2 = linalg.broadcast ins(%1 : tensor<2x4xf32>) outs(%a : tensor<2x3x4xf32>) dimensions = [1]
  %3 = linalg.fill ins(%s : f32) outs(%a : tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  %4 = linalg.map {math.exp} ins(%2 : tensor<2x3x4xf32>) outs(%3 : tensor<2x3x4xf32>)
  %5 = linalg.copy ins(%4 : tensor<2x3x4xf32>) outs(%3 : tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  return %5 : tensor<2x3x4xf32>
}"""


@pytest.fixture(scope="module")
def ours(warm):
    return Toolchain(None, warm, {}, ours=True)


def kernel(name, form):
    return next(one for one in kernels.KERNELS if (one.name, one.form) == (name, form))


def release(version):
    return harness.toolchain([f"iree-base-compiler=={version}", f"iree-base-runtime=={version}"])


@pytest.fixture
def later(here, ours):
    """A STAND-IN for a later release's build folder: our own tools, with another name for one op and one attribute."""
    (tools := here / "build/tools").mkdir(parents=True)
    to_ours = "sed -e s/linalg_ext.prefix_sum/linalg_ext.scan/g -e s/arith.quickmath/arith.fastmath/g"
    to_theirs = "sed -i -e s/linalg_ext.scan/linalg_ext.prefix_sum/g -e s/arith.fastmath/arith.quickmath/g"
    script(
        tools / "iree-opt",
        f"""[ "$1" = --show-dialects ] && exec {ours.optimiser} "$1"
grep -q linalg_ext.scan "$1" && echo "$1:1:1: error: no such op" && exit 1
{to_ours} -i "$1" && {ours.optimiser} "$@" && {to_theirs} printed.mlir""",
    )
    script(tools / "iree-compile", "echo IREE compiler version 9.0.0")
    return tools.parent


@pytest.mark.parametrize(
    "type",
    [
        "memref<4xf32, #hal.descriptor_type<storage_buffer>>",
        'memref<?xf32, strided<[1], offset: ?>, #later.space<"a \\22 > b", (d0) -> (d0)>>',
        "memref<4xf32, #later.layout<[1]>, #gpu.address_space<workgroup>>",
        "memref<4xf32, affine_map<(d0) -> (d0 * 2)>, 3>",
        "tensor<4xf32, #iree_encoding.encoding<operand_index = 0>>",
    ],
)
def test_a_type_of_unknown_dialects_comes_back_as_it_was(type):
    parsed = builtin_bindings().parse(opaque.readable(f'%0 = "later.op"() : () -> {type}'))
    assert opaque.restored(str(parsed.body.operations[0].result.type)) == type


def test_properties_become_attributes_of_their_own_op():
    text = """"later.outer"() <{a = "}> ({", b = #later.x<{c = 1}>}> ({
  "later.inner"() <{d = affine_set<(d0) : (d0 >= 0)>}> ({
  }) : () -> ()
}, {
}) {e = 2} : () -> ()"""
    module = builtin_bindings().parse(opaque.readable(text))
    outer = module.body.operations[0]
    assert sorted(outer.attributes) == ["a", "b", "e"]
    assert outer.attributes["a"].value == "}> ({"
    assert list(outer.regions[0].blocks[0].operations[0].attributes) == ["d"]


@pytest.mark.parametrize("text", [NAMED_OPS, kernels.convolution()[0], kernels.batch_matmul()[0]])
def test_the_maps_of_named_ops_are_those_of_mlir(text):
    from iree.compiler.dialects.linalg import get_indexing_maps

    module = registry.read(text)
    parsed = module.language.parse(text)
    structured = [op for op in parsed.body.operations[0].regions[0].blocks[0] if op.regions]
    wanted = [str(get_indexing_maps(op.operation)) for op in structured]
    assert [f"[{', '.join(map(str, op['$indexing_maps']))}]" for op in module.body.ops if op.regions] == wanted


@pytest.mark.parametrize("example", ["negative-power", "onnx-depthwise-conv"])
def test_any_language_is_read_alike_with_its_dialects_opaque(example, ours, warm):
    text = (EXAMPLES / example / "module.mlir").read_text()
    language = registry.language_of(text)
    theirs = language.spelt_by(IreeOpt(ours.optimiser, warm, {})).read(text)
    assert printed(theirs).generic == printed(language.read(text)).generic


def test_the_toolchains_error_has_its_place(ours, warm):
    with pytest.raises(InvalidModule, match="undeclared SSA value") as error:
        IreeOpt(ours.optimiser, warm, {}).generic_form(NAMED_OPS.replace("return %5", "return %9"))
    assert error.value.location == '"-":9:10'


def test_our_own_release_needs_no_tool(warm):
    assert Toolchain(Path(sys.prefix), warm, {}).opt_tool is None


def test_a_later_release_reduces_an_op_that_ours_cannot_parse(later):
    Path("m.mlir").write_text(kernels.scan()[1].replace("linalg_ext.scan", "linalg_ext.prefix_sum"))
    test = script("test.sh", 'grep -q prefix_sum "$1"')
    assert "--toolchain" in run("m.mlir", "--test", test, status=2).stderr
    run("m.mlir", "--test", test, "--toolchain", later, "--no-explain", "--passes", "ops")
    reduced = Path("m.reduced/repro.mlir").read_text()
    assert "iree_linalg_ext.prefix_sum" in reduced
    assert "linalg.generic" not in reduced


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.3.0", "3.11.0"])
@pytest.mark.parametrize("form", [kernels.LINALG, kernels.SOURCE, kernels.CONFIGURED])
def test_attention_makes_the_round_trip_and_reduces(here, warm, version, form):
    assert trial(kernel("attention", form), version, warm, here) == "1 / 2"


@pytest.mark.slow
@pytest.mark.parametrize("form", [kernels.LINALG, kernels.CONFIGURED])
def test_a_real_failure_of_attention_on_3_11_ends_at_the_op_and_names_its_pass(here, warm, form):
    home = release("3.11.0")
    texts = [text.replace("32xf16", "128xf32").replace("f16", "f32") for text in kernels.attention()]
    module = written(kernels.Kernel("", form, "gfx942", "attention", texts), Toolchain(home, warm, {}), here)
    run(module, "--target", "rocm", "--chip", "gfx942", "--toolchain", home, "-o", "out")
    result = result_in("out")
    assert (result["after"]["ops"], result["blame"]["pass"]) == (1, "iree-llvmgpu-vector-distribute")
    assert unzipped_script(here / "out", PATH=f"{home}/bin:/usr/bin:/bin").returncode == 1


@pytest.mark.slow
def test_a_map_keeps_the_payload_of_its_release(here):
    """IREE 3.3 cannot compile the op, whose payload then had no argument for the output."""
    Path("m.mlir").write_text(NAMED_OPS)
    done = run("m.mlir", "--target", "cpu", "--toolchain", release("3.3.0"), "--no-explain")
    assert "(%in: f32) {" in done.stdout
    assert result_in("m.reduced")["after"] == {"ops": 1, "elements": 2}


@pytest.mark.slow
def test_the_bytecode_of_an_older_release_reduces(here, warm):
    tools = Toolchain(release("3.3.0"), warm, {})
    module = written(kernel("attention", kernels.SOURCE), tools, here)
    tools.ask(tools.optimiser, str(module), "--emit-bytecode", "-o", "m.mlirbc")
    test = script("test.sh", 'grep -q linalg_ext.attention "$1"')
    run("m.mlirbc", "--test", test, "--toolchain", tools.folder, "--no-explain", "--passes", "ops", "-o", "out")
    assert result_in("out")["after"]["ops"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.3.0", "3.9.0"])
@pytest.mark.parametrize("phase", [None, "flow"])
def test_an_older_release_passes_on_its_own_dump_and_on_our_reprint(here, warm, version, phase):
    tools = Toolchain(release(version), warm, {})
    text = kernels.convolution()[0]
    if phase:
        Path("whole.mlir").write_text(text)
        flags = ("--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic", f"--compile-to={phase}")
        text = tools.ask(tools.compiler, "whole.mlir", *flags)
    for spelling in (text, printed(registry.language_of(text).read_for(tools.opt_tool, text)).text):
        Path("m.mlir").write_text(spelling)
        assert "passes" in run("check", "m.mlir", "--target", "cpu", "--toolchain", tools.folder).stdout


@pytest.mark.slow
def test_the_issues_commands_show_a_nan_that_an_older_runtime_takes_for_any_number(here):
    arguments = ["--target", "cpu", "--input", "f32=-1", "--toolchain", release("3.11.0"), "--no-explain", "-o", "out"]
    Path("power.mlir").write_text("""func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %0 = stablehlo.power %x, %x : tensor<f32>
      return %0 : tensor<f32>
    }""")
    run("power.mlir", *arguments)
    assert "--expected_output" not in Path("out/issue.md").read_text()
