"""The ops of StableHLO releases after ours.

Our MLIR cannot parse them, so in our text each is a custom call to `later.NAME`, with its own attributes as the
`backend_config`. The toolchain that has the op converts in both directions. One with a model here is in the graph under
its own name, and a reference runs it as older ops. Any other stays a call that no reference can run.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from reducer.ir import Module, Op, Value, edits
from reducer.ir.attributes import Raw
from reducer.ir.graph import Attributes
from reducer.ir.types import is_complex, is_float, is_inexact
from reducer.languages.stablehlo.elementwise import Elementwise
from reducer.languages.stablehlo.table import MODELS

PREFIX = "later."
_CALL = "stablehlo.custom_call"
_EXP2, _LOG2, _FMA = _MODELLED = ("stablehlo.exp2", "stablehlo.log2", "stablehlo.fma")


@MODELS.register("stablehlo", "exp2", has_relative_error=True)
@MODELS.register("stablehlo", "fma log2")
class LaterElementwise(Elementwise):
    """An elementwise op whose types our MLIR does not verify."""

    def verifier_error(self, op: Op) -> str | None:
        elements = {value.type.element for value in (*op.operands, op.result)}
        admits = is_float if op.name == _FMA else is_inexact
        return None if len(elements) == 1 and admits(elements.pop()) else f"{op.name} takes floats of one type"


@cache
def known_attributes() -> dict[str, list[str]]:
    """Maps each op that our bindings have to what they call its operands, results and attributes."""
    from jaxlib.mlir.dialects import chlo, sdy, stablehlo

    views = (view for dialect in (chlo, sdy, stablehlo) for view in vars(dialect).values())
    return {
        view.OPERATION_NAME: dir(view) for view in views if hasattr(view, "OPERATION_NAME") and hasattr(view, "erase")
    }


def from_call(name: str, attrs: Attributes) -> tuple[str, Attributes]:
    """Gives the name and the attributes of the op that a custom call stands for, if that has a model."""
    target = attrs.get("call_target_name", "") if name == _CALL else ""
    if target.startswith(PREFIX) and target.removeprefix(PREFIX) in _MODELLED and not attrs.get("backend_config"):
        return target.removeprefix(PREFIX), {key: value for key, value in attrs.items() if "." in key}
    return name, attrs


def as_call(op: Op) -> Op:
    """Gives the custom call that stands for an op, if our bindings lack that."""
    if op.name not in _MODELLED or op.name in known_attributes():
        return op
    return replace(op, name=_CALL, attrs={**op.attrs, "call_target_name": PREFIX + op.name})


def are_in(module: Module) -> bool:
    """Says whether a module has an op that only a later release knows."""
    return any(op.name in _MODELLED or op.get("call_target_name", "").startswith(PREFIX) for op in module.walk())


def expanded(module: Module) -> Module:
    """Computes the modelled ops with older ones, in f64. That holds the product of narrower floats exactly."""
    if not any(op.name in _MODELLED for op in module.walk()):
        return module
    ids = module.fresh_ids()
    return edits.rewrite_ops(module, lambda op: _expansion(op, ids) if op.name in _MODELLED else [op])


def _expansion(op: Op, ids: Iterator[int]) -> list[Op]:
    element = "complex<f64>" if is_complex(op.result.type.element) else "f64"
    ops: list[Op] = []

    def emit(name: str, *operands: Value, **attrs: Raw) -> Value:
        ops.append(Op(next(ids), name, operands, (Value(next(ids), op.result.type._replace(element=element)),), attrs))
        return ops[-1].result

    def constant(number: float, like: Value) -> Value:
        text = f"#complex.number<:f64 {number!r}, 0.0>" if is_complex(element) else f"{number!r} : f64"
        return emit("chlo.constant_like", like, value=Raw(text))

    x, *others = (emit("stablehlo.convert", value) for value in op.operands)
    if op.name == _FMA:
        wide = emit("stablehlo.add", emit("stablehlo.multiply", x, others[0]), others[1])
    elif op.name == _EXP2:
        wide = emit("stablehlo.power", constant(2.0, x), x)
    else:
        wide = emit("stablehlo.divide", emit("stablehlo.log", x), constant(math.log(2), x))
    return [*ops, Op(op.id, "stablehlo.convert", (wide,), op.results)]
