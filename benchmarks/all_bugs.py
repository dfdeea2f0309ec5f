"""`--all` on a module made of four of the corpus's bugs, one of them at ten places, and on public models."""

import json
import shutil
import subprocess
import time
from pathlib import Path

import click
import numpy as np

from benchmarks import harness

MODELS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}
#: Kokoro is left out, since iree-compile takes more than 23 GB on it.
BY_DEFAULT = ("four-bugs", "minilm")
FETCH = "import sys; from huggingface_hub import hf_hub_download as get; print(get(*sys.argv[1:]))"
PLACES = 10
V, M = "tensor<6xf32>", "tensor<2x3xf32>"
#: A scatter that does not compile, a gather that crashes, and a convolution with wrong values.
OTHERS = f"""
  %m = stablehlo.reshape %v{PLACES} : ({V}) -> {M}
  %scattered = "stablehlo.scatter"(%m, %rows, %m) <{{scatter_dimension_numbers = #stablehlo.scatter<
      update_window_dims = [1], input_batching_dims = [0], scatter_indices_batching_dims = [0],
      scatter_dims_to_operand_dims = [1], index_vector_dim = 1>}}> ({{
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    stablehlo.return %new : tensor<f32>
  }}) : ({M}, tensor<2x1xi32>, {M}) -> {M}
  %gathered = "stablehlo.gather"(%v3, %far) <{{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0],
      start_index_map = [0], index_vector_dim = 0>, slice_sizes = array<i64: 1>}}> : ({V}, tensor<1xi32>) -> tensor<f32>
  %image = stablehlo.reshape %scattered : ({M}) -> tensor<1x3x2xf32>
  %convolved = stablehlo.convolution(%image, %kernel) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f],
      window = {{reverse = [true]}} {{batch_group_count = 1 : i64, feature_group_count = 2 : i64}}
      : (tensor<1x3x2xf32>, tensor<2x1x2xf32>) -> tensor<1x2x2xf32>
  return %convolved, %gathered : tensor<1x2x2xf32>, tensor<f32>
"""


def four_bugs(folder: Path) -> list[object]:
    """Each of the layers takes the power of a negative base, which gives NaN."""
    layers = "".join(
        f"""
  %b{n} = stablehlo.negate %v{n} : {V}
  %p{n} = stablehlo.power %b{n}, %two : {V}
  %v{n + 1} = stablehlo.cosine %p{n} : {V}"""
        for n in range(PLACES)
    )
    arguments = f"%v0: {V}, %two: {V}, %rows: tensor<2x1xi32>, %far: tensor<1xi32>, %kernel: tensor<2x1x2xf32>"
    text = f"func.func @main({arguments}) -> (tensor<1x2x2xf32>, tensor<f32>) {{{layers}{OTHERS}}}\n"
    (folder / "four-bugs.mlir").write_text(text)
    floats = np.linspace(0.2, 1.1, 6, dtype="f4"), np.full(6, 2, "f4")
    indices = np.zeros((2, 1), "i4"), np.int32([1893456021])
    np.savez(folder / "four-bugs.npz", *floats, *indices, np.float32([1, 2, 5, -3]).reshape(2, 1, 2))
    return [folder / "four-bugs.mlir", "--inputs", folder / "four-bugs.npz"]


def downloaded(name: str, folder: Path) -> list[object]:
    python = harness.bare_environment(["huggingface-hub"]) / "bin/python"
    model = subprocess.check_output([python, "-c", FETCH, *MODELS[name]], text=True).strip()
    if name != "kokoro":
        return [model]
    # Generated inputs would give it a speed near zero, and so hours of speech.
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype("f4")
    np.savez(folder / "kokoro.npz", input_ids=[[0, 50, 83, 54, 0]], style=style, speed=np.float32([1]))
    return [model, "--inputs", folder / "kokoro.npz"]


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.option("--only", multiple=True, type=click.Choice(["four-bugs", *MODELS]))
@click.argument("options", nargs=-1)
def main(only: tuple[str, ...], options: tuple[str, ...]) -> None:
    (parent := harness.RESULTS / "all").mkdir(parents=True, exist_ok=True)
    rows, endings = [], []
    for name in only or BY_DEFAULT:
        shutil.rmtree(parent / name, ignore_errors=True)
        given = four_bugs(parent) if name == "four-bugs" else downloaded(name, parent)
        command = [*harness.COMMAND, *given, "--target", "cpu", "--all", *options, "-o", parent / name, "--json"]
        start = time.monotonic()
        found = json.loads(subprocess.check_output(list(map(str, command))))
        endings.append(f"{name}, {time.monotonic() - start:.0f} s: {found['rest'][0]['outcome']}.")
        for bug in found["bugs"]:
            way = bug["workaround"]["advice"] if bug["workaround"] else "none"
            rows.append({"module": name, "bug": bug["title"], "places": len(bug["places"]), "workaround": way})
    harness.publish("all-bugs", rows, *endings)


if __name__ == "__main__":
    main()
