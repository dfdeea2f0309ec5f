"""`--run-under`: a sanitizer's report is a failure, and a prefix that is broken is never the module's."""

import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from support.command_line import WITH_TOOLS, result_in, script, shell, unzipped_script
from support.linalg import function

from benchmarks.harness import toolchain
from reducer.errors import BadInput, CannotJudge
from reducer.events import Events
from reducer.jobs.check import check
from reducer.jobs.reduce import reduce
from reducer.options import Options
from reducer.oracle.signature import signature_of
from reducer.runtime import sanitizers
from reducer.runtime.outcome import ToolFailure
from reducer.runtime.prefix import Prefix
from reducer.session.request import Request

NEGATE = function("%a: <5xf32>", "%0 = math.absf %a : <5xf32>\n%1 = arith.negf %0 : <5xf32>\nreturn %1 : <5xf32>")
#: It runs the module, and then INJECTS a report if an input has five elements.
INJECTING = """echo "$2" > "${0%/*}/runner"; shift; "$@" || exit
for word; do
  case $word in --flagfile=*) word=$(cat "${word#*=}") ;; esac
  case $word in *--input=5x*) bad=1 ;; esac
done
[ "$bad" ] && printf '==7== Invalid read of size 4\\n==7==    at 0x4A: ???\\n'
exit 0"""
FAULTS = """#include <pthread.h>
#include <stdlib.h>
int shared;
void *touch(void *unused) { shared++; return 0; }
int read_past(int *p, int n) { return p[n]; }
int add(int a, int b) { return a + b; }
int main(int count, char **words) {
  int n = atoi(words[2]), *p = calloc(n, sizeof(int));
  pthread_t other;
  if (words[1][0] == 'r') shared = read_past(p, n);
  if (words[1][0] == 'o') shared = add(2147483647, n);
  if (words[1][0] == 't') { pthread_create(&other, 0, touch, 0); touch(0); pthread_join(other, 0); }
  free(p);
}"""


def request(prefix, text=NEGATE, inputs=None, **options):
    return Request(text.encode(), Options(**{"target": "vmvx", "run_under": prefix, "jobs": 1, **options}), inputs)


@pytest.mark.parametrize(
    ("sanitizer", "fault", "message"),
    [
        ("address", "read", "AddressSanitizer: heap-buffer-overflow … READ … read_past"),
        ("undefined", "overflow", "runtime error: signed integer overflow: … + … cannot be represented in type 'int'"),
        ("thread", "threads", "ThreadSanitizer: data race … touch"),
        pytest.param("valgrind", "read", "Invalid read of size … read_past", marks=pytest.mark.slow),
    ],
)
def test_a_real_report_has_one_signature_at_any_size(here, sanitizer, fault, message):
    Path("a.c").write_text(FAULTS)
    prefix, flags = (["valgrind"], []) if sanitizer == "valgrind" else ([], [f"-fsanitize={sanitizer}"])
    if (
        not all(map(shutil.which, ["cc", *prefix]))
        or subprocess.run(["cc", "-g", "-pthread", *flags, "a.c"]).returncode
    ):
        pytest.skip(f"there is no {sanitizer} sanitizer here")
    clean, *outputs = (
        subprocess.run([*prefix, "./a.out", *words], capture_output=True, text=True).stderr
        for words in (("none", "3"), (fault, "3"), (fault, "700"))
    )
    if why := sanitizers.own_failure_in(clean + "".join(outputs)):
        pytest.skip(why)
    assert sanitizers.report_in(clean) is None
    for output in outputs:
        signature = signature_of(ToolFailure("run", "error", output))
        assert signature.message == message
        assert all(fragment in output for fragment in signature.fragments())
        assert subprocess.run(["grep", "-qE", sanitizers.FIRST_LINE], input=output, text=True).returncode == 0


def test_a_report_of_compute_sanitizer():
    """The text is a STAND-IN, in the form of NVIDIA's manual."""
    output = """========= COMPUTE-SANITIZER
========= Invalid __global__ write of size 16 bytes
=========     at main_dispatch_0_matmul_8x8x8_f32+0x70
=========     by thread (3,0,0) in block (0,0,0)
========= ERROR SUMMARY: 1 error"""
    assert signature_of(ToolFailure("run", "error", output)).message == "Invalid __global__ write of size … bytes"
    assert sanitizers.report_in("========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors") is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "xla-cpu"}, "the target xla-cpu does not call"),
        ({"target": "iree-opt"}, "the target iree-opt does not call"),
        ({"target": None, "test": "true"}, "--test does not call"),
        ({"run_under": "no-such-emulator -x"}, "no-such-emulator of --run-under was not found"),
        ({"run_under": "env | cat"}, "goes through no shell"),
        ({"run_under": " "}, "is empty"),
    ],
)
def test_bad_usage(here, warm, options, message):
    with pytest.raises(BadInput, match=message):
        check(request("env", **options), Events(), warm)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("echo no licence; exit 1", BadInput, "(?s)not to blame: no licence.*It works without --run-under"),
        ("kill -SEGV $$", BadInput, "It works without --run-under"),
        ("exit 0", CannotJudge, "wrote no results"),
        ("echo 'valgrind: Unrecognised instruction at address 0x1'; kill -ILL $$", CannotJudge, "give an older --chip"),
    ],
)
def test_a_broken_prefix_is_not_blamed_on_the_module(here, warm, text, error, message):
    """The faults are INJECTED."""
    with pytest.raises(error, match=message):
        check(request(script("prefix.sh", text), inputs=["5xf32=1"]), Events(), warm)


def test_a_run_that_is_only_slow_under_a_sanitizer_is_no_hang(here, warm):
    """A STAND-IN for valgrind, which is slow on the module and not on the control."""
    slow = 'for last; do :; done; grep -q input=5x "${last#*=}" && sleep 60; exec "$@"'
    with pytest.raises(CannotJudge, match="exceeds --timeout under valgrind, and not without it"):
        check(request(script("valgrind", slow), inputs=["5xf32=1"], timeout=2), Events(), warm)


@pytest.mark.parametrize(
    ("words", "label"),
    [
        ("/opt/ann/valgrind -q --tool=memcheck", "valgrind -q --tool=memcheck"),
        ("qemu-aarch64 -L /usr/aarch64-linux-gnu", "qemu-aarch64 -L /usr/aarch64-linux-gnu"),
        ("qemu-aarch64 -L /srv/ann/root", "qemu-aarch64, with options"),
        ("qemu-aarch64 -E TOKEN=made-up", "qemu-aarch64, with options"),
        ("sshpass -p made-up ssh board", "a command of the reporter's"),
    ],
)
def test_only_a_well_known_prefix_is_published(words, label):
    assert Prefix(tuple(words.split())).label == label


def test_a_report_is_reduced_and_the_script_runs_the_executable_under_the_prefix(here, warm):
    prefix = f"{script('watch.sh', INJECTING)} --key=made-up-secret"
    reduce(request(prefix, passes=("ops",), explain=False), out := here / "out", Events(), warm)
    record = result_in(out)
    assert (record["kind"], record["signature"], record["after"]["ops"]) == ("run-error", "Invalid read of size …", 1)
    assert (record["run_under"], shell("sh repro.sh", out).returncode) == (prefix, 1)
    # The one on PATH is pip's launcher.
    assert Path(Path("runner").read_text().strip()).read_bytes()[:2] != b"#!"
    with zipfile.ZipFile(out / "repro.zip") as archive:
        assert [name for name in archive.namelist() if re.search(rb"made-up|watch\.sh", archive.read(name))] == []
    statuses = [unzipped_script(out, REPRO_RUN_UNDER=given).returncode for given in ("", prefix, "env")]
    assert statuses == [125, 1, 0]


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("valgrind") is None, reason="there is no valgrind here")
def test_valgrind_finds_a_gather_that_reads_past_its_table(here, warm):
    """StableHLO clamps the index, and IREE does not. Its 3.7 runs under old valgrinds too."""
    old = toolchain(["iree-base-compiler==3.7.0", "iree-base-runtime==3.7.0"])
    text = """func.func @main(%t: tensor<65536xf32>, %i: tensor<2x1xi32>) -> tensor<2xf32> {
      %0 = "stablehlo.gather"(%t, %i) {slice_sizes = array<i64: 1>, dimension_numbers = #stablehlo.gather<
        collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
        : (tensor<65536xf32>, tensor<2x1xi32>) -> tensor<2xf32>
      %1 = stablehlo.negate %0 : tensor<2xf32>
      return %1 : tensor<2xf32>
    }"""
    options = {"target": "cpu", "chip": "generic", "toolchain": old, "passes": ("ops",), "explain": False}
    reduce(
        request("valgrind", text, ["65536xf32=1", "2x1xi32=3 70000"], **options), out := here / "out", Events(), warm
    )
    # Which it is depends on what lies behind the table.
    assert re.search("Invalid read|uninitialised", result_in(out)["signature"])
    assert "valgrind iree-run-module" in (out / "issue.md").read_text()
    assert unzipped_script(out, PATH=f"{old}/bin:{WITH_TOOLS['PATH']}").returncode == 1
