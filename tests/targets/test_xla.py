"""XLA's set-up, its other releases, and the regression test that it writes."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support.command_line import script, shell
from support.modules import THREE_OPS, case_of, names, stablehlo

from reducer.errors import BadInput
from reducer.failure_kind import FailureKind
from reducer.ir import Data
from reducer.languages.registry import read
from reducer.runtime.attempt import Attempt
from reducer.runtime.environments import OUR_PYTHON
from reducer.runtime.outcome import Inconclusive, ToolFailure
from reducer.targets import registry
from reducer.targets.base import Settings
from reducer.targets.pipeline import Stage, Symptom
from reducer.targets.reproducer import Expected
from reducer.targets.xla import regression, releases
from reducer.targets.xla import target as xla_target

ATTEMPT = Attempt(120)
NEGATION = stablehlo("%x: <2xf32>", "%0 = @@negate %x : <2xf32>\nreturn %0 : <2xf32>")


@pytest.fixture
def xla(warm):
    return registry.create(Settings("xla-cpu"), warm)


@pytest.fixture
def other(xla):
    """A STAND-IN for another release: our own jaxlib, spoken to as if it were not."""
    xla._is_ours = False
    return xla


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"chip": "sm_90"}, "takes no --chip"), ({"device": "first"}, "is the number of a device, not first"),
     ({"toolchain": Path("nowhere")}, "has no bin/python")],
)  # fmt: skip
def test_settings_that_xla_has_no_use_for(settings, message, here, warm):
    with pytest.raises(BadInput, match=message):
        registry.create(Settings("xla-cpu", **settings), warm)


def test_a_toolchain_without_jax(here, warm):
    Path("bare/bin").mkdir(parents=True)
    script("bare/bin/python3", f'exec {sys.executable} -S "$@"')
    with pytest.raises(BadInput, match="has no working jax"):
        registry.create(Settings("xla-cpu", toolchain=here / "bare"), warm).describe()


def test_a_flag_that_xla_does_not_know(xla):
    assert not xla.takes(("--xla_nonesuch=1",))
    with pytest.raises(BadInput, match="XLA does not take this flag: --xla_nonesuch=1"):
        xla.execute(case_of(NEGATION, flags=("--xla_nonesuch=1",)), ATTEMPT)


def test_other_settings_do_not_bring_back_the_shells_flags(xla, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true")
    assert xla.reconfigured(Settings("xla-cpu")).settings.env["XLA_FLAGS"] == ""


def test_the_cpu_is_no_accelerator(xla):
    assert (xla.describe_hardware(), xla.interchangeable_devices()) == ({}, [])
    assert xla.pool.call(xla.setup(), "hardware")["kinds"] == ["cpu"]


def test_a_module_that_jaxlib_cannot_parse_is_bad_input(xla, monkeypatch):
    case, failure = case_of(NEGATION), ToolFailure("compile", "error")
    xla.check_that_it_parses(case, ATTEMPT, failure)
    monkeypatch.setattr(xla, "write", lambda _, path: path.write_text(NEGATION.replace("negate", "nonesuch")))
    with pytest.raises(BadInput, match=r"(?s)cannot parse this module.*stablehlo\.nonesuch"):
        xla.check_that_it_parses(case, ATTEMPT, failure)


def test_the_text_of_another_release_is_translated(other):
    assert [op.name for op in read(other.translate(NEGATION)).walk()] == ["stablehlo.negate"]
    assert other.translate(NEGATION.replace("negate", "nonesuch")) is None


def test_a_release_that_rejects_our_text_gets_a_portable_artifact(other, monkeypatch):
    """The rejection is INJECTED."""
    call = other.pool.call
    monkeypatch.setattr(xla_target, "version", lambda _: "9.9")
    monkeypatch.setattr(
        other.pool, "call", lambda setup, name, *rest: name == "parse_error" or call(setup, name, *rest)
    )
    outcome = other.execute(case_of(NEGATION.replace("2x", "3x"), [1, -2, 3]), ATTEMPT)
    assert outcome.results[0].array.tolist() == [-1, 2, -3]
    other._stablehlo_version = "0.9.0"
    outcome = other.execute(case_of(NEGATION.replace("f32", "f8E3M4")), ATTEMPT)
    assert isinstance(outcome, Inconclusive)
    assert outcome.why.startswith("StableHLO 0.9.0 cannot express the module")


def test_the_releases_that_the_engine_runs_on(warm, monkeypatch):
    listed = dict.fromkeys(("0.4.22", "0.4.26", "0.4.27", "0.10.0"), OUR_PYTHON)
    monkeypatch.setattr(releases, "installable_versions", lambda *_: listed)
    assert [release.pip_arguments for release in sorted(releases.published("xla-cuda", warm))] == [
        ("jax[cuda12]==0.4.26", "jaxlib==0.4.26", "numpy<2", "scipy<1.13"),
        ("jax[cuda12]==0.4.27", "jaxlib==0.4.27"),
        ("jax[cuda12]==0.10.0", "jaxlib==0.10.0"),
    ]
    with pytest.raises(BadInput, match="do not follow jaxlib's"):
        releases.published("xla-metal", warm)


def test_a_stage_with_a_fusion_reads_back_as_its_ops(xla):
    case = case_of(THREE_OPS)
    last = xla.pipeline.stages(case, ATTEMPT)[-1]
    assert " fusion(" in last.text
    (again,) = xla.pipeline.cases_of(last, case)
    assert [name for name in names(again) if name != "call"] == ["sine", "tanh", "cosine"]
    assert not list(xla.pipeline.cases_of(Stage("pass", "phase", "HloModule cut short {"), case))


def test_the_regression_test_fails_on_wrong_values_alone(xla, here):
    case = case_of(NEGATION, [1, 2])

    def written(name, expected, tolerance):
        symptom = Symptom(FailureKind.MISMATCH, "run", [Expected(Data(np.float32(expected)), tolerance)])
        Path(f"{name}.py").write_text(next(regression.tests(xla, case, symptom)).text)
        return name

    tests = [written("equal", [-1, -2], 0), written("near", [-1, -2.25], 0.5)]
    tests += [written("unequal", [-1, -2.25], 0), written("far", [-1, -3], 0.5)]
    lines = shell(f"python3 -m unittest -v {' '.join(tests)}", here).stderr.splitlines()
    assert [line.split()[-1] for line in lines[:4]] == ["ok", "ok", "FAIL", "FAIL"]
