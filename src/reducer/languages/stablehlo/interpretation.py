"""Prepares a module for StableHLO's reference interpreter, and estimates its work."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reducer.ir import Case, Data, Module, Op, Value, edits
from reducer.ir.types import is_complex

#: Measured: a step of a scalar region takes about four times as long as one term of a matmul.
_REGION_FACTOR = 4
#: A CHLO op is lowered to about this many others.
_CHLO_FACTOR = 21
_ASSUMED_TRIPS = 8


def scalar_steps(module: Module) -> float:
    """Estimates the scalar operations that interpreting the module takes."""

    def steps(op: Op) -> float:
        model = module.model(op)
        if model.is_control_flow:
            return _ASSUMED_TRIPS * sum(steps(inner) for region in op.regions for inner in region.ops)
        outputs = sum(value.type.size for value in op.results)
        if op.name == "stablehlo.scatter":
            return outputs + _REGION_FACTOR * op.operands[-1].type.size
        in_regions = _REGION_FACTOR * sum(len(region.ops) for region in op.regions)
        return outputs * model.terms(op) * (in_regions or (_CHLO_FACTOR if op.name.startswith("chlo.") else 1))

    return sum(steps(op) for function in module.functions for op in function.body.ops)


def self_contained(case: Case) -> Module:
    """Makes the inputs constants, and each complex result two real ones, which the bindings can read."""
    module = edits.inline_calls(case.module.language.unpartitioned(case.module))
    module = edits.retype(module, {value.id: value.type.static() for value in module.body.arguments})
    body, ids = module.body, module.fresh_ids()
    ops = [
        *(module.language.build.constant(next(ids), value, data) for value, data in zip(body.arguments, case.inputs)),
        *body.ops,
    ]
    returns = []
    for value in body.returns:
        if not is_complex(value.type.element):
            returns.append(value)
            continue
        for name in ("real", "imag"):
            returns.append(Value(next(ids), value.type._replace(element=value.type.element[8:-1])))
            ops.append(Op(next(ids), f"stablehlo.{name}", (value,), (returns[-1],)))
    return edits.with_entry_named_main(
        module.with_body(replace(body, arguments=(), ops=tuple(ops), returns=tuple(returns)))
    )


def _joined(real: Data, imaginary: Data, value: Value) -> Data:
    array = np.empty(real.shape, value.type.dtype)
    array.real, array.imag = real.array, imaginary.array
    return Data(array)


def joined_results(module: Module, results: Sequence[Data]) -> tuple[Data, ...]:
    """Puts the results of `self_contained` together again as those of `module`."""
    parts = iter(results)
    return tuple(
        _joined(next(parts), next(parts), value) if is_complex(value.type.element) else next(parts)
        for value in module.body.returns
    )
