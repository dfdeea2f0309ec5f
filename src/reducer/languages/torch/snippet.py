"""A small case as a few lines of PyTorch."""

import re
from typing import Any

import numpy as np

from reducer.ir import Case, Data, Op, Value
from reducer.ir.data import storable, wide
from reducer.ir.types import DTYPES, is_inexact
from reducer.languages.torch import calls, parameters
from reducer.languages.torch.pytorch import Parameter

_MOST_OPS = 20
_INLINE_ELEMENTS = 256
_ENUMERATIONS = {
    "ScalarType": {code: DTYPES[element].name for element, code in parameters.DTYPE_CODES.items()},
    "Layout": {0: "strided"},
    "MemoryFormat": dict(enumerate(("contiguous_format", "preserve_format", "channels_last", "channels_last_3d"))),
}


def snippet(case: Case) -> str | None:
    """Writes source that leaves the results in `expected`. A large input is read from inputs.npz."""
    body = case.inlined.module.body
    ops = [op for op in body.ops if op.data is None]
    is_spelt = all(re.fullmatch(r"torch(\.[A-Za-z_]\w*)+", op.name) and calls.call_of(op).pytorch for op in ops)
    literals = {op.result.id: _literal(op.data) for op in body.ops if op.data is not None}
    if len(ops) > _MOST_OPS or not is_spelt or None in literals.values():
        return None
    names = {value.id: f"arg{position}" for position, value in enumerate(body.arguments)}
    inputs = [f"{name} = {_literal(data) or _loaded(name, data)}" for name, data in zip(names.values(), case.inputs)]
    signature, lines = f"repro({', '.join(names.values())})", []
    for op in body.ops:
        names |= {value.id: f"v{len(names) - len(inputs) + index}" for index, value in enumerate(op.results)}
        targets = ", ".join(names[value.id] for value in op.results)
        if calls.call_of(op).packed_result and len(op.results) == 1:
            targets += ","
        expression = _call(op, names) if op.data is None else literals[op.result.id]
        lines.append(f"    {targets} = {expression}" if targets else f"    {expression}")
    returned = ", ".join(names[value.id] for value in body.returns)
    imports = ["import numpy as np", "import torch"] if "np.load" in "".join(inputs) else ["import torch"]
    function = [f"def {signature}:", *lines, f"    return {returned}"]
    return "\n".join([*imports, "", *function, "", *inputs, f"expected = {signature}", "print(expected)"])


def _call(op: Op, names: dict[int, str]) -> str:
    given, known = calls.arguments(op), list(calls.call_of(op).parameters)
    kept = [
        p
        for p in known
        if not (p.has_default and given[p.name] == p.default and type(given[p.name]) is type(p.default))
    ]
    spelt = []
    for position, parameter in enumerate(kept):
        text = _argument(given[parameter.name], parameter, names)
        if op.name.endswith("view") and not position and not text.startswith("arg"):
            text += ".contiguous()"
        is_named = parameter.is_keyword_only or parameter.has_default or known[position] != parameter
        spelt.append(f"{parameter.name}={text}" if is_named else text)
    return f"torch.ops.{op.name.removeprefix('torch.')}({', '.join(spelt)})"


def _argument(item: Any, parameter: Parameter, names: dict[int, str]) -> str:
    if isinstance(item, Value):
        return names[item.id]
    if calls.is_list(item):
        return f"[{', '.join(_argument(part, parameter, names) for part in item)}]"
    if isinstance(item, calls.Device):
        return 'torch.device("cpu")'
    for kind, table in _ENUMERATIONS.items():
        if kind in parameter.type and item in table:
            return f"torch.{table[item]}"
    return repr(item) if isinstance(item, str) else _numbers(item)


def _numbers(value: object) -> str:
    return re.sub(r"\b(inf|nan)\b", r"torch.\1", repr(value))


def _literal(data: Data) -> str | None:
    if data.array.size > _INLINE_ELEMENTS and not data.is_splat:
        return None
    array = np.asarray(data.array.flat[0]) if data.is_splat else data.array
    if data.element == "f32":
        # The shortest decimals that give these very numbers.
        array = array.astype(str).astype(np.float64)
    values = _numbers((wide(array) if is_inexact(data.element) else array).tolist())
    dtype = "" if data.element in ("f32", "i64", "i1") else f", dtype=torch.{data.array.dtype.name}"
    if data.array.size == 0:
        return f"torch.zeros({list(data.shape)}, dtype=torch.{data.array.dtype.name})"
    return f"torch.full({list(data.shape)}, {values}{dtype})" if data.is_splat else f"torch.tensor({values}{dtype})"


def _loaded(name: str, data: Data) -> str:
    loaded = f'torch.from_numpy(np.load("inputs.npz")["{name}"])'
    return loaded if storable(data.array).dtype == data.array.dtype else f"{loaded}.view(torch.{data.array.dtype.name})"
