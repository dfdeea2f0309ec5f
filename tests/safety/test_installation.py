"""Installing reduce-repro leaves the user's jax and IREE as they are, and it is those that are judged."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import CORPUS, EXAMPLES, ROOT
from support.command_line import result_in, script

from reducer.runtime import installation
from reducer.runtime.installation import LIBRARIES

REAL_PACKAGES = Path(sysconfig.get_path("purelib"))
NATIVE_COMPILER = "iree/compiler/_mlir_libs/iree-compile"
CUSTOM_CALL = """func.func @main(%a: tensor<4xbf16>) -> tensor<4xbf16> {
  %0 = stablehlo.custom_call @unknown(%a) : (tensor<4xbf16>) -> tensor<4xbf16>
  return %0 : tensor<4xbf16>
}"""


def test_the_package_requires_no_version_of_anything_and_the_extra_is_what_we_check_for():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["dependencies"] == ["numpy"]
    assert project["optional-dependencies"]["standalone"] == [f"{name}>={v}" for name, v in LIBRARIES.items()]
    assert {f"{name}=={v}" for name, v in LIBRARIES.items()} <= set((ROOT / "constraints.txt").read_text().split())


@pytest.mark.parametrize(
    ("version", "is_enough"),
    [
        ("3.9.0", False),
        ("3.14.0rc20261101", False),
        ("3.14.0.dev0+abc", False),
        ("3.14", True),
        ("3.14.0+local", True),
        ("3.14.0.post1", True),
        ("3.15.0rc20270101", True),
    ],
)
def test_the_first_release_on_the_path_counts(tmp_path, monkeypatch, version, is_enough):
    monkeypatch.setitem(LIBRARIES, "iree-base-compiler", "3.14.0")
    (tmp_path / f"iree_base_compiler-{version}.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    expected = () if is_enough else (f"iree-base-compiler 3.14.0 (it has {version})",)
    assert installation.lacking.__wrapped__() == expected


def stand_in_wheels(folder):
    """STAND-INS for the libraries, so that nothing is downloaded: each leads to the packages of the tests' own."""
    for name, version in LIBRARIES.items():
        stem = f"{name.replace('-', '_')}-{version}"
        with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{stem}.dist-info/RECORD", "")
            wheel.writestr(f"a-{name}.pth", str(REAL_PACKAGES))


def stand_in_environment(folder):
    """It has NumPy and a STAND-IN for an old IREE: the real compiler under another version, with broken bindings."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    for part in REAL_PACKAGES.glob("numpy*"):
        (packages / part.name).symlink_to(part)
    (packages / "iree_base_compiler-3.9.0.dist-info").mkdir()
    (packages / NATIVE_COMPILER).parent.mkdir(parents=True)
    (packages / "iree/compiler/__init__.py").write_text("raise ImportError('these bindings are too old')")
    answer = '[ "$1" = --version ] && echo "IREE compiler version 3.9.0" && exit'
    script(packages / NATIVE_COMPILER, f'{answer}\nexec "{REAL_PACKAGES / NATIVE_COMPILER}" "$@"')
    return packages


@pytest.mark.slow
def test_an_older_environment_gets_our_libraries_elsewhere_and_its_own_compiler_judged(here):
    packages = stand_in_environment(here / "theirs")
    before = sorted(packages.iterdir())
    (here / "wheels").mkdir()
    Path("module.mlir").write_text(CUSTOM_CALL)
    Path("held.txt").write_text("jax==0.6.2")
    variables = {
        **os.environ,
        "PYTHONPATH": str(ROOT / "src"),
        "XDG_CACHE_HOME": str(here / "cache"),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(here / "wheels"),
        "PIP_CONSTRAINT": str(here / "held.txt"),
        "PIP_TARGET": str(packages),
    }

    def python(*arguments):
        return subprocess.run(["theirs/bin/python", *arguments], env=variables, capture_output=True, text=True)

    check = ("-m", "reducer", "check", "module.mlir", "--target", "vmvx")
    offline = python(*check)
    assert offline.returncode == 125
    assert "If this machine is offline" in offline.stderr and "Traceback" not in offline.stderr

    stand_in_wheels(here / "wheels")
    first = python(*check)
    assert first.returncode == 1, first.stderr
    assert "iree-base-compiler 3.14.0 (it has 3.9.0)" in first.stderr
    assert "iree 3.9.0" in first.stderr and str(packages / NATIVE_COMPILER) in first.stderr

    program = """if True:
        import numpy as np, reducer
        try:
            reducer.check("missing.mlir", target="vmvx")
        except reducer.BadInput as error:
            print(error)
        options = dict(target="vmvx", keep_signature=True, explain=False)
        result = reducer.reduce("module.mlir", inputs=[np.ones(4, np.uint16)], **options)
        print(result.kind, result.bundle, result.inputs[0].shape, result.inputs[0].dtype)"""
    called = python("-c", program)
    assert called.stderr == ""
    assert called.stdout.splitlines() == [
        "cannot read missing.mlir: No such file or directory",
        "compile-error module.reduced (4,) uint16",
    ]
    assert result_in("module.reduced")["versions"]["iree"] == "3.9.0"
    assert sorted(packages.iterdir()) == before


def test_arrays_reach_the_private_environment_as_they_were(tmp_path):
    import jax.numpy as jnp
    import ml_dtypes

    from reducer.runtime import private_calls

    given = [np.arange(6, dtype=">i4").reshape(2, 3).T, jnp.ones(2, jnp.bfloat16), np.zeros((0, 2), ml_dtypes.int4)]
    private_calls._save([*given, np.float32(0.5)], tmp_path / "call")
    *arrays, scalar = private_calls._load(tmp_path / "call")
    assert [(a.dtype, a.shape, a.tolist()) for a in arrays] == [(a.dtype, a.shape, a.tolist()) for a in given]
    assert type(scalar) is np.float32 and scalar == 0.5


@pytest.mark.slow
def test_a_real_installation_beside_an_old_jax_and_iree(here):
    variables = {**os.environ, "XDG_CACHE_HOME": str(here / "cache"), "PYTHONPATH": ""}

    def run(*command):
        done = subprocess.run(list(map(str, command)), env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    shutil.copytree(ROOT / "src/reducer", "clone/src/reducer")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "clone")
    run(sys.executable, "-m", "venv", "theirs")
    old = ("jax==0.6.2", "jaxlib==0.6.2", "iree-base-compiler==3.9.0", "iree-base-runtime==3.9.0", "numpy==1.26.4")
    run("theirs/bin/pip", "install", *old)
    before = run("theirs/bin/pip", "freeze")
    run("theirs/bin/pip", "install", "./clone")

    power, reduce = EXAMPLES / "negative-power", ("theirs/bin/reduce-repro", "--no-explain")
    run(*reduce, power / "module.mlir", "--inputs", power / "inputs.npz", "--target", "cpu", "-o", "iree")
    assert result_in("iree")["versions"]["iree"].startswith("3.9.0")
    assert result_in("iree")["after"]["ops"] == 1
    flag = "--xla_disable_hlo_passes=batched_gather_scatter_normalizer"
    run(*reduce, CORPUS / "xla-gather-batching-dims/module.mlir", "--target", "xla-cpu", flag, "-o", "xla")
    assert (result_in("xla")["kind"], result_in("xla")["versions"]["jaxlib"]) == ("compile-crash", "0.6.2")
    assert run("theirs/bin/pip", "freeze", "--exclude", "reduce-repro") == before
