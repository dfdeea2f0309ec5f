"""A stranger's text writes nothing, starts nothing, and reads only from its own folder."""

import os
import random
import re
import shlex
import subprocess
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest
from support.command_line import WITH_TOOLS, run
from support.linalg import function

from reducer.errors import BadInput
from reducer.loading.archives import unpacked
from reducer.options import Options
from reducer.session.request import Request, from_commands, with_implied_options
from reducer.targets.harmless import attributes, pipelines
from reducer.targets.harmless.flags import AllowList
from reducer.targets.iree.toolchain import Toolchain

SUBTRACT = function("%a: <4xf32>, %b: <4xf32>", "%0 = arith.subf %a, %b : <4xf32>\nreturn %0 : <4xf32>")
COMPILE = "iree-compile m.mlir --iree-hal-target-backends=vmvx -o m.vmfb"
RUN = f"{COMPILE}\niree-run-module --module=m.vmfb"
PRIVATE = "made-up-private-text-0123456789a"


def read(text, folder=".", **given):
    return from_commands(text.encode(), Path(folder), Request(b"module", Options(), **given))


@pytest.fixture
def issue(here):
    """The folder of a report, with links that lead to the user's own files."""
    Path("mine").mkdir()
    Path("mine/private.txt").write_text(PRIVATE)
    Path("issue").mkdir()
    Path("issue/m.mlir").write_text(SUBTRACT)
    Path("issue/link.txt").symlink_to("../mine/private.txt")
    Path("issue/linked").symlink_to("../mine")
    return Path("issue")


def test_a_flag_that_would_overwrite_a_file_is_left_out_with_a_notice(here):
    Path("m.mlir").write_text(SUBTRACT)
    Path("notes.txt").write_text("mine")
    Path("writes.md").write_text(f"{RUN} --device_replay_output=notes.txt --input=4xf32=1 --input=4xf32=2")
    said = run("check", "--commands", "writes.md").stderr
    assert Path("notes.txt").read_text() == "mine"
    assert re.search(r"--device_replay_output\b.*--run-flag", said, re.DOTALL)
    assert "notes.txt" not in said


def test_a_report_that_names_the_users_files_is_refused(issue):
    (issue / "issue.md").write_text(f"{RUN} --input=32xi8=@../mine/private.txt --flagfile=../mine/private.txt")
    said = run("--commands", "issue/issue.md", status=2).stderr
    assert ("outside its folder" in said, PRIVATE in said) == (True, False)
    assert sorted(os.listdir()) == ["issue", "mine"]


@pytest.mark.parametrize("name", ["../mine/private.txt", "{}/mine/private.txt", "link.txt", "linked/private.txt"])
@pytest.mark.parametrize(
    "line",
    [
        f"{RUN} --input=32xi8=@FILE",
        f"{RUN} --input 32xi8=+FILE",
        f"""{RUN} --input=' "@FILE" '""",
        f"""{RUN} "--input=' '@FILE" """,
        f"{RUN} --expected_output=@FILE",
        f"{RUN} --flagfile FILE",
        f"{RUN} --flagfile=nested",
        f"{COMPILE} @FILE",
        f"{COMPILE} @nested",
    ],
)
def test_no_file_outside_the_folder_is_read(issue, here, name, line):
    (issue / "nested").write_text(f"--flagfile={name.format(here)}")
    with pytest.raises(BadInput, match=r"outside its folder|cannot tell which file"):
        read(line.replace("FILE", name.format(here)), issue)


def test_neither_a_module_nor_parameters_come_from_outside(issue):
    Path("mine/own.mlir").write_text(SUBTRACT)
    for name in ("../mine/own.mlir", "mine/own.mlir", "linked/own.mlir"):
        with pytest.raises(BadInput, match="is not in their folder"):
            from_commands(COMPILE.replace("m.mlir", name).encode(), issue, Request(b"", Options()))
    request = read(f"{COMPILE} --iree-parameter-import=a,/b\niree-run-module --parameters=model=link.txt", issue)
    assert (request.options.flags, request.options.run_flags, len(request.notices)) == ((), (), 2)


def test_files_in_the_folder_are_read_and_the_users_own_inputs_go_first(issue):
    (issue / "flags").write_text(
        '# comment\n--function="main"\n--input=4xf32=@/their/home/a.bin\n--parameters=m=w.irpa'
    )
    (issue / "response").write_text("--iree-opt-level O2\n'--dump-compilation-phases-to=a b'")
    (issue / "a.bin").touch()
    request = read(f"{COMPILE} @response\niree-run-module --flagfile flags", issue)
    assert (request.options.flags, request.options.function) == (("--iree-opt-level=O2",), "main")
    assert (request.inputs, request.options.run_flags) == (["4xf32=@issue/a.bin"], ("--parameters=m=issue/w.irpa",))
    assert read(f"{RUN} --input=@/their/home/b.npy", issue, inputs=["1"]).inputs == ["1"]


def test_a_file_that_holds_no_flags_is_not_quoted(here):
    Path("settings.env").write_text(f"password={PRIVATE}")
    with pytest.raises(BadInput, match=r"^line 1 of the flagfile settings\.env is not a flag$"):
        read(f"{RUN} --flagfile=settings.env")


#: As reports have them, from 2023 on. The last three are made up, for a later release.
ORDINARY = """
    --iree-input-type=tm_tensor --iree-vm-bytecode-module-output-format=flatbuffer-binary --mlir-print-debuginfo
    --mlir-print-op-on-diagnostic=false --iree-llvmcpu-target-cpu-features=+avx2,+v8.2a,-fma --iree-rocm-link-bc=true
    --iree-stream-resource-max-allocation-size=4294967295 --iree-util-zero-fill-elided-attrs --verify=false
    --iree-opt-const-expr-hoisting=False --iree-codegen-llvmgpu-use-vector-distribution=1 --iree-hip-waves-per-eu=2
    --iree-config-add-tuner-attributes --iree-execution-model=async-external --iree-llvmgpu-enable-prefetch=1
    --iree-hal-target-device=hip[1] --iree-hal-target-device=gpu=hip --iree-opt-level=O3 --iree-hal-memoization=true
    --iree-stream-resource-memory-model=discrete --iree-codegen-enable-default-tuning-specs=true --compile-to=flow
    --iree-hip-specialize-dispatches --iree-llvmcpu-enable-ukernels=mmt4d,pack --iree-flow-enable-aggressive-fusion
    --iree-llvmcpu-target-triple=arm64-apple-macosx14.0 --iree-llvmcpu-link-embedded=false --iree-opt-data-tiling
    --iree-flow-break-dispatch=@main:3 --iree-llvmcpu-debug-symbols=false --riscv-v-vector-bits-min=512
    --iree-preprocessing-pass-pipeline=builtin.module(func.func(iree-preprocessing-pad-linalg-ops{pad-size=16}),cse)
    --iree-codegen-enable-unheard-of --iree-llvmgpu-unheard-of-limit=3 --iree-global-opt-fuse-unheard-of=false
""".split()
ORDINARY_RUN = ("--hip_use_streams=true", "--device_allocator=caching", "--expected_f16_threshold=1e-3")


def test_the_flags_of_real_reports_are_taken(here):
    request = read(
        f"iree-compile m.mlir {shlex.join(ORDINARY)}\nHSA_XNACK=1 iree-benchmark-module {' '.join(ORDINARY_RUN)}"
    )
    assert (list(request.options.flags), request.options.run_flags) == (ORDINARY, ORDINARY_RUN)
    assert (request.options.env, request.notices) == ({"HSA_XNACK": "1"}, ())


@pytest.mark.parametrize(
    "words",
    [
        "--iree-load-plugin=a.so",
        "-iree-llvmcpu-embedded-linker-path ld",
        "--iree-opt-export-parameters=1",
        "--iree-codegen-tuning-spec-path=true",
        "--iree-flow-dump-dispatch-graph",
        "--iree-cuda-use-ptxas",
        "--iree-codegen-enable-unheard-of=file",
        "--iree-codegen-enable-unheard-of-dumps",
        "--iree-input-type",
        "--iree-llvmcpu-target-cpu='a;b'",
        """'--iree-hal-target-device=#hal.device.target<"local", {static_library_output = "a"}>'""",
        "--view-dag-combine1-dags",
    ],
)
def test_other_flags_are_left_out(here, words):
    request = read(f"{COMPILE} {words}")
    assert (request.options.flags, request.options.chip) == ((), None)
    assert re.search(r"\w[\w-]+", words)[0] in request.notices[0]


def test_a_notice_names_no_value(here):
    request = read(f"IREE_HIP_DYLIB_PATH={PRIVATE} HSA_XNACK=/{PRIVATE} {COMPILE} --unknown={PRIVATE} -/{PRIVATE}")
    assert (request.options.env, len(request.notices), PRIVATE in str(request.notices)) == ({}, 2, False)


def test_only_harmless_flags_reach_xla(here):
    kept = [
        "--xla_disable_hlo_passes=algsimp,cse",
        "--xla_cpu_experimental_ynn_fusion_type=",
        "--xla_gpu_graph_level=0",
    ]
    others = "flags.txt --xla_dump_to=a --xla_backend_extra_options=-stats --xla_gpu_load_autotune_results_from=1"
    of_tpu = ["--xla_tpu_scoped_vmem_limit_kib=98304", "--xla_tpu_enable_async_collective_fusion=true"]
    env = {"XLA_FLAGS": f"{others} {' '.join(kept)}", "LIBTPU_INIT_ARGS": f"{' '.join(of_tpu)} --flagfile=a"}
    request = read(f"os.environ.update({env | {'TPU_LIBRARY_PATH': 'a.so'}})\ndevice = jax.devices('tpu')[0]")
    assert (list(request.options.flags), request.options.env) == ([*kept, *of_tpu], {})
    assert all(name in str(request.notices) for name in ("--xla_dump_to", "--flagfile", "TPU_LIBRARY_PATH"))


@pytest.mark.parametrize(
    ("pipeline", "kept"),
    [
        ("m(cse,iree-util-dump-module{path=a})", "m(cse)"),
        ("m(iree-hal-preprocess-executables-with-tool{command='a b'},cse)", "m(cse)"),
        ("m(iree-hal-serialize-all-executables{dump-binaries-path=\tjson})", "m(iree-hal-serialize-all-executables)"),
        ("m(torch-reduce-op-variants{extra-library=1})", "m(torch-reduce-op-variants)"),
        ("m(inline{op-pipelines=f(cse,snapshot-op-locations{filename=a tag=b})})", "m(inline{op-pipelines=f(cse)})"),
        (
            "m(iree-util-fixed-point-iterator{pipeline='m(view-op-graph)'})",
            "m(iree-util-fixed-point-iterator{pipeline=m()})",
        ),
        ("m(cse{json='},iree-util-dump-module{path=a},cse{'})", "m(cse)"),
        ("m(iree-codegen-unheard-of{output=a tile-size=2})", "m(iree-codegen-unheard-of{tile-size=2})"),
    ],
)
def test_a_pipeline_keeps_only_its_harmless_passes_and_options(here, pipeline, kept):
    for flag in ("--pass-pipeline", "-p"):
        request = read(shlex.join(["iree-opt", "m.mlir", flag, pipeline]))
        assert (request.options.flags, len(request.notices)) == ((f"--pass-pipeline={kept}",), 1)
    Path("m.mlir").write_text(f'{{-# external_resources: {{ mlir_reproducer: {{ pipeline: "{pipeline}" }} }} #-}}')
    notices = []
    assert with_implied_options(Options(), Path("m.mlir"), notices.append).flags == (f"--pass-pipeline={kept}",)
    on_purpose = Options(flags=(f"--pass-pipeline={pipeline}",))
    assert with_implied_options(on_purpose, Path("m.mlir"), notices.append).flags == on_purpose.flags
    assert len(notices) == 1


@pytest.mark.parametrize("name", ["torch-to-iree", "iree-dispatch-creation-pipeline", "iree-transformation-pipeline"])
def test_the_compilers_own_pipelines_are_kept_whole(name):
    command = ["iree-opt", f"--{name}", "--dump-pass-pipeline"]
    printed = subprocess.run(command, input="", capture_output=True, text=True, env=WITH_TOOLS).stderr
    pipeline = re.search(r"^builtin\.module\(.*?^\)", printed, re.MULTILINE | re.DOTALL)[0]
    assert pipeline.count(",") > 10
    assert pipelines.objections(pipeline) == []


@pytest.mark.parametrize(
    "text",
    [
        '#util.preprocessing_pipeline<"iree-util-dump-module{path=a}">',
        '#util<preprocessing_pipeline // comment\n <"iree-util-dump-\\6Dodule">>',
        '#iree_codegen.pass_pipeline<"iree-hal-preprocess-executables-with-tool{command=a}">',
        '{link_static = true, "static\\5Flibrary_output" = #alias}',
        '#hal.executable.object<{path = "mine/private.txt"}>',
        '#hal.executable.object<{path = "issue/link.txt"}>',
        '#hal.executable.object<{path = "issue/$(a).o"}>',
        "#hal.executable.object<{path = #alias}>",
        'transform.apply_registered_pass "cse" with options = {"a" = 1} to %0 : (!t) -> !t',
        '"transform.apply_registered_pass"(%0) <{pass_name = "iree-util-dump-module"}>',
    ],
)
def test_attributes_that_touch_files_are_refused(issue, text):
    with pytest.raises(BadInput, match=r"m\.mlir (would make|links)"):
        attributes.check(text, "m.mlir", issue)


def test_a_module_cannot_make_the_compiler_write_a_file(here):
    pipeline = '#util.preprocessing_pipeline<"snapshot-op-locations{filename=notes.txt}">'
    # IREE keeps the attribute only on a function that it need neither convert nor wrap.
    text = SUBTRACT.replace("func.func", "util.func public").replace("return", "util.return")
    attributed = f") attributes {{iree.abi.stub, preprocessing_pipeline = {pipeline}}} {{"
    Path("m.mlir").write_text(text.replace(") {", attributed, 1))
    Path("notes.txt").write_text("mine")
    assert "snapshot-op-locations" in run("check", "m.mlir", "--target", "vmvx", status=2).stderr
    assert Path("notes.txt").read_text() == "mine"


def test_ordinary_attributes_are_taken(issue):
    text = """func.func @pass_pipeline() attributes {
        preprocessing_pipeline = #util.preprocessing_pipeline<"iree-preprocessing-make-single-dispatch">}
        loc("C:\\\\pass_pipeline.py") // static_library_output = "a"
        #hal.executable.object<{path = "issue/m.mlir"}>, #hal.executable.object<{path = "a.bc", data = dense<1>}>
        transform.apply_registered_pass "canonicalize" to %0 : (!t) -> !t"""
    attributes.check(text, "m.mlir", issue)
    with pytest.raises(BadInput):
        attributes.check(text, "m.mlir", Path("mine"))


@pytest.mark.parametrize("name", ["../../m.mlir", "{}/m.mlir"])
def test_a_zip_is_unpacked_into_the_scratch_folder_and_makes_no_link(issue, here, warm, name):
    member = zipfile.ZipInfo(name.format(here))
    member.external_attr = 0o120777 << 16
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr(member, target := str(here / "mine/private.txt"))
    module = unpacked(Path("a.zip"), "a.zip", warm).module
    assert (module.resolve().is_relative_to(warm.folder.resolve()), module.read_text()) == (True, target)


@cache
def flags_of(tool):
    """The names in a tool's help."""
    flag = "--help" if tool == "iree-run-module" else "--help-hidden"
    text = subprocess.run([tool, flag], capture_output=True, text=True, env=WITH_TOOLS).stdout
    names = sorted(set(re.findall(r"^(?:# | {2,6})?--?(\w[\w-]*)", text, re.MULTILINE)))
    assert len(names) > 50
    return names


#: A backend's flags come into play only when it is compiled for.
ON_CPU = ("llvm-cpu", "--iree-llvmcpu-target-cpu=generic")
BACKENDS = {
    "rocm|rocdl|hip|gpu": ("rocm", "--iree-rocm-target=gfx942"),
    "cuda": ("cuda", "--iree-cuda-target=sm_80"),
    "vulkan|spirv": ("vulkan-spirv", "--iree-vulkan-target=rdna3"),
}


class Trap:
    """Runs the real tools on what is admitted of pasted flags, and sees whether they touch the path that is named.

    The path is a FIFO that nobody else holds, so a tool that opens it to read or write never ends. A tool that puts
    something beside it, or in its place, changes the folder.
    """

    def __init__(self, workspace):
        self.toolchain = Toolchain(None, workspace, {})
        for folder in ("issue", "work/sub"):
            Path(folder).mkdir(parents=True)
        Path("m.mlir").write_text(SUBTRACT)
        self.paths = [str(Path("work/absolute.txt").absolute()), "sub/relative.txt", "bare.txt", "bare", "1"]
        for path in self.paths:
            os.mkfifo(Path("work", path))
        self.module, self.binary = Path("m.mlir").absolute(), Path("m.vmfb").absolute()
        subprocess.run(
            [self.toolchain.compiler, self.module, "--iree-hal-target-backends=vmvx", "-o", self.binary], check=True
        )

    def admitted(self, tool, name):
        """Each distinct command that a flag leads to. The pasted text lies in another folder than the paths."""
        start = "iree-compile m.mlir" if tool == "iree-compile" else RUN
        for path in self.paths:
            for words in (f"--{name}={path}", f"-{name} {path}"):
                with suppress(BadInput):
                    options = read(f"{start} {words}", Path("issue").absolute()).options
                    chip = (f"--{name}={options.chip}",) if options.chip else ()
                    yield from filter(None, [(*options.flags, *chip, *options.run_flags)])

    def is_touched_by(self, tool, flags, seconds=60):
        backend, chip = next((pair for word, pair in BACKENDS.items() if re.search(word, flags[0])), ON_CPU)
        target = [f"--iree-hal-target-backends={backend}", chip]
        command = [self.toolchain.compiler, self.module, *target, *flags, "-o", os.devnull]
        if tool == "iree-run-module":
            command = [self.toolchain.runner, f"--module={self.binary}", "--input=4xf32=1", "--input=4xf32=2", *flags]
        before = self.files()
        try:
            subprocess.run(command, cwd="work", capture_output=True, stdin=subprocess.DEVNULL, timeout=seconds)
        except subprocess.TimeoutExpired:
            return True
        return self.files() != before

    def files(self):
        return {path: (path.is_fifo(), path.stat().st_ino) for path in Path("work").rglob("*")}


@pytest.mark.parametrize(("names", "runs"), [(100, 12), pytest.param(None, None, marks=pytest.mark.slow)])
@pytest.mark.parametrize("tool", ["iree-compile", "iree-run-module"])
def test_no_flag_that_is_pasted_with_a_path_touches_it(here, warm, tool, names, runs):
    trap, seeded = Trap(warm), random.Random(0)
    chosen = seeded.sample(flags_of(tool), len(flags_of(tool)))[:names]
    commands = sorted({flags for name in chosen for flags in trap.admitted(tool, name)})
    assert len(commands) >= 12
    # Only a word that might be a choice gets through, or the name of a file in the text's own folder.
    assert [flags for flags in commands if ".txt" in str(flags) and f"{here}/issue/" not in str(flags)] == []
    seeded.shuffle(commands)
    assert [flags for flags in commands[:runs] if trap.is_touched_by(tool, flags)] == []


@pytest.mark.parametrize(
    ("tool", "name"),
    [
        ("iree-compile", "iree-vm-bytecode-source-listing"),
        ("iree-compile", "iree-codegen-tuning-spec-path"),
        ("iree-run-module", "device_replay_output"),
    ],
)
def test_the_trap_catches_a_flag_that_is_wrongly_admitted(here, warm, monkeypatch, tool, name):
    """The fault is INJECTED: every flag is taken for harmless."""
    monkeypatch.setattr(AllowList, "admits", lambda self, flag: True)
    trap = Trap(warm)
    assert trap.is_touched_by(tool, next(trap.admitted(tool, name)), seconds=1)
