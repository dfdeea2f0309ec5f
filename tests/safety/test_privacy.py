"""Nothing of the user's is published unless issue.md says so. The faults of the scripts are INJECTED."""

import io
import re
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from support.command_line import result_in, script, shell, unzipped_script
from support.modules import case_of, spelled_out, stablehlo

from reducer.events import Events
from reducer.ir.printer import printed
from reducer.jobs.reduce import reduce
from reducer.languages import names
from reducer.options import Options
from reducer.session.request import Request

NONE = "It holds none of the original's inputs, constants or weights."
NAMED = """module @{module} {{
  func.func public @{entry}(%x: <4xf32> {{jax.arg_info = "{label}"}} loc("{label}")) -> <4xf32> {{
    %c = @@constant dense<{constant}> : <4xf32> loc("{folder}/{file}.py":12:3)
    %0 = call @{helper}(%x, %c) : (<4xf32>, <4xf32>) -> <4xf32> // {comment}
    return %0 : <4xf32>
  }}
  func.func private @{helper}(%a: <4xf32>, %b: <4xf32>) -> <4xf32> {{
    %t = @@tanh %a {{acme.layer = "{label}"}} : <4xf32>
    %0 = @@power %b, %t : <4xf32> loc("{folder}/{file}.py":14:3)
    return %0 : <4xf32>
  }}
}}"""
PLACES = ("module", "entry", "label", "folder", "file", "helper", "comment")
ACME = spelled_out(NAMED.format(constant="[1.23456, 7.65432, 3.14159, 9.87654]", **{p: f"acme_{p}" for p in PLACES}))


@pytest.fixture
def reduced(here, warm):
    def run(text, inputs=None, folder=here, name="model.mlir", **options):
        (folder / name).write_text(text)
        if inputs is not None:
            np.savez(folder / "given.npz", *inputs)
        request = Request(folder / name, Options(**options), None if inputs is None else folder / "given.npz")
        reduce(request, folder / "out", Events(), warm)
        return folder / "out"

    return run


def published(bundle):
    """All the bytes of issue.md and the zip, with the arrays unpacked, and hex and decimal numbers decoded."""
    archive = zipfile.ZipFile(bundle / "repro.zip")
    parts = [(bundle / "issue.md").read_bytes(), " ".join(archive.namelist()).encode()]
    for name in archive.namelist():
        parts.append(content := archive.read(name))
        if name.endswith(".npz"):
            parts += (array.tobytes() for array in np.load(io.BytesIO(content)).values())
        parts += (bytes.fromhex(digits.decode()) for digits in re.findall(rb"0x((?:[0-9a-fA-F]{2})+)", content))
        parts += (np.float32(float(number)).tobytes() for number in re.findall(rb"\d\.\d+(?:e[-+]\d\d?)?", content))
    return b"\0".join(parts)


def leaked(bundle, *planted):
    everything = published(bundle)
    return [item for item in planted if (item.encode() if isinstance(item, str) else item.tobytes()) in everything]


def issue_of(bundle):
    return (bundle / "issue.md").read_text()


def test_a_parameter_is_not_published(reduced, here):
    from iree.runtime import ParameterIndex

    weights, index = np.array([[4.1234, 1.5432], [1.5432, 3.9876]], np.float32), ParameterIndex()
    index.add_buffer("acme_key", weights)
    index.create_archive_file("acme.irpa")
    text = """util.global private @acme_w = #flow.parameter.named<"acme"::"acme_key"> : <2x2xf32>
    func.func @main(%x: <2x2xf32>) -> <2x2xf32> {
      %w = util.global.load @acme_w : <2x2xf32>
      %0 = @@cholesky %w, lower = true : <2x2xf32>
      %1 = @@add %0, %x : <2x2xf32>
      return %1 : <2x2xf32>
    }"""
    bundle = reduced(spelled_out(text), target="vmvx", run_flags=("--parameters=acme=acme.irpa",), explain=False)
    assert leaked(bundle, "acme", *weights.flat) == []
    assert NONE in issue_of(bundle)
    assert unzipped_script(bundle).returncode == 1


def test_small_integers_are_not_published(reduced):
    weights, given = np.random.default_rng(0).integers(-8, 8, (2, 64), np.int32)
    body = f"""%w = @@constant dense<{weights.tolist()}> : <64xi32>
        %0 = @@custom_call @nonesuch(%a, %w) : (<64xi32>, <64xi32>) -> <64xi32>
        return %0 : <64xi32>"""
    bundle = reduced(stablehlo("%a: <64xi32>", body), [given], target="vmvx")
    assert leaked(bundle, weights[:8], given[:8], str(weights[:8].tolist())[1:-1]) == []
    assert (NONE in issue_of(bundle), result_in(bundle)["report"]["private_names"]) == (True, ["nonesuch"])


def test_names_variables_and_commands_stay_in_the_local_bundle(reduced):
    test = script("acme.sh", '[ "$2 $DB_PW" = "bob:made-up made-up" ] && grep -q stablehlo.power "$3"')
    bundle = reduced(ACME, name="acme.mlir", test=f"{test} -u bob:made-up", env={"DB_PW": "made-up"})
    assert "as-found.mlir" in result_in(bundle)["files"]
    assert leaked(bundle, "acme", "bob", "made-up", str(Path.cwd()), np.float32(1.23456)) == []
    assert result_in(bundle)["report"]["origins"] == ["stablehlo.power: acme_file.py:14"]
    assert shell("sh repro.sh", bundle).returncode == 1
    assert unzipped_script(bundle).returncode == 125
    given = f"REPRO_COMMAND='{test} -u bob:made-up' DB_PW=made-up"
    assert shell(f"{given} sh repro.sh", "out unzipped").returncode == 1
    assert "export ORT_DISABLE_TELEMETRY=1" in (bundle / "repro.sh").read_text()


def test_what_the_bug_needs_stays_and_is_named(reduced):
    test = script("t.sh", 'grep -q acme_entry "$1" && grep -q 7.6543 "$1"')
    bundle = reduced(ACME, [np.float32([5.4321, 2, 3, 4])], test=test, passes=("flags",), explain=False)
    report = result_in(bundle)["report"]
    assert report["private"] == [{"file": "repro.mlir", "what": "the constant 1.23456, ... (4xf32)", "values": 4}]
    assert "- in `repro.mlir`: the constant 1.23456, ... (4xf32)" in issue_of(bundle)
    assert "These names and strings are the original's: acme_entry." in issue_of(bundle)
    assert leaked(bundle, "acme_helper", "acme_module", "acme_label", np.float32(5.4321)) == []


def test_an_interrupted_bundle_has_no_names_and_lists_its_values(reduced, here, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("reducer.bug.search.BugSearch.run", interrupt)
    runner = script("run", 'grep -q power "$1" || exit 0; echo "error: no power"; cat "$1"; exit 1')
    with pytest.raises(KeyboardInterrupt):
        reduced(ACME, [np.float32([5.4321, 2, 3, 4])], runner=runner)
    assert leaked(here / "out", "acme") == []
    assert "acme_helper" in (here / "out/repro.mlir").read_text()
    held = [item["what"] for item in result_in(here / "out")["report"]["private"]]
    assert held == ["argument 0 (4xf32)", "the constant 1.23456, ... (4xf32)"]


def test_the_paths_in_flags_lose_their_folders(reduced, here):
    runner = script("run", 'grep -q power "$1" && [ "$REDUCE_REPRO_FLAGS" ] || exit 0; echo error: x; exit 1')
    bundle = reduced(ACME, runner=runner, flags=(f"--spec={here}/acme/spec.mlir",), passes=("flags",), explain=False)
    assert (leaked(bundle, "acme", str(here)), "--spec=spec.mlir" in issue_of(bundle)) == ([], True)


def test_meshes_and_their_axes_are_renamed():
    sharded = '{sdy.sharding = #sdy.sharding<@acme_mesh, [{"acme_axis"}]>}'
    text = f"""module attributes {{mhlo.num_partitions = 2 : i32}} {{
      sdy.mesh @acme_mesh = <["acme_axis"=2]>
      func.func @acme(%x: <4xf32> {sharded}) -> <4xf32> {{ return %x : <4xf32> }}
    }}"""
    module = names.anonymised(case_of(spelled_out(text)).module)
    assert ("acme" in printed(module).text, module.partitions, names.names_in(module)) == (False, 2, [])
    assert "sdy.sharding" in printed(module).text


def test_a_scalar_in_a_payload_is_replaced(reduced):
    text = """func.func @acme(%x: <4xf32>) -> <4xf32> {
      %c = arith.constant 4.1234 : f32
      %0 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]}
        outs(%x : <4xf32>) {
      ^bb0(%a: f32):
        %p = math.powf %a, %c : f32
        linalg.yield %p : f32
      } -> <4xf32>
      return %0 : <4xf32>
    }"""
    bundle = reduced(spelled_out(text), test="grep -q math.powf", passes=("flags",), explain=False)
    assert (leaked(bundle, "acme", np.float32(4.1234)), NONE in issue_of(bundle)) == ([], True)


WORDS = st.lists(st.from_regex(r"zq[a-z]{3}[a-z0-9_]{3,8}", fullmatch=True), min_size=12, max_size=12, unique=True)
#: Odd multiples of 2**-10 are exact in f32 and in the text, and are none of the values that we make up.
NUMBERS = st.lists(st.integers(2**10, 2**12).map(lambda n: (2 * n + 1) / 1024), min_size=8, max_size=8, unique=True)
#: It prints all that it has been given, as a careless script does.
TALKER = """for word; do case $word in *.mlir) module=$word;; esac; done
grep -q power "$module" && {needs} || exit {passes}
echo "error: $1 failed with $GIVEN and $INHERITED in $PWD"; echo "$0 $*"; cat "$module"; exit {fails}"""


@seed(0)
@settings(max_examples=10, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    words=WORDS,
    numbers=NUMBERS,
    way=st.sampled_from(["test", "runner"]),
    needs=st.sampled_from(["nothing", "name", "constant", "input"]),
    limits=st.sampled_from([{}, {"passes": ("flags",)}, {"passes": ("inline", "ops")}, {"max_time": 1e-3}]),
)
def test_nothing_planted_is_published_unless_it_is_declared(
    reduced, here, monkeypatch, words, numbers, way, needs, limits
):
    places, (value, inherited, argument, program, stem) = dict(zip(PLACES, words)), words[len(PLACES) :]
    constant, given = np.float32(numbers).reshape(2, 4)
    folder = Path(tempfile.mkdtemp(prefix=places["folder"], dir=here))
    holds_input = f"import sys; sys.exit({given[0].tobytes()!r} not in open('inputs.npz', 'rb').read())"
    (folder / "look.py").write_text(holds_input)
    condition = {
        "nothing": "true",
        "name": f'grep -q "@{places["entry"]}(" "$module"',
        "constant": f'grep -q "dense<.{str(float(constant[0]))[:4]}" "$module"',
        "input": f"{sys.executable} -S {folder}/look.py",
    }[needs]
    text = TALKER.format(needs=condition, passes=int(way == "test"), fails=int(way != "test"))
    monkeypatch.setenv("INHERITED", inherited)
    bundle = reduced(
        spelled_out(NAMED.format(constant=constant.tolist(), **places)),
        [given],
        folder,
        f"{stem}.mlir",
        env={"GIVEN": value},
        **{way: f"{script(folder / program, text)} --key={argument}"},
        **limits,
    )
    statement = issue_of(bundle).partition("## Attachment")[2]
    declared_names = re.findall(r"zq\w+", "".join(re.findall("These names and strings.*", statement)))
    assert set(leaked(bundle, *words)) <= set(declared_names)
    assert bool(declared_names) == (needs == "name")
    for array, is_needed in ((constant, needs == "constant"), (given, needs == "input")):
        assert bool(leaked(bundle, *array)) == is_needed
    assert (NONE in statement) == (needs in ("nothing", "name"))
    assert ("the constant " in statement, "argument 0 (" in statement) == (needs == "constant", needs == "input")
