"""The interestingness test that the peers get: `peer_test.py CASE.json TOOLS FILE`. Exit 0: it still fails.

For a compile failure it compiles and matches the message. For an ONNX model that fails later it also runs IREE
and onnxruntime on seeded inputs.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

FLAGS = {
    "cpu": ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic"],
    "rocm": ["--iree-hal-target-backends=rocm", "--iree-rocm-target=gfx942"],
}


def run(*command: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")


def native(tools: Path, name: str) -> Path:
    """As reduce-repro does, it skips pip's slow launcher."""
    return min(tools.glob(f"lib/*/site-packages/iree/**/{name}"), key=lambda path: "tracy" in str(path))


def import_onnx(model: Path, output: Path) -> None:
    import onnx
    from iree.compiler.extras import onnx_importer
    from iree.compiler.ir import Context

    info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(onnx.load(model), data_prop=True))
    module = info.create_module(context=Context()).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    output.write_text(module.get_asm())


def fails_when_run(case_file: Path, tools: Path, model: Path, work: Path) -> bool:
    import numpy as np
    import onnx
    import onnxruntime

    facts, given = json.loads(case_file.read_text()), case_file.with_name("inputs.npz")
    session, random = onnxruntime.InferenceSession(model), np.random.default_rng(0)
    original = [argument.name for argument in onnx.load(case_file.with_name("model.onnx")).graph.input]
    known = dict(zip(original, np.load(given).values())) if given.exists() else {}
    feeds = {}
    for index, argument in enumerate(session.get_inputs()):
        shape = [size if isinstance(size, int) else 4 for size in argument.shape]
        dtype = re.search(r"\((\w+)\)", argument.type)[1].replace("float", "float32")
        feeds[argument.name] = known.get(argument.name, np.asarray(random.standard_normal(shape)).astype(dtype))
        np.save(work / f"in{index}.npy", feeds[argument.name])
    expected = session.run(None, feeds)
    done = run(
        native(tools, "iree-run-module"),
        f"--module={work}/module.vmfb",
        "--function=" + re.search(r'func\.func @"?([^"(]+)', (work / "module.mlir").read_text())[1],
        *(f"--input=@{work}/in{index}.npy" for index in range(len(feeds))),
        *(f"--output=@{work}/out{index}.npy" for index in range(len(expected))),
    )
    if facts["kind"] != "mismatch" or done.returncode:
        return bool(facts["signature"] and re.search(facts["signature"], done.stderr))
    actual = (np.load(work / f"out{index}.npy") for index in range(len(expected)))
    return any(a.shape == e.shape and not np.allclose(a, e, 1e-3, 1e-3, True) for a, e in zip(actual, expected))


def still_fails(case_file: Path, tools: Path, candidate: Path, work: Path) -> bool:
    facts, module = json.loads(case_file.read_text()), candidate
    if candidate.suffix == ".onnx":
        import_onnx(candidate, module := work / "module.mlir")
    done = run(native(tools, "iree-compile"), module, *FLAGS[facts["target"]], "-o", work / "module.vmfb")
    if facts["kind"].startswith("compile"):
        return done.returncode != 0 and bool(re.search(facts["signature"], done.stderr))
    return done.returncode == 0 and fails_when_run(case_file, tools, candidate, work)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not still_fails(*map(Path, sys.argv[1:4]), Path(folder)))
