"""What a stand-in compiler does to a module: an honest variant, or an INJECTED fault.

Each is spelled `how:op` or `how:op:number`, and applies to every float op of that name, as a compiler's bug would.
"""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from reducer.ir import edits
from reducer.ir.attributes import Int32
from reducer.ir.data import Data
from reducer.ir.graph import Module, Op, Value
from reducer.ir.types import epsilon, is_float

#: By label, the honest variants to draw from.
HONEST = {
    "sums split": ["split:dot_general"],
    "sums taken backward": ["backward:dot_general", "backward:reduce"],
    "TF32 products": ["tf32:dot_general"],
    "functions 2 ulps off": ["ulps:tanh", "ulps:exponential"],
    "overflow wraps": ["wrapping:convert"],
}

_COMPUTING = ("dot_general", "convolution", "reduce", "tanh", "exponential", "rsqrt")
_SUMS = ("dot_general", "reduce")
#: By label, the faults to draw from.
FAULTS = {
    "zeroed": [f"scale:{op}:0" for op in _COMPUTING],
    "negated": [f"scale:{op}:-1" for op in _COMPUTING],
    "halved": [f"scale:{op}:0.5" for op in _COMPUTING],
    "doubled": [f"scale:{op}:2" for op in _COMPUTING],
    "scaled by 1.05": [f"scale:{op}:1.05" for op in _COMPUTING],
    "shifted": [f"shift:{op}" for op in _COMPUTING],
    "dropped term": [f"drop:{op}:1" for op in _SUMS],
    "dropped tile": [f"drop:{op}:16" for op in _SUMS],
    "dropped shard": ["skip:all_reduce"],
    "wrong accumulator": ["narrow:reduce"],
    "wrong index": ["index:gather"],
    "in a rare branch": ["scale:tanh:0.5"],
}


def rewritten(module: Module, spelling: str) -> Module:
    """Applies one variant or fault."""
    how, name, *number = spelling.split(":")
    rewriter = _Rewriter(module, *map(float, number))
    return edits.rewrite_ops(module, lambda op: rewriter.apply(how, op) if _is_subject(op, name) else [op])


def _is_subject(op: Op, name: str) -> bool:
    if op.name != f"stablehlo.{name}":
        return False
    if name == "convert":
        return is_float(op.operands[0].type.element) and op.result.type.element == "i8"
    if not is_float(op.result.type.element):
        return False
    return name != "reduce" or [inner.name for inner in op.regions[0].ops] == ["stablehlo.add"]


def _summed_axes(op: Op, side: str = "lhs") -> tuple[int, ...]:
    return tuple(op.get(f"{side}_contracting_dimensions", op.get("dimensions")))


class _Rewriter:
    """Each public method but `apply` builds what stands for one op, and gives its result."""

    def __init__(self, module: Module, number: float = 0) -> None:
        self.build, self.ids, self.number = module.language.build, module.fresh_ids(), number
        self.ops: list[Op] = []

    def apply(self, how: str, op: Op) -> list[Op]:
        self.ops = []
        value = getattr(self, how)(op)
        return [*self.ops, Op(next(self.ids), "stablehlo.reshape", (value,), op.results)]

    def scale(self, op: Op) -> Value:
        return self._times(self._copy(op), self.number)

    def shift(self, op: Op) -> Value:
        """Every element is one place on."""
        flat = self._add("reshape", [self._copy(op)], (size := op.result.type.size,))
        bounds = [(start, limit) for start, limit in ((size - 1, size), (0, size - 1)) if start < limit]
        parts = [
            self._add("slice", [flat], (b - a,), start_indices=(a,), limit_indices=(b,), strides=(1,))
            for a, b in bounds
        ]
        return self._add("concatenate", parts, (size,), dimension=0)

    def drop(self, op: Op) -> Value:
        """The last terms are left out, of sums that have others."""
        count = op.operands[0].shape[_summed_axes(op)[0]] if _summed_axes(op) else 0
        return self._masked(op, np.arange(count) < count - self.number) if count > self.number else self._copy(op)

    def skip(self, op: Op) -> Value:
        return op.operands[0]

    def narrow(self, op: Op) -> Value:
        """The accumulator has 8 bits for a sum in f32 or f64, and 4 for a narrower one."""
        (body,) = op.regions
        total = Value(next(self.ids), body.returns[0].type)
        bits = {"exponent_bits": Int32(8), "mantissa_bits": Int32(7 if total.type.element in ("f32", "f64") else 3)}
        cut = Op(next(self.ids), "stablehlo.reduce_precision", body.returns, (total,), bits)
        return self._copy(replace(op, regions=(replace(body, ops=(*body.ops, cut), returns=(total,)),)))

    def index(self, op: Op) -> Value:
        indices = op.operands[1]
        return self._copy(op, op.operands[0], self._add("add", [indices, self._constant(indices, 1)]))

    def split(self, op: Op) -> Value:
        if not _summed_axes(op):
            return self._copy(op)
        lanes = np.arange(op.operands[0].shape[_summed_axes(op)[0]]) % 4
        parts = [self._masked(op, lanes == lane) for lane in range(4)]
        return functools.reduce(lambda left, right: self._add("add", [left, right]), parts)

    def backward(self, op: Op) -> Value:
        sides = zip(op.operands, ("lhs", "rhs") if len(op.regions) == 0 else ("lhs",))
        return self._copy(
            op, *(self._add("reverse", [value], dimensions=_summed_axes(op, side)) for value, side in sides)
        )

    def tf32(self, op: Op) -> Value:
        if op.result.type.element != "f32":
            return self._copy(op)
        bits = {"exponent_bits": Int32(8), "mantissa_bits": Int32(10)}
        return self._copy(op, *(self._add("reduce_precision", [value], None, **bits) for value in op.operands))

    def ulps(self, op: Op) -> Value:
        return self._times(self._copy(op), 1 + 2 * min(epsilon(op.result.type.element), epsilon("f32")))

    def wrapping(self, op: Op) -> Value:
        """Through i32, as x86 has no other conversion."""
        self.ops.append(self.build.convert(op.operands[0], "i32", self.ids))
        return self._copy(op, self.ops[-1].result)

    def _masked(self, op: Op, kept: Any) -> Value:
        summed = op.operands[0]
        mask = self._constant(summed._replace(type=summed.type.static(kept.shape)), kept)
        mask = self._add("broadcast_in_dim", [mask], summed.shape, broadcast_dimensions=_summed_axes(op)[:1])
        return self._copy(op, self._add("multiply", [summed, mask]))

    def _times(self, value: Value, factor: float) -> Value:
        return self._add("multiply", [value, self._constant(value, factor)])

    def _constant(self, like: Value, numbers: Any) -> Value:
        data = Data(np.broadcast_to(np.asarray(numbers).astype(like.type.dtype), like.shape))
        self.ops.append(self.build.constant(next(self.ids), Value(next(self.ids), like.type), data))
        return self.ops[-1].result

    def _copy(self, op: Op, *first: Value) -> Value:
        operands = (*first, *op.operands[len(first) :])
        self.ops.append(
            replace(op, id=next(self.ids), operands=operands, results=(Value(next(self.ids), op.result.type),))
        )
        return self.ops[-1].result

    def _add(self, name: str, operands: list[Value], shape: tuple[int, ...] | None = None, **attrs: Any) -> Value:
        result = Value(next(self.ids), operands[0].type.static(operands[0].shape if shape is None else shape))
        self.ops.append(Op(next(self.ids), f"stablehlo.{name}", tuple(operands), (result,), attrs))
        return result
