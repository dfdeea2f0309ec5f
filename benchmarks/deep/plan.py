"""What one seed's model is made of."""

from dataclasses import dataclass

import numpy as np

FAMILIES = ("decoder", "encoder", "convnet")
#: By front end: the real bugs of the corpus that can be planted, in any family.
CORPUS_BUGS = {
    "stablehlo": ("pow-negative-base", "u8-convert-dot", "depthwise-window-reversal"),
    "onnx": ("depthtospace-crd",),
    "torch": ("roll-past-size", "grid-sample-border"),
}
#: INJECTED faults: a product, or an activation, is a few percent too large in the one layer of an odd width.
INJECTED = ("scaled-product", "scaled-activation")
FACTORS = {"bf16": 1.08, "f16": 1.02}
HEADS = 4


@dataclass(frozen=True)
class Plan:
    seed: int
    front_end: str
    family: str
    element: str
    layers: int
    #: Channels or features, and tokens or pixels along one side.
    width: int
    length: int
    bug: str
    depth: int
    #: The hidden width of the layer at `depth`. That of all others is twice `width`.
    odd_width: int

    @property
    def name(self) -> str:
        return f"{self.seed}-{self.front_end}-{self.family}-{self.element}-{self.bug}"

    def hidden(self, layer: int) -> int:
        return self.odd_width if layer == self.depth else 2 * self.width


def plan(seed: int) -> Plan:
    """Any 18 seeds in a row have each front end with each family, once with a real bug and once with a fault."""
    random, front_end, family = np.random.default_rng(seed), list(CORPUS_BUGS)[seed % 3], FAMILIES[seed // 3 % 3]
    layers = int(random.integers(12, 17))
    width = int(random.choice([16, 32] if family == "convnet" else [32, 64, 96]))
    return Plan(
        seed,
        front_end,
        family,
        # onnxruntime has few kernels for bf16.
        "f16" if front_end == "onnx" else str(random.choice(["bf16", "bf16", "f16"])),
        layers,
        width,
        int(random.choice([8, 12, 16])),
        str(random.choice(INJECTED if seed % 2 else CORPUS_BUGS[front_end])),
        int(random.integers(layers)),
        2 * width + int(random.choice([3, 5, 11])),
    )
