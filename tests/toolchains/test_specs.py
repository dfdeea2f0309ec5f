"""A tuning spec or a transform library is part of the case."""

import re
import subprocess
import zipfile
from pathlib import Path

import pytest
from support.command_line import result_in, shell, unzipped_script
from support.linalg import function

from benchmarks.harness import toolchain
from reducer.errors import BadInput
from reducer.events import Events
from reducer.jobs.bisect import bisect
from reducer.jobs.check import check
from reducer.jobs.reduce import reduce
from reducer.jobs.triage.recheck import still_fails
from reducer.options import Options
from reducer.session.request import Request, from_commands
from reducer.targets.iree.specs import SpecFlag, with_specs
from reducer.targets.iree.toolchain import Toolchain

FLAG = "--iree-codegen-tuning-spec-path"
PRODUCT = function(
    "%a: <256x256xf32>, %b: <256x256xf32>, %c: <256x256xf32>",
    """%0 = linalg.matmul ins(%a, %b : <256x256xf32>, <256x256xf32>) outs(%c : <256x256xf32>) -> <256x256xf32>
    return %0 : <256x256xf32>""",
)
COMPILE = f"iree-compile m.mlir --iree-hal-target-device=hip --iree-hip-target=gfx942 {FLAG}=/home/ann/tuned.mlir"


def matcher(name, size, step, pipeline):
    return f"""
  // Tuned for customer Zebra.
  transform.named_sequence
  @{name}(%op: !transform.any_op {{transform.readonly}}) -> (!transform.any_op, !transform.any_param) {{
    transform.match.operation_name %op ["linalg.matmul", "linalg.generic"] : !transform.any_op
    %lhs = transform.get_operand %op[0] : (!transform.any_op) -> !transform.any_value
    transform.iree.match.cast_compatible_type %lhs = tensor<{size}x{size}xf32> : !transform.any_value
    %config = transform.param.constant #iree_codegen.compilation_info<
      lowering_config = #iree_gpu.lowering_config<{{promote_operands = [0, 1], reduction = [0, 0, {step}],
                                                   thread = [4, 4, 0], workgroup = [64, 64, 0]}}>,
      translation_info = #iree_codegen.translation_info<pipeline = {pipeline}
        workgroup_size = [256, 1, 1] subgroup_size = 64>
    > -> !transform.any_param loc("/home/ann/tuner.py":3:1)
    transform.yield %op, %config : !transform.any_op, !transform.any_param
  }}"""


def spec(pipeline="#iree_gpu.pipeline<TileAndFuse>"):
    """The tile of the second matcher needs twice the shared memory that the chip has."""
    matchers = {"zebra_small": (64, 4), "zebra_wide": (256, 256), "zebra_large": (1024, 8)}
    return f"""module @zebra attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @apply(%op: !transform.any_op {{transform.readonly}},
                                  %config: !transform.any_param {{transform.readonly}}) {{
    transform.annotate %op "compilation_info" = %config : !transform.any_op, !transform.any_param
    transform.annotate %op "applied" : !transform.any_op
    transform.yield
  }}{"".join(matcher(name, *sizes, pipeline) for name, sizes in matchers.items())}
  transform.named_sequence @__kernel_config(%all: !transform.any_op {{transform.consumed}}) -> !transform.any_op
      attributes {{iree_codegen.tuning_spec_entrypoint}} {{
    %done = transform.foreach_match in %all
        @zebra_small -> @apply,
        @zebra_wide -> @apply
      , @zebra_large -> @apply : (!transform.any_op) -> !transform.any_op
    transform.yield %done : !transform.any_op
  }}
}}
"""


def library(step):
    return f"""module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @__transform_main(%f: !transform.any_op {{transform.readonly}}) {{
    {step}
    transform.yield
  }}
}}"""


@pytest.fixture
def files(here):
    Path("m.mlir").write_text(PRODUCT)
    Path("tuned.mlir").write_text(spec())
    return here


def request(flag=f"{FLAG}=tuned.mlir", **options):
    options = {"target": "rocm", "chip": "gfx942", "jobs": 1, "explain": False, **options}
    return Request(Path("m.mlir"), Options(flags=(flag,), **options))


def pasted(text, folder=".", **options):
    return from_commands(text.encode(), Path(folder), Request(b"", Options(**options)))


def smallest(text, is_interesting):
    flag = SpecFlag.of(f"{FLAG}=a.mlir", text)
    while True:
        candidates = (flag.with_text(build()) for _, build in flag.reductions())
        smaller = next((one for one in candidates if one.cost() < flag.cost() and is_interesting(one.text)), None)
        if smaller is None:
            return flag
        flag = smaller


def test_a_spec_in_a_spelling_that_nobody_parses_is_cut_to_one_matcher():
    def is_interesting(text):
        pairs = re.findall(r"(@\w+) -> (@\w+)", text)
        wide = re.search(r"(@\w+)\(%op[^@]*tensor<256", text)
        return "foreach_match" in text and '"compilation_info"' in text and wide and wide[1] in dict(pairs)

    flag = smallest(spec("#of_a_later.release<[x -> y]>"), is_interesting)
    assert flag.text.count("named_sequence") == 4
    assert not re.search(r"zebra|Zebra|ann/|applied|tensor<(64|1024)", flag.text)
    assert flag.text.count("cast_compatible_type") == 1
    assert "@zebra_wide (as @symbol3)" in flag.remainder()
    assert flag.private_names() == []


def test_names_that_cannot_be_replaced_are_listed():
    flag = SpecFlag.of(f"{FLAG}=a.mlir", library('transform.annotate %f "zebra" = @theirs, "linalg.fill"'))
    assert flag.private_names() == ["zebra", "@theirs"]


def test_every_cut_parses(files, warm):
    flag = SpecFlag.of(f"{FLAG}=a.mlir", "#unused = 3 : i32\n" + spec())
    texts = [build() for _, build in flag.reductions()]
    assert len(texts) > 10
    command = [Toolchain(None, warm, {}).optimiser, "--split-input-file"]
    done = subprocess.run(command, input="\n// -----\n".join(texts), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_bytecode_is_printed_by_its_own_release(files, warm):
    tools = Toolchain(None, warm, {})
    subprocess.run([tools.optimiser, "tuned.mlir", "--emit-bytecode", "-o", "tuned.mlirbc"], check=True)
    (flag,) = with_specs([f"{FLAG}=missing.mlir", f"{FLAG}=tuned.mlirbc"], tools)
    assert (flag, "@zebra_wide" in flag.private_names()) == (f"{FLAG}=tuning-spec.mlir", True)
    assert pasted(COMPILE.replace("tuned.mlir", "tuned.mlirbc")).options.flags == ()
    with pytest.raises(BadInput, match=r"cannot read the spec missing\.mlir"):
        with_specs([f"{FLAG}=missing.mlir"], tools)


def test_a_pasted_spec_comes_from_the_folder_or_from_a_code_fence(files):
    (flag,) = pasted(COMPILE).options.flags
    Path("tuned.mlir").unlink()
    fences = f"other.mlir:\n```\n{library('')}\n```\ntuned.mlir:\n```mlir\n{spec()}```\n"
    assert pasted(f"{fences}{COMPILE}").options.flags[0].text == flag.text
    assert "neither in the commands' folder" in pasted(COMPILE).notices[0]


@pytest.mark.parametrize(
    "step",
    [
        'transform.apply_registered_pass "iree-util-dump-module" to %f : (!t) -> !t',
        'apply_registered_pass "snapshot-op-locations" with options = {"filename" = "a"} to %f : (!t) -> !t',
        'transform.apply_registered loc(unknown)_pass "iree-util-dump-module" to %f : (!t) -> !t',
        '%p = transform.param.constant #util.preprocessing_pipeline<"iree-util-dump-module{path=a}">',
        '%p = transform.param.constant #hal.executable.object<{path = "../private.o"}>',
        'transform.annotate %f "static_library_output" = %p',
        "%m = transform.util.deserialize_module dense<1> into %f",
    ],
)
def test_a_pasted_script_that_could_touch_a_file_is_left_out_and_the_users_own_is_taken(files, step):
    Path("tuned.mlir").write_text(library(step))
    left = pasted(COMPILE)
    assert (left.options.flags, FLAG in left.notices[0]) == ((), True)
    own = pasted(COMPILE, flags=(f"{FLAG}=tuned.mlir",))
    assert (own.options.flags, own.notices) == ((f"{FLAG}=tuned.mlir",), ())


def test_a_pasted_spec_is_not_read_from_outside_its_folder(files):
    Path("issue").mkdir()
    Path("issue/m.mlir").write_text(PRODUCT)
    Path("issue/link.mlir").symlink_to("../tuned.mlir")
    for name in ("../tuned.mlir", files / "tuned.mlir", "link.mlir"):
        assert pasted(f"iree-compile m.mlir {FLAG}={name}", "issue").options.flags == ()


def test_a_spec_that_does_not_parse_is_not_blamed_on_the_module(files, warm):
    Path("tuned.mlir").write_text(spec("NoSuchPipeline"))
    with pytest.raises(BadInput, match=r"(?s)the module is not to blame.*It works without --iree-codegen-tuning"):
        check(request(), Events(), warm)


def test_a_library_may_insist_on_its_own_ops(files, warm):
    """The control has no matmul, so the script fails on it too, and otherwise than on the module."""
    match = '%m = transform.structured.match ops{["linalg.matmul"]} in %f : (!transform.any_op) -> !transform.any_op'
    insist = 'transform.match.operation_name %m ["linalg.fill"] : !transform.any_op'
    Path("lib.mlir").write_text(library(f"{match}\n{insist}"))
    flag = "--iree-preprocessing-transform-spec-filename=lib.mlir"
    assert "wrong operation name" in check(request(flag, target="vmvx", chip=None), Events(), warm).signature


@pytest.mark.slow
def test_a_regression_test_has_its_library_beside_it(files, warm):
    match = '%m = transform.structured.match ops{["linalg.matmul"]} in %f : (!transform.any_op) -> !transform.any_op'
    Path("lib.mlir").write_text(
        library(f'{match}\ntransform.match.operation_name %m ["linalg.fill"] : !transform.any_op')
    )
    flag = "--iree-preprocessing-transform-spec-filename=lib.mlir"
    reduce(request(flag, target="vmvx", chip=None, passes=("specs",), explain=True), files / "out", Events(), warm)
    assert "=%S/inputs/preprocessing-spec.mlir" in Path("out/regression/lit_test.mlir").read_text()
    assert Path("out/regression/inputs/preprocessing-spec.mlir").read_text() == Path("lib.mlir").read_text()


@pytest.mark.slow
def test_a_pasted_spec_is_reduced_shipped_resumed_and_rechecked(files, warm):
    options = {"passes": ("specs",), "jobs": 1}
    reduce(pasted(COMPILE, **options), out := files / "out", Events(), warm)
    left = (out / "tuning-spec.mlir").read_text()
    assert (left.count("lowering_config ="), "tensor<256x256xf32>" in left) == (1, True)
    assert any("@zebra_wide" in notice for notice in result_in(out)["notices"])
    with zipfile.ZipFile(out / "repro.zip") as archive:
        assert "tuning-spec.mlir" in archive.namelist()
        assert [name for name in archive.namelist() if re.search(rb"(?i)zebra|/ann/", archive.read(name))] == []
    assert unzipped_script(out).returncode == 1

    (alone := files / "alone").mkdir()
    issue = (out / "issue.md").read_text()
    assert "shared memory" in check(pasted(issue, alone), Events(), warm).signature
    for name, text in re.findall(r"Save this as `(.*?)`:\n\n```mlir\n(.*?)```", issue, re.DOTALL):
        (alone / name).write_text(text)
    assert "shared memory" in shell(re.search(r"```sh\n(.*?)```", issue, re.DOTALL)[1], alone).stderr

    assert still_fails(out, result_in(out), Options(target="rocm"), warm, None)
    reduce(pasted(COMPILE, resume=True, explain=False, **options), out, Events(), warm)
    assert (out / "tuning-spec.mlir").read_text() == left
    Path("tuned.mlir").write_text(spec().replace("1024", "2048"))
    with pytest.raises(BadInput, match="the specs changed"):
        reduce(pasted(COMPILE, resume=True, **options), out, Events(), warm)


@pytest.mark.slow
def test_a_spec_in_an_older_releases_spelling_is_reduced_and_bisected(files, warm):
    old = toolchain(["iree-base-compiler==3.7.0", "iree-base-runtime==3.7.0"])
    Path("tuned.mlir").write_text(spec("LLVMGPUTileAndFuse"))
    reduce(request(toolchain=old, passes=("specs",)), out := files / "out", Events(), warm)
    assert (out / "tuning-spec.mlir").read_text().count("LLVMGPUTileAndFuse") == 1
    assert bisect(out, Events(), ["3.7.0"]).as_json()["tried"] == {"3.7.0": "bad"}
