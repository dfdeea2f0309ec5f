"""Files as people have them, and the limits that hold before anything is allocated."""

import gzip
import resource
import subprocess
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.command_line import WITH_TOOLS, run
from support.modules import THREE_OPS, case_of, names, stablehlo

from reducer.errors import BadInput
from reducer.ir import limits
from reducer.ir.case import Case
from reducer.jobs.triage.discovery import members
from reducer.loading.archives import unpacked
from reducer.loading.inputs import fitted
from reducer.loading.source import load
from reducer.options import Options
from reducer.session.request import Request, from_commands

HLO = "HloModule m\n\nENTRY main {\n  x = f32[2] parameter(0)\n  ROOT y = f32[2] tanh(x)\n}\n"
SEEDED = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def read(raw, warm):
    (path := warm.path(".mlir")).write_bytes(raw if isinstance(raw, bytes) else raw.encode())
    return load(unpacked(path, "file", warm).module, "file", Options(), warm).module


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path.read_bytes()


@pytest.mark.parametrize(
    "text",
    [
        f"It fails:\n```mlir\n{THREE_OPS}\n```\n```\niree-run-module --function=main\n```\n"
        "```\na.mlir:2:1: error: no\nfunc.func @main() {\n^\n```",
        f"$ cat model.mlir\n{THREE_OPS}\n$ ",
        f"(venv) me@box:~/x$ iree-opt a.mlir\n{THREE_OPS}\n(venv) me@box:~/x$",
        "".join(f"> {line}\n" for line in THREE_OPS.splitlines()),
        f'"""\n{THREE_OPS}\n"""',
        THREE_OPS.replace("stablehlo.tanh", "\x1b[1;35mstablehlo.tanh\x1b[0m"),
        f"// -----// IR Dump After CSE (cse) //----- //\n{THREE_OPS}",
        f"*** IR Dump After CSE ***\n{THREE_OPS}",
        f'// CHECK: constant dense<"0x{{{{.*}}}}"> = mhlo.add (\n// {{-# ``` HloModule vm.module\n'
        f"{THREE_OPS}\n// #-}}\n// -----\n",
        gzip.compress(THREE_OPS.encode()),
    ],
    ids=range(10),
)
def test_what_surrounds_a_module_makes_no_difference(text, warm):
    assert names(Case(read(text, warm), ())) == ["sine", "tanh", "cosine"]


def test_other_forms_are_read(warm, tmp_path):
    bytecode = subprocess.run(
        ["iree-opt", "-", "--emit-bytecode"], input=THREE_OPS.encode(), capture_output=True, env=WITH_TOOLS
    )
    archive = zipped(tmp_path / "a.zip", {"bug/m.MLIR": THREE_OPS, "bug/README": "", "__MACOSX/._m.mlir": ""})
    for raw in (bytecode.stdout, archive, f"// RUN: hlo-opt %s\n\n{HLO}"):
        assert "tanh" in names(Case(read(raw, warm), ()))


CALLS = "".join(
    f"func.func @f{n}(%a: tensor<f32>) -> tensor<f32> {{\n%0 = call @f{n + 1}(%a) : (tensor<f32>) -> tensor<f32>\n"
    "return %0 : tensor<f32>\n}\n"
    for n in range(1500)
).replace("@f0", "@main")


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        (f"{THREE_OPS}\n// -----\n{THREE_OPS.replace('main', 'other')}", "several modules"),
        (f"*** IR Dump After A ***\n{THREE_OPS}\n*** IR Dump After B ***\n{THREE_OPS}", "several modules"),
        (gzip.compress(THREE_OPS.encode())[:-20], "cannot unpack"),
        (CALLS.replace("@f1500", "@main"), "calls itself"),
        (CALLS + "func.func @f1500(%a: tensor<f32>) -> tensor<f32> { return %a : tensor<f32> }", "nest 1,500 deep"),
    ],
    ids=range(6),
)
def test_a_refusal_names_its_cause(raw, cause, warm):
    with pytest.raises(BadInput, match=cause):
        read(raw, warm)


def test_an_archive_stays_within_the_file_limit(warm, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1 << 20)
    for raw in (gzip.compress(bytes(1 << 21)), zipped(tmp_path / "a.zip", {"m.mlir": bytes(1 << 21)})):
        with pytest.raises(BadInput, match="unpacks to"):
            read(raw, warm)


def test_a_huge_splat_is_refused_under_a_cap_on_memory(here):
    type = "<100000000000xf32>"
    (here / "m.mlir").write_text(stablehlo("", f"%0 = @@constant dense<1.5> : {type}\nreturn %0 : {type}"))
    capped = lambda: resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))  # noqa: E731
    assert "16 GiB" in run("check", "m.mlir", "--test", "true", status=2, preexec_fn=capped, timeout=60).stderr


def test_arrays_bind_by_name_by_number_or_by_type(tmp_path):
    arguments = case_of(stablehlo("%x: <2xf32>, %y: <2xf32>", "return %x, %y : <2xf32>, <2xf32>")).module.body.arguments
    x, y = np.float32([1, 2]), np.float32([3, 4])

    def first(arrays, names=(), arguments=arguments):
        np.savez(tmp_path / "in.npz", **arrays)
        return fitted(tmp_path / "in.npz", arguments, print, names)[0].array.tolist()

    assert first({"y": y, "x": x}, ("x", "y")) == first({"arr_1": y, "arr_0": x}, ("x", "y")) == [1, 2]
    assert first({"in0": y, "in1": x}, ("in1", "in0")) == [1, 2]
    unlike = (arguments[0], arguments[1]._replace(type=arguments[1].type.static((1,))))
    assert first({"b": y[:1], "a": x}, arguments=unlike) == [1, 2]
    for arrays, known in (({"b": y, "a": x}, ()), ({"y": y, "z": x}, ("x", "y")), ({"arg0": x, "arg2": y}, ())):
        with pytest.raises(BadInput, match=f"called {', '.join(arrays)}, and the model has"):
            first(arrays, known)


def test_a_damaged_npz_is_named(tmp_path):
    np.savez_compressed(path := tmp_path / "in.npz", np.arange(1000))
    path.write_bytes(path.read_bytes()[:100] + bytes(50) + path.read_bytes()[150:])
    with pytest.raises(BadInput, match=r"in\.npz"):
        fitted(path, (), print)


def test_triage_takes_dumps_and_names_what_it_skips(tmp_path):
    taken = ["a.MLIR", "b.mlir.txt", "jax_ir0_jit_f_compile.mlir", "module_0001.jit_f.before_optimizations.txt"]
    for name in [*taken, "module_0001.jit_f.cpu_after_optimizations.txt", "a.npz", "notes.md"]:
        (tmp_path / name).touch()
    found, skipped = members([str(tmp_path)], tmp_path / "out")
    assert ([member.module.name for member in found], [path.name for path in skipped]) == (taken, ["notes.md"])


def spliced(*seeds):
    """Any bytes, and pieces of these texts with any bytes between them."""
    pieces = st.sampled_from(
        [piece.encode() for seed in seeds for piece in (seed, *seed.splitlines(True), *seed.split())]
    )
    return st.binary() | st.lists(pieces | st.binary(max_size=4), max_size=12).map(b"".join)


@SEEDED
@given(
    spliced(THREE_OPS, '```mlir\n> $ // -----\n{-# dialect_resources: { a: "0x04" } #-} dense<"0x PK\x03\x04 \x1f\x8b')
)
def test_any_text_gives_a_module_or_a_refusal(warm, raw):
    with suppress(BadInput):
        assert read(raw, warm).entry.name


@SEEDED
@given(
    spliced(
        "$ A=1 iree-compile m.mlir --iree-hal-target-device=hip -o x \\\n --flagfile=/ 'a\" | b\n"
        "iree-run-module --input=@ --function f --parameters=a=b\niree-opt --pass-pipeline=a(b{c)\n",
        "device = jax.devices('cpu')[0]\ninputs = [np.array([1], 'f4').view('x'), np.full((2,), 1, 'i4'), 1]\n",
    )
)
def test_any_commands_give_a_job_or_a_refusal(warm, raw):
    with suppress(BadInput):
        assert from_commands(raw, warm.folder, Request(b"module", Options())).module == b"module"


@SEEDED
@given(spliced("2x f32 = 1 , [ ] @ - e 9999999999999999999999 nan i8 x cf64 0x 2xf32=1 bf16"))
def test_any_input_gives_an_array_or_a_refusal(raw):
    arguments = case_of(stablehlo("%x: <2xf32>", "return %x : <2xf32>")).module.body.arguments
    with suppress(BadInput):
        assert fitted([raw.decode(errors="replace")], arguments, print)[0].shape == (2,)
