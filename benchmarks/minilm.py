"""A public model with dynamic shapes and no inputs given: Xenova/all-MiniLM-L6-v2, from Hugging Face."""

import json
import subprocess
import time

import click

from benchmarks import harness

FETCH = "from huggingface_hub import hf_hub_download as get; print(get('Xenova/all-MiniLM-L6-v2', 'onnx/model.onnx'))"


@click.command(help=__doc__)
def main() -> None:
    python = harness.bare_environment(["huggingface-hub"]) / "bin/python"
    model = subprocess.check_output([python, "-c", FETCH], text=True).strip()
    result = harness.reduced([model, "--target", "cpu", "--no-explain"], harness.RESULTS / "minilm")
    start = time.monotonic()
    command = [*harness.COMMAND, "check", model, "--target", "cpu", "--opset-version", "17", "--json"]
    verdict = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    reduction = f"{result['signature']}: {result['before']} -> {result['after']}"
    rows = [
        {"run": "reduce, as imported", "outcome": reduction, "seconds": result["wall_seconds"]},
        {"run": "check, at opset 17", "outcome": verdict["summary"], "seconds": round(time.monotonic() - start, 1)},
    ]
    harness.publish("minilm", rows)


if __name__ == "__main__":
    main()
