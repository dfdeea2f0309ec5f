"""The corpus's bugs that lie after input conversion, from their `--compile-to=input` form, beside iree-reduce."""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks import harness, peer_test, peers
from benchmarks.harness import CorpusCase

CASES = (
    "iree-pow-negative-base",
    "iree-rocm-softmax-hang",
    "iree-rocm-strided-conv",
    "iree-scan-invariant-clobber",
    "onnx-rocm-argmax-dynamic",
    "onnx-strided-pool-fusion",
)
#: The wheel ships no command, but its compiler library exports the entry point.
IREE_REDUCE = """
import ctypes, sys
words = [b"iree-reduce", *(word.encode() for word in sys.argv[2:])]
sys.exit(ctypes.CDLL(sys.argv[1]).ireeReduceRunMain(len(words), (ctypes.c_char_p * len(words))(*words)))
"""


def iree_reduce(case: CorpusCase, module: Path, cap: float) -> dict[str, object]:
    compiler = peer_test.native(harness.toolchain(case.facts["pins"]), "iree-compile")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if case.facts["kind"] == "compile-error":
            test = peers.text_test(case, folder, '"$1"')
        else:
            # It has no oracle of its own, so it gets our verdict.
            check = shlex.join(map(str, [*harness.COMMAND, "check", "--json", *case.arguments()[1:]]))
            test = peers.shell_script(
                folder / "test.sh", f"""{check} "$1" | grep -q '"kind": "{case.facts["kind"]}"'"""
            )
        library = compiler.with_name("libIREECompiler.so")
        seconds = peers.timed([sys.executable, "-c", IREE_REDUCE, library, test, module, "-o", "out.mlir"], folder, cap)
        result = folder / "out.mlir"
        ops, elements = peers.size_of(result) if result.exists() and result.stat().st_size else ("none", "none")
    return {"iree-reduce: ops": ops, "its elements": elements, "its seconds": seconds}


@click.command(help=__doc__)
@click.argument("patterns", nargs=-1)
@click.option("--cap", default=600, help="Seconds for each tool on each case.")
def main(patterns: tuple[str, ...], cap: int) -> None:
    rows = []
    (parent := harness.RESULTS / "lowered").mkdir(parents=True, exist_ok=True)
    for case in harness.corpus(patterns or CASES):
        source, *options = case.arguments()
        compiler = peer_test.native(harness.toolchain(case.facts["pins"]), "iree-compile")
        subprocess.run(
            [compiler, source, "--compile-to=input", "-o", module := parent / f"{case.name}.mlir"], check=True
        )
        ours = harness.reduced([module, *options, "--no-explain", "--max-time", cap], parent / case.name)
        row = {"case": case.name, "kind": ours["kind"], "ops before": ours["before"]["ops"], **ours["after"]}
        rows.append({**row, "seconds": ours["wall_seconds"], **iree_reduce(case, module, cap)})
        click.echo(rows[-1], err=True)
    harness.publish("lowered", rows, f"Cap: {cap} s.")


if __name__ == "__main__":
    main()
