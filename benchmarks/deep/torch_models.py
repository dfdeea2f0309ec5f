"""The PyTorch models, as .pt2 files and as ONNX.

They have no biases or norm weights, because IREE 3.14 fails to compile a small bf16 resource.
"""

import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.deep.plan import HEADS, Plan


def faulty_op(plan: Plan) -> str:
    is_convnet = plan.family == "convnet"
    if plan.front_end == "onnx":
        product = "onnx.Conv" if is_convnet else "onnx.MatMul"
        names = {"scaled-activation": "onnx.Tanh", "depthtospace-crd": "onnx.DepthToSpace"}
    else:
        product = "torch.aten.conv2d" if is_convnet else "torch.aten.linear"
        names = {
            "scaled-activation": "torch.aten.tanh",
            "roll-past-size": "torch.aten.roll",
            "grid-sample-border": "torch.aten.grid_sampler",
        }
    return names.get(plan.bug, product)


class Transformer(nn.Module):
    def __init__(self, plan: Plan, hidden: int) -> None:
        super().__init__()
        width, self.is_decoder = plan.width, plan.family == "decoder"
        self.query, self.key, self.value, self.out = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.up, self.down = nn.Linear(width, hidden, bias=False), nn.Linear(hidden, width, bias=False)
        self.first_norm, self.second_norm = (nn.LayerNorm(width, elementwise_affine=False) for _ in range(2))
        self.register_buffer("mask", torch.full((plan.length, plan.length), -1e4).triu(1))

    def attend(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = (f(x).reshape(x.shape[0], HEADS, -1).transpose(0, 1) for f in (self.query, self.key, self.value))
        scores = q @ k.transpose(1, 2) * (self.out.in_features / HEADS) ** -0.5
        scores = scores + self.mask if self.is_decoder else scores
        return self.out((scores.softmax(-1) @ v).transpose(0, 1).reshape(x.shape))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.is_decoder:
            x = x + self.attend(self.first_norm(x))
            return x + self.down(self.up(self.second_norm(x)).tanh())
        x = self.first_norm(x + self.attend(x))
        return self.second_norm(x + self.down(self.up(x).tanh()))


class Residual(nn.Module):
    def __init__(self, plan: Plan, hidden: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(4, plan.width, affine=False)
        self.up = nn.Conv2d(plan.width, hidden, 3, padding=1, bias=False)
        self.down = nn.Conv2d(hidden, plan.width, 1, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.down(self.up(self.norm(x).relu()).tanh())


class Bug(nn.Module):
    """A layer that one of the corpus's bugs strikes."""

    def __init__(self, name: str, length: int) -> None:
        super().__init__()
        self.name = name
        self.register_buffer("grid", 1.5 * torch.randn(1, length, 4, 2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        length = self.grid.shape[1]
        image = x.reshape(1, -1, length, 4)
        if self.name == "roll-past-size":
            changed = image.roll(7, 3)
        elif self.name == "grid-sample-border":
            changed = functional.grid_sample(image, self.grid, padding_mode="border", align_corners=True)
        else:
            changed = functional.pixel_shuffle(image, 2)
        return x + changed.reshape(x.shape) / 2


def write(plan: Plan, has_bug: bool, folder: Path) -> list[object]:
    """Writes the model and its inputs, and gives the arguments that name them."""
    torch.manual_seed(plan.seed)
    kind, dtype = Residual if plan.family == "convnet" else Transformer, {"bf16": torch.bfloat16, "f16": torch.half}
    layers: list[nn.Module] = [kind(plan, plan.hidden(number)) for number in range(plan.layers)]
    shape = (1, plan.width, plan.length, plan.length) if plan.family == "convnet" else (plan.length, plan.width)
    x = torch.randn(shape).to(dtype[plan.element])
    if has_bug and not plan.bug.startswith("scaled"):
        layers.insert(plan.depth + 1, Bug(plan.bug, plan.length))
    model = nn.Sequential(*layers).to(x.dtype).eval()
    if plan.front_end == "torch":
        torch.export.save(torch.export.export(model, (x,)), folder / "model.pt2")
        return [folder / "model.pt2"]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (x,), folder / "model.onnx", opset_version=17, dynamo=False)
    np.savez(folder / "inputs.npz", x.numpy())
    return [folder / "model.onnx", "--inputs", folder / "inputs.npz"]
