"""Any name that MLIR takes for a symbol works, and so does any name of a folder."""

import os
import shlex
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support.command_line import WITH_TOOLS, result_in, run, shell

import reducer
from reducer.ir import attributes
from reducer.ir.mlir import builtin_bindings
from reducer.runtime.workspace import Workspace

TEXT, NOT_UTF8 = "grö ße\"'\\\n@$(touch RAN);", "\udcff"
FOLDER = "a b'c\"d$(touch RAN);&é"
T = "tensor<4xf32>"
MINUS_ONES = [np.full(4, -1, np.float32)]


def symbol(prefix, name):
    return f"@{attributes.quoted(prefix + name)}"


def power_in_a_callee(name):
    """IREE's CPU backend gives NaN for a power of a negative number."""
    return f"""module {symbol("m", name)} {{
      func.func {symbol("f", name)}(%a: {T}) -> {T} {{
        %0 = call {symbol("g", name)}(%a) : ({T}) -> {T}
        return %0 : {T}
      }}
      func.func private {symbol("g", name)}(%a: {T}) -> {T} {{
        %0 = stablehlo.power %a, %a : {T}
        return %0 : {T}
      }}
    }}"""


@pytest.mark.parametrize("text", ["", "plain", TEXT, NOT_UTF8, "\\22", "\\\\", '"'])
def test_a_string_attribute_is_a_string_whatever_it_holds(text):
    ir, context = builtin_bindings()
    assert attributes.decode(ir.Attribute.parse(attributes.encode(text), context), ir) == text


def test_a_custom_call_with_an_odd_target_is_a_compile_error():
    module = f"""func.func @main(%a: {T}) -> {T} {{
      %0 = stablehlo.custom_call {symbol("", TEXT + NOT_UTF8)}(%a) : ({T}) -> {T}
      return %0 : {T}
    }}"""
    verdict = reducer.check(module, target="vmvx")
    assert verdict.kind == "compile-error" and "stablehlo.custom_call" in verdict.summary


def test_an_odd_global_is_read():
    name = TEXT + NOT_UTF8
    module = f"""module {symbol("m", name)} {{
      util.global private {symbol("w", name)} = dense<2.0> : {T}
      util.func public {symbol("f", name)}(%a: {T}) -> {T} {{
        %w = util.global.load {symbol("w", name)} : {T}
        %0 = arith.addf %a, %w : {T}
        util.return %0 : {T}
      }}
    }}"""
    assert not reducer.check(module, target="vmvx", inputs=MINUS_ONES, expected=[np.ones(4, np.float32)]).failed


@pytest.mark.slow
def test_odd_symbols_reduce_with_an_odd_tmpdir_into_an_odd_folder(here):
    (scratch := here / f"tmp {FOLDER}").mkdir()
    Path("module.mlir").write_text(power_in_a_callee(TEXT + NOT_UTF8))
    np.savez("inputs.npz", arg0=MINUS_ONES[0])
    options = ["--target", "cpu", "--inputs", "inputs.npz", "--no-explain", "-o", FOLDER]
    run("module.mlir", *options, env={**WITH_TOOLS, "TMPDIR": str(scratch)})
    assert (result_in(FOLDER)["kind"], result_in(FOLDER)["after"]["ops"]) == ("mismatch", 1)
    assert shell(f"TMPDIR={shlex.quote(str(scratch))} sh repro.sh", FOLDER).returncode == 1
    assert list(scratch.iterdir()) == list(here.rglob("RAN")) == []


@pytest.mark.parametrize("name", [FOLDER, "line\nbreak", os.fsdecode(b"\xff"), "a,b=c:d"])
def test_scratch_files_stay_in_an_odd_tmpdir_under_a_plain_path_and_both_go(here, monkeypatch, name):
    (here / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(here / name))
    with Workspace() as workspace:
        assert shell(f"touch {workspace.folder}/file", here).returncode == 0
        assert [path.name for path in (here / name).glob("*/*")] == ["file"]
    assert list((here / name).iterdir()) == [] and not workspace.folder.parent.exists()
