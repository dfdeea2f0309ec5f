"""StableHLO's reference interpreter: slow, and written straight from the spec."""

from dataclasses import replace

import numpy as np

from reducer.backends.base import Attempt, Backend, Outcome, Ran, Settings
from reducer.backends.pool import pool_of
from reducer.backends.workspace import Workspace
from reducer.dialects import rule_for, sharding
from reducer.errors import BadInput
from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.graph import Module, Op, Value
from reducer.ir.printer import printed
from reducer.ir.types import is_complex

#: Measured: a 64x64 matmul takes 0.35 s, and a step of a scalar region about four times as long as one of its terms.
_SECONDS_PER_TERM = 1.4e-6
_REGION_FACTOR = 4
_ASSUMED_TRIPS = 8


class Interpreter(Backend):
    caches_compiles = False
    _SETUP: dict[str, dict[str, str]] = {"env": {}, "options": {}}

    def __init__(self, settings: Settings, workspace: Workspace) -> None:
        super().__init__(settings)
        self.pool = pool_of(workspace, "interpreter_engine.py")

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
        if case.module.is_torch:
            raise BadInput("the interpreter takes StableHLO, and this is a torch module")
        text = printed(_self_contained(case))
        with self.working():
            outcome, _ = self.pool.execute(self._SETUP, text.digest, text.write, (), attempt)
        if not isinstance(outcome, Ran):
            return outcome
        parts = iter(outcome.results)
        return Ran(
            tuple(
                _joined(next(parts), next(parts), value) if is_complex(value.type.element) else next(parts)
                for value in case.module.body.returns
            )
        )

    def describe(self) -> dict[str, str]:
        return dict(self.pool.call(self._SETUP, "describe"))


def estimated_seconds(module: Module) -> float:
    def terms(op: Op) -> float:
        if op.name in ("stablehlo.while", "stablehlo.if", "stablehlo.case"):
            return _ASSUMED_TRIPS * sum(terms(inner) for region in op.regions for inner in region.ops)
        outputs = sum(value.type.size for value in op.results)
        if op.name == "stablehlo.scatter":
            return outputs + _REGION_FACTOR * op.operands[-1].type.size
        steps = _REGION_FACTOR * sum(len(region.ops) for region in op.regions) or 1 + 20 * op.name.startswith("chlo.")
        return outputs * rule_for(op).terms(op) * steps

    return _SECONDS_PER_TERM * sum(terms(op) for function in module.functions for op in function.body.ops)


def _self_contained(case: Case) -> Module:
    """The inputs as constants, and each complex result as two real ones, which the bindings can read."""
    module = edits.inline_calls(sharding.unpartitioned(case.module))
    module = edits.retype(module, {value.id: value.type.static() for value in module.body.arguments})
    body, ids = module.body, module.fresh_ids()
    ops = [*(edits.constant(next(ids), value, data) for value, data in zip(body.arguments, case.inputs)), *body.ops]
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
