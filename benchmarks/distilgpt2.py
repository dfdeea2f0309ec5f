"""A public model through `reduce_torch`: distilbert/distilgpt2 from Hugging Face, healthy and with an INJECTED fault."""

import sys
import time

import click
from transformers import AutoModelForCausalLM, AutoTokenizer

import reducer
from benchmarks import harness

NAME = "distilbert/distilgpt2"
FAULTY = f"{sys.executable} {harness.HERE / 'faulty_iree.py'} torch.aten.tanh torch.aten.erf"


@click.command(help=__doc__)
def main() -> None:
    model = AutoModelForCausalLM.from_pretrained(NAME).eval()
    tokens = AutoTokenizer.from_pretrained(NAME)("The smallest module that still fails is", return_tensors="pt")
    rows = []
    for run, where in (("healthy", {"target": "cpu"}), ("tanh computed as erf", {"runner": FAULTY})):
        start, output = time.monotonic(), harness.RESULTS / "distilgpt2"
        try:
            result = reducer.reduce_torch(
                model, kwargs={**tokens, "use_cache": False}, output=output, progress=True, **where
            )
            outcome = f"{result.before} -> {result.after}: {result.details['report']['origins']}"
        except reducer.NothingToReduce as passed:
            outcome = str(passed)
        rows.append({"run": run, "outcome": outcome, "seconds": round(time.monotonic() - start)})
    harness.publish("distilgpt2", rows)


if __name__ == "__main__":
    main()
