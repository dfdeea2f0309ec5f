"""A public model, openai-community/gpt2 in bf16: healthy, and with an INJECTED fault in one of its layers."""

import shlex
import sys
import tempfile
import time
from pathlib import Path

import click
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import reducer
from benchmarks import harness

NAME = "openai-community/gpt2"
#: A runner sees no layers, so the faulty one is marked by its size: it loses one of its 3,072 hidden units.
LAYER, HIDDEN = 7, 3071
FAULTY = shlex.join([sys.executable, str(harness.HERE / "faulty_scale.py"), "torch.aten.tanh", str(HIDDEN), "1.08"])


class Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.gpt2 = model

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.gpt2(input_ids=tokens, attention_mask=mask, use_cache=False).logits


def export(path: Path) -> None:
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.bfloat16).eval()
    up, down = model.transformer.h[LAYER].mlp.c_fc, model.transformer.h[LAYER].mlp.c_proj
    up.nf, up.weight.data, up.bias.data = HIDDEN, up.weight[:, :HIDDEN].clone(), up.bias[:HIDDEN].clone()
    down.weight.data = down.weight[:HIDDEN].clone()
    tokens = AutoTokenizer.from_pretrained(NAME)("The smallest module that still fails is", return_tensors="pt")
    # IREE 3.14 cannot compile the mask that the model builds for itself: an `and` with a boolean literal.
    length = tokens["input_ids"].shape[1]
    mask = torch.full((1, 1, length, length), -1e9, dtype=torch.bfloat16).triu(1)
    torch.export.save(torch.export.export(Logits(model), (tokens["input_ids"], mask)), path)


@click.command(help=__doc__)
def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        export(path := Path(folder, "gpt2.pt2"))
        for run, where in ((f"tanh of layer {LAYER} 8% too large", {"runner": FAULTY}), ("healthy", {"target": "cpu"})):
            start = time.monotonic()
            try:
                result = reducer.reduce(path, output=harness.RESULTS / "gpt2", progress=True, **where)
                outcome = f"{result.before} -> {result.after}: {result.details['report']['origins']}"
            except reducer.NothingToReduce as passed:
                outcome = str(passed)
            rows.append({"run": run, "outcome": outcome, "seconds": round(time.monotonic() - start)})
    harness.publish("gpt2", rows)


if __name__ == "__main__":
    main()
