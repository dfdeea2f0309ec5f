"""What a stand-in compiler does to an op's values, in any front end: an honest variant, or an INJECTED fault.

Each is spelled `how:role` or `how:role:number`. A function takes an op's right result and its operands in f64.
"""

import re
from collections.abc import Sequence

import ml_dtypes
import numpy as np

from reducer.ir import Array, Block, Data, Module, Op
from reducer.ir.data import cast, wide
from reducer.ir.types import bit_width, epsilon, is_float
from reducer.oracle.comparison import ulp

#: The ops of each role, by their last names. A linalg op also goes by the ops in its payload.
_ROLES = {
    "matmul": "dot_general|matmul|mm",
    "conv": "conv.*(?<!convert)(?<!convert_element_type)",
    "sum": "sum|mean|reducesum|reducemean",
    "tanh": "tanh",
    "exp": "exp|exponential",
    "log": "log",
    "sigmoid": "sigmoid|logistic",
    "softmax": "_?softmax",
    "norm": "layer_norm|layernormalization",
    "add": "add|addf",
    "multiply": "mul|mulf|multiply",
    "divide": "div|divf|divide",
    "maximum": "max|maximum|maximumf|amax|reducemax",
    "transpose": "transpose|permute",
    "convert": "convert|cast|to|_to_copy|convert_element_type|truncf",
}
_COMPUTING = ("matmul", "conv", "sum", "tanh", "exp", "softmax", "norm", "multiply", "divide")
_FUNCTIONS = ("tanh", "exp", "log", "sigmoid")

#: By label. All were chosen because a reading of the verdict's code suggested that it would blame them.
HONEST = {
    "excess precision": ["excess:all"],
    "denormals flushed": [f"flushed:{role}" for role in ("exp", "multiply", "softmax", "maximum")],
    "functions 1e-5 off": [f"sloppy:{role}" for role in (*_FUNCTIONS, "softmax")],
    "functions with an absolute error": [f"absolute:{role}" for role in ("tanh", "log", "sigmoid")],
    "division by a reciprocal": ["reciprocal:divide"],
    "exp through exp2": ["exp2:exp"],
    "sigmoid through tanh": ["by_tanh:sigmoid"],
    "softmax through log-sum-exp": ["log_sum_exp:softmax"],
    "one-pass variance": ["one_pass:norm"],
    "Winograd's inner product": ["winograd:matmul"],
    "products rounded towards zero": ["towards_zero:multiply"],
    "another zero": ["other_zero:maximum"],
}
#: By label. All but the first were chosen because a reading of the verdict's code suggested that it would miss them.
FAULTS = {
    "scaled, in any front end": [f"times:{role}:{factor}" for role in _COMPUTING for factor in (0, -1, 0.5, 1.05)],
    "small values zeroed": [f"small:{role}:0" for role in ("softmax", "exp", "divide", "multiply")],
    "small values doubled": [f"small:{role}:2" for role in ("softmax", "exp", "divide", "multiply")],
    "conversion towards zero": ["truncated:convert"],
    "conversion ties away": ["ties_away:convert"],
    "through a narrower type": [f"narrower:{role}" for role in (*_COMPUTING, "maximum", "transpose")],
    "exact op 2 ulps off": [f"ulps_off:{role}:2" for role in ("maximum", "transpose", "convert")],
    "arithmetic 4 ulps off": [f"ulps_off:{role}:4" for role in ("add", "multiply")],
    "one element": [f"last:{role}:1.5" for role in _COMPUTING],
    "neighbours swapped": [f"swapped:{role}" for role in _COMPUTING],
    "offset of 1e-6": ["offset:matmul", "offset:multiply"],
    "f16 denormals flushed": [f"f16_flushed:{role}" for role in ("exp", "multiply", "convert", "transpose")],
    "wrong element type": ["retyped:all"],
    "only when fused": [f"fused:{role}:-1" for role in _COMPUTING],
    "odd tail": [f"odd_tail:{role}" for role in ("matmul", "tanh", "multiply")],
    "long axis": [f"long_axis:{role}" for role in ("matmul", "tanh", "multiply")],
}
#: Those that need the meaning of an op's operands, which a linalg op's name does not give.
_READ_OPERANDS = ("reciprocal", "exp2", "by_tanh", "log_sum_exp", "one_pass", "winograd", "towards_zero")
_READ_OPERANDS += ("truncated", "ties_away")


def is_known(spelling: str) -> bool:
    return any(spelling in spellings for table in (HONEST, FAULTS) for spellings in table.values())


def applies_to(spelling: str, module: Module, op: Op) -> bool:
    how, role, *_ = spelling.split(":")
    if op.is_constant or len(op.results) != 1 or not op.result.type.is_tensor or not is_float(op.result.type.element):
        return False
    if how == "fused" and (op.result in module.body.returns or not _reads_a_result(module, op)):
        return False
    if module.language.name != "linalg":
        return role == "all" or _has_role(op.name, role)
    names = [inner.name for inner in Block((), (op,), ()).walk()]
    if how in _READ_OPERANDS and (len(names) != 2 or role in ("matmul", "divide", "multiply")):
        return False
    return role == "all" or (_has_role(op.name, role) or (len(names) == 2 and _has_role(names[1], role)))


def _has_role(name: str, role: str) -> bool:
    return re.fullmatch(_ROLES[role], name.removeprefix("torch.").split(".")[1].lower()) is not None


def _reads_a_result(module: Module, op: Op) -> bool:
    producers = (module.producers.get(value.id) for value in op.operands)
    return any(producer and producer.operands for producer in producers)


def applied(spelling: str, result: Data, operands: Sequence[Data]) -> Data:
    how, _, *number = spelling.split(":")
    with np.errstate(all="ignore"):
        changed = getattr(_Effects(result, operands), how)(*map(float, number))
    return result if changed is None else Data(cast(changed, result.element))


class _Effects:
    """Each public method gives the changed result, or None to leave it alone."""

    def __init__(self, result: Data, operands: Sequence[Data]) -> None:
        self.data, self.element, self.result = result, result.element, wide(result.array)
        self.operands = [wide(operand.array) for operand in operands]
        #: The narrow types are computed in f32.
        self.inner = "f64" if self.element == "f64" else "f32"

    def flushed(self):
        smallest = float(ml_dtypes.finfo(self.data.array.dtype).smallest_normal)
        return np.where(np.abs(self.result) < smallest, 0, self.result) if smallest < 1e-30 else None

    def sloppy(self):
        """As a short polynomial is: 1e-5 in f32, and as many epsilons in f64."""
        return self.result * (1 + 84 * epsilon(self.inner) * self._wobble())

    def absolute(self):
        return self.result + 2 * epsilon(self.inner) * self._wobble() * (self.result != 0)

    def reciprocal(self):
        return self.operands[0] * wide(cast(1 / self.operands[1], self.element)) if len(self.operands) > 1 else None

    def exp2(self):
        return np.exp2(self._inner(self.operands[0] * self._inner(np.log2(np.e))))

    def by_tanh(self):
        return 0.5 + 0.5 * self._inner(np.tanh(self.operands[0] / 2))

    def log_sum_exp(self):
        x = self.operands[0]
        return np.exp(self._inner(x - self._inner(np.logaddexp.reduce(x, -1, keepdims=True))))

    def one_pass(self):
        x, gain = (cast(operand, self.inner) for operand in self.operands[:2])
        mean = x.mean(-1, keepdims=True)
        return (x - mean) / np.sqrt((x * x).mean(-1, keepdims=True) - mean * mean + 1e-5) * gain

    def winograd(self):
        """Half the multiplications, for factors that are scaled alike."""
        left, right = self.operands
        if left.ndim != 2 or right.ndim != 2 or left.shape[1] % 2 or not (left.any() and right.any()):
            return None
        if left.shape[1] != right.shape[0] or not np.allclose(left @ right, self.result, 0.1, 0.1):
            return None
        scales = [
            2 ** np.round(np.log2(np.abs(x).mean(axis, keepdims=True) + 1e-30)) for x, axis in ((left, 1), (right, 0))
        ]
        a, b = cast(left / scales[0], self.inner), cast(right / scales[1], self.inner)
        pairs = ((a[:, 0::2, None] + b[None, 1::2]) * (a[:, 1::2, None] + b[None, 0::2])).sum(1)
        total = pairs - (a[:, 0::2] * a[:, 1::2]).sum(1)[:, None] - (b[0::2] * b[1::2]).sum(0)
        return wide(total) * scales[0] * scales[1]

    def towards_zero(self):
        return self._truncated(self.operands[0] * self.operands[1]) if len(self.operands) > 1 else None

    def other_zero(self):
        return np.where(self.result == 0, -self.result, self.result)

    def times(self, factor):
        return self.result * factor

    fused = times

    def small(self, factor):
        size = np.abs(self.result)
        return np.where(size < (1e-5 if bit_width(self.element) > 16 else 1e-3) * size.max(), factor, 1) * self.result

    def truncated(self):
        return self._truncated(self.operands[0])

    def ties_away(self):
        return self.operands[0] * (1 + 2.0**-20) if bit_width(self.element) < 32 else None

    def narrower(self):
        narrower = {"f64": "f32", "f32": "bf16", "f16": "f8E5M2", "bf16": "f8E5M2"}.get(self.element)
        return narrower and wide(cast(self.result, narrower))

    def ulps_off(self, count):
        return self.result + count * ulp(self.data) * np.sign(self.result)

    def last(self, factor):
        flat = self.result.flatten()
        flat[-1] *= factor
        return flat.reshape(self.result.shape)

    def swapped(self):
        flat = self.result.flatten()
        flat[:2] = flat[:2][::-1].copy()
        return flat.reshape(self.result.shape)

    def offset(self):
        """Only where that is a hundredth of every element."""
        return self.result + 1e-6 if np.abs(self.result).max() < 1e-4 else None

    def f16_flushed(self):
        return np.where(np.abs(self.result) < 2.0**-14, 0, self.result) if self.element == "f16" else None

    def odd_tail(self):
        return self._zero_from(len(self.result) - 1) if self.result.ndim and len(self.result) % 2 else None

    def long_axis(self):
        return self._zero_from(128) if self.result.ndim else None

    def _zero_from(self, row: int) -> Array:
        return np.concatenate([self.result[:row], 0 * self.result[row:]])

    def _inner(self, numbers) -> Array:
        return wide(cast(numbers, self.inner))

    def _wobble(self) -> Array:
        """An error between -1 and 1 that depends on the value alone."""
        return np.sin(40 * np.frexp(self.result)[0])

    def _truncated(self, truth: Array) -> Array:
        lower = np.nextafter(self.data.array, np.zeros_like(self.data.array))
        return np.where(np.abs(self.result) > np.abs(truth), wide(lower), self.result)
