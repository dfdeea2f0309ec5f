"""A public model, distilbert/distilgpt2, through `reduce_torch`: healthy, and with an INJECTED fault."""

import sys
import time

import click
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import reducer
from benchmarks import harness

NAME = "distilbert/distilgpt2"
FAULTY = f"{sys.executable} {harness.HERE / 'faulty_iree.py'} torch.aten.tanh torch.aten.erf"


@click.command(help=__doc__)
def main() -> None:
    model = AutoModelForCausalLM.from_pretrained(NAME).eval()
    tokens = AutoTokenizer.from_pretrained(NAME)("The smallest module that still fails is", return_tensors="pt")
    # IREE 3.14 cannot compile the mask that the model builds for itself: an `and` with a boolean literal.
    length = tokens["input_ids"].shape[1]
    arguments = {
        "input_ids": tokens["input_ids"],
        "attention_mask": torch.full((1, 1, length, length), -1e9).triu(1),
        "use_cache": False,
    }
    rows = []
    for run, where in (("healthy", {"target": "cpu"}), ("tanh computed as erf", {"runner": FAULTY})):
        start, output = time.monotonic(), harness.RESULTS / "distilgpt2"
        try:
            result = reducer.reduce_torch(model, kwargs=arguments, output=output, progress=True, **where)
            outcome = f"{result.before} -> {result.after}: {result.details['report']['origins']}"
        except reducer.NothingToReduce as passed:
            outcome = str(passed)
        rows.append({"run": run, "outcome": outcome, "seconds": round(time.monotonic() - start)})
    harness.publish("distilgpt2", rows)


if __name__ == "__main__":
    main()
